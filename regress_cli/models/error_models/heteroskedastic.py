"""Feasible GLS for an error variance that changes from row to row."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.errors import ModelError
from regress_cli.schema import ErrorModel
from regress_cli.solvers.least_squares import LeastSquaresFit, solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, Weights, compute_r_factor

_DEFAULT_BIN_COUNT = 30
_RESIDUAL_TOLERANCE = 1e-13  # relative to the terms that cancel in a residual


class Bins(Struct, frozen=True):
    """The bins of fitted values that have two or more rows."""

    midpoints: Array
    variances: Array
    counts: Array


def _decompose_response(ols: LeastSquaresFit, block: Block) -> tuple[Array, Array]:
    """Fitted values and residuals; residuals within rounding error of zero are set to zero."""
    rows = ols.problem.raw_rows(block)
    residuals = ols.compute_residuals(rows)
    magnitudes = np.abs(ols.contrast) @ np.abs(rows)
    row_tolerance = ols.residual_tolerance / math.sqrt(ols.r_factor.nobs)
    is_zero = np.abs(residuals) <= _RESIDUAL_TOLERANCE * magnitudes + row_tolerance
    return ols.compute_fitted(rows), np.where(is_zero, 0, residuals)


def _build_default_variables(ols: LeastSquaresFit, block: Block) -> Array:
    return np.array([np.ones(block.row_count), ols.compute_fitted(ols.problem.raw_rows(block))])


def _apply_variance_model(
    ols: LeastSquaresFit, variables: BlockFunction | None, kept_indices: Array, coefficients: Array
) -> LeastSquaresProblem:
    def compute_precision(block: Block) -> Array:
        rows = variables(block) if variables else _build_default_variables(ols, block)
        log_weights: Array = -coefficients @ rows[kept_indices]
        return np.asarray(np.exp(log_weights))

    return replace(ols.problem, weights=Weights(compute_precision))


def _validate_residuals(ols: LeastSquaresFit) -> None:
    if math.sqrt(ols.compute_rss()) <= ols.residual_tolerance:
        raise ModelError("OLS fits exactly, so there is no error variance to model; use ols")
    # Below this, a material share of the true residuals would be treated as rounding error.
    if math.sqrt(ols.compute_rss()) <= 1e4 * ols.residual_tolerance:
        raise ModelError(
            "the residuals are too near the rounding of the data to model their variance; "
            "subtract large constants from the variables, or use ols"
        )


def fit_variance_regression(
    ols: LeastSquaresFit,
    variables: BlockFunction | None = None,
    names: Sequence[str] = ("Intercept", "fitted"),
) -> tuple[LeastSquaresProblem, ErrorModel]:
    """Weights from Harvey's (1976) multiplicative model: log e² regressed on `variables`.

    The default variables are a constant and the fitted value.
    """
    _validate_residuals(ols)

    def build_rows(block: Block) -> Array:
        fitted, residuals = _decompose_response(ols, block)
        regressors = variables(block) if variables else [np.ones(block.row_count), fitted]
        return np.where(residuals != 0, np.vstack([*regressors, 2 * np.log(np.abs(residuals))]), 0)

    auxiliary = LeastSquaresProblem(ols.problem.sample, max(len(names) + 1, 2), build_rows)
    fit = solve_least_squares(auxiliary, compute_r_factor(auxiliary), range(len(names)))
    kept_names = [names[index] for index in fit.kept_indices]
    log_variance = dict(zip(kept_names, fit.coefficients.tolist(), strict=True))
    terms = "the fitted value" if variables is None else ", ".join(kept_names[1:]) or "a constant"
    model = ErrorModel("hetero", f"log variance linear in {terms}", log_variance=log_variance)
    return _apply_variance_model(ols, variables, fit.kept_indices, fit.coefficients), model


def choose_bin_width(ols: LeastSquaresFit) -> float:
    """The width, 1, 2 or 5 times a power of ten, that gives about 30 bins of fitted values."""

    def compute_range(block: Block) -> tuple[float, float]:
        fitted, _ = _decompose_response(ols, block)
        return fitted.min(), fitted.max()

    ranges = np.array(list(ols.problem.sample.map_blocks(compute_range, ols.problem.width)))
    target_width = float(ranges.max() - ranges.min()) / _DEFAULT_BIN_COUNT
    if not target_width > 1e-14 * np.abs(ranges).max():
        return 1.0
    exponent = math.floor(math.log10(target_width))
    widths = [float(f"{step}e{exponent}") for step in (1, 2, 5, 10)]
    return min(widths, key=lambda width: abs(math.log(width / target_width)))


def compute_binned_variances(ols: LeastSquaresFit, width: float) -> Bins:
    """The sample variance of the residuals in right-closed bins of fitted values."""

    def merge_bins(bins: Array, counts: Array, means: Array, squares: Array) -> Array:
        unique_bins, codes = np.unique(bins, return_inverse=True)
        total = np.bincount(codes, counts)
        mean = np.bincount(codes, counts * means) / total
        merged_squares = np.bincount(codes, squares + counts * np.square(means - mean[codes]))
        return np.array([unique_bins, total, mean, merged_squares])

    def summarize_block(block: Block) -> Array:
        fitted, residuals = _decompose_response(ols, block)
        # Rounding must not decide the bin of a fitted value that lies on an edge.
        bins = np.ceil(np.round(fitted / width, 10)) - 1
        return merge_bins(bins, np.ones(block.row_count), residuals, np.zeros(block.row_count))

    parts = np.hstack(list(ols.problem.sample.map_blocks(summarize_block, ols.problem.width)))
    bins, counts, means, squares = merge_bins(*parts)
    is_usable = (counts > 1) & (squares > 1e-24 * counts * means**2)
    midpoints, variances = (bins + 0.5) * width, squares / (counts - 1)
    return Bins(midpoints[is_usable], variances[is_usable], counts[is_usable])


def fit_binned_variance(
    ols: LeastSquaresFit, width: float | None
) -> tuple[LeastSquaresProblem, ErrorModel]:
    """Weights from a regression of the log variance of each bin on its midpoint."""
    _validate_residuals(ols)
    width = width or choose_bin_width(ols)
    bins = compute_binned_variances(ols, width)
    if len(bins.midpoints) < 2:
        raise ModelError(
            f"bins {width:g} wide give fewer than two bins with at least two rows; "
            "change --bin-width, or use --errors hetero"
        )
    centered = bins.midpoints - bins.midpoints.mean()
    slope = float(centered @ np.log(bins.variances) / (centered @ centered))
    intercept = float(np.log(bins.variances).mean() - slope * bins.midpoints.mean())
    model = ErrorModel(
        "binned",
        f"log variance linear in the fitted value, over {len(centered)} bins {width:g} wide",
        log_variance={"Intercept": intercept, "fitted": slope},
        bin_width=width,
    )
    return _apply_variance_model(ols, None, np.arange(2), np.array([intercept, slope])), model
