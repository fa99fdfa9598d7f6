"""The records of single-equation fits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.filters import FilteredSample
from regress_cli.formula.hypotheses import Hypothesis
from regress_cli.formula.terms import format_term
from regress_cli.inference import wald
from regress_cli.inference.estimates import Estimates, summarize_fit
from regress_cli.models.base import EquationEstimator
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.results import messages, record_parts
from regress_cli.results.sample_summary import SampleSummary, summarize_sample
from regress_cli.schema import SCHEMA_VERSION, Diagnostics, Number, ResultRecord, Test
lazy from regress_cli.inference.specification import run_specification_tests
lazy from regress_cli.results import derived, event_study, series_diagnostics
lazy from regress_cli.results.bootstrap import add_bootstrap
lazy from regress_cli.results.effects import add_effect_values
lazy from regress_cli.results.staggered import list_staggered_notes

_SPURIOUS_DURBIN_WATSON = 0.5  # only a fit below this is tested for a spurious regression


class FitSample(NamedTuple):
    """The rows behind one fit of a batch."""

    group: int
    rows: FilteredSample
    used_count: int
    summary: SampleSummary


def build_result(model: FittedModel, group: int, is_compared: bool = False) -> ResultRecord:
    """The record of `build_records`, with what only a fit of its own can have."""
    progress.start_stage("Computing standard errors")
    frame, fit, index = model.frame, model.solution, model.coefficient_index
    spec, design = frame.spec, frame.design
    assert isinstance(spec.estimator, EquationEstimator)
    residuals = spec.estimator.compute_covariance(model)
    estimates = summarize_fit(fit, residuals, design.constant_index, model.constraints)
    summary = summarize_sample(frame, frame.weights, fit.problem.sample)
    sample = FitSample(group, frame.rows, fit.problem.sample.row_count, summary)
    is_plain = model.errors is None and fit.instrument_indices is None and not spec.restrictions
    aggregation = event_study.build_aggregation(model) if frame.formula.cohort_term else None
    if aggregation:
        hypotheses = aggregation.parse_tests(spec, fit.coefficients, is_compared)
    else:
        hypotheses = record_parts.parse_tests(spec, {"": index}, fit.coefficients, is_compared)
    [record] = build_records(frame, index.names, estimates, [sample], is_plain, hypotheses)

    assert record.design_info is not None
    diagnostics, warnings = spec.estimator.run_diagnostics(model, residuals, record.diagnostics)
    if spec.has_diagnostics:
        diagnostics, test_warnings = run_specification_tests(
            diagnostics, fit, design.names, design.constant_index, not residuals.rss
        )
        warnings += test_warnings
    root, reference = residuals.covariance.root, residuals.covariance.reference
    tests = [
        wald.run_hypothesis_test(h, fit.coefficients, root, reference, model.constraints)
        for h in hypotheses
    ]
    info = replace(record.design_info, aliases=record_parts.compute_aliases(model))
    warnings = [*messages.explain_omissions(model), *record.warnings, *warnings]
    record = replace(
        record,
        omitted=[*index.omitted, *design.empty_terms],
        diagnostics=diagnostics,
        estimator=model.variant,
        errors=model.errors,
        effects=model.count_effect_levels(),
        tests=tests,
        notes=[*model.notes, *model.list_effect_notes(), *record.notes],
        warnings=warnings + messages.explain_missing_tests(tests),
        design_info=replace(info, error_variance=None) if model.errors else info,
    )
    if frame.formula.has_indicator_terms:
        record = event_study.add_event_study(record, model, residuals.covariance, aggregation)
    elif len(frame.formula.effects) > 1:
        record = replace(record, notes=[*record.notes, *list_staggered_notes(frame)])
    record = spec.estimator.finish_record(record, model)
    if spec.has_effect_values:
        record = add_effect_values(record, model)
    if spec.estimates or spec.margins:
        equations = {"": derived.describe_model(model, fit.coefficients)}
        record = derived.add_derived(record, equations, root, reference, is_compared, aggregation)
    if spec.has_diagnostics and spec.sample.time:
        record = series_diagnostics.add_series_tests(record, model)
    return add_bootstrap(record, model, hypotheses, aggregation) if spec.bootstrap else record


def build_records(
    frame: ModelFrame,
    names: Sequence[str],
    estimates: Estimates,
    samples: Iterable[FitSample],
    is_plain: bool = True,
    hypotheses: Sequence[Hypothesis] = (),
) -> Iterator[ResultRecord]:
    """A record for each fit of a batch. `is_plain` means unrestricted, weighted least squares."""
    spec, formula, meat = frame.spec, frame.formula, estimates.meat
    slope_count, own_dfs = estimates.slope_count, estimates.coefficient_dfs
    assert formula.response is not None
    response = formula.response.display_name
    statistics = estimates.compute_fit_statistics()
    if is_plain and len(names) == 2 and frame.design.has_intercept:
        statistics["pearson_r"] = np.copysign(
            np.sqrt(statistics["r2"].clip(0)), estimates.coefficients[1]
        )
    dfs = estimates.df if own_dfs is None else own_dfs[:, None]
    columns = wald.compute_coefficient_columns(
        estimates.coefficients, estimates.standard_errors, dfs, spec.alpha
    )
    covariances = estimates.roots @ estimates.roots.mT
    notes = [
        *frame.data.dataset.notes,
        *messages.list_model_notes(frame, estimates.is_centered, len(names)),
    ]

    has_lags = any(key.lag for node in formula.get_factors() for key in node.get_keys())
    rows = zip(
        samples, _iter_rows(statistics), _iter_rows(estimates.compute_diagnostics()), strict=True
    )
    for index, (sample, fit, diagnostic_values) in enumerate(rows):
        nobs, effective_nobs = int(estimates.nobs[index]), float(estimates.effective_nobs[index])
        diagnostics = _build_diagnostics(diagnostic_values)
        warnings = [messages.explain_exact_fit(fit)]
        if spec.estimator.is_nonlinear:  # its working residuals have no diagnostics
            diagnostics = Diagnostics(condition_number=diagnostics.condition_number)
            warnings = messages.explain_missing_errors(spec, meat, names, columns[1, :, index])
        elif fit["rss"]:
            warnings = messages.explain_missing_errors(spec, meat, names, columns[1, :, index])
            if fit["f"] is None and slope_count:
                warnings.append(messages.explain_missing_f(meat, slope_count))
            warnings += messages.explain_missing_statistics(spec, fit, diagnostics, effective_nobs)
        variance = None if frame.weights.precision else estimates.variance[index]
        matrix = record_parts.convert_matrix(covariances[index])
        coefficients = wald.build_coefficient_records(names, columns[:, :, index], own_dfs)
        own_notes = messages.list_diagnostic_notes(frame, diagnostics, nobs)
        is_persistent = (diagnostic_values["durbin_watson"] or 2) < _SPURIOUS_DURBIN_WATSON
        if is_plain and is_persistent and spec.sample.time:
            own_notes += series_diagnostics.list_spurious_regression_notes(
                frame, sample.rows.sample
            )
        if is_plain and has_lags:
            own_notes += series_diagnostics.list_unit_root_notes(
                frame, sample.rows.sample, coefficients, hypotheses
            )
        yield ResultRecord(
            schema=SCHEMA_VERSION,
            method=spec.estimator.name,
            formula=formula.text,
            response=response,
            name=formula.name if formula.name != response else "",
            group=frame.data.get_group_labels(sample.group),
            nobs=nobs,
            df_model=slope_count or max(estimates.free_count - estimates.is_centered, 0),
            df_resid=nobs - estimates.parameter_count,
            rows=record_parts.count_rows(frame, sample.rows, sample.used_count),
            coefficients=coefficients,
            omitted=[],
            fit=fit | {"response_mean": sample.summary.response_mean},
            covariance=record_parts.build_covariance_record(
                spec, meat, estimates.df[index].item(), matrix
            ),
            diagnostics=diagnostics,
            weights=spec.weights
            and replace(spec.weights, effective_nobs=spec.decay and effective_nobs),
            instrumented=list(map(format_term, formula.instrumented)),
            instruments=list(map(format_term, formula.instruments)),
            restrictions=list(spec.restrictions),
            tests=[],
            alpha=spec.alpha,
            notes=[*notes, *meat.notes, *own_notes],
            warnings=[*frame.input_warnings, *sample.rows.warnings, *warnings],
            sample_id=sample.summary.sample_id,
            provenance=sample.summary.provenance,
            labels=frame.data.dataset.variable_labels,
            design_info=record_parts.build_design_info(
                frame, sample.group, estimates.roots[index], variance
            ),
        )


def _iter_rows(columns: dict[str, Array]) -> Iterator[dict[str, Number]]:
    for row in np.array(list(columns.values())).T.tolist():
        yield {name: v if math.isfinite(v) else None for name, v in zip(columns, row, strict=True)}


def _build_diagnostics(values: dict[str, Number]) -> Diagnostics:
    tests = [
        wald.UNDEFINED_TEST
        if values[name] is None
        else Test(values[name], values[f"{name}_p_value"], "chi2", 2)
        for name in ("omnibus", "jarque_bera")
    ]
    durbin_watson, skew, kurtosis = values["durbin_watson"], values["skew"], values["kurtosis"]
    return Diagnostics(
        durbin_watson, skew, kurtosis, values["condition_number"], tests[0], tests[1]
    )
