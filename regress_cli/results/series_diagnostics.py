"""The tests that --diagnostics adds for one time series, and notes on unit roots."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import PERIOD, UNIT, Block, Sample
from regress_cli.formula.dynamics import count_response_lags, find_unit_root_form, is_trend
from regress_cli.formula.hypotheses import Hypothesis
from regress_cli.formula.terms import format_term
from regress_cli.inference import structural_break, unit_root
from regress_cli.inference.serial_correlation import run_arch_test, run_ljung_box_test
from regress_cli.inference.specification import AuxiliaryModel
from regress_cli.inference.wald import UNDEFINED_TEST
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.schema import Coefficient, ResultRecord, Test
from regress_cli.solvers.problem import LeastSquaresProblem

_MAX_SUP_F_OPERATIONS = 10**10
_SPURIOUS_P_VALUE = 0.1
_SPURIOUS_MAX_ROWS = 10_000
_TEST_LABELS = {
    "ljung_box": "Ljung-Box",
    "arch": "ARCH",
    "sup_f": "sup-F",
    "engle_granger": "Engle-Granger",
}


def _is_one_series(frame: ModelFrame, sample: Sample) -> bool:
    if frame.weights.frequency:
        return False
    if not (frame.spec.sample.panel or frame.spec.sample.time):
        return True
    block = sample.read_all()
    has_one_unit = UNIT not in block or block[UNIT][0] == block[UNIT][-1]
    return bool(has_one_unit and (np.diff(block[PERIOD]) > 0).all())


def add_series_tests(record: ResultRecord, model: FittedModel) -> ResultRecord:
    """Adds the Ljung-Box, ARCH, sup-F and Engle-Granger tests to the record of a fit with --time.

    A test that the model's form rules out gets a note; one that the data rule out, a warning.
    """
    frame, fit = model.frame, model.solution
    if not _is_one_series(frame, frame.sample):
        note = "The time-series tests need one row per period; --by gives them for each series."
        return replace(record, notes=[*record.notes, note])
    exclusions = {
        "sup_f": _explain_sup_f_exclusion(model),
        "engle_granger": _explain_cointegration_exclusion(frame),
    }
    tests = {name: UNDEFINED_TEST for name in _TEST_LABELS if not exclusions.get(name)}
    if record.fit["rss"]:
        auxiliary, sample = AuxiliaryModel(fit), fit.problem.sample
        blocks = sample.map_blocks(lambda block: auxiliary.whiten_block(block).residuals)
        residuals, periods = np.concatenate(list(blocks)), sample.read_all()[PERIOD]
        ar_term_count = count_response_lags(frame.formula) + len(
            model.errors.rho if model.errors else ()
        )
        tests["ljung_box"] = run_ljung_box_test(residuals, periods, ar_term_count)
        tests["arch"] = run_arch_test(residuals, periods)
        if "sup_f" in tests:
            tests["sup_f"] = _run_sup_f_test(frame, auxiliary)
        if "engle_granger" in tests:
            tests["engle_granger"] = _run_cointegration_test(frame, frame.sample)
    notes = [f"No {_TEST_LABELS[name]} test: {why}." for name, why in exclusions.items() if why]
    warnings = [
        f"no {_TEST_LABELS[name]} test: the fit is exact, or has too few consecutive periods for "
        "its terms"
        for name, test in tests.items()
        if test.statistic is None
    ]
    return replace(
        record,
        diagnostics=replace(record.diagnostics, **tests),
        notes=[*record.notes, *notes],
        warnings=[*record.warnings, *warnings],
    )


def _explain_sup_f_exclusion(model: FittedModel) -> str:
    fit = model.solution
    if fit.problem.absorbed:
        return "it is not valid after absorbing effects"
    if not (rank := fit.bread.shape[1]):
        return "--restrict fixes every coefficient"
    if fit.r_factor.nobs * rank**3 > _MAX_SUP_F_OPERATIONS:
        return f"{rank:,} coefficients in {fit.r_factor.nobs:,} rows are past its size limit"
    return ""


def _run_sup_f_test(frame: ModelFrame, auxiliary: AuxiliaryModel) -> Test:
    problem, rank = auxiliary.fit.problem, auxiliary.free_rank
    row_count = problem.sample.row_count
    if not (candidates := structural_break.list_break_candidates(row_count, rank)):
        return UNDEFINED_TEST
    whitened = problem.sample.map_blocks(auxiliary.whiten_block, problem.width)
    blocks = ((each.free_basis, each.residuals) for each in whitened)
    statistic, first_regime_rows = structural_break.compute_sup_f(blocks, candidates, rank)
    if not math.isfinite(statistic):
        return UNDEFINED_TEST
    trimming = min(candidates.start / row_count, 0.499)
    p_value = structural_break.compute_sup_f_p(statistic, rank, trimming)
    last_row = problem.sample.slice_rows(first_regime_rows - 1, first_regime_rows).read_all()
    return Test(statistic, p_value, "sup-F", rank, break_time=_format_time(frame, last_row))


def _format_time(frame: ModelFrame, row: Block) -> str:
    labels = frame.data.dataset.labels
    return ",".join(labels[key].text[int(row[key][0])] for key in frame.data.sort_keys.time)


def _list_trend_names(frame: ModelFrame) -> list[str]:
    time_keys = frame.data.sort_keys.time
    return [format_term(term) for term in frame.formula.regressors if is_trend(term, time_keys)]


def _list_stochastic_indices(frame: ModelFrame) -> list[int]:
    """The design's regressors other than the constant and a trend."""
    design, trend_names = frame.design, _list_trend_names(frame)
    return [
        index
        for index, name in enumerate(design.regressor_names)
        if index != design.constant_index and name not in trend_names
    ]


def _explain_cointegration_exclusion(frame: ModelFrame) -> str:
    if frame.formula.effects:
        return "it is not valid after absorbing effects"
    if count_response_lags(frame.formula):
        return "a regressor is a lag of the response"
    if not frame.formula.regressors:
        return "the model has no regressor"
    if len(_list_stochastic_indices(frame)) >= unit_root.MAX_VARIABLE_COUNT:
        return f"its distribution is tabulated for {unit_root.MAX_VARIABLE_COUNT - 1} regressors"
    return ""


def _run_cointegration_test(frame: ModelFrame, sample: Sample) -> Test:
    design = frame.design
    problem = LeastSquaresProblem(sample, design.width, design.build_rows)
    assert design.constant_index is not None
    trend_indices = [i for i, name in enumerate(design.names) if name in _list_trend_names(frame)]
    return unit_root.run_engle_granger_test(
        problem, [design.constant_index, *trend_indices], _list_stochastic_indices(frame)
    )


def list_spurious_regression_notes(frame: ModelFrame, sample: Sample) -> list[str]:
    """For a least-squares fit whose Durbin-Watson statistic is low. Tests only the last rows."""
    if _explain_cointegration_exclusion(frame) or not _is_one_series(frame, sample):
        return []
    scope = ""
    if sample.row_count > _SPURIOUS_MAX_ROWS:
        sample = sample.slice_rows(sample.row_count - _SPURIOUS_MAX_ROWS, sample.row_count)
        scope = f" on the last {_SPURIOUS_MAX_ROWS:,} rows"
    p_value = _run_cointegration_test(frame, sample).p_value
    if p_value is None or p_value <= _SPURIOUS_P_VALUE:
        return []
    block = sample.read_all()
    variables = frame.design.build_rows(block)

    def may_be_integrated(values: Array) -> bool:
        test = unit_root.compute_dickey_fuller(values, block[PERIOD])
        return test is None or unit_root.compute_mackinnon_p(test.statistic) > 0.01

    regressors = variables[_list_stochastic_indices(frame)]
    has_persistent_regressor = _list_trend_names(frame) or any(map(may_be_integrated, regressors))
    if not (has_persistent_regressor and may_be_integrated(variables[-1])):
        return []
    return [
        "This regression in levels may be spurious: Engle-Granger's test does not reject a unit "
        f"root in the residuals (p = {p_value:.2f}{scope}), and then R-squared and the p-values "
        "mean nothing, even with --cov hac. Consider differences, with diff()."
    ]


def list_unit_root_notes(
    frame: ModelFrame,
    sample: Sample,
    coefficients: dict[str, Coefficient],
    hypotheses: Sequence[Hypothesis],
) -> list[str]:
    """Dickey and Fuller's (1979) p-value, if a t statistic or a --test is that of a unit root."""
    form = find_unit_root_form(frame.formula, frame.data.sort_keys.time)
    coefficient = coefficients.get(form.term) if form else None
    if not (form and coefficient and coefficient.std_error) or frame.formula.effects:
        return []
    selector = np.array([name == form.term for name in coefficients])
    is_tested = form.null_value == 0 or any(
        len(each.matrix) == 1 and np.array_equal(each.matrix[0], selector * each.values[0])
        for each in hypotheses
    )
    if not is_tested or frame.spec.weights or not _is_one_series(frame, sample):
        return []
    statistic = (coefficient.estimate - form.null_value) / coefficient.std_error
    p_value = unit_root.compute_mackinnon_p(statistic, 1, frame.formula.intercept + form.has_trend)
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    return [
        f"{form.term} = {form.null_value} is a unit root, under which the ordinary p-value is not "
        f"valid: the Dickey-Fuller test has t = {statistic:.3f} and {p_text}."
    ]
