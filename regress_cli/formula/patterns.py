"""Wildcard patterns of column names, as in cols("reg66*") and --columns."""

import re
from collections.abc import Collection

from regress_cli.errors import UsageError, format_list, quote_text
from regress_cli.headers import Headers, normalize_name


def match_columns(
    pattern: str, headers: Headers, excluded: Collection[str] = (), new_names: Collection[str] = ()
) -> list[str]:
    """Return the names that match `pattern`, in file order. Case is ignored if none does exactly.

    `*` matches any text and `?` one character. Raises UsageError if all matches are `excluded`.
    `new_names` are candidates besides the columns of data.
    """
    first, *others = (
        "".join("." if char == "?" else re.escape(char) for char in part)
        for part in normalize_name(pattern).split("*")
    )
    # Atomic groups prevent exponential backtracking.
    regex = first + "".join(f"(?>.*?{part})" for part in others[:-1])
    regex += f".*{others[-1]}" if others else ""
    names = list(dict.fromkeys([*headers.data_names, *new_names]))
    for flags in (re.DOTALL, re.DOTALL | re.IGNORECASE):
        if matches := [name for name in names if re.fullmatch(regex, name, flags)]:
            break
    else:
        raise UsageError(
            f"no column matches {quote_text(pattern)}; the columns are {format_list(names)}"
        )
    if remaining := [name for name in matches if name not in excluded]:
        return remaining
    raise UsageError(
        f"{quote_text(pattern)} matches only {format_list(matches)}, already used by the formula "
        "or an option; change the pattern, or name the column"
    )
