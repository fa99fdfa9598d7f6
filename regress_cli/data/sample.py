"""A sample is the stored columns plus row numbers; work on it is mapped over blocks of rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.parallel import map_in_order

# Block boundaries depend on the data's shape alone, which keeps results bitwise reproducible.
BLOCK_ROWS = 2**15
BLOCK_CELLS = 2**20
_MIN_BLOCK_ROWS = 2**10


class ColumnKey(NamedTuple):
    """A view of an input column: as labels or as what it holds, and `lag` periods back."""

    name: str
    as_labels: bool = False
    lag: int = 0


# Columns that the program adds. No header can hold a NUL.
ROW = ColumnKey("\0row")  # position in the input
GROUP = ColumnKey("\0group")  # the --by group
UNIT = ColumnKey("\0unit")  # the --panel unit within its group
TIME = ColumnKey("\0time")  # the rank among the distinct times, or -1
PERIOD = ColumnKey("\0period")  # consecutive periods differ by one
WINDOW = ColumnKey("\0window")  # where the rows of several windows are concatenated


class Block:
    """Consecutive rows of a sample; `start` is the first one's position in it."""

    def __init__(
        self, columns: Mapping[ColumnKey, Column], rows: range | Array, start: int
    ) -> None:
        self._columns, self._rows = columns, rows
        self._cache: dict[ColumnKey | BlockFunction, Array] = {}
        self.start, self.row_count = start, len(rows)
        self.span = slice(start, start + self.row_count)

    def __contains__(self, key: ColumnKey) -> bool:
        return key in self._columns

    def __getitem__(self, key: ColumnKey) -> Array:
        if key not in self._cache:
            self._cache[key] = self._read_column(key)
        return self._cache[key]

    def memoize(self, function: BlockFunction) -> Array:
        """`function(self)`, computed once. Never write to the result."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]

    def get_row_indices(self) -> Array:
        rows = self._rows
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    def _read_column(self, key: ColumnKey) -> Array:
        rows = self._rows
        if key in (ROW, PERIOD) and key not in self._columns:
            return self.get_row_indices()
        column = self._columns[key]
        if isinstance(rows, range):
            return column.read_range(rows.start, rows.stop)
        if not len(rows):
            return column.read_range(0, 0)
        if rows[-1] - rows[0] <= 16 * BLOCK_ROWS:
            return np.asarray(column.read_range(rows[0], rows[-1] + 1).take(rows - rows[0]))
        # A sparse selection must not load the whole range between its rows.
        parts = np.split(rows, np.flatnonzero(np.diff(rows // (8 * BLOCK_ROWS))) + 1)
        return np.concatenate([column.read_range(p[0], p[-1] + 1).take(p - p[0]) for p in parts])


type BlockFunction = Callable[[Block], Array]


class Sample(Protocol):
    """A subset of rows that can be iterated repeatedly, in local or distributed storage."""

    @property
    def row_count(self) -> int: ...

    def map_blocks[Value](
        self, function: Callable[[Block], Value], width: int = 1
    ) -> Iterator[Value]:
        """Yield `work(block)` in order. `width` is the number of values it allocates per row."""

    def select_rows[Value](
        self, compute_mask: Callable[[Block], tuple[Array, Value]]
    ) -> tuple[Sample, list[Value]]:
        """Return the rows in the mask of `compute_mask`, and its other result per block."""

    def slice_rows(self, start: int, stop: int) -> Sample: ...

    def read_all(self) -> Block:
        """Every row as one block, for work that needs memory in proportion to the rows."""


class LocalSample:
    def __init__(
        self, columns: Mapping[ColumnKey, Column], rows: range | Column, storage: Storage
    ) -> None:
        self.columns, self.rows, self.storage = columns, rows, storage

    @property
    def row_count(self) -> int:
        return len(self.rows)

    def get_block(self, start: int, stop: int) -> Block:
        rows, stop = self.rows, min(stop, self.row_count)
        selected = rows[start:stop] if isinstance(rows, range) else rows.read_range(start, stop)
        return Block(self.columns, selected, start)

    def slice_rows(self, start: int, stop: int) -> Sample:
        rows = self.rows
        if isinstance(rows, range):
            return LocalSample(self.columns, rows[start:stop], self.storage)
        selected = Column(self.storage, [rows.read_range(start, stop)])
        return LocalSample(self.columns, selected, self.storage)

    def read_all(self) -> Block:
        return self.get_block(0, self.row_count)

    def map_blocks[Value](
        self, function: Callable[[Block], Value], width: int = 1
    ) -> Iterator[Value]:
        step = BLOCK_ROWS
        while step * width > BLOCK_CELLS and step > max(_MIN_BLOCK_ROWS, 4 * width):
            step //= 2
        starts = range(0, self.row_count, step)
        return map_in_order(lambda start: function(self.get_block(start, start + step)), starts)

    def select_rows[Value](
        self, compute_mask: Callable[[Block], tuple[Array, Value]]
    ) -> tuple[Sample, list[Value]]:
        results = []
        kept: Column | None = None  # stays None, and costs nothing, until a row is dropped
        for block, (keep, result) in self.map_blocks(lambda block: (block, compute_mask(block))):
            results.append(result)
            if kept is None and not keep.all():
                starts = range(0, block.start, BLOCK_ROWS)
                earlier = (self.get_block(i, min(i + BLOCK_ROWS, block.start)) for i in starts)
                kept = Column(self.storage, map(Block.get_row_indices, earlier))
            if kept is not None:
                kept.append(block.get_row_indices()[keep])
        return (self if kept is None else LocalSample(self.columns, kept, self.storage)), results
