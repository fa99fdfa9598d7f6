"""Key columns by value: which calendar period, number or text each label stands for."""

from collections.abc import Sequence
from typing import Final

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.dataset import Dataset, Labels
from regress_cli.data.dates import looks_like_date
from regress_cli.data.sample import Block, BlockFunction, ColumnKey
from regress_cli.data.time_scale import parse_time_scale, parse_year_and_period
from regress_cli.errors import DataError
from regress_cli.io.subtotals import TOTAL_LABEL_PATTERN

_MONTH_COUNTS = {"month": 1, "quarter": 3, "half-year": 6, "year": 12}
PERIODS: Final = ("instant", "day", "week", *_MONTH_COUNTS)  # from fine to coarse
_PERIOD_PATTERNS = {
    "year": r"^[12]\d{3}(\.0+)?$",
    "quarter": r"(?i)q\d",
    "half-year": r"(?i)\dh\d$",
}
_MIN_ANCHORED_DATES = 3  # that show a frequency despite a partial last month
_MAX_HOLIDAY_DAYS = 4  # between a month's first or last day and its first or last trading day


class KeyColumn(Struct, frozen=True):
    """`read_codes` gives indices into `labels`, and into `instants` (NaT for a total) if dates.

    `instants` are local times; `utc_instants` differ from them if the labels have time zones.
    """

    name: str
    read_codes: BlockFunction
    labels: Labels
    instants: Array | None
    utc_instants: Array | None = None

    def get_ordered_instants(self) -> Array:
        """Unlike local times, these are distinct in the hour that a clock change repeats."""
        assert self.instants is not None
        return self.instants if self.utc_instants is None else self.utc_instants

    def get_distinct_instants(self) -> Array:
        assert self.instants is not None
        return find_distinct_instants(self.instants)

    def infer_period(self) -> str:
        """The calendar period that each date stands for: 2020-03-31 among month ends is March."""
        instants = self.get_distinct_instants()
        days, months = instants.astype("datetime64[D]"), instants.astype("datetime64[M]")
        for period, pattern in _PERIOD_PATTERNS.items():
            if self.labels.text.str.contains(pattern).all():
                return period
        if (days != instants).any():
            return "day" if (days[1:] != days[:-1]).all() else "instant"
        if len(days) < 2:
            return "month" if self.labels.text.str.count_matches(r"\d").max() == 6 else "day"
        is_last_own_month = len(days) > _MIN_ANCHORED_DATES and months[-1] != months[-2]
        complete = slice(-1 if is_last_own_month else None)  # the last month may be partial
        since_start, until_end = (
            (days - months).astype(int)[complete],
            (months + np.timedelta64(1, "M") - days).astype(int)[complete],
        )
        is_anchored = min(since_start.max() + 1, until_end.max()) <= _MAX_HOLIDAY_DAYS
        steps = np.diff(np.unique(months).astype(int))
        if not len(steps) or not (is_anchored or np.ptp(since_start) == 0):
            return "day"
        periods = (
            p
            for p, count in _MONTH_COUNTS.items()
            if np.quantile(steps, 0.5, method="lower") == count
        )
        return next(periods, "month")


def read_key_column(
    dataset: Dataset, keys: Sequence[ColumnKey], date_format: str | None
) -> KeyColumn:
    """`keys` are one column, or a year and a quarter or month."""
    name, labels = ",".join(key.name for key in keys), dataset.labels[keys[0]]
    if len(keys) == 1:
        instants, utc_instants = _parse_instants(labels.text, name, date_format)
        return KeyColumn(name, lambda block: block[keys[0]], labels, instants, utc_instants)
    parts = dataset.labels[keys[1]].text
    scale = parse_year_and_period(labels.text, keys[0].name, parts, keys[1].name)
    months = np.rint((scale.axis - 1970) * 12).astype(np.int64).astype("datetime64[M]")

    def read_codes(block: Block) -> Array:
        years, periods = block[keys[0]], block[keys[1]]
        is_missing: Array = (years < 0) | (periods < 0)
        return np.asarray(np.where(is_missing, -1, years * len(parts) + periods))

    text = pl.Series(months.astype(str))
    return KeyColumn(name, read_codes, Labels(text), months.astype("datetime64[us]"))


def _parse_instants(
    text: pl.Series, name: str, date_format: str | None
) -> tuple[Array | None, Array | None]:
    """The `instants` and `utc_instants` of a `KeyColumn` with the labels `text`."""
    is_time = ~text.str.contains(TOTAL_LABEL_PATTERN).to_numpy()
    if not len(times := text.filter(is_time)):
        return None, None
    instants = np.full(len(text), np.datetime64("NaT", "us"))
    if times.str.contains(_PERIOD_PATTERNS["year"]).all():
        instants[is_time] = times.str.head(4).to_numpy().astype("datetime64[Y]")
        return instants, None
    try:
        scale = parse_time_scale(times, name, date_format)
    except DataError:
        if looks_like_date(times[0]):
            raise
        return None, None
    if scale.kind != "date":
        return None, None
    utc_instants = instants.copy()
    instants[is_time], utc_instants[is_time] = scale.axis, scale.order.astype(instants.dtype)
    return instants, utc_instants


def find_distinct_instants(instants: Array) -> Array:
    """Sorted, and without NaT."""
    ordered = np.sort(instants[~np.isnat(instants)], kind="stable")  # often sorted already
    return np.asarray(ordered[find_run_starts(ordered)])


def floor_instants(instants: Array, period: str) -> Array:
    """The start of the `period` in which each instant falls. Weeks start on Monday."""
    if period in _MONTH_COUNTS:
        months = instants.astype("datetime64[M]")
        instants = months - (months.astype(int) % _MONTH_COUNTS[period]).astype("timedelta64[M]")
    elif period != "instant":
        instants = instants.astype("datetime64[D]")
        weekdays = (instants.astype(int) + 3) % 7  # day 0 is a Thursday
        instants = instants - (weekdays * (period == "week")).astype("timedelta64[D]")
    return instants.astype("datetime64[us]")


def compact_labels(codes: Array, labels: Labels) -> tuple[Array, Labels]:
    """Renumbers `codes` so that every label occurs, as sorting into groups assumes."""
    is_used = np.bincount(codes + 1, minlength=len(labels.text) + 1)[1:] > 0
    numbers, periods = (v if v is None else v[is_used] for v in (labels.numbers, labels.periods))
    new_codes = np.append(np.cumsum(is_used) - 1, -1).astype(np.int32)[codes]
    return new_codes, Labels(labels.text.filter(is_used), numbers, periods, labels.category_error)
