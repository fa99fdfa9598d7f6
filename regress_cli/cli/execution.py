"""Running one command: its arguments, its progress bar, its messages and its status."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from regress_cli.api.execution import execute_request, write_outputs
from regress_cli.api.request import build_request
from regress_cli.api.validation import validate_request
from regress_cli.cli import runtime
from regress_cli.cli.messages import print_message, print_warnings, show_progress
from regress_cli.errors import PARTIAL_FAILURE_STATUS, UsageError
from regress_cli.output.document import Terminal
from regress_cli.output.files import is_terminal, on_temporary_file
from regress_cli.parallel import use_threads


def execute_command(command: str, arguments: Sequence[str], keywords: Mapping[str, Any]) -> int:
    formulas, files, saved = _classify_arguments(
        command, arguments, any(map(keywords.get, ("formulas", "model", "models")))
    )
    request = build_request(command, formulas, files, saved, keywords)
    validate_request(request)
    output = request.output
    if output.is_binary and is_terminal(output.output):
        raise UsageError(
            f"{output.format} is a binary format, and the output is a terminal; "
            f"name a file, as in -o table.{output.format}"
        )
    with (
        use_threads(request.options.get("threads")),
        on_temporary_file.set(runtime.notify_supervisor),
        ExitStack() as bar,
    ):
        bar.enter_context(show_progress(not output.quiet))
        results = execute_request(request)
        # The bar would paint over the results, or over a pager.
        write_outputs(results, output, _detect_terminal(output.output), on_stream=bar.close)
    if not output.quiet:
        print_warnings(results.warnings)
    for failure in results.failures:
        print_message("error", failure)
    return PARTIAL_FAILURE_STATUS if results.failures else 0


def _classify_arguments(
    command: str, arguments: Sequence[str], has_formula_options: bool
) -> tuple[list[str], list[str], list[str]]:
    """Formulas, files of data, and files of saved results."""
    if any(text in ("~", "+", "*", "|") and not _is_path(text) for text in arguments):
        raise UsageError("put the whole formula in quotes, as in 'y ~ x + z'")
    formulas = [text for text in arguments if "~" in text and not _is_path(text)]
    files = [text for text in arguments if text not in formulas]
    if command == "describe":
        if formulas:
            raise UsageError("describe takes no formula; choose columns with --columns")
        return [], files or ["-"], []
    if command == "predict":
        if formulas or not files:
            raise UsageError(
                "predict takes a saved result, then data: regress predict model.json new.csv"
            )
        return [], files[1:] or ["-"], files[:1]
    if command == "compare" and files and not formulas and not has_formula_options:
        return [], [], files
    return formulas, files or ["-"], []


def _is_path(text: str) -> bool:
    return os.path.exists(text) or bool(re.fullmatch(r"~?/\S*\.\w+", text))


def _detect_terminal(path: str | None) -> Terminal | None:
    if not is_terminal(path):
        return None
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return Terminal(shutil.get_terminal_size().columns, use_color=not is_plain)
