"""Exponential decay weights."""

import math

import numpy as np

from regress_cli.arrays import (
    Array,
    compute_run_lengths,
    compute_run_offsets,
    find_run_starts,
    renumber_codes,
)
from regress_cli.data.sample import PERIOD, BlockFunction, Sample
from regress_cli.data.time_index import get_series_codes

_MIN_WEIGHT = 1e-280  # keeps logarithms and ratios finite for rows of negligible weight


def make_decay_weights(
    sample: Sample, decay: float, by_series: bool, has_time_index: bool
) -> BlockFunction:
    """Weights `decay ** age`, where the last row has age 0.

    Age counts usable rows, within each unit or else group if `by_series`. With a time index, a
    panel counts periods in use, so that all rows of a period have the same weight.
    """
    row_count = sample.row_count
    if not by_series:
        last = row_count - 1
        return lambda block: _compute_weights(decay, last - np.arange(block.start, block.span.stop))
    all_rows = sample.read_all()
    if has_time_index:
        ranks, period_count = renumber_codes(all_rows[PERIOD])
        ages = period_count - 1 - ranks
    else:
        starts = find_run_starts(get_series_codes(all_rows))
        lengths = compute_run_lengths(starts, row_count)
        ages = np.repeat(lengths, lengths) - 1 - compute_run_offsets(starts, row_count)
    weights = _compute_weights(decay, ages)
    return lambda block: weights[block.span]


def _compute_weights(decay: float, ages: Array) -> Array:
    log_weights: Array = (ages * math.log(decay)).clip(min=math.log(_MIN_WEIGHT))
    return np.exp(log_weights, out=log_weights)
