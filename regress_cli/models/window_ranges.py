"""Which rows each window holds, and which windows are reported."""

from operator import itemgetter

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.sample import TIME, Block
from regress_cli.errors import DataError, quote_text
from regress_cli.models.frame import ModelFrame
from regress_cli.models.spec import WindowSpec
lazy from regress_cli.prepare.key_columns import PERIODS, KeyColumn, floor_instants, read_key_column

_POLARS_UNITS = {"d": "d", "w": "w", "m": "mo", "y": "y"}
_PERIOD_LENGTHS = {"week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


def find_window_ranges(
    frame: ModelFrame, window: WindowSpec, block: Block, bounds: Array, min_rows: int
) -> tuple[Array, Array]:
    """For each row (n,): the first row of the window that ends there, and whether it is kept."""
    rows, lengths = np.arange(block.row_count), np.diff(bounds)
    starts, is_kept = np.repeat(bounds[:-1], lengths), np.ones(block.row_count, bool)
    if window.length:
        starts = np.maximum(starts, rows + 1 - window.length)
    if window.span or window.step:
        instants, ranks, period = _read_times(frame, block)
    if window.span:
        earliest, is_covered = _look_back(instants, period, window.span)
        offsets = starts * len(instants)  # makes the ranks of all the series one increasing key
        if window.min_rows is None:
            is_kept = is_covered[ranks] > ranks[starts]
        starts = np.searchsorted(offsets + ranks, offsets + earliest[ranks])
    if window.step:
        steps = floor_instants(instants, window.step).view(np.int64)[ranks]
        is_last = np.append(steps[1:] != steps[:-1], True)
        is_last[bounds[1:] - 1] = True
        is_kept &= is_last
    return starts, is_kept & (rows + 1 - starts >= min_rows)


def find_last_windows(rows: Array, bounds: Array) -> Array:
    """Of the increasing `rows` at which windows end, the index of each series' last."""
    return np.flatnonzero(
        np.diff(np.searchsorted(bounds, rows, side="right"), append=len(bounds) + 1)
    )


def _read_times(frame: ModelFrame, block: Block) -> tuple[Array, Array, str]:
    """The distinct instants, each row's rank among them, and the period that a row stands for."""
    dataset, keys, scale = frame.data.dataset, frame.data.sort_keys.time, frame.data.time_scale
    if scale and scale.kind == "date":  # already parsed
        times = KeyColumn(keys[0].name, itemgetter(TIME), dataset.labels[keys[0]], scale.axis)
    else:
        times = read_key_column(dataset, keys, frame.input_options.date_format)
    if times.instants is None:
        raise DataError(
            f"--step and a --window of days, weeks, months or years need dates, but "
            f"{quote_text(times.name)} holds values such as {quote_text(times.labels.text[0])}"
        )
    instants = times.get_distinct_instants()
    is_weekly = len(instants) > 1 and not (np.diff(instants) % np.timedelta64(7, "D")).any()
    period = times.infer_period()
    period = "week" if is_weekly and period == "day" else period
    return instants, instants.searchsorted(times.instants)[times.read_codes(block)], period


def _look_back(instants: Array, period: str, span: str) -> tuple[Array, Array]:
    """For each instant t: the rank of the first one after t - span, and the number of instants
    at which a series could start and cover that span.
    """
    if period in PERIODS[3:] and span[-1] in "my":  # so that 36m is 36 month ends, of any day
        instants = floor_instants(instants, "month")
    cutoffs = pl.Series(instants).dt.offset_by(f"-{span[:-1]}{_POLARS_UNITS[span[-1]]}")
    # A weekly or monthly row covers its whole period.
    latest_starts = cutoffs.dt.offset_by(_PERIOD_LENGTHS.get(period, "0d"))
    earliest, covering = (
        instants.searchsorted(s.to_numpy(), "right") for s in (cutoffs, latest_starts)
    )
    # A month's last days share their cutoff day, so times of day could make it go back.
    return np.maximum.accumulate(earliest), covering
