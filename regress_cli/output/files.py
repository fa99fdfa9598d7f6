"""Output files and streams. A file is replaced only after its new content is on disk."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from regress_cli.errors import FileError

# Receives the path of each temporary file before it is created, so that a supervisor can remove it.
on_temporary_file: ContextVar[Callable[[str], None]] = ContextVar(
    "on_temporary_file", default=lambda path: None
)
_MAX_SYMLINK_DEPTH = 40
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def validate_output_path(path: str) -> None:
    """Raises FileError if `path` is not writable. Called before the fit, to fail early."""
    if os.path.isdir(path) or path.endswith(os.sep):
        raise FileError(f"cannot write {path}: it names a directory, not a file")
    if _is_stream(path):
        return
    directory = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(directory):
        raise FileError(f"cannot write {path}: its directory does not exist")
    # A rename ignores the file's permissions, and root passes `os.access` whatever they are.
    if os.path.exists(path) and not (
        os.access(path, os.W_OK) and os.stat(path).st_mode & _WRITE_BITS
    ):
        raise FileError(f"cannot write {path}: it is read-only")
    if not os.access(directory, os.W_OK):
        raise FileError(f"cannot write {path}: its directory is read-only")


def is_terminal(path: str | None) -> bool:
    """Whether `path`, or standard output if it is None, is a terminal."""
    if path is None:
        return sys.stdout is not None and sys.stdout.isatty()
    if _find_descriptor(path) is None and not Path(path).is_char_device():
        return False
    with open_output(path) as stream:
        return stream.isatty()


@contextmanager
def open_output(path: str | None) -> Iterator[IO[bytes]]:
    """Opens `path`, or standard output. A regular file is replaced only if the block succeeds."""
    try:
        is_file = path is not None and not _is_stream(path)
        with _replace_file(os.path.realpath(path or "")) if is_file else _open_stream(path) as out:
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise FileError(f"cannot write {path or 'standard output'}: {reason}") from None


def _find_descriptor(path: str) -> int | None:
    """The descriptor that `path` names through any symlinks: 1 for /dev/stdout."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        directory, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            return None
        path = os.path.join(directory, os.readlink(path))
    raise FileError(f"cannot write {path}: too many levels of symbolic links")


def _is_stream(path: str) -> bool:
    return _find_descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _open_stream(path: str | None) -> Iterator[IO[bytes]]:
    if path is None:
        if sys.stdout is None:
            raise FileError("standard output is closed; name a file with -o")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif (descriptor := _find_descriptor(path)) is None:
        with open(path, "ab") as device:
            yield device
    else:
        # Not reopened, so that it shares the shell's offset. `runtime` has moved descriptor 2.
        descriptor = sys.stderr.fileno() if descriptor == 2 else descriptor
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream


@contextmanager
def _replace_file(path: str) -> Iterator[IO[bytes]]:
    directory = os.path.dirname(path)
    partial_path = os.path.join(directory, f".regress-{os.urandom(6).hex()}.partial")
    is_new = not os.path.exists(path)
    on_temporary_file.get()(partial_path)
    try:
        # Private until it has the old file's owner and permissions.
        mode = 0o666 if is_new else 0o600
        with open(os.open(partial_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "r+b") as file:
            can_rename = is_new or _copy_attributes(path, partial_path)
            yield file
            if not can_rename:
                _overwrite_file(path, file)
                return
            file.flush()
            os.fsync(file)
        os.replace(partial_path, path)
        _sync_directory(directory)
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(partial_path)


def _copy_attributes(source_path: str, target_path: str) -> bool:
    """Copies the owner, group, mode and access control list; false if that is not permitted."""
    source = os.stat(source_path)
    try:
        os.chown(target_path, source.st_uid, source.st_gid)
        shutil.copystat(source_path, target_path)
    except OSError:
        return False
    return True


def _overwrite_file(path: str, source: IO[bytes]) -> None:
    """Not atomic, but the only way for one user to update another's file and keep its owner."""
    source.seek(0)
    with open(path, "r+b") as target:
        shutil.copyfileobj(source, target)
        target.truncate()
        os.fsync(target)


def _sync_directory(directory: str) -> None:
    with suppress(PermissionError):  # a write-only directory cannot be opened
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
