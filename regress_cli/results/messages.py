"""Warnings, which say why something is missing from a result, and notes on how to read it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.scores import Meat
from regress_cli.errors import format_list, quote_text
from regress_cli.inference.normality import MIN_OMNIBUS_OBSERVATIONS
from regress_cli.linalg.batched_qr import COLLINEARITY_TOLERANCE
from regress_cli.linalg.qr import compute_norms
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.models.spec import ModelSpec
from regress_cli.schema import Diagnostics, Equation, Number, Test

NO_OMNIBUS_TEST = f"no omnibus test of normality: it needs {MIN_OMNIBUS_OBSERVATIONS} observations"
CONSTANT_RESPONSE = "no R-squared: the response is constant"
_HIGH_CONDITION = 1e3


def explain_omissions(model: FittedModel) -> list[str]:
    design, fit = model.frame.design, model.solution
    omitted = sorted(set(range(design.regressor_count)) - set(fit.kept_indices.tolist()))
    norms, scales = compute_norms(fit.r_factor.matrix), fit.r_factor.scales
    reasons: dict[str, list[str]] = {}
    for index in (index for index in omitted if index not in design.reference_columns):
        reason = "collinear with earlier terms"
        if np.isinf(scales[index]):
            reason = "nonzero only in rows whose decay weight is negligible"
        elif norms[index] <= COLLINEARITY_TOLERANCE * scales[index]:
            is_absorbed = fit.problem.absorbed and fit.problem.absorbed.scales[index]
            reason = "absorbed by the effects" if is_absorbed else "zero in every row"
        reasons.setdefault(reason, []).append(design.names[index])
    if fit.instrument_indices is not None and model.frame.spec.estimator.needs_instruments:
        unused = set(design.instrument_indices or ()) - {*fit.instrument_indices.tolist(), *omitted}
        reasons["adding nothing to the instruments"] = [design.names[i] for i in sorted(unused)]
    reasons["having only one level in the rows used"] = list(design.empty_terms)
    return [
        f"omitted {format_list(names)} as {reason}" for reason, names in reasons.items() if names
    ]


def explain_missing_errors(
    spec: ModelSpec, meat: Meat, names: Sequence[str], errors: Array
) -> list[str]:
    missing = [names[index] for index in np.flatnonzero(np.isnan(errors)).tolist()]
    reason = meat.failure_reason or (meat.replacement or spec.covariance).failure_reason
    warning = f"no standard error for {format_list(missing)}: {reason}"
    return [*meat.warnings, *[warning] * bool(missing)]


def explain_missing_f(meat: Meat, slope_count: int) -> str:
    reason = "their covariance is singular or partly unknown"
    if meat.max_constraints is not None and meat.max_constraints < slope_count:
        reason = f"{meat.max_constraints + 1} clusters or periods cannot test {slope_count} jointly"
    return f"no F test of the slopes: {reason}"


def explain_missing_tests(tests: Sequence[Test]) -> list[str]:
    return [
        f"{quote_text(test.hypothesis)} cannot be tested: it is already imposed, or its covariance "
        "is singular, as with fewer clusters than constraints"
        for test in tests
        if test.statistic is None
    ]


def explain_exact_fit(statistics: Mapping[str, Number]) -> str:
    if statistics["r2"] is None:
        return "the response is constant, so there are no R-squared, standard errors or tests"
    return "the fit is exact, so there are no standard errors, tests or likelihood"


def explain_missing_statistics(
    spec: ModelSpec, statistics: Mapping[str, Number], diagnostics: Diagnostics, nobs: float
) -> list[str]:
    conditions = {
        CONSTANT_RESPONSE: statistics["r2"] is None,
        "no residual standard deviation: under this decay the rows' leverage is unknown, or leaves "
        "no degrees of freedom": statistics["sigma"] is None and spec.covariance is not Classical,
        "no Durbin-Watson statistic: no residual differs from the one before it in its unit": (
            diagnostics.durbin_watson is None
        ),
        "no skew, kurtosis or tests of normality: the residuals are all equal": (
            diagnostics.skew is None
        ),
        NO_OMNIBUS_TEST: nobs < MIN_OMNIBUS_OBSERVATIONS,
    }
    return [warning for warning, applies in conditions.items() if applies]


def list_model_notes(frame: ModelFrame, is_centered: bool, coefficient_count: int) -> list[str]:
    spec = frame.spec
    is_sampling = spec.weights is not None and spec.weights.type == "sampling"
    conditions = {
        "The model has no constant, so R-squared and F are uncentred.": (
            not is_centered and not frame.formula.effects
        ),
        "The model is a constant alone, so there are no slopes for F to test.": (
            is_centered and coefficient_count == 1
        ),
        "F tests the slopes that --restrict leaves free, if it lets them all be zero.": (
            bool(spec.restrictions)
        ),
        "Classical errors take the weights for precisions; --cov hc1 suits sampling.": (
            is_sampling and spec.covariance is Classical
        ),
    }
    return [note for note, applies in conditions.items() if applies]


def _needs_autocorrelation_note(frame: ModelFrame, durbin_watson: object, nobs: int) -> bool:
    correlation = 1 - durbin_watson / 2 if isinstance(durbin_watson, float) else 0
    is_strong = correlation > max(0.3, 2.5 / math.sqrt(nobs))
    is_classical = frame.spec.covariance is Classical and not frame.weights.frequency
    return is_strong and is_classical and frame.data.dataset.has_time_order()


def list_system_autocorrelation_notes(
    frame: ModelFrame, equations: Mapping[str, Equation], nobs: int
) -> list[str]:
    statistics = {
        name: statistic
        for name, equation in equations.items()
        if (statistic := equation.fit["durbin_watson"]) is not None
        and _needs_autocorrelation_note(frame, statistic, nobs)
    }
    if not statistics:
        return []
    lowest = f"{'as low as ' * (len(statistics) > 1)}{min(statistics.values()):.2f}"
    return [
        f"The residuals of {format_list(list(statistics))} are strongly autocorrelated "
        f"(Durbin-Watson {lowest}), so these standard errors are likely too small and the tests "
        "reject too often; consider --cov hac."
    ]


def list_diagnostic_notes(frame: ModelFrame, diagnostics: Diagnostics, nobs: int) -> list[str]:
    spec, statistic, notes = frame.spec, diagnostics.durbin_watson, []
    if _needs_autocorrelation_note(frame, statistic, nobs):
        remedy = "a higher order" if spec.is_serial else "--cov hac or gls --errors ar1"
        notes.append(
            f"The residuals are strongly autocorrelated (Durbin-Watson {statistic:.2f}), so these "
            f"standard errors are likely too small; consider {remedy}, or --cluster in a panel."
        )
    condition = diagnostics.condition_number
    if isinstance(condition, float) and condition > _HIGH_CONDITION:
        notes.append(
            f"The condition number is large, {condition:.3g}: the regressors differ in scale or "
            "are nearly collinear."
        )
    return notes
