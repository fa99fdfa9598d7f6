"""Columns stored as chunks, which spill to a temporary file beyond the memory budget."""

import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from regress_cli.arrays import Array
from regress_cli.errors import FileError

_CHUNK_ROWS = 2**18


class SpilledChunk(NamedTuple):
    offset: int
    dtype: np.dtype[Any]


class Storage:
    """The memory budget that columns share, and the anonymous file for spilled chunks."""

    def __init__(self, budget: int) -> None:
        self.free_bytes = budget
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def store_chunk(self, values: Array) -> Array | SpilledChunk:
        with self._lock:
            if values.nbytes <= self.free_bytes:
                self.free_bytes -= values.nbytes
                return values
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                offset = self._file.seek(0, 2)
                self._file.write(np.ascontiguousarray(values).data)
                self._file.flush()
            except OSError as error:
                raise FileError(
                    f"cannot write a temporary file: {error.strerror}; "
                    "raise --memory, or point TMPDIR at a disk with room"
                ) from None
            return SpilledChunk(offset, values.dtype)

    def read_chunk(self, chunk: Array | SpilledChunk, start: int, stop: int) -> Array:
        if not isinstance(chunk, SpilledChunk):
            return chunk[start:stop]
        assert self._file is not None
        values = np.empty(stop - start, chunk.dtype)
        with self._lock:
            self._file.seek(chunk.offset + start * chunk.dtype.itemsize)
            self._file.readinto(values.data)  # type: ignore[attr-defined]
        return values


class Column:
    """A one-dimensional chunked array. Returned arrays may be views: never write to them."""

    def __init__(self, storage: Storage, chunks: Iterable[Array] = ()) -> None:
        self.storage = storage
        self._chunks: list[Array | SpilledChunk] = []
        self._bounds = [0]
        self._resident_bytes = 0
        self.is_complete = True  # no code is negative, and no number missing or infinite
        for chunk in chunks:
            self.append(chunk)

    def __del__(self) -> None:
        self.storage.free_bytes += self._resident_bytes  # no globals: they are cleared at exit

    def __len__(self) -> int:
        return self._bounds[-1]

    def append(self, values: Array) -> None:
        if self.is_complete:
            is_float = values.dtype.kind == "f"
            self.is_complete = np.isfinite(values.sum()) if is_float else values.min(initial=0) >= 0
        if len(values) or not self._chunks:
            self._chunks.append(chunk := self.storage.store_chunk(values))
            self._resident_bytes += 0 if isinstance(chunk, SpilledChunk) else chunk.nbytes
            self._bounds.append(len(self) + len(values))

    def read_range(self, start: int, stop: int) -> Array:
        """Return the rows from `start` up to `stop`, shape (stop - start,)."""
        index = min(bisect_right(self._bounds, start), len(self._chunks)) - 1
        parts = []
        while True:
            low, high = self._bounds[index], self._bounds[index + 1]
            chunk = self._chunks[index]
            parts.append(self.storage.read_chunk(chunk, max(start - low, 0), min(stop, high) - low))
            if stop <= high:
                return parts[0] if len(parts) == 1 else np.concatenate(parts)
            index += 1

    def read_all(self) -> Array:
        return self.read_range(0, len(self))

    def iter_chunks(self, rows: range | None = None) -> Iterator[Array]:
        rows = range(len(self)) if rows is None else rows
        for start in rows[::_CHUNK_ROWS]:
            yield self.read_range(start, min(start + _CHUNK_ROWS, rows.stop))
