"""Measures of fit, as statsmodels defines them. The formulas are elementwise over many fits."""

import math

import numpy as np

from regress_cli.arrays import Array
from regress_cli.inference.wald import drop_redundant_constraints
from regress_cli.linalg import constraints
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import (
    EXACT_FIT_TOLERANCE,
    compute_norms,
    compute_total_squares,
    find_independent_columns,
)
from regress_cli.solvers.least_squares import LeastSquaresFit

type Values = Array | float  # NaN is a statistic that does not exist
type Statistics = dict[str, Values]


def find_constant_combination(fit: LeastSquaresFit, constant_index: int | None) -> Array | None:
    """Weights (k,) that make the regressors a constant: the intercept, or a full set of dummies."""
    if constant_index is None:
        return None
    factor, kept = fit.r_factor.matrix, fit.kept_indices
    if constant_index in kept:
        return np.asarray(kept == constant_index, float)
    if len(find_independent_columns(factor[:, [*kept, constant_index]])) > len(kept):
        return None
    scales = compute_norms(factor[:, kept])
    weights = np.linalg.lstsq(factor[:, kept] / scales, factor[:, constant_index], rcond=None)[0]
    weights[np.abs(weights) <= 1e-9 * np.abs(weights).max()] = 0
    return np.asarray(weights / scales)


def compute_response_squares(
    fit: LeastSquaresFit, constant_index: int | None, is_centered: bool
) -> float:
    """The response's sum of squares; 0 if it does not vary beyond rounding."""
    response = fit.r_factor.matrix[:, -1]
    total = float(response @ response)
    if is_centered and constant_index is not None:
        total = float(compute_total_squares(response, fit.r_factor.matrix[:, constant_index]))
    return total if math.sqrt(total) > EXACT_FIT_TOLERANCE * fit.r_factor.scales[-1] else 0.0


def compute_r_squared(rss: Values, total: Values, df_total: Values, df_resid: Values) -> Statistics:
    unexplained = np.divide(rss, np.where(total > 0, total, np.nan))
    return {"r2": 1 - unexplained, "adj_r2": 1 - unexplained * df_total / df_resid}


def compute_likelihood(
    rss: Values, nobs: Values, parameter_count: Values, log_jacobian: Values
) -> Statistics:
    """Gaussian, with the Jacobian of the weights or the whitening."""
    variance = np.where(rss > 0, rss, np.nan) / nobs
    loglik = -nobs / 2 * (np.log(2 * math.pi * variance) + 1) + log_jacobian
    return compute_information_criteria(loglik, nobs, parameter_count)


def compute_information_criteria(
    loglik: Values, nobs: Values, parameter_count: Values
) -> Statistics:
    """Akaike (1974) and Schwarz (1978). The error variance is not counted as a parameter."""
    aic, bic = 2 * parameter_count - 2 * loglik, parameter_count * np.log(nobs) - 2 * loglik
    return {"loglik": loglik, "aic": aic, "bic": bic}


def build_slope_constraints(
    size: int, constant: Array | None, imposed: Constraints | None
) -> Array:
    """The combinations (q, k) of coefficients that are zero if the model is only a constant.

    Those already imposed are left out; there are none if the restrictions rule that model out.
    """
    matrix = np.eye(size)
    if constant is not None:
        pivot = int(np.abs(constant).argmax())
        matrix[:, pivot] -= constant / constant[pivot]
        matrix = np.delete(matrix, pivot, axis=0)
    if imposed is None or not len(matrix):
        return matrix
    try:
        return drop_redundant_constraints(matrix, np.zeros(len(matrix)), imposed)[0]
    except constraints.ContradictionError:
        return matrix[:0]
