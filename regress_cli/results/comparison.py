"""The record of several models side by side."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import Reference, compute_matrix_root
from regress_cli.formula.terms import normalize_column_name
from regress_cli.inference.wald import run_wald_test
from regress_cli.schema import (
    SCHEMA_VERSION,
    ComparisonRecord,
    ErrorRatio,
    Number,
    ResultRecord,
    Test,
    convert_to_number,
)

# The standard errors of an equation's OLS fit, by its name and a --cov; None if it is not at hand.
type RobustErrors = Callable[[str, str], Sequence[float] | None]


def compare_saved(models: list[ResultRecord]) -> ComparisonRecord:
    note = (
        "The models differ in rows, response or weights; those that do are neither tested nor "
        "ranked against each other."
    )
    notes = [note] * (len({model.sample_id for model in models}) > 1)
    return build_comparison(models, None, notes, {})


def build_comparison(
    models: list[ResultRecord],
    robust_errors: RobustErrors | None,
    notes: list[str],
    group: dict[str, str],
) -> ComparisonRecord:
    """Without `robust_errors` the models are saved ones, which may be from different samples."""
    tests = [test for index in range(len(models) - 1) if (test := _run_nested_test(models, index))]
    warnings = [
        f"({index + 1}): {warning}" if any(warning not in m.warnings for m in models) else warning
        for index, model in enumerate(models)
        for warning in model.warnings
    ]
    warnings += [
        f"no test of ({test.models[0] + 1}) against ({test.models[1] + 1}): the covariance of the "
        "added terms is singular or unknown"
        for test in tests
        if test.statistic is None
    ]
    if len({model.method for model in models}) > 1:
        notes = [*notes, "R-squared and AIC are not comparable across methods."]
    ratios = _compute_error_ratios(models, robust_errors)
    return ComparisonRecord(
        SCHEMA_VERSION, models, tests, ratios, notes, list(dict.fromkeys(warnings)), group
    )


def _get_family(model: ResultRecord) -> str | None:
    return model.design_info.family if model.design_info else None


def _get_setting(model: ResultRecord) -> tuple[object, ...]:
    """All that two models must share for one to be a restriction of the other."""
    errors = model.errors.model if model.errors else None
    offset = model.design_info.offset if model.design_info else ""
    estimation = model.method, errors, model.restrictions
    return *estimation, model.response, offset, model.sample_id, model.effects


def _run_nested_test(models: Sequence[ResultRecord], index: int) -> Test | None:
    """Tests the terms that one of two neighbors adds, under the larger model's covariance."""
    indices = sorted((index, index + 1), key=lambda each: len(models[each].coefficients))
    small, large = (models[each] for each in indices)
    if small.design_info is None or large.design_info is None:
        return None
    names, shared = list(large.coefficients), set(map(normalize_column_name, small.coefficients))
    is_nested = shared < set(map(normalize_column_name, names))
    if not is_nested or _get_setting(small) != _get_setting(large):
        return None
    added = [i for i, name in enumerate(names) if normalize_column_name(name) not in shared]
    coefficients = list(large.coefficients.values())
    estimates = np.array([each.estimate for each in coefficients])
    # Sums over G clusters or periods have G - 1 degrees of freedom, and test no more than that.
    df, root = large.covariance.df, np.array(large.design_info.root, float)
    if large.design_info.cell_coefficients:  # `root` is then that of the cells of sunab()
        root = _compute_reported_root(large)
    reference = Reference(df, int(df) if df and large.covariance.clusters else None)
    if dfs := [own for i in added if isinstance(own := coefficients[i].df, float)]:
        reference = replace(reference, compute_df=lambda _: min(dfs))  # all that a record keeps
    test = run_wald_test(np.eye(len(names))[added], 0, estimates, root, reference)
    return replace(test, hypothesis=", ".join(f"{names[i]} = 0" for i in added), models=indices)


def _compute_reported_root(model: ResultRecord) -> Array:
    """A root of the covariance of `model.coefficients`, with NaN rows for unknown variances."""
    matrix = np.array(model.covariance.matrix, float)
    root = compute_matrix_root(np.nan_to_num(matrix))
    root[np.isnan(matrix.diagonal())] = np.nan
    return root


def _compute_error_ratios(
    models: Sequence[ResultRecord], robust_errors: RobustErrors | None
) -> list[ErrorRatio]:
    """Against OLS if it is there, or else against the first method."""
    method = "ols" if any(model.method == "ols" for model in models) else models[0].method
    baselines = {
        (name, equation.formula): (model, equation)
        for model in reversed(models)
        if model.method == method
        for name, equation in model.get_equations().items()
    }
    ratios = []
    for index, model in enumerate(models):
        for name, equation in model.get_equations().items() if model.method != method else ():
            if (name, equation.formula) not in baselines:
                continue
            baseline, baseline_equation = baselines[name, equation.formula]
            if _get_family(model) != _get_family(baseline):  # the coefficients' scales differ
                continue
            if robust_errors is None and baseline.sample_id != model.sample_id:
                continue
            errors: dict[str, Number] = {
                t: c.std_error for t, c in baseline_equation.coefficients.items()
            }
            covariance = baseline.covariance.type
            if model.errors and model.errors.log_variance and covariance == "classical":
                # Classical OLS errors are wrong under the very heteroskedasticity that GLS models.
                covariance = "hc3" if model.covariance.type == "hc3" else "hc1"
                if not (robust := robust_errors and robust_errors(name, covariance)):
                    continue
                errors = dict(zip(errors, map(convert_to_number, robust), strict=True))
            values = {
                term: c.std_error / error if c.std_error and (error := errors.get(term)) else None
                for term, c in equation.coefficients.items()
            }
            estimator = baseline.estimator or ("2sls" if method == "iv" else method)
            label = f"{estimator.upper()} with {covariance} errors"
            ratios.append(ErrorRatio(index, name, label, values))
    return ratios
