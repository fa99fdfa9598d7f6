"""Summary statistics of one variable, for all groups at once."""

from itertools import pairwise

import numpy as np

from regress_cli.arrays import Array

QUANTILES = {"p25": 0.25, "median": 0.5, "p75": 0.75}
STATISTICS = ("mean", "sd", "min", *QUANTILES, "max")
_BIN_COUNT = 8
_RANK_TOLERANCE = 1e-6  # absorbs the rounding error of cumulative weights


def summarize_groups(
    values: Array, bounds: Array, weights: Array | None = None, is_frequency: bool = False
) -> dict[str, Array]:
    """Return count, missing, distinct and STATISTICS (groups,), and histogram (groups, bins).

    Group g is `values[bounds[g]:bounds[g + 1]]`; a value that is not finite is missing. Quantiles
    are type 7 of Hyndman and Fan (1996). Positive `weights` (n,) count as frequencies, after
    scaling to a mean of 1 in each group unless `is_frequency`.
    """
    missing = np.zeros(len(bounds) - 1)
    if len(missing_rows := np.flatnonzero(~np.isfinite(values))):
        groups = bounds.searchsorted(missing_rows, "right") - 1
        frequencies = weights[missing_rows] if weights is not None and is_frequency else None
        missing = np.bincount(groups, frequencies, len(missing)).astype(float)
        values, bounds = np.delete(values, missing_rows), bounds - missing_rows.searchsorted(bounds)
        weights = None if weights is None else np.delete(weights, missing_rows)
    has_values = np.diff(bounds) > 0
    summary = {name: np.full(len(missing), np.nan) for name in STATISTICS}
    summary |= {name: np.zeros(len(missing)) for name in ("count", "distinct")}
    summary |= {"missing": missing, "histogram": np.zeros((len(missing), _BIN_COUNT))}
    if len(values):
        for name, array in _summarize_finite(
            values, np.unique(bounds), weights, is_frequency
        ).items():
            summary[name][has_values] = array
    return summary


def _sort_groups(values: Array, bounds: Array, weights: Array | None) -> tuple[Array, Array | None]:
    spans = pairwise(bounds.tolist())
    if weights is not None:
        order = np.concatenate([start + values[start:stop].argsort() for start, stop in spans])
        return values[order], weights[order]
    values = values.copy()
    for start, stop in spans:
        values[start:stop].sort()
    return values, None


def _summarize_finite(
    values: Array, bounds: Array, weights: Array | None, is_frequency: bool
) -> dict[str, Array]:
    """Every group has at least one value."""
    values, weights = _sort_groups(values, bounds, weights)
    starts, lasts, sizes = bounds[:-1], bounds[1:] - 1, np.diff(bounds)

    def expand_groups(by_group: Array) -> Array:
        return np.repeat(by_group, sizes) if len(sizes) > 1 else by_group

    def sum_groups(terms: Array) -> Array:
        return np.add.reduceat(terms if weights is None else terms * weights, starts)

    counts = sizes
    if weights is not None and is_frequency:
        counts = np.add.reduceat(weights, starts)
    elif weights is not None:
        weights = weights * expand_groups(sizes / np.add.reduceat(weights, starts))
    cumulative = None if weights is None else np.cumulative_sum(weights, include_initial=True)

    def find_order_statistic(ranks: Array) -> Array:
        indices = starts + ranks.astype(int)
        if cumulative is not None:
            indices = cumulative.searchsorted(cumulative[starts] + ranks + 1 - _RANK_TOLERANCE) - 1
        return np.asarray(values[np.minimum(indices, lasts)])

    summary = {"count": counts, "min": values[starts], "max": values[lasts]}
    for name, probability in QUANTILES.items():
        fractions, ranks = np.modf(probability * (counts - 1))
        lower = find_order_statistic(ranks)
        summary[name] = lower + fractions * (find_order_statistic(ranks + 1) - lower)
    # The clip makes the mean of a constant exact.
    summary["mean"] = np.clip(sum_groups(values) / counts, summary["min"], summary["max"])
    deviations = values - expand_groups(summary["mean"])
    summary["sd"] = np.sqrt(sum_groups(np.square(deviations, out=deviations)) / (counts - 1))
    is_new = np.concatenate(([True], values[1:] != values[:-1]))
    is_new[starts] = True
    summary["distinct"] = np.add.reduceat(is_new, starts, dtype=np.int64)
    edges = _find_bin_edges(values, bounds)
    summary["histogram"] = np.diff(edges if cumulative is None else cumulative[edges])
    return summary


def _find_bin_edges(values: Array, bounds: Array) -> Array:
    """Indices (groups, bins + 1) of equal-width bins, by binary search in each sorted group."""
    starts, stops = bounds[:-1, None], bounds[1:, None]
    minimum, maximum = values[starts], values[stops - 1]
    targets = minimum + (maximum - minimum) * np.arange(_BIN_COUNT) / _BIN_COUNT
    low, high = np.broadcast_arrays(starts, stops - 1, targets)[:2]
    while (low < high).any():
        middle = (low + high) // 2
        is_below = (values[middle] < targets) & (low < high)
        low, high = np.where(is_below, middle + 1, low), np.where(is_below, high, middle)
    return np.hstack([low, stops])
