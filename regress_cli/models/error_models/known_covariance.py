"""GLS with a known error covariance."""

import numpy as np
from msgspec.structs import replace
lazy from scipy.linalg import cholesky, solve_triangular

from regress_cli.arrays import Array
from regress_cli.data.sample import ROW
from regress_cli.errors import DataError, ModelError
from regress_cli.schema import ErrorModel
from regress_cli.solvers.problem import LeastSquaresProblem, Weights


def whiten_known_covariance(
    problem: LeastSquaresProblem, sigma: Array
) -> tuple[LeastSquaresProblem, ErrorModel]:
    """Whiten `problem` for GLS (Aitken, 1935).

    `sigma` holds variances (N,) or a covariance matrix (N, N) for all N input rows, in input order.
    """
    all_rows = problem.sample.read_all()
    rows = all_rows[ROW]
    variances = (sigma if sigma.ndim == 1 else np.diagonal(sigma))[rows]
    if len(invalid := np.flatnonzero(~((variances > 0) & np.isfinite(variances)))):
        raise DataError(
            f"--sigma gives row {rows[invalid[0]] + 1} the variance {variances[invalid[0]]:g}; "
            "each must be a positive number"
        )
    if sigma.ndim == 1:
        weights = Weights(lambda block: 1 / variances[block.span])
        return replace(problem, weights=weights), ErrorModel("sigma", "known variances")

    try:
        lower = cholesky(sigma[np.ix_(rows, rows)].T, lower=True, overwrite_a=True)
    except np.linalg.LinAlgError:
        lower = np.zeros((1, 1))
    except ValueError:
        raise DataError("--sigma has missing or infinite entries; give every covariance") from None
    if (np.diagonal(lower) ** 2 <= 1e-12 * variances).any():
        raise ModelError(
            "--sigma is singular or not positive definite on the rows used; "
            "check it, or drop the rows that repeat others"
        )
    whitened = solve_triangular(lower, problem.raw_rows(all_rows).T, lower=True).T
    log_jacobian = -float(np.log(np.diagonal(lower)).sum())
    problem = replace(problem, whitened_rows=lambda block: whitened[:, block.span])
    return replace(problem, log_jacobian=log_jacobian), ErrorModel("sigma", "known covariance")
