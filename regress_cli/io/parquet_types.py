"""Parquet's categoricals and pandas periods, which polars reads without their order or calendar."""

import json
from itertools import islice
from typing import IO

import numpy as np
import polars as pl
lazy from pyarrow.parquet import ParquetFile

from regress_cli.io.periods import EPOCH_YEAR, format_periods

_PANDAS_EPOCH_YEAR = 1970
# By pandas' name: the frequency for `format_periods`, and the integer of 1970's first period.
_CALENDAR_UNITS = {
    "M": ("month", 12 * (_PANDAS_EPOCH_YEAR - EPOCH_YEAR)),
    "Q": ("quarter", 4 * (_PANDAS_EPOCH_YEAR - EPOCH_YEAR)),
    "Y": ("year", _PANDAS_EPOCH_YEAR),
    "A": ("year", _PANDAS_EPOCH_YEAR),
}
_MICROSECONDS = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_MICROSECONDS |= dict(zip("HTSLU", _MICROSECONDS.values(), strict=True))  # before pandas 2.2
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def _get_period_unit(dtype: pl.DataType) -> tuple[str, str]:
    """("W", "SUN") for weeks that end on Sunday; empty strings unless `dtype` is a period."""
    if not isinstance(dtype, pl.BaseExtension) or dtype.ext_name() != "pandas.period":
        return "", ""
    name = json.loads(dtype.ext_metadata() or "{}").get("freq", "")
    unit, _, anchor = name.lstrip("0123456789").partition("-")
    return unit, anchor


def get_frequency(dtype: pl.DataType) -> str | None:
    unit, _ = _get_period_unit(dtype)
    return _CALENDAR_UNITS[unit][0] if unit in _CALENDAR_UNITS else None


def decode_extension(cells: pl.Series) -> pl.Series:
    """Periods become dates or their text, and other extension types their storage."""
    unit, anchor = _get_period_unit(cells.dtype)
    cells = cells.ext.storage()
    if unit in _CALENDAR_UNITS:
        frequency, offset = _CALENDAR_UNITS[unit]
        return format_periods(cells + offset, frequency)
    if unit in _MICROSECONDS:
        return (cells * _MICROSECONDS[unit]).cast(pl.Datetime("us"))
    if unit == "W":  # the week's last day
        return (7 * cells + _WEEKDAYS.index(anchor or "SUN") - 4).cast(pl.Date)
    if unit == "B":
        days = np.busday_offset("1970-01-01", cells.fill_null(0).to_numpy())
        return pl.Series(days).set(cells.is_null(), None)
    return cells.cast(pl.Date) if unit == "D" else cells


def read_pandas_categoricals(file: IO[bytes]) -> set[str]:
    """Return the names of categorical columns, which the schema omits for numeric categories."""
    columns = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    return {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}


def read_dictionary(file: IO[bytes], name: str) -> tuple[str, ...]:
    """The categories of a dictionary column, in stored order."""
    parquet = ParquetFile(file)
    # The order of a polars Categorical is arbitrary: it depends on the writing process.
    if any(
        k.startswith(b"_PL_CATEGORICAL") for k in parquet.schema_arrow.field(name).metadata or ()
    ):
        return ()
    categories: dict[str, None] = {}
    for group in range(parquet.num_row_groups):
        for batch in islice(parquet.iter_batches(row_groups=[group], columns=[name]), 1):
            categories |= dict.fromkeys(batch.column(0).dictionary.to_pylist())
    return tuple(categories)
