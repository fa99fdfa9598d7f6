"""Linear constraints, tested or imposed. A covariance is stored as a root: V = root @ root.T."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.linalg.qr import (
    compute_norms,
    compute_qr_factor,
    find_full_rank,
    find_independent_columns,
    invert_upper,
)

type Constraints = tuple[Array, Array]  # (matrix, values): matrix @ coefficients = values

_CANCELLATION_TOLERANCE = 1e-13  # a sum this small relative to its terms is zero


class ContradictionError(Exception):
    """No coefficients satisfy all the constraints."""


def find_independent_constraints(matrix: Array, values: Array, known_count: int = 0) -> Array:
    """Indices, from `known_count` on, of the rows of `matrix` (q, k) independent of earlier rows.

    Raises ContradictionError if a dependent row is inconsistent with `values` (q,).
    """
    indices = find_independent_columns(matrix.T)
    if len(indices) < len(matrix):
        augmented = np.column_stack([matrix, values / (np.abs(values).max() or 1)])
        if len(find_independent_columns(augmented.T)) > len(indices):
            raise ContradictionError
    return np.asarray(indices[indices >= known_count])


def compute_quadratic_form(distances: Array, roots: Array) -> Array:
    """d' V^-1 d (B,) for `distances` (B, q) and `roots` (B, q, r); NaN where V is singular."""
    count, forms = distances.shape[1], np.full(len(distances), np.nan)
    if not np.isfinite(roots).all() or roots.shape[-1] < count:
        return forms
    factors = compute_qr_factor(roots.mT)
    is_regular = find_full_rank(factors, np.linalg.vector_norm(factors, axis=1))
    whitened = np.vecmat(distances[is_regular], invert_upper(factors[is_regular]))
    forms[is_regular] = np.square(whitened).sum(axis=1)
    return forms


def transform_root(matrix: Array, root: Array) -> Array:
    """`matrix` (q, k) @ `root` (k, r); a NaN row of `root` affects only the rows that use it."""
    is_used = matrix.any(axis=0)
    matrix, root = matrix[:, is_used], root[is_used]
    is_unknown = np.isnan(root).any(axis=1)
    transformed: Array = matrix[:, ~is_unknown] @ root[~is_unknown]
    magnitudes = np.abs(matrix[:, ~is_unknown]) @ compute_norms(root[~is_unknown].T)
    # A combination that cancels to rounding error has exactly zero variance.
    transformed[compute_norms(transformed.T) <= _CANCELLATION_TOLERANCE * magnitudes] = 0
    transformed[matrix[:, is_unknown].any(axis=1)] = np.nan
    return transformed


def compute_constrained_step(
    matrix: Array, values: Array, coefficients: Array, bread: Array
) -> tuple[Array, Array]:
    """The restricted least-squares step (r,) and an orthonormal basis (r, r - q) of free steps.

    For `matrix` (q, k) and `bread` (k, r), the nearest coefficients that satisfy the constraints
    are `coefficients + bread @ step` (null-space method; Lawson and Hanson, 1974).
    """
    rotation, factor = np.linalg.qr((matrix @ bread).T, mode="complete")
    fixed_basis, free_basis = np.hsplit(rotation, [len(matrix)])
    violations = values - matrix @ coefficients
    return fixed_basis @ (violations @ invert_upper(factor[: len(matrix)])), free_basis


def reduce_constraints(matrix: Array, values: Array, scales: Array) -> tuple[Array, Array, Array]:
    """Gauss-Jordan elimination: the equivalent matrix (q, k), values (q,) and pivot indices (q,).

    Each pivot is the largest entry of its row after scaling by `scales` (k,), so solving for that
    coefficient loses no precision, whatever the units.
    """
    rows, pivots = np.column_stack([matrix, values]), np.zeros(len(matrix), int)
    for index, row in enumerate(rows):
        pivot = pivots[index] = np.argmax(np.abs(row[:-1]) * scales)
        row /= row[pivot]
        others = np.setdiff1d(np.flatnonzero(rows[:, pivot]), index)
        multiples: Array = rows[others, pivot]
        reduced: Array = rows[others] - np.outer(multiples, row)
        reduced[np.abs(reduced) <= _CANCELLATION_TOLERANCE * np.abs(rows[others])] = 0
        rows[others] = reduced
    return rows[:, :-1], rows[:, -1], pivots
