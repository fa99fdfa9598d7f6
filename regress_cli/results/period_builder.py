"""The record of a Fama-MacBeth regression."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.formula.evaluator import has_stateful_transform
from regress_cli.formula.hypotheses import CoefficientIndex
from regress_cli.inference import wald
from regress_cli.models.cross_sections import CrossSections, get_time_labels
from regress_cli.results import messages, record_parts
from regress_cli.results.sample_summary import summarize_sample
from regress_cli.schema import (
    SCHEMA_VERSION,
    Diagnostics,
    Number,
    PeriodFit,
    ResultRecord,
    convert_to_number,
)
lazy from regress_cli.models.margins import Predictor
lazy from regress_cli.results.derived import add_derived


def build_period_result(fits: CrossSections, group: int, is_compared: bool = False) -> ResultRecord:
    """The mean of the periods' coefficients, with its tests."""
    frame, names, covariance = fits.frame, fits.names, fits.covariance
    spec, design, formula = frame.spec, frame.design, frame.formula
    meat, root, reference = covariance.meat, covariance.root, covariance.reference
    means, errors = fits.coefficients.mean(axis=1), wald.compute_standard_errors(root)
    columns = wald.compute_coefficient_columns(means, errors, meat.df, spec.alpha)
    omitted = [name for name in design.regressor_names if name not in names]
    index = CoefficientIndex(names, omitted, design.get_term_columns())
    tests = [
        wald.run_hypothesis_test(hypothesis, means, root, reference, None)
        for hypothesis in record_parts.parse_tests(spec, {"": index}, means, is_compared)
    ]
    statistics = {"r2": _average_defined(fits.r2), "adj_r2": _average_defined(fits.adj_r2)}
    warnings = [*frame.input_warnings, *fits.rows.warnings, *fits.warnings]
    warnings += messages.explain_missing_errors(spec, meat, names, errors)
    slopes = np.eye(len(names))[int(design.has_intercept) :]
    # Where dummies span the constant, a test of every coefficient is not one of the slopes.
    if len(slopes) and design.has_intercept == fits.is_centered:
        test = wald.run_wald_test(slopes, 0, means, root, reference)
        statistics |= {"f": test.statistic, "f_p_value": test.p_value}
        if test.statistic is None:
            warnings.append(messages.explain_missing_f(meat, len(slopes)))
    assert formula.response is not None
    response = formula.response.display_name
    summary = summarize_sample(frame, frame.weights, fits.rows.sample)
    statistics["response_mean"] = summary.response_mean
    record = ResultRecord(
        schema=SCHEMA_VERSION,
        method=spec.estimator.name,
        formula=formula.text,
        response=response,
        name=formula.name if formula.name != response else "",
        group=frame.data.get_group_labels(group),
        nobs=int(fits.nobs.sum()),
        periods=len(fits.nobs),
        df_model=len(names) - fits.is_centered,
        df_resid=len(fits.nobs) - 1,
        rows=record_parts.count_rows(frame, fits.rows, fits.rows.sample.row_count),
        coefficients=wald.build_coefficient_records(names, columns),
        omitted=[*omitted, *design.empty_terms],
        fit=statistics,
        covariance=record_parts.build_covariance_record(
            spec, meat, meat.df, record_parts.convert_matrix(root @ root.T)
        ),
        diagnostics=Diagnostics(),
        weights=spec.weights,
        tests=tests,
        alpha=spec.alpha,
        notes=[*frame.data.dataset.notes, *_list_notes(fits), *meat.notes],
        warnings=warnings + messages.explain_missing_tests(tests),
        sample_id=summary.sample_id,
        provenance=summary.provenance,
        labels=frame.data.dataset.variable_labels,
        design_info=record_parts.build_design_info(frame, group, root, None),
        period_fits=_list_period_fits(fits),
    )
    if not (spec.estimates or spec.margins):
        return record
    predictor = Predictor(frame, means, np.array([*map(design.regressor_names.index, names)]))
    return add_derived(record, {"": (index, predictor)}, root, reference, is_compared)


def _average_defined(values: Array) -> Number:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else None


def _list_period_fits(fits: CrossSections) -> list[PeriodFit]:
    times, r2 = get_time_labels(fits.frame, fits.first_rows), map(convert_to_number, fits.r2)
    coefficients = fits.coefficients.T.tolist()
    return list(map(PeriodFit, times, fits.nobs.tolist(), r2, coefficients, strict=True))


def _list_notes(fits: CrossSections) -> list[str]:
    smallest, largest = int(fits.nobs.min()), int(fits.nobs.max())
    sizes = f"{smallest:,}" + (f" to {largest:,}" if largest > smallest else "")
    kind = "R-squared" if fits.is_centered else "R-squared, uncentred,"
    notes = [f"{kind} is the average over the periods, which have {sizes} observations each."]
    if any(map(has_stateful_transform, fits.frame.formula.iter_nodes())):
        notes.append(
            "Centers, scales and knots come from all periods together; to standardize within "
            "each, write I((x - mean(x, by=period)) / sd(x, by=period))."
        )
    return notes
