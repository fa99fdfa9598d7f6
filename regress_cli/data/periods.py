"""Distances in time between the rows of a block, for lags and for serial correlation."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.data.sample import PERIOD, UNIT, Block


def get_units_and_periods(block: Block) -> tuple[Array, Array]:
    """Return two arrays of shape (rows,). Without --time, the sample's rows are consecutive."""
    units = block[UNIT] if UNIT in block else np.zeros(block.row_count, int)
    return units, block[PERIOD] if PERIOD in block else np.arange(block.start, block.span.stop)


def compute_ticks(units: Array, periods: Array, max_lag: int) -> Array:
    """Return an increasing time axis, shape (rows,), with units more than `max_lag` apart."""
    steps = np.clip(np.diff(periods, prepend=periods[:1]), 0, max_lag + 1)
    steps[1:][units[1:] != units[:-1]] = max_lag + 1
    return np.cumsum(steps)


def find_lagged_rows(units: Array, periods: Array, lag: int) -> Array:
    """The index of the row `lag` periods earlier in the same unit, or -1 if there is none."""
    ticks = compute_ticks(units, periods, abs(lag))
    indices = np.minimum(np.searchsorted(ticks, ticks - lag), len(ticks) - 1)
    indices[ticks[indices] != ticks - lag] = -1
    return np.asarray(indices)


def has_predecessor(block: Block) -> Array:
    """Whether each row comes one period after the row before it, in the same unit."""
    steps = np.diff(compute_ticks(*get_units_and_periods(block), max_lag=1))
    return np.concatenate(([False], steps == 1))
