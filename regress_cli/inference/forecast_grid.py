"""The periods that a forecast steps through."""

import numpy as np

from regress_cli.arrays import Array, compute_run_offsets
from regress_cli.data.periods import get_units_and_periods
from regress_cli.data.sample import Block

_MAX_BRIDGED_GAP = 1_000  # after a longer gap, an AR error starts anew


class PeriodGrid:
    """A cell for each row that has a period; with `fills_gaps`, for the periods between too.

    `rows` gives each cell's row in the block, or the preceding row where `has_row` is false.
    """

    def __init__(self, block: Block, fills_gaps: bool) -> None:
        units, periods = get_units_and_periods(block)
        rows = np.flatnonzero(periods >= 0)
        units, periods = units[rows], periods[rows].astype(np.int64)
        counts = np.ones(len(rows), int)
        if fills_gaps:
            steps = np.diff(periods)
            is_bridged = (units[1:] == units[:-1]) & (steps <= _MAX_BRIDGED_GAP)
            counts[:-1] = np.where(is_bridged, steps, 1)
        self.rows, self.size = np.repeat(rows, counts), int(counts.sum())
        offsets = np.arange(self.size) - np.repeat(np.cumsum(counts) - counts, counts)
        self.has_row, units = offsets == 0, np.repeat(units, counts)
        # One increasing axis, on which units are further apart than any lag.
        steps = np.diff(np.repeat(periods, counts) + offsets, prepend=0)
        is_start = np.diff(units, prepend=-2) != 0
        self._ticks = np.cumsum(np.where(is_start, 2**32, np.minimum(steps, 2**32)))
        is_start |= fills_gaps & (steps > 1)
        self._starts = np.maximum.accumulate(np.where(is_start, np.arange(self.size), 0))

    def expand_rows(self, values: Array) -> Array:
        """`values` by cell; NaN where they are infinite, or there is no row."""
        values = values[self.rows]
        return np.where(self.has_row & np.isfinite(values), values, np.nan)

    def find_lagged_cells(self, cells: Array, lags: Array | int) -> Array:
        """The cell `lags` periods before each of `cells`, or -1."""
        ticks = self._ticks[cells] - lags
        indices: Array = self._ticks.searchsorted(ticks)
        return np.asarray(np.where(self._ticks[indices] == ticks, indices, -1))

    def find_successors(self, mask: Array) -> Array:
        """Whether each cell comes after one in `mask`, in the same series."""
        earlier_counts = np.cumsum(mask) - mask
        return np.asarray(earlier_counts > earlier_counts[self._starts])

    def compute_depths(self, cells: Array, max_lag: int) -> Array:
        """The index of each of `cells` in its run, whose cells are at most `max_lag` apart."""
        starts = np.flatnonzero(np.diff(self._ticks[cells], prepend=0) > max_lag)
        return compute_run_offsets(starts, len(cells))
