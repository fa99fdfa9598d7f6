"""Recognising rows that are the sum or the mean of other rows.

A value *matches* if it agrees to its printed digits. The *evidence* of a match is -log of the
probability that it is a coincidence: 3 = 1 + 2 has little, and 116.02 has much.
"""

from collections.abc import Iterable
from math import log

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.io.chunk import Chunk
from regress_cli.io.segments import Segments, get_last_digit_units
from regress_cli.io.subtotals import drop_constant_labels

_MIN_MATCH_EVIDENCE = log(4)  # a match with less evidence is ignored
_MIN_SUM_EVIDENCE = log(20)  # for a labelled sum
_MIN_OTHER_EVIDENCE = log(100)  # for a labelled mean, or a sum with no label
_MIN_POOLED_EVIDENCE = log(1000)  # for the sum of all the rows with one label
_RELATIVE_TOLERANCE = 1e-6  # the total may have been computed or stored as float32
_EDGE_OFFSETS = np.arange(3)  # three rows show whether a series doubles


class InputRows:
    """One input's row range in the dataset, and its total labels by row within the input."""

    def __init__(self, first_row: int) -> None:
        self.rows = range(first_row, first_row)
        self._labels = [pl.DataFrame(schema={"row": pl.Int64, "label": pl.UInt64})]

    def add_chunk(self, chunk: Chunk) -> None:
        if chunk.total_labels is not None:
            self._labels.append(chunk.total_labels.with_columns(pl.col("row") + len(self.rows)))
        self.rows = range(self.rows.start, self.rows.stop + chunk.row_count)

    def get_candidate_rows(self) -> Array:
        """The rows that `summarize_column` must isolate."""
        edges = np.concatenate((_EDGE_OFFSETS, len(self.rows) - 1 - _EDGE_OFFSETS))
        return np.union1d(edges, np.concatenate([f["row"].to_numpy() for f in self._labels]))

    def get_labeled_rows(self) -> tuple[Array, Array]:
        """The rows in order, and the index of each one's rarest label."""
        matches = drop_constant_labels(pl.concat(self._labels), len(self.rows))
        if matches.is_empty():
            return np.empty(0, int), np.empty(0, int)
        rarest = matches.sort("row", pl.len().over("label"), "label").unique(
            "row", keep="first", maintain_order=True
        )
        labels = np.unique(rarest["label"].to_numpy(), return_inverse=True)[1]
        return rarest["row"].to_numpy(), labels


class _Comparison(Struct, frozen=True):
    """Of values with a statistic of their ranges. Arrays have one row per kind of range."""

    is_testable: Array
    is_match: Array
    evidence: Array


class _ColumnSums:
    def __init__(self, segments: Segments) -> None:
        self._bounds, self._moments = segments.get_bounds(), segments.moments
        self._cumulative = np.pad(np.cumsum(segments.moments, axis=1), ((0, 0), (1, 0)))
        units = np.sort(get_last_digit_units(segments.sample))
        # The lower quartile, since trailing zeros are lost: 2.00 looks like 2.
        self._unit = units[len(units) // 4] if len(units) else 1.0

    def get_row_moments(self, rows: Array) -> Array:
        return np.asarray(self._moments[:, np.searchsorted(self._bounds, rows)])

    def get_values(self, rows: Array) -> Array:
        count, total, _ = self.get_row_moments(rows)
        return np.asarray(np.where(count > 0, total, np.nan))

    def get_range_moments(self, starts: Array, stops: Array) -> Array:
        low, high = np.searchsorted(self._bounds, starts), np.searchsorted(self._bounds, stops)
        moments: Array = self._cumulative[:, high] - self._cumulative[:, low]
        return moments

    def get_moments_without(self, rows: Array) -> Array:
        return np.asarray(self._cumulative[:, -1] - self.get_row_moments(rows).sum(axis=1))

    def compare_sums(self, values: Array, moments: Array) -> _Comparison:
        count, total, _ = moments
        # Equality with a single row is no evidence: a year repeats too.
        scale = np.where(count > 1, np.abs(total), 0)
        return self._compare(values, total, count * self._unit / 2, scale, count != 1)

    def compare_means(self, values: Array, moments: Array) -> _Comparison:
        count, total, squares = moments
        cancellation = 1e-13 * self._cumulative[2, -1]
        variance = np.maximum(squares - total**2 / count - cancellation, 0) / count
        scale = np.sqrt(2 * np.pi * variance)  # the inverse of a normal density at its mean
        rounding = self._unit / np.sqrt(count)
        return self._compare(values, total / count, rounding, scale, variance != 0)

    def _compare(
        self, values: Array, expected: Array, rounding: Array, scale: Array, is_usable: Array
    ) -> _Comparison:
        error, precision = np.abs(values - expected), _RELATIVE_TOLERANCE * np.abs(values)
        units = get_last_digit_units(values)
        is_match = error <= units / 2 + rounding + precision
        evidence = np.log(scale / np.maximum(2 * error, np.minimum(units, self._unit) + precision))
        evidence = np.where(is_match & (evidence >= _MIN_MATCH_EVIDENCE), evidence, 0)
        return _Comparison(is_usable & ~np.isnan(values), is_match, evidence)


def find_totals_rows(input_rows: InputRows, columns: Iterable[Segments]) -> list[int]:
    """Return the dataset indexes of the rows that are sums or means of other rows.

    `columns` is consumed lazily: without labels, the first column usually excludes both end rows.
    """
    if len(input_rows.rows) < 3:
        return []
    rows, labels = input_rows.get_labeled_rows()
    with np.errstate(all="ignore"):
        sums: Iterable[_ColumnSums] = map(_ColumnSums, columns)
        totals_rows = np.empty(0, int)
        if len(rows):
            sums = list(sums)
            totals_rows = rows[_confirm_labels(sums, rows, labels, len(input_rows.rows))]
        totals_rows = np.union1d(
            totals_rows, _find_unlabeled_totals(sums, totals_rows, len(input_rows.rows))
        )
    return list((input_rows.rows.start + totals_rows).tolist())


def _find_unlabeled_totals(columns: Iterable[_ColumnSums], totals: Array, row_count: int) -> Array:
    """The first or last row, if in every column it is the sum of the rows that are not `totals`."""
    ends = np.array([0, row_count - 1])
    is_total = np.full(2, row_count - len(totals) > 3)
    evidence, column_count, is_doubling = np.zeros(2), np.zeros(2), np.ones(2, bool)
    for column in columns:
        values, second, third = (column.get_values(ends + np.array([k, -k])) for k in _EDGE_OFFSETS)
        others = column.get_moments_without(totals)[:, None] - column.get_row_moments(ends)
        sums = column.compare_sums(values, others)
        is_total &= sums.is_match | np.isnan(values)
        if not is_total.any():
            break
        evidence += sums.evidence
        column_count += sums.evidence > 0
        is_doubled = np.isclose([values / second, second / third], 2, rtol=0.05).all(axis=0)
        is_doubling &= is_doubled | (sums.evidence == 0)
    return ends[is_total & ~is_doubling & (column_count >= 2) & (evidence >= _MIN_OTHER_EVIDENCE)]


def _get_ranges(rows: Array, labels: Array, row_count: int) -> tuple[Array, Array]:
    """The starts and stops of the ranges that each labelled row may summarize.

    They are the nearest run of unlabelled rows above and below it, and the rows up to the
    previous and the next row that has the same label.
    """
    run_starts, run_stops = np.append(0, rows + 1), np.append(rows, row_count)
    runs = np.flatnonzero(run_starts < run_stops)
    runs = np.concatenate(([0], runs, [len(rows)]))  # empty where there is no run on that side
    below = np.searchsorted(runs[1:-1], np.arange(len(rows)), "right") + 1
    above, below = runs[below - 1], runs[below]

    order = np.argsort(labels, kind="stable")
    sorted_labels: Array = labels[order]
    is_pair: Array = sorted_labels[1:] == sorted_labels[:-1]
    earlier, later = order[:-1][is_pair], order[1:][is_pair]
    previous, following = np.full(len(rows), -1), np.full(len(rows), row_count)
    previous[later], following[earlier] = rows[earlier], rows[later]
    return (
        np.array([run_starts[above], run_starts[below], previous + 1, rows + 1]),
        np.array([run_stops[above], run_stops[below], rows, following]),
    )


def _confirm_labels(
    columns: list[_ColumnSums], rows: Array, labels: Array, row_count: int
) -> Array:
    """Return a mask of the labeled `rows` that are totals."""
    starts, stops = _get_ranges(rows, labels, row_count)
    sums, means = [], []
    for column in columns:
        unlabeled = np.broadcast_to(column.get_moments_without(rows), (len(rows), 3)).T
        moments = np.hstack((column.get_range_moments(starts, stops), unlabeled[:, None]))
        values = column.get_values(rows)
        sums.append(column.compare_sums(values, moments))
        means.append(column.compare_means(values, moments))

    is_total = np.zeros(len(rows), bool)
    for comparisons, is_mean in ((sums, False), (means, True)) if columns else ():
        is_total |= _confirm_groups(comparisons, labels, is_mean).any(axis=(0, 1))[labels]
        # North total, South total and so on occur once each, but confirm one another.
        pooled = _confirm_groups(comparisons, np.zeros_like(labels), is_mean)
        is_total |= (pooled & [comparison.is_match for comparison in comparisons]).any(axis=(0, 1))
    for column in columns:
        is_total |= _confirm_detached_subtotals(column, rows, labels)[labels]
    return is_total


def _confirm_detached_subtotals(column: _ColumnSums, rows: Array, labels: Array) -> Array:
    """By label: whether its rows add up to the unlabelled rows, wherever sorting has put them."""
    counts, totals, _ = (np.bincount(labels, moment) for moment in column.get_row_moments(rows))
    unlabeled = column.get_moments_without(rows)
    evidence = column.compare_sums(totals, unlabeled[:, None]).evidence - log(len(totals))
    # Two groups of one size may have equal sums by design, as of their years.
    return np.asarray((2 * counts <= unlabeled[0]) & (evidence >= _MIN_POOLED_EVIDENCE))


def _confirm_groups(comparisons: list[_Comparison], groups: Array, is_mean: bool) -> Array:
    """By column, kind of range and group: whether most rows match, with enough evidence."""

    def sum_by_group(arrays: Iterable[Array]) -> Array:
        return np.array([[np.bincount(groups, weights) for weights in array] for array in arrays])

    testable = sum_by_group(comparison.is_testable for comparison in comparisons)
    is_majority_match = (
        2 * sum_by_group(comparison.evidence > 0 for comparison in comparisons) > testable
    )
    evidence = (
        is_majority_match * sum_by_group(comparison.evidence for comparison in comparisons)
    ).sum(axis=0)
    # Among many labels, such as film titles, one would match by chance.
    evidence -= log(groups.max() + 1)
    if not is_mean:
        return np.asarray(is_majority_match & (evidence >= _MIN_SUM_EVIDENCE))
    # An ordinary value is often near its column's mean, so one column is not enough.
    is_column_majority = 2 * is_majority_match.sum(axis=0) > (testable > 0).sum(axis=0)
    return np.asarray(is_majority_match & is_column_majority & (evidence >= _MIN_OTHER_EVIDENCE))
