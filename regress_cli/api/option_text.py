"""Options inside the value of another, as in --join and --model, split as a shell splits them."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

from regress_cli.declarations import Option, format_flag
from regress_cli.errors import FileError, UsageError, format_suggestion, quote_text

_BEFORE_COMMENT = re.compile(r"""(?:[^#`"']|`[^`]*`|"[^"]*"|'[^']*'|[`"'])*""")


def split_words(flag: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise UsageError(f"{flag}: {quote_text(text)} has a quote that never closes") from None


def parse_words(
    flag: str, words: list[str], options: Iterable[Option], remedy: str
) -> tuple[list[str], dict[str, Any]]:
    """The arguments among `words`, and the converted values of `options` by name."""
    declared, arguments = {format_flag(option.name): option for option in options}, []
    given: dict[Option, list[str]] = {}
    remaining = iter(words)
    for word in remaining:
        if not re.match(r"--?[a-z][-a-z]*(=|$)", word):
            arguments.append(word)
            continue
        name, sign, text = word.partition("=")
        if (option := declared.get(name)) is None:
            hint = format_suggestion(name, (n for n in declared if n[:4] == name[:4]))
            raise UsageError(f"{flag} does not take {name}{hint or f'; {remedy}'}")
        if option.metavar and (value := text if sign else next(remaining, None)) is None:
            raise UsageError(f"{flag}: {name} needs a value")
        given.setdefault(option, []).append(value or "" if option.metavar else "True")
    return arguments, {
        option.name: option.parse_value(texts if option.is_repeatable else texts[-1])
        for option, texts in given.items()
    }


def read_lines(flag: str, path: str) -> list[str]:
    """The lines of a file, without comments and blank lines."""
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            matches = [_BEFORE_COMMENT.match(line) for line in file]
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{flag}: {path} is not UTF-8 text") from None
    return [line for match in matches if match and (line := match[0].strip())]
