"""The reader protocol: headers, then the selected columns in chunks of rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import polars as pl
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.headers import Headers
from regress_cli.io.line_report import LineReport
from regress_cli.io.typed import ColumnMetadata

# Raises UsageError unless the headers hold every name that the command uses.
type HeaderCheck = Callable[[Headers], object]
# By column index: the decimal mark with which it can now be parsed directly to floats, or "".
type ColumnSelection = Mapping[int, Callable[[], str]]


class Chunk(Struct):
    """Consecutive rows: columns by header index, as text or in the input's own dtypes."""

    columns: dict[int, pl.Series]
    row_count: int
    first_line: int = 1
    line_offsets: Array | None = None
    line_report: LineReport | None = None
    total_labels: pl.DataFrame | None = None  # see `find_total_labels`
    metadata: Mapping[int, ColumnMetadata] = field(default_factory=dict)


class Reader(Protocol):
    headers: Headers
    location_prefix: str  # such as "d.csv, line", to be followed by a number
    is_european: bool  # whether 1.234 may mean 1234 here

    def read_chunks[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value]
    ) -> Iterator[tuple[Chunk, Value]]:
        """Yield each chunk in order with `convert(chunk)`, which may run on another thread."""

    def read_preview(self) -> list[list[str]]:
        """The non-empty cells of each column in about the first 100 rows, as text."""
