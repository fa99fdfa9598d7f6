"""Shell completion of column names, from the files already on the command line."""

import os
import re
from collections.abc import Callable, Sequence

import click
lazy from click.shell_completion import CompletionItem, split_arg_string

from regress_cli.errors import RegressError, UsageError
lazy from regress_cli.headers import Headers
lazy from regress_cli.io.formats import open_reader
lazy from regress_cli.io.options import InputOptions
lazy from regress_cli.io.sources import Source

_LAST_NAME = re.compile(r"[\w.]*$")


def _validate_header(headers: Headers) -> None:
    names = [name for name in headers.names if name]
    if len(names) < 2 or any(re.search("[,;\t|]", name) for name in names):
        raise UsageError("expected a header of at least two names, none containing a delimiter")


def _get_arguments() -> list[str]:
    """Includes the arguments after the cursor, where the file is often named."""
    return split_arg_string(os.environ.get("COMP_WORDS", ""))[2:]


def _read_column_names() -> list[str]:
    for path in filter(os.path.isfile, map(os.path.expanduser, _get_arguments())):
        try:
            reader = open_reader(Source(path), InputOptions(), _validate_header)
        except RegressError, OSError:
            continue
        # Some shells insert a completion unquoted, so names that need quoting are excluded.
        return [name for name in reader.headers.names if re.fullmatch(r"[\w.]+", name)]
    return []


def _complete_last_name(incomplete: str, names: Sequence[str]) -> list[str]:
    """Completes the last name in a formula, an expression or a list."""
    prefix = _LAST_NAME.sub("", incomplete, count=1)
    return [prefix + name for name in names if name.startswith(incomplete[len(prefix) :])]


def make_choice_completer(
    names: Sequence[str],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Returns a click callback that completes the last item of a list from `names`."""
    return lambda context, parameter, incomplete: _complete_last_name(incomplete, names)


def complete_columns(context: click.Context, parameter: click.Parameter, text: str) -> list[str]:
    """Completes the last name in `text` from the header of the first readable file."""
    return _complete_last_name(text, _read_column_names())


def complete_arguments(
    context: click.Context, parameter: click.Parameter, incomplete: str
) -> list[CompletionItem]:
    """Completes `incomplete` as a formula if it has ~ or no argument has; otherwise as a file."""
    lacks_formula = not any("~" in word[1:] for word in _get_arguments())
    is_formula = "~" in incomplete[1:] or (lacks_formula and "/" not in incomplete)
    fits_models = context.command.name not in ("predict", "describe")
    columns = complete_columns(context, parameter, incomplete) if is_formula and fits_models else []
    return [CompletionItem(text) for text in columns] or [CompletionItem(incomplete, type="file")]
