"""Numbering the periods of each group, so that consecutive periods differ by one.

Rows are sorted by group, series and time. A series is a unit within a group, or the group.
"""

from typing import Final

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array, combine_codes, compute_run_lengths, find_run_starts
from regress_cli.data.time_scale import TimeScale
from regress_cli.schema import Period

MAX_DAILY_GAP_DAYS = 10
NO_PERIOD = -1

_UNITS: Final = ("observation", "number", "day", "week", "month")
_OBSERVATION, _NUMBER, _DAY, _WEEK, _MONTH = range(len(_UNITS))
_DAYS_PER_MONTH = 365.2425 / 12
_MONTH_TOLERANCE_DAYS = 9.5  # from the 22nd to the 31st
_MAX_WEEKLY_STEP = 4
_MAX_DAILY_SPACING_DAYS = 4
# Dates that straddle the start of a week or a month, as fiscal year ends do, are moved back.
_SHIFT_DAYS = {_WEEK: 3, _MONTH: 7}


class Frequencies(Struct, frozen=True):
    """One period of group g is `lengths[g]` of `units[g]`. A length of zero is unknown."""

    units: Array
    lengths: Array

    @classmethod
    def from_records(cls, periods: list[Period | None]) -> Frequencies:
        units = [_UNITS.index(period.unit) if period else 0 for period in periods]
        return cls(np.array(units), np.array([p.length if p else 0 for p in periods], float))

    def get_record(self, group: int) -> Period | None:
        length = float(self.lengths[group])
        return Period(_UNITS[self.units[group]], length) if length else None


class TimedRows(Struct, frozen=True):
    """For each row: its group, its series, and its rank among the distinct times of `scale`."""

    groups: Array
    series: Array
    ranks: Array
    scale: TimeScale

    def take(self, mask: Array) -> TimedRows:
        if mask.all():
            return self
        return TimedRows(self.groups[mask], self.series[mask], self.ranks[mask], self.scale)

    def get_days(self) -> Array:
        return np.asarray(self.scale.axis.astype("datetime64[D]").astype(np.int32)[self.ranks])

    def find_successions(self) -> Array:
        """Whether each row after the first is at a later time of the same series."""
        ranks, series = self.ranks, self.series
        return np.asarray((series[1:] == series[:-1]) & (ranks[1:] != ranks[:-1]))


def infer_frequencies(rows: TimedRows, group_count: int) -> Frequencies:
    """Infer the period of each of `group_count` groups from the spacing of its times."""
    units, lengths = np.full(group_count, _OBSERVATION), np.ones(group_count)
    if rows.scale.kind == "count" and len(rows.ranks):
        starts = find_run_starts(rows.groups)
        steps = np.gcd.reduceat(_compute_offsets(rows, starts), starts)
        units[:], lengths[rows.groups[starts]] = _NUMBER, steps * rows.scale.unit_length
    if rows.scale.kind != "date":
        return Frequencies(units, lengths)

    is_successor = rows.find_successions()
    groups, spacings = rows.groups[1:][is_successor], np.diff(rows.get_days())[is_successor]
    totals = np.bincount(groups, minlength=group_count)
    short_counts = np.bincount(groups[spacings <= _MAX_DAILY_SPACING_DAYS], minlength=group_count)
    units[2 * short_counts > totals] = _DAY
    if (units == _DAY).all():
        return Frequencies(units, lengths)

    def count_by_group(mask: Array) -> Array:
        return np.bincount(groups[mask], minlength=group_count)

    # An irregular date changes two spacings, or one at the end of a series (a partial month).
    series_counts = np.bincount(rows.groups[find_run_starts(rows.series)], minlength=group_count)
    max_irregular = np.minimum(series_counts + 1 + totals / 20, totals / 2 - 0.5)

    weeks = np.rint(spacings / 7).astype(int)
    week_steps = _find_modes(weeks, groups, group_count)
    is_weekly = count_by_group((weeks == 0) | (weeks % week_steps[groups] != 0)) <= max_irregular
    is_weekly &= (2 * count_by_group(spacings % 7 == 0) > totals) & (week_steps <= _MAX_WEEKLY_STEP)
    # From the 1st to the 15th is two weeks, so half the spacings of semimonthly dates are too.
    is_weekly &= (week_steps != 2) | (3 * count_by_group(spacings % 7 == 0) > 2 * totals)
    months = np.rint(spacings / _DAYS_PER_MONTH).astype(int)
    deviations = np.abs(spacings - months * _DAYS_PER_MONTH)
    is_irregular = (months == 0) | (deviations > _MONTH_TOLERANCE_DAYS)
    is_monthly = count_by_group(is_irregular) <= max_irregular
    month_steps = _find_modes(months, groups, group_count)
    lacks_step = count_by_group(is_irregular | (months % month_steps[groups] != 0)) > max_irregular
    divisors = np.zeros(group_count, int)
    np.gcd.at(divisors, groups[~is_irregular], months[~is_irregular])
    month_steps[lacks_step] = divisors[lacks_step]
    units[is_monthly], lengths[is_monthly] = _MONTH, month_steps[is_monthly]
    units[is_weekly], lengths[is_weekly] = _WEEK, week_steps[is_weekly]
    return Frequencies(units, lengths)


def _find_modes(values: Array, groups: Array, group_count: int) -> Array:
    """Each group's most frequent positive value; the smallest among ties, and 1 if it has none."""
    radix, modes = int(values.max(initial=0)) + 1, np.ones(group_count, int)
    keys, counts = np.unique((groups * np.int64(radix) + values)[values > 0], return_counts=True)
    keys = keys[np.lexsort((-counts, keys // radix))]
    keys = keys[find_run_starts(keys // radix)]
    modes[keys // radix] = keys % radix
    return modes


def number_periods(rows: TimedRows, frequencies: Frequencies) -> Array:
    """Each row's period; NO_PERIOD for an extra date in a week or month that already has one."""
    periods = np.empty(len(rows.ranks), np.int64)
    units = frequencies.units.astype(np.int8)
    is_consistent = {"date": units != _NUMBER, "count": units == _NUMBER}
    units = np.where(is_consistent.get(rows.scale.kind, False), units, _OBSERVATION)
    for unit in np.unique(units).tolist():
        if not (mask := (units == unit)[rows.groups]).any():
            continue
        unit_rows = rows.take(mask)
        if unit == _NUMBER:
            periods[mask] = _number_by_count(unit_rows, frequencies.lengths)
        elif unit in _SHIFT_DAYS:
            periods[mask] = _number_by_calendar(unit_rows, unit, frequencies.lengths.astype(int))
        else:
            periods[mask] = _number_by_observation(unit_rows, is_daily=unit == _DAY)
    return periods


def _compute_offsets(rows: TimedRows, starts: Array) -> Array:
    """Each count, from the smallest in its group."""
    counts = rows.scale.order[rows.ranks]
    minimums = np.minimum.reduceat(counts, starts)
    return np.asarray(counts - np.repeat(minimums, compute_run_lengths(starts, len(counts))))


def _number_by_count(rows: TimedRows, lengths: Array) -> Array:
    offsets = _compute_offsets(rows, find_run_starts(rows.groups))
    steps = np.where(lengths > 0, lengths / rows.scale.unit_length, 1)
    if np.allclose(steps, np.rint(steps), rtol=0, atol=1e-6) and steps.min() > 0.5:
        # Integer division keeps the digits of timestamps in nanoseconds.
        return np.asarray(offsets // np.rint(steps).astype(np.int64)[rows.groups])
    return np.asarray(np.floor(offsets / steps[rows.groups] + 0.25), np.int64)


def _number_by_observation(rows: TimedRows, is_daily: bool) -> Array:
    """The next distinct time in the group is the next period, except after a long daily gap."""
    codes, count = combine_codes([rows.groups, rows.ranks])
    if not is_daily:
        return codes
    days = np.empty(count, np.int64)
    days[codes] = rows.get_days()
    gaps = np.flatnonzero(np.diff(days) > MAX_DAILY_GAP_DAYS)
    dates = days.astype("datetime64[D]")
    skipped = np.zeros(count, np.int64)
    skipped[gaps + 1] = np.busday_count(dates[gaps], dates[gaps + 1]) - 1
    # With several times a day, each skipped day counts as many periods as the day before the gap.
    starts = find_run_starts(days)
    skipped[starts[1:]] *= np.diff(starts)
    return np.asarray((np.arange(count) + np.cumsum(skipped))[codes])


def _number_by_calendar(rows: TimedRows, unit: int, steps: Array) -> Array:
    days, is_successor, row_steps = rows.get_days(), rows.find_successions(), steps[rows.groups]
    starts = find_run_starts(rows.series)

    def number_shifted(shift: int) -> tuple[Array, Array]:
        """The periods, and each series' count of rows that do not follow by one period."""
        shifted = days.astype(np.int64) - shift
        if unit == _WEEK:
            counts = (shifted + 3) // 7  # day 0 is a Thursday, and weeks start on Monday
        else:
            counts = shifted.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        periods = counts // row_steps
        is_break = np.concatenate(([False], is_successor & (np.diff(periods) != 1)))
        return periods, np.add.reduceat(is_break.astype(np.int32), starts)

    periods, break_counts = number_shifted(0)
    if break_counts.any():
        shifted_periods, shifted_break_counts = number_shifted(_SHIFT_DAYS[unit])
        lengths = compute_run_lengths(starts, len(days))
        is_better = np.repeat(shifted_break_counts < break_counts, lengths)
        periods = np.where(is_better, shifted_periods, periods)
    periods -= periods.min()

    # Of two dates in one period, the later is the extra one, unless the earlier is more irregular.
    later = np.flatnonzero(is_successor & (np.diff(periods) == 0)) + 1
    period_days = row_steps[later] * (7 if unit == _WEEK else _DAYS_PER_MONTH)
    has_previous = np.concatenate(([False], is_successor))[later - 1]
    anchors = days[np.where(has_previous, later - 2, np.minimum(later + 1, len(days) - 1))]
    errors = [np.abs(np.abs(days[i] - anchors) - period_days) for i in (later - 1, later)]
    periods[later - (errors[0] > errors[1])] = NO_PERIOD
    return periods
