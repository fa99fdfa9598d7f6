"""Warnings, errors and the progress bar, on standard error."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from regress_cli import progress
from regress_cli.output.characters import SURROGATE_ESCAPES

_PROGRESS_DELAY_SECONDS = 1.0
_MAX_WARNINGS = 20


def print_message(kind: str, message: str) -> None:
    """Prints one line. Control characters are escaped, since `message` may quote the data."""
    message = message.translate(SURROGATE_ESCAPES)
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    with suppress(OSError):
        print(f"regress: {kind}: {escaped}", file=sys.stderr)


def print_warnings(warnings: Sequence[str]) -> None:
    """Prints the first `_MAX_WARNINGS` distinct warnings, and a count of the rest."""
    distinct = list(dict.fromkeys(warnings))
    for warning in distinct[:_MAX_WARNINGS]:
        print_message("warning", warning)
    if len(distinct) > _MAX_WARNINGS:
        omitted_count = len(distinct) - _MAX_WARNINGS
        print_message("warning", f"and {omitted_count:,} more; -f json has each fit's own")


@contextmanager
def show_progress(is_enabled: bool) -> Iterator[None]:
    """Shows a progress bar after `_PROGRESS_DELAY_SECONDS`, if standard error is a terminal."""
    if not is_enabled or not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_render_progress, args=(finished,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _render_progress(finished: threading.Event) -> None:
    if finished.wait(_PROGRESS_DELAY_SECONDS):
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    console = Console(stderr=True)
    settings = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
    with Progress(*columns, console=console, transient=True, **settings) as bar:  # type: ignore[arg-type]
        current_stage, task = None, None
        while True:
            stage = progress.get_displayed_stage()
            if stage is not current_stage or task is None:
                if task is not None:
                    bar.remove_task(task)
                text = "".join(filter(str.isprintable, stage.label))
                current_stage, task = stage, bar.add_task(text, total=stage.total)
            bar.update(task, completed=stage.done, refresh=True)
            if finished.wait(0.1):
                return
