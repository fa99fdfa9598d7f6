"""Least-squares regressions among the variables of a fit, such as its first stages."""

import math

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import Reference
from regress_cli.covariance.scores import CovarianceSpec
from regress_cli.inference.residuals import compute_covariance
from regress_cli.inference.wald import run_wald_test
from regress_cli.schema import Test
from regress_cli.solvers.least_squares import LeastSquaresFit, solve_least_squares


class AuxiliaryFit(Struct, frozen=True):
    """`root` (k, r) is that of the coefficients' covariance, with NaN rows where it is unknown."""

    solution: LeastSquaresFit
    root: Array
    reference: Reference

    def test_coefficients(self, is_tested: Array) -> Test:
        """The Wald test that the coefficients in the mask `is_tested` (k,) are zero."""
        matrix = np.eye(len(is_tested))[is_tested]
        return run_wald_test(matrix, 0, self.solution.coefficients, self.root, self.reference)


def solve_auxiliary(fit: LeastSquaresFit, combinations: Array) -> LeastSquaresFit:
    """OLS of the last of `combinations` (m, width) of the variables on the rest; no data pass."""
    return solve_least_squares(
        fit.problem.combine_variables(combinations),
        fit.r_factor.combine_variables(combinations),
        range(len(combinations) - 1),
    )


def fit_auxiliary(fit: LeastSquaresFit, combinations: Array, spec: CovarianceSpec) -> AuxiliaryFit:
    """`solve_auxiliary` with its covariance, which takes a data pass unless it is classical."""
    solution = solve_auxiliary(fit, combinations)
    df, residual_norm = solution.df_resid, math.sqrt(solution.compute_rss())
    if df < 1 or residual_norm <= solution.residual_tolerance:
        return AuxiliaryFit(solution, np.full(solution.bread.shape, np.nan), Reference(max(df, 1)))
    if spec.name == "classical":
        return AuxiliaryFit(solution, solution.bread * residual_norm / math.sqrt(df), Reference(df))
    covariance = compute_covariance(solution, spec).covariance
    return AuxiliaryFit(solution, covariance.root, covariance.reference)
