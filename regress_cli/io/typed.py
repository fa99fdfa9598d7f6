"""Typed values, as Parquet and Stata store them, converted to what a CSV file would hold."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.io.periods import format_periods

PREVIEW_ROWS = 100
_POWERS_OF_TEN = np.array([float(10**power) for power in range(20)])


class ColumnMetadata(Struct, frozen=True):
    """A column's metadata in one input, beyond its dtype."""

    value_labels: Mapping[float, str] = field(default_factory=dict)  # by code
    # Of a categorical column, in stored order. Empty if the file stores no order.
    categories: tuple[str, ...] | None = None
    frequency: str | None = None  # of a date column; see `format_periods`


NO_METADATA = ColumnMetadata()


def convert_to_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_float():
        # On a few cells, fill_nan and fill_null each cost 100 times as much as the other calls.
        cells = cells.fill_nan(None) if np.isnan(cells.to_numpy()).any() else cells
        integers = cells.cast(pl.Int64, strict=False)
        is_integer = integers == cells
        is_integer = is_integer.fill_null(False) if is_integer.has_nulls() else is_integer
        return integers.cast(pl.String).zip_with(is_integer, cells.cast(pl.String))
    if isinstance(cells.dtype, pl.Datetime):
        if cells.dtype.time_zone:
            return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z")
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return cells.dt.to_string("%T%.f") if cells.dtype == pl.Time else cells.cast(pl.String)


def decode_dates(cells: pl.Series, metadata: ColumnMetadata) -> pl.Series:
    if metadata.frequency and cells.dtype.is_numeric():
        return format_periods(cells, metadata.frequency)
    return cells


def format_cells(cells: pl.Series, metadata: ColumnMetadata) -> pl.Series:
    """Format `cells` as the program that wrote the file would display them."""
    text = convert_to_text(decode_dates(cells, metadata))
    if metadata.value_labels:
        return text.replace({f"{code:.0f}": name for code, name in metadata.value_labels.items()})
    return text


def convert_to_float64(cells: pl.Series) -> Array:
    """A float32 becomes its shortest decimal: 0.2, not 0.20000000298."""
    if cells.dtype != pl.Float32:
        floats = cells.cast(pl.Float64)
        # `to_numpy` would fill the nulls too, but one value at a time.
        return (floats.fill_null(np.nan) if floats.has_nulls() else floats).to_numpy()
    singles = cells.to_numpy()
    doubles = singles.astype(np.float64)
    # Arithmetic is faster than formatting, and exact while each scale is from 1 to 1e22.
    magnitude = np.abs(doubles)
    is_in_range = (magnitude >= 1e-13) & (magnitude < 1e6)
    scale = _POWERS_OF_TEN[5 - np.floor(np.log10(np.where(is_in_range, magnitude, 1))).astype(int)]
    shortest = doubles
    for extra_digits in (1000, 100, 10, 1):  # from 9 significant digits to 6
        rounded = np.rint(doubles * (scale * extra_digits)) / (scale * extra_digits)
        shortest = np.where(rounded.astype(np.float32) == singles, rounded, shortest)
    rows = np.flatnonzero(~is_in_range & (magnitude > 0))
    shortest[rows] = cells.gather(rows).cast(pl.String).cast(pl.Float64).to_numpy()
    return shortest


def is_scalar(cells: pl.Series) -> bool:
    """Whether the dtype is one that a model can use."""
    return not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object))


def preview_columns(columns: Iterable[pl.Series]) -> list[list[str]]:
    """The result of `Reader.preview`, given the first rows of every column."""
    texts = (convert_to_text(cells).drop_nulls() if is_scalar(cells) else () for cells in columns)
    return [[cell for cell in map(str.strip, text) if cell] for text in texts]


def encode_json_cells(cells: pl.Series) -> pl.Series:
    """Encode each value as JSON. polars encodes only structs, so a wrapper is stripped."""
    encoded = cells.to_frame("v").select(pl.struct("v").struct.json_encode()).to_series()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
