"""The summary of one fit, in the layout of statsmodels."""

import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from regress_cli.output.coefficient_grids import build_coefficient_grid, iter_derived_grids
from regress_cli.output.confidence_set import format_anderson_rubin
from regress_cli.output.document import (
    DocumentPart,
    FormattedNumber,
    Grid,
    KeyValues,
    Notes,
    Row,
    Title,
)
from regress_cli.output.labels import Labeler, build_labeler
from regress_cli.output.number_format import (
    MISSING_VALUE,
    format_column,
    format_fixed,
    format_integer,
    format_p_value,
    format_scaled,
)
from regress_cli.output.options import OutputOptions
from regress_cli.schema import Equation, ResultRecord, Test, format_group

_MAX_MATRIX_SIZE = 30
_MAX_CORRELATION_PAIRS = 10
_DROP_CAUSES = {
    "missing": "with a missing value",
    "where": "left out by --where",
    "zero_weight": "of weight zero",
    "first_rows": "at the start of a series",
    "small_period": "in periods with too few rows",
    "collinear_period": "in periods with a collinear term",
    "singleton": "alone in an effect",
    "unmatched": "with no match in a joined file",
    "always_treated": "treated in every period",
    "separated": "predicted perfectly",
    "unbalanced": "in periods that another unit lacks",
}


def get_method_name(result: ResultRecord) -> str:
    """Returns the display name of the estimator, such as "OLS" or "3SLS"."""
    if result.method == "fmb":
        return "Fama-MacBeth"
    if result.method == "sur":
        return "3SLS" if result.instruments else "SUR"
    return (result.estimator or ("2sls" if result.method == "iv" else result.method)).upper()


def get_model_title(result: ResultRecord) -> str:
    """Returns the name that the user gave a compared model, or else that of its estimator."""
    is_generated = f"{result.name}_".startswith(f"{result.response}_")
    return result.name if result.name and not is_generated else get_method_name(result)


def build_summary(result: ResultRecord, options: OutputOptions) -> list[DocumentPart]:
    """Plain text keeps the names that --test needs, and lists the data file's labels below."""
    is_text, digits = options.format == "table", options.digits
    labeler = build_labeler([result], options, use_file_labels=not is_text)
    title = Title(options.title or f"{get_method_name(result)} Regression Results")
    parts: list[DocumentPart] = [title, _build_header(result, labeler)]
    ratio_name = "rate ratio" if result.method == "poisson" else "odds ratio"
    heading = ratio_name if result.ratios else "coef"
    for name, equation in result.get_displayed_equations().items():
        if result.equations:
            parts += _build_equation_header(name, equation, labeler)
        parts.append(build_coefficient_grid(equation, result.alpha, digits, heading, labeler))
    parts += iter_derived_grids(result, digits, labeler)
    if result.equations:
        parts += _build_correlations(result, labeler)
    elif not result.periods and "deviance" not in result.fit:  # these have no linear residuals
        parts.append(_build_diagnostics(result))
    if tests := list(list_tests(result)):
        parts.append(build_tests_grid(tests, digits))
    if vif := result.diagnostics.vif:
        rows = [(labeler(name), format_fixed(value, 2)) for name, value in vif.items()]
        parts.append(Grid([("Variance inflation", "VIF")], [rows]))
    if options.no_notes:
        return parts
    legend = [f"{n} = {text}" for n, text in result.labels.items() if n not in labeler.labels]
    if is_text and legend:
        pairs = [("" if index else "Labels:", line) for index, line in enumerate(legend)]
        parts.append(KeyValues((), wide=pairs))
    notes = [_format_covariance_note(result), *format_anderson_rubin(result, digits)]
    return [*parts, Notes([*notes, *format_dropped_rows(result), *result.notes])]


def _build_equation_header(name: str, equation: Equation, labeler: Labeler) -> list[DocumentPart]:
    is_implied = name == equation.response or equation.formula.startswith(f"{name}:")
    title = equation.formula if is_implied else f"{name}: {equation.formula}"
    fit = equation.fit
    key, label = ("f", "F-statistic") if "f" in fit else ("chi2", "Chi-squared")
    left = [("R-squared:", format_fixed(fit["r2"])), ("Root MSE:", format_scaled(fit["sigma"]))]
    if "durbin_watson" in fit:  # older saved results lack it
        left.append(("Durbin-Watson:", format_fixed(fit["durbin_watson"])))
    right = [
        (f"{label}:", format_fixed(fit[key], 2)),
        (f"Prob ({label}):", format_p_value(fit[f"{key}_p_value"])),
    ]
    return [Title(labeler.label_formula(title), is_main=False), KeyValues(left, right)]


def _format_covariance_note(result: ResultRecord) -> str:
    dfs = {equation.df for equation in result.get_equations().values()}
    statistic = "z statistics" if dfs == {None} else "t statistics"
    if len(dfs) == 1 and None not in dfs:
        statistic = f"t with {format_integer(dfs.pop())} degrees of freedom"
    if any(isinstance(each.df, float) for each in result.coefficients.values()):
        statistic = "t with each coefficient's own degrees of freedom"
    return f"Standard errors are {result.covariance.description}; {statistic}."


def format_dropped_rows(result: ResultRecord) -> list[str]:
    """Returns a note that counts the dropped rows by cause, or [] if none was dropped."""
    rows = result.rows
    causes = ", ".join(
        f"{count:,} {_DROP_CAUSES.get(cause, cause)}" for cause, count in rows.dropped.items()
    )
    return [f"Of {rows.read:,} rows, {rows.used:,} were used; dropped: {causes}."] if causes else []


def _build_header(result: ResultRecord, labeler: Labeler) -> KeyValues:
    fit = result.fit
    left: list[tuple[str, str]] = [
        ("Model:", get_method_name(result)),
        ("Date:", time.strftime("%Y-%m-%d")),
    ]
    if result.equations:
        left.append(("No. Equations:", format_integer(len(result.equations))))
    left += [
        ("No. Observations:", format_integer(result.nobs)),
        ("Df Residuals:", format_integer(result.df_resid)),
        ("Df Model:", format_integer(result.df_model)),
        ("Covariance Type:", result.covariance.type),
    ]
    if result.periods:
        left.append(("No. Periods:", format_integer(result.periods)))
    if result.weights and result.weights.effective_nobs:
        left.append(("Effective Obs.:", format_fixed(result.weights.effective_nobs, 1)))
    statistics = (
        ("mcelroy_r2", "McElroy R-squared:", format_fixed),
        ("r2", "R-squared:", format_fixed),
        ("adj_r2", "Adj. R-squared:", format_fixed),
        ("r2_within", "Within R-squared:", format_fixed),
        ("pearson_r", "Pearson's r:", format_fixed),
        ("f", "F-statistic:", lambda value: format_fixed(value, 2)),
        ("f_p_value", "Prob (F-statistic):", format_p_value),
        ("pseudo_r2", "Pseudo R-squared:", format_fixed),
        ("chi2", "Wald chi-squared:", lambda value: format_fixed(value, 2)),
        ("chi2_p_value", "Prob (chi-squared):", format_p_value),
        ("deviance", "Deviance:", lambda value: format_fixed(value, 2)),
        ("loglik", "Log-Likelihood:", lambda value: format_fixed(value, 2)),
        ("aic", "AIC:", lambda value: format_fixed(value, 1)),
        ("bic", "BIC:", lambda value: format_fixed(value, 1)),
    )
    right = [(label, formatter(fit[key])) for key, label, formatter in statistics if key in fit]
    if "sigma" in fit:
        left.append(("Root MSE:", format_scaled(fit["sigma"])))
    settings = [(label, text) for label, text in _list_settings(result, labeler) if text]
    return KeyValues(left, right, settings)


def _format_counts(counts: Mapping[str, int], labeler: Labeler) -> str:
    return ", ".join(f"{labeler(name)} ({count:,})" for name, count in counts.items())


def format_weights(result: ResultRecord) -> str:
    """Returns the weight expression, type and decay; "" for an unweighted fit."""
    if result.weights is None:
        return ""
    expression, decay = result.weights.expression, result.weights.decay
    parts = [expression and f"{expression} ({result.weights.type})", decay and f"decay {decay:.6g}"]
    return ", ".join(part for part in parts if part)


def _format_period(result: ResultRecord) -> str:
    if (provenance := result.provenance) is None:
        return ""
    times = filter(None, (provenance.first_time, provenance.last_time))
    return " to ".join(dict.fromkeys(times))


def _list_settings(result: ResultRecord, labeler: Labeler) -> Iterator[tuple[str, str]]:
    yield "Dep. Variable:", labeler(result.response)
    yield "Group:", format_group({labeler(name): level for name, level in result.group.items()})
    yield "Sample Period:", _format_period(result)
    yield "Offset:", result.design_info.offset.replace("`", "") if result.design_info else ""
    yield "Weights:", format_weights(result)
    if errors := result.errors:
        rho = ", ".join(format_fixed(value, 4) for value in errors.rho)
        values = [f"rho = {rho}"] if rho else []
        if errors.sigma_e is not None:
            sigma_u, sigma_e = format_scaled(errors.sigma_u), format_scaled(errors.sigma_e)
            values = [f"sigma_u = {sigma_u}, sigma_e = {sigma_e}"]
        yield "Errors:", "; ".join([errors.description, *values])
    yield "Absorbed:", _format_counts(result.effects, labeler)
    yield "Clusters:", _format_counts(result.covariance.clusters, labeler)
    yield "Instrumented:", ", ".join(map(labeler, result.instrumented))
    yield "Instruments:", ", ".join(map(labeler, result.instruments))
    yield "Restrictions:", ", ".join(result.restrictions)


def _build_diagnostics(result: ResultRecord) -> KeyValues:
    diagnostics = result.diagnostics
    omnibus = diagnostics.omnibus or Test(None, None)
    jarque_bera = diagnostics.jarque_bera or Test(None, None)
    condition = diagnostics.condition_number
    condition_text = f"{condition:.3g}" if isinstance(condition, float) else MISSING_VALUE
    return KeyValues(
        [
            ("Omnibus:", format_fixed(omnibus.statistic)),
            ("Prob(Omnibus):", format_fixed(omnibus.p_value)),
            ("Skew:", format_fixed(diagnostics.skew)),
            ("Kurtosis:", format_fixed(diagnostics.kurtosis)),
        ],
        [
            ("Durbin-Watson:", format_fixed(diagnostics.durbin_watson)),
            ("Jarque-Bera (JB):", format_fixed(jarque_bera.statistic)),
            ("Prob(JB):", format_p_value(jarque_bera.p_value)),
            ("Cond. No.:", FormattedNumber(condition_text, condition or None)),
        ],
    )


def _build_correlations(result: ResultRecord, labeler: Labeler) -> list[DocumentPart]:
    names, matrix = list(map(labeler, result.equations)), result.residual_correlation
    source = "2SLS" if result.instruments else "OLS"
    if len(names) > _MAX_MATRIX_SIZE:
        pairs = np.transpose(np.tril_indices(len(names), -1))
        magnitudes = np.abs(np.array(matrix, float))[pairs[:, 0], pairs[:, 1]]
        strongest = pairs[np.argsort(-magnitudes, kind="stable")[:_MAX_CORRELATION_PAIRS]].tolist()
        rows = [(f"{names[j]}, {names[i]}", format_fixed(matrix[i][j])) for i, j in strongest]
        title = f"Strongest correlations of the {source} residuals (-f json has them all)"
        return [Title(title, False), Grid([("Equations", "r")], [rows])]

    header = ("", *(f"({index + 1})" for index in range(len(names))))
    body = [
        (f"({i + 1}) {name}", *(format_fixed(r, 2) if j <= i else "" for j, r in enumerate(row)))
        for i, (name, row) in enumerate(zip(names, matrix, strict=True))
    ]
    heat_values = [[value or 0 for value in row] for row in matrix]
    title = f"Correlations of the {source} residuals"
    return [Title(title, False), Grid([header], [body], heat_values, is_splittable=True)]


def list_tests(result: ResultRecord) -> Iterator[tuple[str, Test]]:
    """Yields (label, test) for the diagnostic tests, then for the user's hypotheses."""
    diagnostics = result.diagnostics
    for name, first_stage in (diagnostics.first_stage or {}).items():
        yield f"First stage, {name}", first_stage
    test_name = diagnostics.overidentification.name if diagnostics.overidentification else ""
    hausman_name = diagnostics.hausman.name if diagnostics.hausman else ""
    breusch_pagan = "Independence (Breusch-Pagan)" if result.equations else "Breusch-Pagan"
    break_time = diagnostics.sup_f.break_time if diagnostics.sup_f else ""
    for label, test in (
        (f"Overidentification ({test_name})", diagnostics.overidentification),
        ("Pre-trend", diagnostics.pretrend),
        ("Wu-Hausman", diagnostics.wu_hausman),
        (f"Fixed against random effects ({hausman_name})", diagnostics.hausman),
        (breusch_pagan, diagnostics.breusch_pagan),
        ("White", diagnostics.white),
        ("Breusch-Godfrey, 1 lag", diagnostics.breusch_godfrey),
        ("RESET", diagnostics.reset),
        ("Ljung-Box, 10 lags", diagnostics.ljung_box),
        ("ARCH, 1 lag", diagnostics.arch),
        (f"Break after {break_time}" if break_time else "Break", diagnostics.sup_f),
        ("Engle-Granger", diagnostics.engle_granger),
    ):
        if test is not None:
            yield label, test
    for test in result.tests:
        yield test.hypothesis + (f" ({test.name})" if test.name else ""), test


def build_tests_grid(tests: Sequence[tuple[str, Test]], digits: int | None = None) -> Grid:
    """One row per (label, test), with estimate columns if any test has a scalar estimate."""
    has_estimates = any(isinstance(test.estimate, float) for _, test in tests)
    errors = [test.std_error for _, test in tests]
    estimate_cells = format_column([test.estimate for _, test in tests], errors, digits, 4)
    error_cells = format_column(errors, errors, digits, 4)

    def build_row(index: int, label: str, test: Test) -> Row:
        dfs = [format_integer(df) for df in (test.df, test.df_denominator) if df is not None]
        distribution = f"{test.distribution}({', '.join(dfs)})" if dfs else ""
        cells = [label, distribution, format_fixed(test.statistic), format_fixed(test.p_value)]
        is_scalar = isinstance(test.estimate, float)
        extra = [column[index] if is_scalar else "" for column in (estimate_cells, error_cells)]
        return cells + extra * has_estimates

    header = ["Test", "", "statistic", "p-value"] + ["estimate", "std err"] * has_estimates
    return Grid([header], [[build_row(index, *entry) for index, entry in enumerate(tests)]])
