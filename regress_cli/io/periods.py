"""Dates stored as integers, counted from the start of 1960 as Stata counts them."""

import numpy as np
import polars as pl

from regress_cli.arrays import Array

EPOCH_YEAR = 1960
_EPOCH = np.datetime64(str(EPOCH_YEAR))
_DAYS_TO_UNIX_EPOCH = 3653
_MILLISECONDS_PER_DAY = 86_400_000
# By frequency: periods per year, the separator after the year, and the period's minimum width.
_SUBDIVISIONS = {
    "week": (52, "w", 1),
    "month": (12, "-", 2),
    "quarter": (4, "Q", 1),
    "half": (2, "h", 1),
}
# The years in which 1 January, or 1 July, followed a leap second.
_JANUARY_LEAPS = (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)
_JULY_LEAPS = (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)


def format_periods(values: pl.Series, frequency: str) -> pl.Series:
    """`frequency` is clock, leap_clock, day, week, month, quarter, half or year."""
    periods = values.cast(pl.Float64).floor().cast(pl.Int64, strict=False)
    if frequency == "year":
        return periods
    if frequency == "day":
        return (periods - _DAYS_TO_UNIX_EPOCH).cast(pl.Date, strict=False)
    if frequency in _SUBDIVISIONS:
        per_year, separator, width = _SUBDIVISIONS[frequency]
        year = (periods // per_year + EPOCH_YEAR).cast(pl.String)
        return year + separator + (periods % per_year + 1).cast(pl.String).str.zfill(width)
    if frequency == "leap_clock":
        periods -= 1000 * pl.Series(_count_leap_seconds(periods.fill_null(0).to_numpy()))
    return (periods - _DAYS_TO_UNIX_EPOCH * _MILLISECONDS_PER_DAY).cast(pl.Datetime("ms"))


def parse_periods(text: pl.Series, frequency: str) -> Array | None:
    """The inverse of `format_periods`. None for days and clock times, or for other spellings."""
    if frequency == "year":
        periods = text.cast(pl.Int64, strict=False)
    elif frequency in _SUBDIVISIONS:
        per_year, separator, _ = _SUBDIVISIONS[frequency]
        pattern = rf"^(\d{{1,9}}){separator}(\d\d?)$"
        year, period = (text.str.extract(pattern, group).cast(pl.Int64) for group in (1, 2))
        periods = (year - EPOCH_YEAR) * per_year + period - 1
    else:
        return None
    return None if periods.has_nulls() else periods.to_numpy()


def _count_leap_seconds(milliseconds: Array) -> Array:
    months = sorted([*(f"{y}-01" for y in _JANUARY_LEAPS), *(f"{y}-07" for y in _JULY_LEAPS)])
    midnights = (np.array(months, "datetime64[ms]") - _EPOCH).astype(np.int64)
    ends = midnights + 1000 * np.arange(1, len(months) + 1)
    return np.searchsorted(ends, milliseconds, side="right")
