"""The numbers that a summary reports, for B fits of one model; a single fit is a batch of one."""

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.covariance.classical import describe_classical
from regress_cli.covariance.hc import HC0
from regress_cli.covariance.sandwich import compute_matrix_root
from regress_cli.covariance.scores import Meat
from regress_cli.inference import fit_statistics
from regress_cli.inference.distributions import compute_f_p
from regress_cli.inference.moments import compute_moments, compute_residual_scale
from regress_cli.inference.normality import compute_residual_diagnostics
from regress_cli.inference.residuals import ResidualSummary, compute_effective_nobs
from regress_cli.inference.wald import compute_standard_errors, run_wald_test
from regress_cli.linalg.constraints import Constraints, compute_quadratic_form
from regress_cli.linalg.qr import compute_condition_number
from regress_cli.solvers.batched_least_squares import BatchFit, SeriesRows, map_stacks
from regress_cli.solvers.least_squares import LeastSquaresFit
from regress_cli.solvers.problem import Weights

_MIN_DECAY_WEIGHT = 1e-280


class Estimates(Struct, frozen=True, kw_only=True):
    """Arrays are (B,) unless noted. The fits share `meat`'s description, but not its numbers."""

    coefficients: Array  # (k, B)
    standard_errors: Array  # (k, B)
    roots: Array  # (B, k, r), of the covariances
    meat: Meat
    df: Array
    nobs: Array
    effective_nobs: Array
    parameter_count: int  # with absorbed effects
    free_count: int  # of coefficients, less restrictions
    is_centered: bool  # whether the regressors span a constant
    slope_count: int
    f_statistic: Array
    rss: Array
    total_squares: Array
    variance: Array
    log_jacobian: Array  # NaN for an estimator that maximizes no likelihood
    condition_number: Array
    power_sums: Array  # (5, B), of the residuals
    squared_changes: Array
    total_with_effects: float | None = None
    # Where the covariance gives each contrast its own degrees of freedom:
    coefficient_dfs: Array | None = None  # (k,)
    f_df: float | None = None

    def compute_fit_statistics(self) -> dict[str, Array]:
        """The `fit` object of the JSON, by key."""
        nobs, rss, df_resid = self.nobs, self.rss, self.nobs - self.parameter_count
        total = self.total_squares
        if self.is_centered and len(self.coefficients) == 1:
            total = np.where(total > 0, rss, 0)  # a constant explains nothing, not even rounding
        statistics = fit_statistics.compute_r_squared(rss, total, nobs - self.is_centered, df_resid)
        if self.total_with_effects is not None:
            overall = fit_statistics.compute_r_squared(
                rss, self.total_with_effects, nobs - 1, df_resid
            )
            statistics = overall | {"r2_within": statistics["r2"]}
        statistics |= {"sigma": np.sqrt(self.variance), "rss": rss, "f": self.f_statistic}
        f_df = self.df if self.f_df is None else np.array([self.f_df])
        statistics["f_p_value"] = compute_f_p(self.f_statistic, self.slope_count, f_df)
        statistics |= {} if self.f_df is None else {"f_df_denominator": f_df}
        statistics |= fit_statistics.compute_likelihood(
            rss, nobs, self.parameter_count, self.log_jacobian
        )
        return {name: np.asarray(values) for name, values in statistics.items()}

    def compute_diagnostics(self) -> dict[str, Array]:
        power_sums = np.where(self.rss > 0, self.power_sums, np.nan)
        diagnostics = compute_residual_diagnostics(
            power_sums, self.squared_changes, self.effective_nobs
        )
        return diagnostics | {"condition_number": self.condition_number}


def summarize_fit(
    fit: LeastSquaresFit,
    residuals: ResidualSummary,
    constant_index: int | None,
    constraints: Constraints | None,
) -> Estimates:
    covariance, absorbed = residuals.covariance, fit.problem.absorbed
    root, meat = covariance.root, covariance.meat
    constant = fit_statistics.find_constant_combination(fit, constant_index)
    slopes = fit_statistics.build_slope_constraints(len(root), constant, constraints)
    test = run_wald_test(slopes, 0, fit.coefficients, root, covariance.reference)
    total = fit_statistics.compute_response_squares(fit, constant_index, constant is not None)
    has_likelihood = fit.instrument_indices is None
    return Estimates(
        coefficients=fit.coefficients[:, None],
        standard_errors=compute_standard_errors(root)[:, None],
        roots=root[None],
        meat=meat,
        df=np.array([meat.df]),
        nobs=np.array([fit.r_factor.nobs]),
        effective_nobs=np.array([compute_effective_nobs(fit)]),
        parameter_count=fit.parameter_count,
        free_count=fit.bread.shape[1],
        is_centered=constant is not None,
        slope_count=len(slopes),
        f_statistic=np.array([test.statistic], float),
        rss=np.array([residuals.rss]),
        total_squares=np.array([total]),
        variance=np.array([residuals.variance]),
        log_jacobian=np.array([fit.r_factor.log_jacobian if has_likelihood else np.nan]),
        condition_number=compute_condition_number(fit.r_factor.matrix[None, :, fit.kept_indices]),
        power_sums=residuals.moments.power_sums[:, None],
        squared_changes=np.atleast_1d(residuals.moments.squared_changes),
        total_with_effects=absorbed.total_squares if absorbed else None,
        coefficient_dfs=covariance.compute_coefficient_dfs(),
        f_df=test.df_denominator if meat.compute_df else None,
    )


def summarize_batch(
    series: SeriesRows, weights: Weights, fit: BatchFit, indices: Array
) -> Estimates:
    """The fits at `indices`, each of a whole series, of full rank and with its meat."""
    assert fit.meat is not None
    starts, stops = series.bounds[indices], series.bounds[indices + 1]
    coefficients, shifted = fit.coefficients[:, indices], fit.shifted_coefficients.T[indices]
    scales = compute_residual_scale(fit.rss[indices], fit.nobs[indices])
    precision = weights.precision(series.block) if weights.precision else None

    def summarize_stack(batch: Array, stack: Array, rows: Array) -> Array:
        is_real = rows >= starts[batch, None]
        residuals = stack[:, -1] - np.vecmat(shifted[batch], stack[:, : series.regressor_count])
        decay = np.maximum((series.decay or 1.0) ** np.arange(rows.shape[1]), _MIN_DECAY_WEIGHT)
        mass = decay if series.frequency is None else series.frequency.take(rows, mode="clip")
        in_order = (residuals, is_real * mass, is_real)
        residuals, mass, units = (values[:, ::-1] for values in in_order)
        moments = compute_moments(residuals, scales[batch], mass, units, bool(series.decay))
        likelihood_weights = (
            decay if precision is None else decay * precision.take(rows, mode="clip")
        )
        log_jacobian = (is_real * np.log(likelihood_weights)).sum(axis=1) / 2
        return np.vstack([moments.power_sums, moments.squared_changes, log_jacobian])

    sums = np.empty((7, len(indices)))
    for batch, batch_sums in map_stacks(summarize_stack, series, starts, stops):
        sums[:, batch] = batch_sums
    bread = fit.bread.transpose(2, 0, 1)[indices]
    roots, slopes = (
        bread @ compute_matrix_root(fit.meat[indices]),
        slice(series.has_intercept, None),
    )
    slope_count = series.regressor_count - series.has_intercept
    wald = compute_quadratic_form(coefficients.T[:, slopes], roots[:, slopes]) if slope_count else 0
    description = describe_classical(bool(series.decay), "" if precision is None else "weighted")
    if issubclass(series.covariance.estimator, HC0):
        description = series.covariance.estimator.describe_convention()
    return Estimates(
        coefficients=coefficients,
        standard_errors=fit.standard_errors[:, indices],
        roots=roots,
        meat=Meat(np.empty(0), np.nan, description),
        df=fit.df[indices],
        nobs=fit.nobs[indices],
        effective_nobs=fit.effective_nobs[indices],
        parameter_count=series.regressor_count,
        free_count=series.regressor_count,
        is_centered=series.has_intercept,
        slope_count=slope_count,
        f_statistic=np.divide(wald, np.full(len(indices), slope_count)),
        rss=fit.rss[indices],
        total_squares=fit.total_squares[indices],
        variance=fit.variance[indices],
        log_jacobian=sums[6],
        condition_number=compute_condition_number(bread),
        power_sums=sums[:5],
        squared_changes=sums[5],
    )
