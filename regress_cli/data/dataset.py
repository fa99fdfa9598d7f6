"""The input after reading: its columns, their labels, and where each row came from."""

from bisect import bisect_right
from collections.abc import Callable

import polars as pl
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.sample import ColumnKey, LocalSample, Sample
from regress_cli.schema import Provenance

MISSING_CODE = -1

type RowLocator = Callable[[int], str]  # from a row's index in the input to its file and line


class Labels(Struct, frozen=True):
    """The sorted labels that a column's codes stand for.

    `numbers` is what they count as in arithmetic: true/false, or the codes of Stata's labels.
    `periods` is each label's integer period, where the file states one (Stata's %tw, say).
    `category_error` says why they cannot be used as categories, although `numbers` is valid.
    """

    text: pl.Series
    numbers: Array | None = None
    periods: Array | None = None
    category_error: str | None = None

    def compute_sort_keys(self) -> Array:
        """A number for each label: its value if all are numbers or booleans, or else its index."""
        if self.numbers is not None:
            return self.numbers
        text = self.text.str.to_lowercase().replace({"false": "0", "true": "1"})
        values = text.cast(pl.Float64, strict=False)
        return (pl.Series(range(len(text))) if values.has_nulls() else values).to_numpy()


def normalize_numeric_labels(text: pl.Series) -> pl.Series:
    """Strip a zero fraction, so that 7 and 7.0 are one label."""
    return text.str.replace(r"^(-?\d+)[.,]0{1,2}$", "${1}")


def fold_labels(text: pl.Series) -> pl.Series:
    """Normalize letter case, character width, spacing and a final period."""
    if (text.str.len_bytes() != text.str.len_chars()).any():
        # Through upper case, so that ß matches SS.
        text = text.str.normalize("NFKC").str.to_uppercase()
    text = text.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")
    return normalize_numeric_labels(text.str.strip_suffix("."))


class SourceLocations:
    """Maps a row's position in the input to its file and line."""

    def __init__(self) -> None:
        self.row_count = 0
        self._starts: list[int] = []
        self._runs: list[tuple[str, int, Array | None]] = []

    def add_rows(self, row_count: int, prefix: str, first_line: int, offsets: Array | None) -> None:
        """Append rows on lines `first_line + offsets`, or on consecutive lines if that is None."""
        self._starts.append(self.row_count)
        self._runs.append((prefix, first_line, offsets))
        self.row_count += row_count

    def locate_row(self, row: int) -> str:
        index = bisect_right(self._starts, row) - 1
        prefix, first_line, offsets = self._runs[index]
        offset = row - self._starts[index]
        return f"{prefix} {first_line + (offset if offsets is None else int(offsets[offset]))}"


class Dataset(Struct):
    """Stored columns with their labels and source locations."""

    columns: dict[ColumnKey, Column]
    labels: dict[ColumnKey, Labels]
    locations: SourceLocations
    storage: Storage
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how the input was interpreted
    skipped_lines: int = 0  # non-empty lines after a header that are not rows
    # Rows that sum up the others: an error unless --where leaves them out.
    totals_rows: list[int] = field(default_factory=list)
    input_bounds: list[int] = field(default_factory=list)  # the row at which each input ends
    # For each joined column: a column that is negative in the rows that its file does not match.
    match_keys: dict[str, ColumnKey] = field(default_factory=dict)
    has_time_order: Callable[[], bool] = lambda: True  # whether adjacent rows may be adjacent times
    provenance: Provenance | None = None
    variable_labels: dict[str, str] = field(default_factory=dict)  # by column name

    @property
    def row_count(self) -> int:
        return self.locations.row_count

    def get_sample(self, start: int = 0, stop: int | None = None) -> Sample:
        rows = range(start, self.row_count if stop is None else stop)
        return LocalSample(self.columns, rows, self.storage)

    def get_labels(self, key: ColumnKey) -> Labels | None:
        return self.labels.get(key._replace(lag=0))

    def set_column(self, key: ColumnKey, values: Array) -> None:
        self.columns.pop(key, None)
        self.columns[key] = Column(self.storage, [values])
