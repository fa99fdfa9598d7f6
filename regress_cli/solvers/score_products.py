"""Robust errors in long windows, at a cost that does not depend on their length.

A row's score is its regressors times its residual, which is linear in the products of pairs of its
variables. So the triangular factor of those products stands in for a window's rows.
"""

import numpy as np

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.covariance.scores import CovarianceSpec

_MIN_LENGTH_RATIO = 10  # of the two methods' costs for each operation


def _index_pairs(regressor_count: int) -> tuple[Array, Array]:
    """Each pair of a regressor and a later one, itself, or the response."""
    first, second = np.triu_indices(regressor_count + 1)
    return first[:-1], second[:-1]


def uses_score_products(covariance: CovarianceSpec, regressor_count: int, lengths: Array) -> bool:
    """Whether that is possible, and quicker than revisiting windows of these `lengths`."""
    product_count = len(_index_pairs(regressor_count)[0])
    is_long = lengths.mean() * regressor_count > _MIN_LENGTH_RATIO * product_count**2
    is_small = product_count * len(lengths) <= limits.MAX_WORK_ARRAY_CELLS // 4
    return covariance.estimator.sums_scores and bool(is_long) and is_small


def build_products(rows: Array, regressor_count: int, frequency: Array | None) -> Array:
    """(m, n), from the weighted `rows` (w, n), whose last is the response."""
    first, second = _index_pairs(regressor_count)
    products: Array = rows[first]
    products *= rows[np.where(second == regressor_count, -1, second)]
    return products if frequency is None else products / np.sqrt(frequency)


def compute_equivalent_scores(factors: Array, coefficients: Array) -> Array:
    """Values (k, m, B) with the cross-products of each window's scores.

    `factors` (m, m, B) are those of `build_products`, and `coefficients` are (k, B).
    """
    count = len(coefficients)
    scores = np.zeros((count, *factors.shape[1:]))
    for index, (first, second) in enumerate(zip(*_index_pairs(count), strict=True)):
        column = factors[:, index]
        scores[first] += column if second == count else -coefficients[second] * column
        if first < second < count:
            scores[second] -= coefficients[first] * column
    return scores
