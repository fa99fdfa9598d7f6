"""Triangular factors: R with R'R = Z'Z replaces the rows of Z in any least-squares problem."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import cast

import numpy as np

from regress_cli.arrays import Array
from regress_cli.linalg.batched_qr import COLLINEARITY_TOLERANCE, invert_with_rank
from regress_cli.parallel import map_in_order

# Residuals this small beside the terms that cancelled are rounding errors: the fit is exact.
EXACT_FIT_TOLERANCE = 1e-14
_BATCH_ROWS = 512  # a batch this long is factored within the cache
_MAX_DIRECT_INVERSE = 64


def compute_qr_factor(matrices: Array) -> Array:
    """The R (..., min(n, k), k) of each matrix (..., n, k), by Householder QR."""
    return cast(Array, np.linalg.qr(matrices, mode="r"))


def triangularize(variables: Array) -> Array:
    """The square factor (k, k) of `variables` (k, n). Demmel et al. (2012), tall-skinny QR."""
    width, row_count = variables.shape
    batch_rows, matrix = max(_BATCH_ROWS, 4 * width), variables.T
    if row_count >= max(8 * _BATCH_ROWS, 2 * batch_rows):
        stop = row_count // batch_rows * batch_rows
        batches = variables[:, :stop].reshape(width, -1, batch_rows).transpose(1, 2, 0)
        matrix = np.vstack([compute_qr_factor(batches).reshape(-1, width), matrix[stop:]])
    factor = np.zeros((width, width))
    if row_count and width:
        factor[:row_count] = compute_qr_factor(matrix)
    return factor


def compute_cross_products(variables: Array) -> Array:
    """(k, k) from (k, n). Many variables are split in two, so that threads can share one block."""
    half = len(variables) // 2
    if half < _BATCH_ROWS // 2:
        return np.asarray(variables @ variables.T)
    first, second = variables[:half], variables[half:]
    pairs = ((first, second), (first, first), (second, second))
    between, top, bottom = map_in_order(lambda pair: pair[0] @ pair[1].T, pairs)
    return np.block([[top, between], [between.T, bottom]])


def is_tall(width: int, row_count: int) -> bool:
    """Whether the cross-products of so many rows are worth trying before Householder QR."""
    return row_count >= max(8 * _BATCH_ROWS, 16 * width)


def factor_cross_products(products: Array, row_count: int) -> Array | None:
    """Cholesky's factor (k, k) of the `products` (k, k) of `row_count` rows, if it is accurate.

    It loses digits with the square of the condition number, so it is kept only where that loss is
    less than summing so many rows may cause anyway.
    """
    with suppress(np.linalg.LinAlgError):
        factor, squares = np.linalg.cholesky(products).T, np.diagonal(products)
        condition = squares @ np.square(invert_upper(factor)).sum(axis=1)
        if condition < row_count / 8 and squares.min() > 1e-250:
            return factor
    return None


def factor_block(variables: Array) -> Array:
    """As `triangularize`, and several times faster for a long block that is well conditioned."""
    width, row_count = variables.shape
    if is_tall(width, row_count):
        factor = factor_cross_products(compute_cross_products(variables), row_count)
        if factor is not None:
            return factor
    return triangularize(variables)


def merge_factors(factors: Iterable[Array]) -> Array:
    """The factor (k, k) of all the blocks' rows together."""
    pending: list[Array] = []
    for factor in factors:
        pending.append(factor)
        if len(pending) * len(factor) > 8 * _BATCH_ROWS:
            pending = [triangularize(np.vstack(pending).T)]
    return pending[0] if len(pending) == 1 else triangularize(np.vstack(pending).T)


def is_upper_triangular(matrix: Array) -> bool:
    return not matrix[_get_lower_mask(*matrix.shape)].any()


@lru_cache(maxsize=8)
def _get_lower_mask(row_count: int, column_count: int) -> Array:
    return np.tri(row_count, column_count, -1, bool)


def invert_upper(upper: Array) -> Array:
    """Inverts (..., k, k) by halves, which keeps the work in matrix products."""
    if (size := upper.shape[-1]) <= _MAX_DIRECT_INVERSE:
        return np.linalg.inv(upper)
    first, second, inverse = slice(size // 2), slice(size // 2, None), np.zeros(upper.shape)
    top = inverse[..., first, first] = invert_upper(upper[..., first, first])
    bottom = inverse[..., second, second] = invert_upper(upper[..., second, second])
    inverse[..., first, second] = -(top @ upper[..., first, second]) @ bottom
    return inverse


def compute_norms(columns: Array) -> Array:
    """The Euclidean norms (k, ...) of `columns` (n, k, ...)."""
    return np.asarray(np.sqrt(np.einsum("ij...,ij...->j...", columns, columns)))


def compute_condition_number(matrices: Array) -> Array:
    """The ratio (...) of the extreme singular values of each matrix (..., n, k) of full rank."""
    singular_values = np.linalg.svd(matrices, compute_uv=False)
    largest, smallest = singular_values[..., 0], singular_values[..., -1]
    if (smallest > 1e-8 * largest).all():
        return np.asarray(largest / smallest)
    # Rounding swamps a singular value this small; as the inverse's largest, it keeps its digits.
    inverses = invert_upper(compute_qr_factor(matrices))
    return np.asarray(largest * np.linalg.matrix_norm(inverses, ord=2))


def find_full_rank(factors: Array, scales: Array) -> Array:
    """Whether (B,) `invert_with_rank` would keep every column of `factors` (B, k, k).

    LAPACK confirms this usual case much faster than the elimination can.
    """
    has_full_rank: Array = np.diagonal(factors, axis1=1, axis2=2).all(axis=1)
    cancellation = np.vecmat(scales[has_full_rank], np.abs(invert_upper(factors[has_full_rank])))
    has_full_rank[has_full_rank.copy()] = (cancellation < 1 / COLLINEARITY_TOLERANCE).all(axis=1)
    return has_full_rank


def find_independent_columns(columns: Array, scales: Array | None = None) -> Array:
    """The indices of the `columns` (n, k) that are not combinations of earlier ones.

    `scales` (k,) are the norms that rounding errors are relative to; by default the columns' own.
    """
    row_count, column_count = columns.shape
    scales = compute_norms(columns) if scales is None else scales
    is_factor = row_count >= column_count and is_upper_triangular(columns)
    factor = columns[:column_count].copy() if is_factor else triangularize(columns.T)
    if find_full_rank(factor[None], scales[None])[0]:
        return np.arange(column_count)
    return np.flatnonzero(invert_with_rank(factor[:, :, None], scales[:, None])[1])


def compute_total_squares(response: Array, constant: Array) -> Array:
    """The sum of squares about the mean (...), from these two columns (w, ...) of a factor."""
    mean = (response * constant).sum(axis=0) / np.square(constant).sum(axis=0)
    return np.asarray(np.square(response - mean * constant).sum(axis=0))
