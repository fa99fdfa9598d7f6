"""Input sources: files and pipes as decompressed byte streams, and data frames."""

import io
import os
import re
import stat
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO
lazy import fcntl

lazy import pandas as pd
lazy import polars as pl

from regress_cli.errors import DataError, FileError, UsageError
from regress_cli.io.compression import MAGIC_BYTES, CompressedReader, find_codec
lazy from regress_cli.io.zip_archive import ZipArchive

type DataFrameLike = pl.DataFrame | pl.LazyFrame | pd.DataFrame

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


class Stream:
    """A byte stream with pushback, whose read failures are RegressErrors."""

    def __init__(
        self,
        name: str,
        read: Callable[[int], bytes],
        verify_remainder: Callable[[], None] = lambda: None,
    ) -> None:
        """A reader that stops before the end calls `verify_remainder` to check the checksums."""
        self.name, self._read, self.verify_remainder = name, read, verify_remainder
        self._buffer = b""

    def read(self, size: int) -> bytes:
        """Read about `size` bytes. The result is empty only at the end of the stream."""
        if self._buffer:
            data, self._buffer = self._buffer[:size], self._buffer[size:]
            return data
        return self._read(size)

    @property
    def buffered_byte_count(self) -> int:
        """The number of bytes read from the source but not yet returned by `read`."""
        return len(self._buffer)

    def unread(self, data: bytes) -> None:
        self._buffer = data + self._buffer

    def peek(self, size: int) -> bytes:
        while len(self._buffer) < size and (more := self._read(size - len(self._buffer))):
            self._buffer += more
        return self._buffer[:size]

    def read_line(self, max_bytes: int) -> bytes:
        """Read through the next line terminator, stopping at EOF or past `max_bytes`."""
        size = 2**10
        while True:
            buffered = self.peek(size)
            end = _LINE_END.search(buffered)
            if end or len(buffered) < size or size > max_bytes:
                return self.read(end.end() if end else len(buffered)) if buffered else b""
            size = min(8 * size, max_bytes + 1)

    def read_all(self) -> bytes:
        return b"".join(iter(lambda: self.read(2**24), b""))


class Source:
    """A named input. With `is_replayable`, a pipe is copied to disk so that it can be read twice.

    A file is open only while it is read, so that thousands can be stacked.
    """

    def __init__(self, path: str, is_replayable: bool = False) -> None:
        self.path, self.is_replayable = path, is_replayable
        self.name = "standard input" if path == "-" else path
        with self._translate_errors():
            status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.bytes_read = 0
        self.is_compressed = False
        self.member: str | None = None  # the file that `open` reads from a zip archive
        self._file: IO[bytes] | None = None
        self._copy: IO[bytes] | None = None
        self._start_offset: int | None = None

    def open(self) -> Stream:
        self._rewind_file()
        self.bytes_read, self.is_compressed = 0, False
        stream = self._decompress(Stream(self.name, self._read))
        if stream.peek(4) in _ZIP_MAGIC:
            return self._open_zip(stream)
        self._reject_member()
        return stream

    def _decompress(self, stream: Stream) -> Stream:
        if codec := find_codec(stream.peek(MAGIC_BYTES)):
            self.is_compressed = True
            reader = CompressedReader(stream.name, stream.read, codec)
            return Stream(stream.name, reader.read, reader.verify_remainder)
        return stream

    def _open_zip(self, stream: Stream) -> Stream:
        """Open the table in a zip archive. A workbook is a zip archive too, and is left whole."""
        file = self.open_seekable(stream)
        archive = ZipArchive(file, self.name)
        if archive.is_workbook:
            self._reject_member()
            file.seek(0)
            return Stream(self.name, file.read)

        def read_member(size: int) -> bytes:
            data = archive.read(size)
            self.bytes_read = file.tell()
            return data

        self.is_compressed = True
        name = f"{self.name}, {archive.open_member(self.member)}"
        return self._decompress(Stream(name, read_member, archive.verify_remainder))

    def _reject_member(self) -> None:
        if self.member:
            raise UsageError(f"--member does not apply to {self.name}, which is not a zip archive")

    def open_seekable(self, stream: Stream) -> IO[bytes]:
        """Return all of `stream` as a seekable file, for formats that need random access."""
        if self._start_offset != 0 or self.is_compressed:
            self._copy = self._close_on_finalize(
                _copy_to_temporary_file(lambda: stream.read(2**22))
            )
            return self._copy
        return self._rewind_file()

    def close(self) -> None:
        """Close the file if it can be reopened, and any temporary copy made for seeking."""
        if self._copy:
            self._copy.close()
        if self._file and self.size is not None and self.path != "-":
            self._file.close()
            self._file = None

    def _close_on_finalize(self, file: IO[bytes]) -> IO[bytes]:
        weakref.finalize(self, file.close)
        return file

    def _rewind_file(self) -> IO[bytes]:
        with self._translate_errors():
            if self._file is None:
                file = (
                    sys.stdin.buffer
                    if self.path == "-"
                    else self._close_on_finalize(open(self.path, "rb"))  # noqa: SIM115
                )
                if not file.seekable():
                    _enlarge_pipe_buffer(file)
                    file = (
                        self._close_on_finalize(_copy_to_temporary_file(partial(file.read, 2**20)))
                        if self.is_replayable
                        else file
                    )
                self._file, self._start_offset = file, file.tell() if file.seekable() else None
            if self._start_offset is not None:
                self._file.seek(self._start_offset)
        return self._file

    def _read(self, size: int) -> bytes:
        with self._translate_errors():
            data = self._file.read(size) if self._file else b""
        self.bytes_read += len(data)
        if not data:
            self.close()
        return data

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(f"cannot read {self.name}: {error.strerror}") from None


class FrameSource(Source):
    """A data frame in memory. It has no bytes to open: `open_reader` reads `frame` directly."""

    def __init__(self, frame: DataFrameLike) -> None:
        self.frame, self.name = frame, "data frame"
        self.size, self.bytes_read = None, 0

    def close(self) -> None:
        pass


def create_source(
    data: str | os.PathLike[str] | DataFrameLike, is_replayable: bool = False
) -> Source:
    """Wrap a path ("-" is standard input), a pandas DataFrame, or a polars DataFrame or LazyFrame.

    With `is_replayable`, every read returns the same rows in the same order: a pipe is copied to
    a temporary file, and a LazyFrame is collected.
    """
    if isinstance(data, str | os.PathLike):
        return Source(os.fsdecode(data), is_replayable)
    if isinstance(data, pl.LazyFrame) and is_replayable:
        try:
            return FrameSource(data.collect())
        except (pl.exceptions.PolarsError, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"data frame cannot be evaluated ({reason})") from None
    if isinstance(data, pl.DataFrame | pl.LazyFrame) or (
        "pandas" in sys.modules and isinstance(data, pd.DataFrame)
    ):
        return FrameSource(data)
    raise UsageError(
        "data must be a path, a pandas DataFrame, or a polars DataFrame or LazyFrame, "
        f"not {type(data).__name__}"
    )


def _copy_to_temporary_file(read: Callable[[], bytes]) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    copy.writelines(iter(read, b""))
    copy.seek(0)
    return copy


def _enlarge_pipe_buffer(pipe: IO[bytes]) -> None:
    """Enlarge the default 64 KiB pipe buffer, which causes frequent context switches."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


class _RawStream(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def detect_wide_encoding(prefix: bytes) -> str | None:
    """The variant of UTF-16 or UTF-32 that `prefix` is in, for an error message to suggest."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = prefix.decode(encoding, "replace")
        if text.startswith("\ufeff"):
            return encoding[:-3]
        if "\0" not in text and 2 * sum(map(str.isascii, text)) > len(text):
            return encoding
    return None


def transcode_stream(stream: Stream, encoding: str) -> Stream:
    """Transcode to UTF-8. Bytes invalid in `encoding` become U+FFFD, which readers reject."""
    detected = detect_wide_encoding(stream.peek(2**12))
    text = io.TextIOWrapper(io.BufferedReader(_RawStream(stream)), encoding, "replace", newline="")

    def read(size: int) -> bytes:
        try:
            return text.read(size).encode(errors="replace")
        except UnicodeError as error:
            remedy = f"use --encoding {detected}" if detected else "check --encoding"
            raise DataError(f"{stream.name} is not {encoding}: {error}; {remedy}") from None

    return Stream(stream.name, read, stream.verify_remainder)
