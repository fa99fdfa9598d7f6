"""The record of a system's fit."""

import math

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.sandwich import CoefficientCovariance, Reference
from regress_cli.data.filters import FilteredSample
from regress_cli.formula.terms import format_term, normalize_column_name
from regress_cli.inference import fit_statistics, systems, wald
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import compute_norms
from regress_cli.models.frame import FittedSystem
from regress_cli.models.system_covariance import compute_system_covariance
from regress_cli.results import messages, record_parts
from regress_cli.results.sample_summary import hash_parts, summarize_sample
from regress_cli.schema import SCHEMA_VERSION, Diagnostics, Equation, ResultRecord, Test
lazy from regress_cli.results import derived


def build_system_result(
    system: FittedSystem, rows: FilteredSample, group: int, is_compared: bool, with_matrix: bool
) -> ResultRecord:
    """The whole covariance matrix can have millions of entries, so it is optional."""
    fit, models, frame = system.solution, system.equations, system.equations[0].frame
    spec, is_stacked = frame.spec, "stacked" in frame.options
    nobs, free_count = models[0].solution.r_factor.nobs, fit.bread.shape[1]
    df_resid = len(models) * nobs - free_count
    covariance = compute_system_covariance(system)
    root, meat = covariance.root, covariance.meat
    df: float | None = df_resid if is_stacked or "small" in spec.options else None
    df = meat.df if meat.clusters or meat.has_own_df else df
    constants = [
        fit_statistics.find_constant_combination(model.solution, model.frame.design.constant_index)
        for model in models
    ]
    equations, warnings = {}, [*frame.input_warnings, *rows.warnings]
    for index, name in enumerate(model.frame.formula.name for model in models):
        equations[name], more = _build_equation(
            system, index, group, covariance, df, constants[index]
        )
        warnings += [f"{name}: {warning}" for warning in more]
    statistics = systems.compute_system_statistics(fit)
    constant_count = sum(constant is not None for constant in constants)
    if is_stacked:
        constant_count = constant_count == len(models)
        statistics |= systems.compute_stacked_statistics(fit, constant_count)
    names = [f"[{name}]{term}" for name, each in equations.items() for term in each.coefficients]
    warnings += messages.explain_missing_errors(spec, meat, names, compute_norms(root.T))
    tests = _run_tests(system, covariance, df, is_compared)
    correlations = systems.compute_correlations(fit.first_step_products)
    formulas = [model.frame.formula for model in models]
    instruments = next((formula.instruments for formula in formulas if formula.instruments), ())
    matrix = record_parts.convert_matrix(root @ root.T) if with_matrix else []
    summaries = [
        summarize_sample(m.frame, frame.weights, m.solution.problem.sample) for m in models
    ]
    for equation, summary in zip(equations.values(), summaries, strict=True):
        equation.fit["response_mean"] = summary.response_mean
    record = ResultRecord(
        schema=SCHEMA_VERSION,
        method=spec.estimator.name,
        group=frame.data.get_group_labels(group),
        nobs=nobs,
        df_model=max(free_count - constant_count, 0),
        df_resid=df_resid,
        rows=record_parts.count_rows(frame, rows, rows.sample.row_count),
        equations=equations,
        omitted=[f"[{name}]{term}" for name, each in equations.items() for term in each.omitted],
        fit=record_parts.convert_statistics(statistics),
        covariance=record_parts.build_covariance_record(spec, meat, df, matrix),
        residual_covariance=record_parts.convert_matrix(fit.weighting_covariance),
        residual_correlation=record_parts.convert_matrix(correlations),
        diagnostics=Diagnostics(breusch_pagan=systems.run_independence_test(correlations, nobs)),
        instrumented=list(dict.fromkeys(format_term(t) for f in formulas for t in f.instrumented)),
        instruments=list(map(format_term, instruments)),
        restrictions=list(spec.restrictions),
        tests=tests,
        alpha=spec.alpha,
        notes=[
            *frame.data.dataset.notes,
            _describe_convention(system),
            *meat.notes,
            *["3SLS has no likelihood."] * bool(instruments),
            *messages.list_system_autocorrelation_notes(frame, equations, nobs),
        ],
        warnings=warnings + messages.explain_missing_tests(tests),
        sample_id=hash_parts(*(summary.sample_id for summary in summaries)),
        provenance=summaries[0].provenance,
        labels=frame.data.dataset.variable_labels,
    )
    if not (spec.estimates or spec.margins):
        return record
    parts = {
        name: derived.describe_model(model, fit.coefficients[fit.equation_indices == index])
        for index, (name, model) in enumerate(zip(equations, models, strict=True))
    }
    # With --small, each equation has its own degrees of freedom; the least is conservative.
    df = df and min(each.df or df for each in equations.values())
    return derived.add_derived(record, parts, root, Reference(df), is_compared)


def _run_tests(
    system: FittedSystem, covariance: CoefficientCovariance, df: float | None, is_compared: bool
) -> list[Test]:
    fit, spec = system.solution, system.equations[0].frame.spec
    indices = {model.frame.formula.name: model.coefficient_index for model in system.equations}
    columns = [[*map(normalize_column_name, index.names)] for index in indices.values()]
    has_exact_tests = (
        spec.covariance is Classical
        and covariance.meat.replacement is None
        and not (spec.restrictions or spec.sample.panel)
        and not any(model.frame.formula.instruments for model in system.equations)
        and len(set(map(frozenset, columns))) == 1
    )
    root, reference = covariance.root, Reference(df, covariance.meat.max_constraints)
    return [
        (
            has_exact_tests
            and hypothesis.nonlinear_estimate is None
            and systems.run_wilks_test(fit, hypothesis, columns)
        )
        or wald.run_hypothesis_test(
            hypothesis, fit.coefficients, root, reference, system.constraints
        )
        for hypothesis in record_parts.parse_tests(spec, indices, fit.coefficients, is_compared)
    ]


def _build_equation(
    system: FittedSystem,
    index: int,
    group: int,
    covariance: CoefficientCovariance,
    df: float | None,
    constant: Array | None,
) -> tuple[Equation, list[str]]:
    model, meat, mask = (
        system.equations[index],
        covariance.meat,
        system.solution.equation_indices == index,
    )
    frame, fit, is_small = model.frame, model.solution, "small" in model.frame.options
    coefficients, root = system.solution.coefficients[mask], covariance.root[mask]
    nobs, rss = fit.r_factor.nobs, float(system.solution.residual_products[index, index])
    df = fit.df_resid if is_small and not (meat.clusters or meat.has_own_df) else df
    is_centered, variance = constant is not None, rss / (fit.df_resid if is_small else nobs)
    total = fit_statistics.compute_response_squares(fit, frame.design.constant_index, is_centered)
    constraints = _select_equation_constraints(system.constraints, mask)
    slopes = fit_statistics.build_slope_constraints(len(coefficients), constant, constraints)
    test = wald.run_wald_test(slopes, 0, coefficients, root, Reference(df, meat.max_constraints))
    r_squared = fit_statistics.compute_r_squared(rss, total, nobs - is_centered, fit.df_resid)
    durbin_watson = systems.compute_durbin_watson(replace(fit, coefficients=coefficients), rss)
    statistics = record_parts.convert_statistics(
        r_squared | {"sigma": math.sqrt(variance), "rss": rss, "durbin_watson": durbin_watson}
    )
    test_name = "chi2" if df is None else "f"
    statistics |= {test_name: test.statistic, f"{test_name}_p_value": test.p_value}
    warnings = messages.explain_omissions(model)
    if test.statistic is None and len(slopes):
        warnings.append(messages.explain_missing_f(meat, len(slopes)))
    if statistics["r2"] is None:
        warnings.append(messages.CONSTANT_RESPONSE)
    errors = wald.compute_standard_errors(root)
    columns = wald.compute_coefficient_columns(coefficients, errors, df, frame.spec.alpha)
    info = record_parts.build_design_info(frame, group, root, variance)
    assert frame.formula.response is not None
    equation = Equation(
        frame.formula.text,
        frame.formula.response.display_name,
        wald.build_coefficient_records(model.coefficient_index.names, columns),
        [*model.coefficient_index.omitted, *frame.design.empty_terms],
        statistics,
        df,
        replace(info, aliases=record_parts.compute_aliases(model)),
    )
    return equation, warnings


def _select_equation_constraints(
    constraints: Constraints | None, mask: Array
) -> Constraints | None:
    """The restrictions that involve the coefficients in `mask` and no others."""
    if constraints is None:
        return None
    matrix, values = constraints
    rows = np.flatnonzero(matrix[:, mask].any(axis=1))
    rows = rows[~matrix[rows][:, ~mask].any(axis=1)]
    return matrix[rows][:, mask], values[rows]


def _describe_convention(system: FittedSystem) -> str:
    options = system.equations[0].frame.options
    steps = f"Iterated {system.solution.iterations} times" if "iterate" in options else "Two-step"
    if "small" in options:
        return f"{steps}, with divisor sqrt((T-ki)(T-kj)) and t statistics, as R's systemfit."
    if "stacked" in options:
        return f"{steps}, reported as one GLS regression on the stacked data, as statsmodels."
    return f"{steps}, with residual covariance E'E/T, as Stata's sureg and reg3."
