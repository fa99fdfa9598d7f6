"""Double-double sums and products, with about twice the precision of float64."""

import numpy as np

from regress_cli.arrays import Array

type DoubleDouble = tuple[Array, Array]  # a float64 value and its rounding error

_SPLITTER = 2.0**27 + 1


def _add_exactly(a: Array, b: Array) -> DoubleDouble:
    """The two-sum algorithm (Knuth, 1969)."""
    total = a + b
    b_virtual = total - a
    return total, (a - (total - b_virtual)) + (b - b_virtual)


def _split_significand(values: Array) -> DoubleDouble:
    scaled = _SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high


def _multiply_exactly(a: Array, b: Array) -> DoubleDouble:
    """The two-product algorithm (Dekker, 1971)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split_significand(a), _split_significand(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def compute_sum(values: Array, errors: Array) -> DoubleDouble:
    """Pairwise sum of `values + errors` along the first axis (Ogita, Rump and Oishi, 2005)."""
    error = errors.sum(axis=0)
    while len(values) > 1:
        half = len(values) // 2
        sums, sum_errors = _add_exactly(values[:half], values[half : 2 * half])
        error = error + sum_errors.sum(axis=0)
        values = np.concatenate([sums, values[2 * half :]]) if len(values) % 2 else sums
    return _add_exactly(values[0], error)


def combine_variables(weights: Array, variables: Array) -> DoubleDouble:
    """`weights @ variables`, for shapes (k,) and (k, n)."""
    return compute_sum(*_multiply_exactly(weights[:, None], variables))


def compute_cross_product(variables: Array, other: DoubleDouble) -> DoubleDouble:
    """`variables @ other`, for shapes (k, n) and (n,)."""
    products, errors = _multiply_exactly(variables, other[0])
    return compute_sum(products.T, (errors + variables * other[1]).T)
