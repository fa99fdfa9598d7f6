"""Running the command line, and turning every expected failure into a line and a status."""

import errno
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from regress_cli.cli import runtime
from regress_cli.cli.commands import regress
from regress_cli.cli.messages import print_message
from regress_cli.errors import FileError, ModelError, RegressError, UsageError

_MIN_HEADROOM_BYTES = 2**25


def run_command_line(arguments: Sequence[str]) -> int:
    try:
        status = regress.main(list(arguments), "regress", standalone_mode=False)
        if sys.stdout is not None:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.status
    except click.ClickException as error:
        print_message("error", " ".join(error.format_message().split()))
        return UsageError.status
    except BrokenPipeError:
        return 0
    except (RegressError, OSError, MemoryError) as error:
        return _report_error(error)


def _report_error(error: RegressError | OSError | MemoryError) -> int:
    # A reader reports whatever its library raises as a damaged file, a failed allocation too.
    if not isinstance(error, UsageError | ModelError):
        runtime.exit_if_memory_is_exhausted(_MIN_HEADROOM_BYTES)
    if any(map(_is_allocation_failure, _walk_context(error))):
        runtime.exit_if_memory_is_exhausted()
        print_message(
            "error", "out of memory; lower --memory to keep more on disk, or fit a smaller model"
        )
        return ModelError.status
    if isinstance(error, OSError):
        print_message(
            "error", f"{error.filename or 'input or output failed'}: {error.strerror or error}"
        )
        return FileError.status
    assert isinstance(error, RegressError)
    print_message("error", str(error))
    return error.status


def _walk_context(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def _is_allocation_failure(error: BaseException) -> bool:
    """By text, since polars raises OSError without `errno`."""
    return isinstance(error, MemoryError) or os.strerror(errno.ENOMEM) in str(error)
