"""The time index: each row's time and period, and the lags that follow from them."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset, Labels
from regress_cli.data.frequency import (
    NO_PERIOD,
    Frequencies,
    TimedRows,
    infer_frequencies,
    number_periods,
)
from regress_cli.data.periods import find_lagged_rows
from regress_cli.data.sample import GROUP, PERIOD, ROW, TIME, UNIT, Block, ColumnKey
from regress_cli.data.sorting import SortKeys
from regress_cli.data.time_scale import TimeScale, parse_time_scale, parse_year_and_period
from regress_cli.errors import DataError, format_count


def add_times(dataset: Dataset, keys: Sequence[ColumnKey], date_format: str | None) -> TimeScale:
    """Adds TIME: each row's rank among the distinct times of the returned scale, or -1."""
    codes, labels = _get_time_labels(dataset, keys[0])
    if len(keys) == 2:
        period_codes, period_labels = _get_time_labels(dataset, keys[1])
        scale = parse_year_and_period(labels.text, keys[0].name, period_labels.text, keys[1].name)
        pairs = codes * len(period_labels.text) + period_codes
        codes = np.where((codes < 0) | (period_codes < 0), -1, pairs)
    elif labels.periods is not None:
        scale = TimeScale("count", labels.periods.astype(np.int64), labels.periods)
    else:
        scale = parse_time_scale(labels.text, keys[0].name, date_format)
    _, first_indices, ranks = np.unique(scale.order, return_index=True, return_inverse=True)
    dataset.set_column(TIME, np.concatenate((ranks, [-1]), dtype=np.int32)[codes])
    dataset.notes += [scale.note] if scale.note else []
    return scale.take(first_indices)


def _get_time_labels(dataset: Dataset, key: ColumnKey) -> tuple[Array, Labels]:
    """Codes and labels. "Total" is not a time; the row mask reports its row."""
    codes, labels = dataset.columns[key].read_all(), dataset.labels[key]
    if not dataset.totals_rows:
        return codes, labels
    has_time = codes >= 0
    has_time[dataset.totals_rows] = False
    used = np.unique(codes[has_time])
    periods = None if labels.periods is None else labels.periods[used]
    labels = replace(labels, text=labels.text.gather(used), periods=periods)
    return np.where(has_time, used.searchsorted(codes), -1), labels


def get_series_codes(block: Block) -> Array:
    """A series is a unit within its group, or else a group, or else all the rows."""
    key = UNIT if UNIT in block else GROUP
    return block[key] if key in block else np.zeros(block.row_count, np.int8)


def find_repeated_time(order: SortKeys, block: Block) -> int | None:
    """The index of the first row whose successor has the same series and time."""
    times, series = block[TIME], get_series_codes(block)
    is_repeated = (times[1:] == times[:-1]) & (series[1:] == series[:-1]) & (times[1:] >= 0)
    if is_repeated.any():
        for key in order.keys:
            is_repeated &= block[key][1:] >= 0
    return int(is_repeated.argmax()) if is_repeated.any() else None


def validate_distinct_times(dataset: Dataset, order: SortKeys, block: Block) -> None:
    """Raise DataError, naming both rows, if a time repeats within a series."""
    index = find_repeated_time(order, block)
    if index is None:
        return
    keys = dict.fromkeys(order.keys)
    values = ", ".join(f"{k.name} {dataset.labels[k].text[int(block[k][index])]}" for k in keys)
    first, second = map(dataset.locations.locate_row, block[ROW][index : index + 2].tolist())
    remedy = "remove one" if order.panel else "name the unit with --panel, or fit each with --by"
    raise DataError(f"{second}: {values} is repeated from {first}; {remedy}")


def add_periods(
    dataset: Dataset, order: SortKeys, scale: TimeScale, block: Block, saved: Frequencies | None
) -> Frequencies:
    """Adds PERIOD for the rows of `block`, on each group's own calendar.

    `saved`, the frequencies of a saved model, override the inferred ones.
    """
    groups = block[GROUP] if GROUP in block else np.zeros(block.row_count, np.int32)
    is_timed = (block[TIME] >= 0) & (groups >= 0)
    if order.panel:
        is_timed &= block[order.panel] >= 0
    if scale.kind != "count":
        is_timed &= _has_value(dataset, order, block)
    rows = TimedRows(groups, get_series_codes(block), block[TIME], scale).take(is_timed)
    group_count = int(dataset.columns[GROUP].read_all()[-1]) + 1 if GROUP in block else 1
    frequencies = infer_frequencies(rows, group_count)
    if saved is not None:
        is_saved = saved.lengths > 0
        frequencies = Frequencies(
            np.where(is_saved, saved.units, frequencies.units),
            np.where(is_saved, saved.lengths, frequencies.lengths),
        )
    row_periods = number_periods(rows, frequencies)
    is_extra = row_periods == NO_PERIOD
    is_extra[1:] |= rows.find_successions() & (np.diff(row_periods) == 0)
    if is_extra.any():
        first = dataset.locations.locate_row(int(block[ROW][is_timed][is_extra].min()))
        if saved is not None and is_extra.sum() > 1 + len(is_extra) / 10:
            raise DataError(
                f"{first}: these rows are closer in time than the periods of the fit, so their "
                "lags would mean something else; give one row for each period"
            )
        dataset.warnings.append(
            f"{format_count(is_extra.sum(), 'row')} left out for falling in the same period as "
            f"another row (first: {first})"
        )
    periods = np.full(dataset.row_count, NO_PERIOD, np.int64)
    periods[block.get_row_indices()[is_timed]] = np.where(is_extra, NO_PERIOD, row_periods)
    dataset.set_column(PERIOD, periods)
    return frequencies


def _has_value(dataset: Dataset, order: SortKeys, block: Block) -> Array:
    """The rows that hold something besides their keys: a holiday's blank row does not."""
    key_names = {key.name for key in order.keys}
    keys = [key for key in dataset.columns if key.name not in key_names and key.name[0] != "\0"]
    if not keys or any(dataset.columns[key].is_complete for key in keys):
        return np.ones(block.row_count, bool)
    masks = [block[key] >= 0 if key in dataset.labels else ~np.isnan(block[key]) for key in keys]
    return np.asarray(np.logical_or.reduce(masks))


def add_lags(dataset: Dataset, order: SortKeys, keys: Sequence[ColumnKey]) -> None:
    """Add the lagged columns in `keys`. A lag into a missing period or another unit is missing."""
    lagged_keys = [key for key in dict.fromkeys(keys) if key.lag]
    if not lagged_keys:
        return

    def has_period(block: Block) -> tuple[Array, None]:
        mask = block[PERIOD] >= 0
        return (mask & (block[order.panel] >= 0) if order.panel else mask), None

    block = dataset.get_sample().select_rows(has_period)[0].read_all()
    rows = block.get_row_indices()
    for lag in dict.fromkeys(key.lag for key in lagged_keys):
        indices = find_lagged_rows(get_series_codes(block), block[PERIOD], lag)
        targets, sources = rows[indices >= 0], rows[indices[indices >= 0]]
        for key in (key for key in lagged_keys if key.lag == lag):
            values = dataset.columns[key._replace(lag=0)].read_all()
            missing = -1 if dataset.get_labels(key) else np.nan
            shifted = np.full(dataset.row_count, missing, values.dtype)
            shifted[targets] = values[sources]
            dataset.set_column(key, shifted)
