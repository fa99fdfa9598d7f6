"""Feasible GLS with random unit effects."""

import math

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array, renumber_codes
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import UNIT, Block
from regress_cli.errors import ModelError
from regress_cli.linalg.qr import triangularize
from regress_cli.schema import ErrorModel
from regress_cli.solvers.fixed_effects import absorb_effects, compute_level_means
from regress_cli.solvers.least_squares import LeastSquaresFit, solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, compute_r_factor


def fit_random_effects(ols: LeastSquaresFit) -> tuple[LeastSquaresProblem, ErrorModel]:
    """Quasi-demean the variables within units.

    The variance components are those of Swamy and Arora (1972), in the unbalanced form of Baltagi
    and Chang (1994).
    """
    problem, regressors = ols.problem, ols.kept_indices.tolist()
    codes, unit_count = renumber_codes(problem.sample.read_all()[UNIT])
    unit_sizes, means = np.bincount(codes), compute_level_means(problem, Effect(codes, unit_count))

    demeaned = absorb_effects(problem, [Effect(codes, unit_count)])
    within = solve_least_squares(demeaned, compute_r_factor(demeaned), regressors)
    weighted_means = means * np.sqrt(unit_sizes)
    between_factor = replace(ols.r_factor, matrix=triangularize(weighted_means))
    between = solve_least_squares(problem, between_factor, regressors)
    if within.df_resid < 1 or unit_count <= len(between.kept_indices):
        raise ModelError(
            "random effects need more units than regressors, and several rows in some units; "
            f"the sample has {len(codes):,} rows in {unit_count:,} units"
        )
    if math.sqrt(within.compute_rss()) <= within.residual_tolerance:
        raise ModelError("the model fits exactly within units; absorb the units, as in y ~ x | id")

    row_variance = within.compute_rss() / within.df_resid
    leverage = np.square(between.projection.T @ weighted_means).sum(axis=0)
    excess_rss = between.compute_rss() - (unit_count - len(between.kept_indices)) * row_variance
    unit_variance = max(excess_rss / (len(codes) - float(unit_sizes @ leverage)), 0.0)
    retained = np.sqrt(row_variance / (row_variance + unit_sizes * unit_variance))
    subtracted_means = means * (1 - retained)

    def whiten_rows(block: Block) -> Array:
        return np.asarray(problem.raw_rows(block) - subtracted_means[:, codes[block.span]])

    model = ErrorModel(
        "random",
        f"random effects for {unit_count:,} units, Swamy-Arora",
        sigma_u=math.sqrt(unit_variance),
        sigma_e=math.sqrt(row_variance),
    )
    log_jacobian = float(np.log(retained).sum())
    return replace(problem, whitened_rows=whiten_rows, log_jacobian=log_jacobian), model
