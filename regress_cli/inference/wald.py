"""Wald tests of coefficients, singly and jointly."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import Reference
from regress_cli.errors import ModelError, UsageError, quote_text
from regress_cli.formula.hypotheses import CoefficientIndex, Hypothesis, parse_hypothesis
from regress_cli.inference import distributions
from regress_cli.linalg import constraints
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import compute_norms
from regress_cli.schema import Coefficient, Test, convert_to_number

UNDEFINED_TEST = Test(None, None)


def compute_standard_errors(root: Array) -> Array:
    """(k,) from the root (k, r) of a covariance."""
    sizes = np.abs(root).max(axis=1)
    if ((sizes > 1e150) | ((sizes > 0) & (sizes < 1e-150))).any():
        raise ModelError("some variances are too large or too small to hold; rescale the variables")
    return compute_norms(root.T)


def compute_coefficient_columns(
    estimates: Array, errors: Array, df: Array | float | None, alpha: float
) -> Array:
    """The COEFFICIENT_COLUMNS (6, ...) of elementwise `estimates`, `errors` and `df`."""
    statistics = np.where(errors > 0, estimates / errors, np.nan)
    margins = distributions.compute_critical_value(alpha, df) * errors
    p_values = distributions.compute_two_sided_p(statistics, df)
    intervals = (estimates - margins, estimates + margins)
    return np.array([estimates + 0.0, errors, statistics, p_values, *intervals])


def build_coefficient_records(
    names: Sequence[str], columns: Array, dfs: Array | None = None
) -> dict[str, Coefficient]:
    """`columns` (6, k) are from `compute_coefficient_columns`; `dfs` (k,) if they differ."""
    columns = columns if dfs is None else np.vstack([columns, dfs])
    rows = columns.T.tolist()
    if not math.isfinite(columns.sum()):
        rows = [[row[0], *map(convert_to_number, row[1:])] for row in rows]
    return {name: Coefficient(*row) for name, row in zip(names, rows, strict=True)}


def make_chi2_test(statistic: float, df: int) -> Test:
    if not df or not math.isfinite(statistic):
        return UNDEFINED_TEST
    return Test(float(statistic), float(distributions.compute_chi2_p(statistic, df)), "chi2", df)


def make_f_test(statistic: float, df: int, df_denominator: float) -> Test:
    if not df or not df_denominator > 0 or not math.isfinite(statistic):
        return UNDEFINED_TEST
    p_value = float(distributions.compute_f_p(statistic, df, df_denominator))
    return Test(float(statistic), p_value, "F", df, df_denominator)


def run_wald_test(
    matrix: Array, values: Array | float, coefficients: Array, root: Array, reference: Reference
) -> Test:
    """Tests `matrix` (q, k) @ `coefficients` = `values`, given the covariance's `root` (k, r).

    With degrees of freedom of its own, the statistic is referred to Hotelling's T-squared
    (Pustejovsky and Tipton, 2018).
    """
    count, df = len(matrix), reference.df
    if not count or (reference.max_constraints is not None and count > reference.max_constraints):
        return UNDEFINED_TEST
    distances, root = matrix @ coefficients - values, constraints.transform_root(matrix, root)
    statistic = constraints.compute_quadratic_form(distances[None], root[None]).item()
    if df is None:
        return make_chi2_test(statistic, count)
    if reference.compute_df and math.isfinite(statistic):
        hotelling_df = reference.compute_df(matrix)
        df = hotelling_df - count + 1
        statistic *= df / hotelling_df
    return make_f_test(statistic / count, count, df)


def drop_redundant_constraints(
    matrix: Array, values: Array, imposed: Constraints | None
) -> Constraints:
    """The rows of `matrix` (q, k) that neither repeat each other nor follow from `imposed`."""
    imposed_count = 0
    if imposed is not None:
        imposed_count = len(imposed[1])
        matrix, values = np.vstack([imposed[0], matrix]), np.append(imposed[1], values)
    kept = constraints.find_independent_constraints(matrix, values, imposed_count)
    return matrix[kept], values[kept]


def combine_hypotheses(
    hypotheses: Sequence[Hypothesis], imposed: Constraints | None = None
) -> Constraints:
    matrix = np.vstack([hypothesis.matrix for hypothesis in hypotheses])
    values = np.concatenate([hypothesis.values for hypothesis in hypotheses])
    try:
        return drop_redundant_constraints(matrix, values, imposed)
    except constraints.ContradictionError:
        text = quote_text(", ".join(hypothesis.text for hypothesis in hypotheses))
        raise UsageError(
            f"{text} contradicts itself{' or --restrict' if imposed else ''}; remove a constraint"
        ) from None


def parse_restrictions(
    texts: Sequence[str], equations: dict[str, CoefficientIndex], is_system: bool
) -> Constraints | None:
    if not texts:
        return None
    matrix, values = combine_hypotheses([parse_hypothesis(t, equations, is_system) for t in texts])
    if len(matrix) == matrix.shape[1]:
        raise UsageError("--restrict fixes every coefficient, leaving nothing to estimate")
    return matrix, values


def run_hypothesis_test(
    hypothesis: Hypothesis,
    coefficients: Array,
    root: Array,
    reference: Reference,
    imposed: Constraints | None,
) -> Test:
    """`coefficients` (k,) have the covariance root `root` (k, r)."""
    matrix, values = combine_hypotheses([hypothesis], imposed)
    test = run_wald_test(matrix, values, coefficients, root, reference)
    if len(matrix) == 1:
        error = convert_to_number(np.linalg.norm(constraints.transform_root(matrix, root)))
        test = replace(test, estimate=float(matrix[0] @ coefficients), std_error=error)
    if hypothesis.nonlinear_estimate is not None:
        estimate = hypothesis.nonlinear_estimate if len(matrix) == 1 else test.estimate
        test = replace(test, name="delta method", estimate=estimate)
    return replace(test, hypothesis=hypothesis.text)
