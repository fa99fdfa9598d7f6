"""What the labels of a time column mean: dates, a count of periods, or only an order."""

from contextlib import suppress
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.dates import (
    NotDatesError,
    convert_excel_serials,
    has_year_last_digits,
    parse_clock_times,
    parse_dates,
)
from regress_cli.errors import DataError, quote_text

_PERIODS_PER_YEAR = {"quarter": 4, "qtr": 4, "q": 4, "month": 12, "mon": 12, "m": 12}
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_AND_PERIOD = r"^(1[6-9]\d\d|2[01]\d\d)(?:([1-4])|[.,]([1-9]|1[012]))$"
_YEAR_AND_QUARTER = r"^(1[6-9]|2[01])\d\d([-/]|:0?)[1-4]$"
_MONTH_AND_YEAR = r"^(0?[1-9]|1[012])\.(19|20)\d\d$"
_DATE_AND_CLOCK = r"^((?:19|20)\d{6})(\d\d)(\d\d)(\d\d)0*$"
_FISCAL_YEAR = r"^(?:FY ?)?(\d{4})(?:[-/–](?:\d\d)?(\d\d)| \[YR\d{4}\])?$"
_PLAUSIBLE_UNIX_SECONDS = range(10**8, 41 * 10**8)  # the years 1973 to 2099
_MIN_TIMESTAMP_COUNT = 5
_PLAUSIBLE_SERIALS = range(5_000, 75_000)  # the years 1913 to 2105
_MIN_WEEKDAY_SPAN = 18  # from a Monday to the Friday of the third week
_MAX_CLOCK_CHANGE = np.timedelta64(1, "h")


class TimeScale(Struct, frozen=True):
    """A sortable integer for each label, in `order`, and its coordinate on a plot, in `axis`.

    For a count, a difference of one in `order` is `unit_length` in the column's own units.
    For times with a zone, `order` is in UTC and `axis` is local, as calendar periods need.
    """

    kind: Literal["date", "count", "rank"]
    order: Array
    axis: Array
    unit_length: float = 1.0
    note: str | None = None  # says how numbers were interpreted as dates

    def take(self, indices: Array) -> TimeScale:
        return replace(self, order=self.order[indices], axis=self.axis[indices])


def parse_time_scale(labels: pl.Series, column: str, date_format: str | None) -> TimeScale:
    """Interpret the distinct `labels` of `column` as dates, period counts or ranks."""
    numbers = labels.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if date_format or not len(labels):
        return _parse_date_labels(labels, column, date_format)
    if scale := _parse_period_codes(labels, column):
        return scale
    if numbers.has_nulls():
        return _parse_fiscal_years(labels) or _parse_date_labels(labels, column, None)
    if labels.str.contains(_MONTH_AND_YEAR).all():
        return _make_date_scale(parse_dates(labels.str.replace(".", "/", literal=True), column))
    integers = labels.str.replace(r"[.,]0*$", "").cast(pl.Int64, strict=False)
    if integers.has_nulls():
        return _parse_excel_serials(numbers.to_numpy(), column) or _parse_decimals(
            numbers.to_numpy()
        )
    values = integers.to_numpy()
    low, high = values.min(), values.max()
    with suppress(NotDatesError):  # a counter may only resemble yyyymm or yyyymmdd
        if (
            low >= 100001
            and (text := _get_date_digits(integers.cast(pl.String), low, high)) is not None
        ):
            return _make_date_scale(parse_dates(text, column))
    scale = _parse_unix_times(values, column) or _parse_excel_serials(values, column)
    return scale or TimeScale("count", values, values)


def _get_date_digits(digits: pl.Series, low: int, high: int) -> pl.Series | None:
    """The integers from `low` to `high` as text for `parse_dates`, if they may spell dates."""
    if high <= 299912 or (low >= 10000101 and high <= 29991231) or has_year_last_digits(digits):
        return digits
    width = len(str(low))
    if width in (10, 12, 14) and width == len(str(high)) and len(digits) >= _MIN_TIMESTAMP_COUNT:
        padded = digits + "0000"
        if padded.str.contains(_DATE_AND_CLOCK).all():
            return padded.str.replace(_DATE_AND_CLOCK, "${1} ${2}:${3}:${4}")
    return None


def _parse_unix_times(values: Array, column: str) -> TimeScale | None:
    """Seconds or milliseconds since 1970, if they are whole minutes about a day or more apart."""
    for name, per_second in (("seconds", 1), ("milliseconds", 1000)):
        is_plausible = int(values.max()) // per_second in _PLAUSIBLE_UNIX_SECONDS
        if not is_plausible or (values % (60 * per_second)).any():
            continue
        seconds: Array = values // per_second
        distinct = np.unique(seconds)
        if len(distinct) >= _MIN_TIMESTAMP_COUNT and np.diff(distinct).min() >= 20 * 3600:
            note = f"The column {quote_text(column)} was read as {name} since 1970, in UTC."
            return _make_date_scale(seconds.astype("datetime64[s]").astype("datetime64[us]"), note)
    return None


def _parse_fiscal_years(labels: pl.Series) -> TimeScale | None:
    """FY2019, 2019/20 or 2019-2020 counts as 2019."""
    if not labels.str.contains(_FISCAL_YEAR).all():
        return None
    years, ends = (labels.str.extract(_FISCAL_YEAR, group).cast(pl.Int64) for group in (1, 2))
    may_be_months = len(labels) < 3 and ends.is_between(1, 12).any()
    if may_be_months or not ((years + 1) % 100 == ends).all():
        return None
    return TimeScale("count", years.to_numpy(), years.to_numpy())


def _parse_date_labels(labels: pl.Series, column: str, date_format: str | None) -> TimeScale:
    instants = parse_dates(labels, column, date_format)
    if (local := parse_clock_times(labels, column, date_format)) is None:
        return _make_date_scale(instants)
    if (local == local.astype("datetime64[D]")).all():  # local midnights stand for dates
        return _make_date_scale(local)
    offsets: Array = local - instants
    if offsets.max() - offsets.min() > _MAX_CLOCK_CHANGE:  # several zones share no local calendar
        return _make_date_scale(instants)
    # `axis` must not decrease in the hour that the end of daylight saving time repeats.
    order = instants.argsort(kind="stable")
    axis = np.empty_like(local)
    axis[order] = np.maximum.accumulate(local[order])
    return TimeScale("date", instants.astype(np.int64), axis)


def _make_date_scale(instants: Array, note: str | None = None) -> TimeScale:
    return TimeScale("date", instants.astype(np.int64), instants, note=note)


def _make_month_scale(years: Array, months: Array, note: str | None = None) -> TimeScale:
    offsets = ((years - 1970) * 12 + months - 1).astype(np.int64)
    return _make_date_scale(offsets.astype("datetime64[M]").astype("datetime64[us]"), note)


def _parse_period_codes(labels: pl.Series, column: str) -> TimeScale | None:
    """20011 or 2001.1 for quarters; likewise half-years, and months from 2001.1 to 2001.12."""
    has_separator = labels.str.contains(_YEAR_AND_QUARTER).all()
    if not (has_separator or labels.str.contains(_YEAR_AND_PERIOD).all()):
        return None
    years = labels.str.slice(0, 4).cast(pl.Int64).to_numpy()
    periods = labels.str.slice(4).str.strip_chars(".,-/:").cast(pl.Int64).to_numpy()
    last = int(periods.max())
    if has_separator and (last < 4 or years.min() == years.max()):  # 2001-1 may be January
        return None
    if 4 < last < 10 or periods.min() == last:  # tenths, or one time a year
        return None
    is_semiannual = last == 2 and len(np.unique(years)) > 2
    name, month_count = ("half-years", 6) if is_semiannual else ("quarters", 3)
    name, month_count = ("months", 1) if last > 4 else (name, month_count)
    note = f"The column {quote_text(column)} was read as years and {name}, as in {labels[0]}."
    return _make_month_scale(years, (periods - 1) * month_count + 1, note)


def _parse_excel_serials(values: Array, column: str) -> TimeScale | None:
    """The fraction of a serial number is its time of day."""
    days: Array = np.floor(values)
    if not np.isfinite(days).all() or not _are_excel_serials(np.unique(days)):
        return None
    instants = convert_excel_serials(values)
    example = f"{days.min():.0f} is {instants.min().astype('datetime64[D]')}"
    note = f"The column {quote_text(column)} was read as Excel serial dates: {example}."
    return _make_date_scale(instants, note)


def _are_excel_serials(distinct: Array) -> bool:
    """Three weeks or more without a weekend, or only the starts or the ends of months."""
    if len(distinct) < 3 or not all(int(end) in _PLAUSIBLE_SERIALS for end in distinct[[0, -1]]):
        return False
    days = convert_excel_serials(distinct).astype("datetime64[D]")
    for shifted in (days, days + np.timedelta64(1, "D")):
        if (shifted == shifted.astype("datetime64[M]")).all():
            return True
    spacing = np.median(np.diff(distinct))
    is_daily = spacing == 1 and distinct[-1] - distinct[0] >= _MIN_WEEKDAY_SPAN
    is_monthly = len(distinct) >= 12 and 28 < spacing < 33
    return bool((is_daily or is_monthly) and np.is_busday(days).all())


def _parse_decimals(values: Array) -> TimeScale:
    """1996.01 to 1996.12 are months; 1996.25, 1996.5, ... count their smallest step."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) > 1 and np.isfinite(distinct).all():
        years, months = np.divmod(np.round(values * 100, 6), 100)
        are_months = np.isin(months, range(1, 13)).all() and len(np.unique(months)) > 2
        if are_months and years.min() >= 1000 and years.max() < 3000:
            return _make_month_scale(years, months)
        steps = np.diff(distinct) / np.diff(distinct).min()
        if np.abs(steps - np.rint(steps)).max() < 0.15 and steps.max() < 1e4:
            counts = np.cumulative_sum(np.rint(steps).astype(np.int64), include_initial=True)
            return TimeScale("count", counts[ranks], values, float(np.ptp(distinct) / counts[-1]))
    return TimeScale("rank", ranks, values)


def parse_year_and_period(
    year_labels: pl.Series, year_column: str, period_labels: pl.Series, period_column: str
) -> TimeScale:
    """The scale of every pair of a year and a quarter or month; the latter varies fastest."""
    years = _parse_integers(year_labels, year_labels, year_column, "a year")
    lowercase = period_labels.str.to_lowercase()
    by_name = lowercase.str.slice(0, 3).replace_strict(_MONTH_NAMES, range(1, 13), default=None)
    digits = by_name.cast(str).fill_null(lowercase.str.strip_chars_start("qm"))
    periods = _parse_integers(digits, period_labels, period_column, "a quarter or a month")
    per_year = _PERIODS_PER_YEAR.get(period_column.lower(), 12 if periods.max(initial=0) > 4 else 4)
    if "month" in period_column.lower() or not by_name.has_nulls():
        per_year = 12
    if len(invalid := period_labels.filter((periods < 1) | (periods > per_year))):
        raise DataError(
            f"{quote_text(invalid[0])} in the column {quote_text(period_column)} is not a "
            "quarter or a month; --time takes one column, or year,quarter or year,month"
        )
    counts = (years[:, None] * per_year + periods - 1).ravel()
    return TimeScale("count", counts, counts / per_year, 1 / per_year)


def _parse_integers(digits: pl.Series, labels: pl.Series, column: str, expected: str) -> Array:
    values = digits.str.replace(r"[.,]0*$", "").cast(pl.Int32, strict=False)
    if values.has_nulls():
        text = labels.filter(values.is_null())[0]
        raise DataError(f"{quote_text(text)} in the column {quote_text(column)} is not {expected}")
    return values.to_numpy().astype(np.int64)


def parse_if_dates(labels: pl.Series, date_format: str | None) -> Array | None:
    """The instants, if the whole column is unambiguously dates."""
    try:
        scale = parse_time_scale(labels, "", date_format)
    except DataError:
        return None
    return scale.order.astype("datetime64[us]") if scale.kind == "date" and len(labels) else None
