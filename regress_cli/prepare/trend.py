"""trend(): the periods since a group's first, which new rows continue from the fit."""

from collections.abc import Sequence

import numpy as np

from regress_cli.arrays import Array, compute_run_offsets, find_run_starts
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import GROUP, PERIOD, TIME, Block
from regress_cli.data.time_index import get_series_codes
from regress_cli.errors import DataError, UsageError
from regress_cli.schema import Number, Period

_UNIT_LENGTHS = {"number": 1, "week": 7, "month": 365.2425 / 12}


def compute_trend(
    data: IndexedDataset,
    block: Block,
    codes: Array,
    group_count: int,
    saved: Sequence[list[Number] | None] | None,
) -> tuple[Array, Array]:
    """The values (n,), and for each group its anchors: first time, last time and last value.

    `saved` are the anchors of a fit. Times are in days, or in the time column's own units.
    """
    anchors, scale = np.full((group_count, 3), np.nan), data.time_scale
    if scale is None:
        if saved is not None:
            raise UsageError("new rows cannot continue a trend() without times; fit with --time")
        starts = find_run_starts(get_series_codes(block))
        return compute_run_offsets(starts, block.row_count).astype(float), anchors
    axis = scale.order / 86_400e6 if scale.kind == "date" else scale.axis.astype(float)
    values, timed = (
        np.full(block.row_count, np.nan),
        np.flatnonzero((block[PERIOD] >= 0) & (codes >= 0)),
    )
    for rows in np.split(timed, find_run_starts(codes[timed])[1:]) if len(timed) else ():
        code, times, periods = int(codes[rows[0]]), axis[block[TIME][rows]], block[PERIOD][rows]
        trend = periods - float(periods.min())
        if saved and (anchor := saved[code]):
            period = data.get_period(int(block[GROUP][rows[0]]) if GROUP in block else 0)
            trend += _find_offset(np.array(anchor, float), times, trend, period)
        values[rows], anchors[code] = trend, (times.min(), times.max(), trend.max())
    return values, anchors


def _find_offset(anchor: Array, times: Array, trend: Array, period: Period | None) -> float:
    first_time, last_time, last_value = anchor.tolist()
    for time, value in ((last_time, last_value), (first_time, 0)):
        if (times == time).any():
            return float(value - trend[times == time][0])
    if period is None or period.unit not in _UNIT_LENGTHS:
        raise DataError(
            "trend() counts the dates in the data; start the new rows with the fit's last date"
        )
    return float(round((times.min() - first_time) / (period.length * _UNIT_LENGTHS[period.unit])))
