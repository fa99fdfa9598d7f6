"""Auxiliary regressions: a whitened model with additional regressors."""

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.linalg.constraints import Constraints
from regress_cli.solvers.least_squares import LeastSquaresFit, restrict_fit, solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, compute_r_factor


def augment_fit(
    fit: LeastSquaresFit, build_columns: BlockFunction, scales: Array, imposed: Constraints | None
) -> LeastSquaresFit:
    """Refit with q more regressors. The variables are the k kept ones, those, and the response.

    `scales` (q,) are the norms that the rounding errors of the new columns are relative to.
    """
    count = len(fit.kept_indices)

    def build_rows(block: Block) -> Array:
        rows = fit.problem.compute_rows(block)
        return np.vstack([rows[fit.kept_indices], build_columns(block), rows[-1]])

    problem = LeastSquaresProblem(fit.problem.sample, count + len(scales) + 1, build_rows)
    r_factor = compute_r_factor(problem)
    r_factor = replace(r_factor, scales=np.maximum(r_factor.scales, np.pad(scales, (count, 1))))
    augmented = solve_least_squares(problem, r_factor, range(problem.width - 1))
    if imposed is None:
        return augmented
    matrix = np.pad(imposed[0], ((0, 0), (0, len(scales))))[:, augmented.kept_indices]
    return restrict_fit(augmented, matrix, imposed[1])
