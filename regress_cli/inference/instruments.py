"""Tests of instrument strength, overidentification and endogeneity."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.scores import CovarianceSpec
from regress_cli.errors import quote_text
from regress_cli.inference import wald
from regress_cli.inference.anderson_rubin import compute_anderson_rubin_set
from regress_cli.inference.auxiliary import AuxiliaryFit, fit_auxiliary
from regress_cli.inference.gmm import run_hansen_test
from regress_cli.inference.residuals import ResidualSummary
from regress_cli.linalg.qr import triangularize
from regress_cli.schema import Coefficient, ConfidenceSet, Diagnostics, Test
from regress_cli.solvers.least_squares import LeastSquaresFit

_MIN_F = 10  # instruments are weak below this (Staiger and Stock, 1997)
_UNDEFINED_TESTS = (
    "some tests of the instruments do not exist: a stage fits exactly, or there are too few rows "
    "or clusters"
)


def run_instrument_tests(
    diagnostics: Diagnostics,
    fit: LeastSquaresFit,
    two_stage_fit: LeastSquaresFit,
    residuals: ResidualSummary,
    *,
    names: Sequence[str],
    spec: CovarianceSpec,
    alpha: float,
) -> tuple[Diagnostics, list[str]]:
    """`diagnostics` with the first stages and the tests of the instruments; and warnings.

    `fit` is by 2SLS, LIML or GMM, and `residuals` are its own. The auxiliary regressions use the
    covariance that it ended with, and choose none of their own.
    """
    assert fit.instrument_indices is not None
    identity, instruments = np.eye(fit.problem.width), fit.instrument_indices
    endogenous = [int(index) for index in fit.kept_indices if index not in instruments]
    if not endogenous:  # every instrumented column was omitted
        return diagnostics, []
    spec = CovarianceSpec(
        residuals.covariance.meat.replacement or spec.estimator,
        {**spec.options, "is_default": False, "is_approximable": True},
    )
    stages = {i: fit_auxiliary(fit, identity[[*instruments, i]], spec) for i in endogenous}
    is_excluded = ~np.isin(instruments, fit.kept_indices)
    stage_tests = {
        names[index]: stage.test_coefficients(is_excluded[stage.solution.kept_indices])
        for index, stage in stages.items()
    }
    wu_hausman, overidentification = _run_wu_hausman_test(fit, stages, spec), None
    if len(instruments) > len(fit.kept_indices):
        overidentification = _run_overidentification_test(fit, two_stage_fit, spec, residuals.rss)
    all_tests = [*stage_tests.values(), wu_hausman, *filter(None, [overidentification])]
    is_complete, anderson_rubin = all(test.statistic is not None for test in all_tests), None
    if len(endogenous) == 1 and all_tests[0].statistic is not None:
        [(index, stage)] = stages.items()
        intervals = compute_anderson_rubin_set(fit, index, stage, spec, alpha)
        anderson_rubin = None if intervals is None else ConfidenceSet(names[index], intervals)
        is_complete &= intervals is not None
    instrument_names = [names[index] for index in instruments]
    diagnostics = replace(
        diagnostics,
        first_stage=stage_tests,
        first_stage_coefficients={
            names[index]: _build_coefficients(stage, instrument_names, alpha)
            for index, stage in stages.items()
        },
        wu_hausman=wu_hausman,
        overidentification=overidentification,
        anderson_rubin=anderson_rubin,
    )
    warnings = _warn_if_weak(fit, stage_tests, endogenous, is_excluded)
    return diagnostics, warnings if is_complete else [*warnings, _UNDEFINED_TESTS]


def _build_coefficients(
    stage: AuxiliaryFit, names: Sequence[str], alpha: float
) -> dict[str, Coefficient]:
    solution, errors = stage.solution, wald.compute_standard_errors(stage.root)
    columns = wald.compute_coefficient_columns(
        solution.coefficients, errors, stage.reference.df, alpha
    )
    return wald.build_coefficient_records([names[i] for i in solution.kept_indices], columns)


def _run_wu_hausman_test(
    fit: LeastSquaresFit, stages: Mapping[int, AuxiliaryFit], spec: CovarianceSpec
) -> Test:
    """In its control-function form (Wu, 1973; Hausman, 1978)."""
    assert fit.instrument_indices is not None
    identity, instruments = np.eye(fit.problem.width), fit.instrument_indices
    controls = [s.solution.contrast @ identity[[*instruments, i]] for i, s in stages.items()]
    variables = np.vstack([identity[fit.kept_indices], *controls, identity[-1]])
    augmented = fit_auxiliary(fit, variables, spec)
    return augmented.test_coefficients(augmented.solution.kept_indices >= len(fit.kept_indices))


def _run_overidentification_test(
    fit: LeastSquaresFit, two_stage_fit: LeastSquaresFit, spec: CovarianceSpec, rss: float
) -> Test:
    """Sargan's (1958) statistic from the residuals of `fit`, or Hansen's (1982) J."""
    name = "Sargan" if spec.name == "classical" else "Hansen J"
    if not rss:
        return replace(wald.UNDEFINED_TEST, name=name)
    if spec.name != "classical":
        return replace(run_hansen_test(two_stage_fit, spec), name=name)
    assert two_stage_fit.instrument_projection is not None
    factor = fit.r_factor.matrix
    moments = (factor @ fit.contrast) @ (factor @ two_stage_fit.instrument_projection)
    statistic = fit.r_factor.nobs * float(moments @ moments) / rss
    return replace(wald.make_chi2_test(statistic, len(moments) - fit.bread.shape[1]), name=name)


def _warn_if_weak(
    fit: LeastSquaresFit, stage_tests: Mapping[str, Test], endogenous: list[int], is_excluded: Array
) -> list[str]:
    warnings = [
        f"weak instruments: the first-stage F for {quote_text(name)} is {test.statistic:.3g}, "
        f"below {_MIN_F}; the estimates are biased towards OLS and the intervals are too narrow"
        for name, test in stage_tests.items()
        if test.statistic is not None and test.statistic < _MIN_F
    ]
    if len(endogenous) > 1 and not warnings:
        joint_f = _compute_cragg_donald(fit, endogenous, is_excluded)
        if joint_f < _MIN_F:
            warnings.append(
                "weak instruments: the instrumented terms are weakly identified jointly "
                f"(Cragg-Donald F is {joint_f:.3g}, below {_MIN_F})"
            )
    return warnings


def _compute_cragg_donald(fit: LeastSquaresFit, endogenous: list[int], is_excluded: Array) -> float:
    """The least first-stage F of any combination of `endogenous` (Cragg and Donald, 1993)."""
    assert fit.instrument_indices is not None
    included, excluded = fit.instrument_indices[~is_excluded], fit.instrument_indices[is_excluded]
    factor = triangularize(fit.r_factor.matrix[:, [*included, *excluded, *endogenous]].T)
    basis = np.linalg.qr(factor[len(included) :, len(fit.instrument_indices) :])[0]
    min_r_squared = float(np.linalg.svd(basis[: len(excluded)], compute_uv=False)[-1]) ** 2
    df = fit.df_resid + len(fit.kept_indices) - len(fit.instrument_indices)
    return float(np.divide(min_r_squared, max(1 - min_r_squared, 0)) * df / len(excluded))
