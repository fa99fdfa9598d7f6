"""Statistics of a system of equations."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import (
    CoefficientCovariance,
    build_sandwich,
    create_covariance_estimator,
)
from regress_cli.covariance.scores import CovarianceSpec, DegreesOfFreedom, Meat, Scores
from regress_cli.data.sample import Block
from regress_cli.formula.design_matrix import INTERCEPT
from regress_cli.formula.hypotheses import Hypothesis
from regress_cli.formula.terms import normalize_column_name
from regress_cli.inference import fit_statistics
from regress_cli.inference.distributions import compute_f_p
from regress_cli.inference.moments import Moments, compute_moments
from regress_cli.inference.wald import make_chi2_test, make_f_test
from regress_cli.linalg.qr import find_independent_columns, invert_upper, triangularize
from regress_cli.schema import Test
from regress_cli.solvers.least_squares import LeastSquaresFit
from regress_cli.solvers.system import SystemFit, invert_symmetric


def compute_system_sandwich(
    fit: SystemFit, spec: CovarianceSpec, is_stacked: bool
) -> CoefficientCovariance:
    """The covariance that takes the weights as known.

    If `is_stacked`, the classical covariance is scaled by the whitened residual variance.
    """
    fits, rank = fit.first_step_fits, fit.bread.shape[1]
    nobs, sample = fits[0].r_factor.nobs, fits[0].problem.sample
    df_resid = len(fits) * nobs - rank
    if spec.name == "classical":
        scale = math.sqrt(_compute_whitened_rss(fit) / df_resid) if is_stacked else 1.0
        description = "classical: errors are correlated across equations, not across rows"
        meat = Meat(np.empty(0), df_resid, description)
        return CoefficientCovariance(spec.name, scale * fit.bread, meat, fit.bread)

    degrees_of_freedom = DegreesOfFreedom(nobs, rank / len(fits), df_resid, sample)
    estimator = create_covariance_estimator(spec, degrees_of_freedom, rank)
    precision, equation_fits = invert_symmetric(fit.weighting_covariance), fit.get_equation_fits()

    def summarize_block(block: Block) -> Any:
        bases, residuals = [], []
        for equation in equation_fits:
            rows = equation.problem.compute_rows(block)
            bases.append(equation.projection.T @ rows)
            residuals.append(equation.compute_residuals(rows))
        scores = np.vstack(bases) * (precision @ np.array(residuals))[fit.equation_indices]
        scores = fit.whitening.T @ scores
        return estimator.summarize_block(Scores(block, scores, np.ones(block.row_count)))

    for summary in sample.map_blocks(summarize_block, len(fit.equation_indices)):
        estimator.add_summary(summary)
    return build_sandwich(spec.name, fit.bread, estimator.compute_meat(math.nan), 1.0)


def _compute_whitened_rss(fit: SystemFit) -> float:
    return float((invert_symmetric(fit.weighting_covariance) * fit.residual_products).sum())


def compute_correlations(products: Array) -> Array:
    """The correlation matrix (m, m) of the cross-`products` (m, m)."""
    norms = np.sqrt(np.diagonal(products))
    matrix: Array = np.clip(products / np.outer(norms, norms), -1, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


def compute_durbin_watson(fit: LeastSquaresFit, rss: float) -> float:
    """Of one equation, whose residuals under the system's coefficients have the sum `rss`."""
    if math.sqrt(max(rss, 0)) <= fit.residual_tolerance:
        return math.nan

    def summarize_block(block: Block) -> Moments:
        residuals = fit.compute_residuals(fit.problem.compute_rows(block))
        return compute_moments(residuals, np.asarray(math.sqrt(rss)), None, None, False)

    blocks = fit.problem.sample.map_blocks(summarize_block, fit.problem.width)
    moments = reduce(Moments.append_block, blocks)
    return float(moments.squared_changes / moments.power_sums[2])


def run_independence_test(correlation: Array, nobs: int) -> Test:
    """Breusch and Pagan's (1980) test that the residual `correlation` (m, m) is diagonal."""
    equation_count = len(correlation)
    statistic = nobs * float(np.square(np.triu(correlation, 1)).sum())
    return make_chi2_test(statistic, equation_count * (equation_count - 1) // 2)


def compute_system_statistics(fit: SystemFit) -> fit_statistics.Statistics:
    """McElroy's (1977) R², and the likelihood and information criteria unless instrumented."""
    nobs, count = fit.first_step_fits[0].r_factor.nobs, len(fit.first_step_fits)
    precision = invert_symmetric(fit.weighting_covariance)
    r_squared = 1 - _compute_whitened_rss(fit) / (precision * fit.response_products).sum()
    sign, log_determinant = np.linalg.slogdet(fit.residual_products / nobs)
    loglik = -nobs / 2 * (count * (1 + math.log(2 * math.pi)) + log_determinant)
    if sign <= 0 or any(first.instrument_indices is not None for first in fit.first_step_fits):
        loglik = math.nan
    criteria = fit_statistics.compute_information_criteria(loglik, nobs, fit.bread.shape[1])
    return {"mcelroy_r2": r_squared} | criteria


def compute_stacked_statistics(fit: SystemFit, is_centered: bool) -> fit_statistics.Statistics:
    """Fit statistics of the stacked data as one regression, with one mean for all equations."""
    nobs, rank = fit.first_step_fits[0].r_factor.nobs, fit.bread.shape[1]
    row_count = nobs * len(fit.first_step_fits)
    precision = invert_symmetric(fit.weighting_covariance)
    means = fit.response_means
    if is_centered:
        means = means - precision.sum(axis=0) @ means / precision.sum()
    total = float((precision * fit.response_products).sum() + nobs * means @ precision @ means)
    rss, df_model, df_resid = _compute_whitened_rss(fit), rank - is_centered, row_count - rank
    f_statistic = np.divide(total - rss, df_model or np.nan) / (rss / df_resid)
    log_jacobian = -nobs / 2 * float(np.linalg.slogdet(fit.weighting_covariance)[1])
    return {
        **fit_statistics.compute_r_squared(rss, total, row_count - is_centered, df_resid),
        "sigma": math.sqrt(rss / df_resid),
        "rss": rss,
        "f": f_statistic,
        "f_p_value": compute_f_p(f_statistic, df_model, df_resid),
        **fit_statistics.compute_likelihood(rss, row_count, rank, log_jacobian),
    }


def run_wilks_test(
    fit: SystemFit, hypothesis: Hypothesis, columns: Sequence[Sequence[object]]
) -> Test | None:
    """Wilks's (1932) test, or None unless `hypothesis` constrains every equation identically.

    The equations must have identical regressors; `columns` lists them in each equation's order. The
    F form is exact for one or two constraints per equation, and otherwise Rao's (1951)
    approximation. For intercepts it is the test of Gibbons, Ross and Shanken (1989).
    """
    count, first_fit = len(fit.first_step_fits), fit.first_step_fits[0]
    blocks = hypothesis.matrix.reshape(len(hypothesis.matrix), count, -1)
    order = np.array([[names.index(column) for column in columns[0]] for names in columns])
    blocks = np.take_along_axis(blocks, order[None], axis=2)
    is_involved = np.asarray(blocks.any(axis=2))
    if (is_involved.sum(axis=1) != 1).any():
        return None
    rows = [np.flatnonzero(is_involved[:, index]) for index in range(count)]
    common = blocks[rows[0], 0]
    if not all(np.array_equal(blocks[rows[index], index], common) for index in range(count)):
        return None
    if len(find_independent_columns(common.T)) < len(common):
        return None
    distances = (hypothesis.matrix @ fit.coefficients - hypothesis.values)[np.array(rows)]
    whitened = distances @ invert_upper(triangularize(common @ first_fit.bread))
    eigenvalues = np.linalg.eigvalsh(
        whitened.T @ invert_symmetric(fit.residual_products) @ whitened
    )
    rank, df_test = len(common), count * len(common)
    denominator = count**2 + rank**2 - 5
    exponent = math.sqrt((df_test**2 - 4) / denominator) if denominator > 0 else 1
    df = exponent * (first_fit.df_resid - (count - rank + 1) / 2) - (df_test - 2) / 2
    statistic = math.expm1(float(np.log1p(eigenvalues).sum()) / exponent) * df / df_test
    test = make_f_test(statistic, df_test, round(df) if abs(df - round(df)) < 1e-9 else df)
    name = "exact F" if min(count, rank) <= 2 else "Wilks, Rao's F"
    tested = [columns[0][index] for index in np.flatnonzero(common.any(axis=0)).tolist()]
    has_factors = len(columns[0]) > 1
    if tested == [normalize_column_name(INTERCEPT)] and has_factors and not hypothesis.values.any():
        name = "Gibbons-Ross-Shanken"
    return replace(test, hypothesis=hypothesis.text, name=name)
