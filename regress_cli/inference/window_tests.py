"""A Wald test in each fit of a batch."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import compute_matrix_root
from regress_cli.inference.distributions import compute_f_p
from regress_cli.linalg.constraints import compute_quadratic_form
from regress_cli.solvers.batched_least_squares import BatchFit


def run_batch_test(fit: BatchFit, positions: Array | None, matrix: Array, values: Array) -> Array:
    """F and its p-value (2, B) for `matrix` (q, k) @ coefficients = `values`.

    They are NaN where a tested coefficient has no standard error. `positions` are the coefficients'
    rows in the bread, if reordered.
    """
    assert fit.meat is not None
    is_used, statistics = matrix.any(axis=0), np.full(len(fit.df), np.nan)
    known = np.flatnonzero(np.isfinite(fit.standard_errors[is_used]).all(axis=0))
    if len(known) and len(matrix):
        bread = fit.bread if positions is None else fit.bread[positions]
        gradients = matrix @ bread.transpose(2, 0, 1)[known]
        roots = compute_matrix_root(gradients @ fit.meat[known] @ gradients.mT)
        distances = fit.coefficients[is_used].T[known] @ matrix[:, is_used].T - values
        statistics[known] = compute_quadratic_form(distances, roots) / len(matrix)
    return np.array([statistics, compute_f_p(statistics, len(matrix), fit.df)])
