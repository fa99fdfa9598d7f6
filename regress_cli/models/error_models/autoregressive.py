"""Feasible GLS with AR(p) errors: Prais-Winsten, or Cochrane-Orcutt without the first rows."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array, compute_run_offsets
from regress_cli.data.periods import has_predecessor
from regress_cli.data.sample import Block, Sample
from regress_cli.errors import ModelError
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import find_independent_columns, triangularize
from regress_cli.schema import ErrorModel
from regress_cli.solvers.least_squares import LeastSquaresFit, restrict_fit, solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, compute_r_factor

_MAX_ITERATIONS = 5000
_CONVERGENCE_TOLERANCE = 1e-10
_OTHER_STARTS = (-0.8, 0.0, 0.5, 0.95)  # of the first rho
_CRITICAL_LIKELIHOOD_RATIO = 3.84  # chi-squared(1) at 5%


class _Solution(NamedTuple):
    rho: Array
    iterations: int
    rss: float  # of the rows that have every lag


def count_available_lags(sample: Sample, order: int) -> Array:
    """How many consecutive predecessors (n,) each row has, up to `order`."""
    starts = np.flatnonzero(~has_predecessor(sample.read_all()))
    return np.minimum(compute_run_offsets(starts, sample.row_count), order)


def _format_rho(rho: Array) -> str:
    return f"rho = {', '.join(f'{value:.4f}' for value in rho)}"


def _compute_filters(rho: Array) -> Array | None:
    """Whitening filters (p + 1, p + 1) for `rho` (p,), or None if it is not stationary.

    Row m combines an observation and its m predecessors into an error of unit variance. The last
    row is (1, -rho). The others, for the start of a series, come from the backward Levinson (1947)
    recursion, which fails exactly when the process is not stationary.
    """
    order = len(rho)
    filters, scale = np.zeros((order + 1, order + 1)), 1.0
    for lag_count in range(order, -1, -1):
        filters[lag_count, : lag_count + 1] = scale * np.append(1, -rho)
        if lag_count:
            variance_ratio = 1 - rho[-1] ** 2
            if not variance_ratio > 1e-12:
                return None
            rho = (rho[:-1] + rho[-1] * rho[:-1][::-1]) / variance_ratio
            scale *= np.sqrt(variance_ratio)
    return filters


def fit_ar_errors(
    ols: LeastSquaresFit,
    order: int,
    drop_first: bool,
    imposed: Constraints | None,
    has_lagged_response: bool,
    initial_rho: float | None,
) -> tuple[LeastSquaresProblem, ErrorModel, list[str]]:
    """Whiten by iterated Prais and Winsten (1954), or Cochrane and Orcutt (1949) if `drop_first`.

    Each unit, and each gap in time, starts a new series. The list holds warnings.
    """
    problem, width = ols.problem, ols.problem.width
    row_count = problem.sample.row_count
    raw_rows = problem.gather_rows(padding=order)  # gives every row `order` predecessors
    lag_counts = count_available_lags(problem.sample, order)
    complete_rows = np.flatnonzero(lag_counts == order)
    if len(complete_rows) <= (parameter_count := order + len(ols.kept_indices)):
        raise ModelError(
            f"AR({order}) errors need more than {parameter_count} rows that follow {order} "
            f"others without a gap, and there are {len(complete_rows)}; check --time and --panel"
        )

    def stack_lags(rows: Array) -> Array:
        return np.vstack([raw_rows.take(rows + order - lag, axis=1) for lag in range(order + 1)])

    def build_complete_rows(block: Block) -> Array:
        rows = np.arange(block.start, block.span.stop)
        is_complete: Array = lag_counts[block.span] == order
        return np.asarray(stack_lags(rows) * is_complete)

    # The iterations need only the R factors of the variables stacked with their lags.
    lagged_problem = LeastSquaresProblem(problem.sample, width * (order + 1), build_complete_rows)
    factors = {order: compute_r_factor(lagged_problem).matrix}
    for lag_count in () if drop_first else range(order):
        factors[lag_count] = triangularize(stack_lags(np.flatnonzero(lag_counts == lag_count)))
    factors = {key: factor.reshape(-1, order + 1, width) for key, factor in factors.items()}
    solution, warnings = _estimate_rho(ols, factors, order, imposed, initial_rho), list[str]()
    if has_lagged_response or _spans_lagged_response(ols, factors[order]):
        warnings += _find_other_minimum(solution, ols, factors, imposed, len(complete_rows))
        # Each series adds a bias of order 1/n, against a standard error of order 1/sqrt(n).
        if not drop_first and np.count_nonzero(lag_counts == 0) > max(math.sqrt(row_count) / 4, 1):
            warnings.append(
                "with a lagged response, the first rows of so many series bias Prais-Winsten; "
                "add --drop-first"
            )
    rho, iterations, _ = solution
    filters = _compute_filters(rho)
    if filters is None:
        raise ModelError(
            f"the errors are not stationary ({_format_rho(rho)}); "
            "fit the model in differences, as in diff(y) ~ diff(x)"
        )

    sample, used_rows = problem.sample, np.arange(row_count)
    if drop_first:
        sample = sample.select_rows(lambda block: (lag_counts[block.span] == order, 0))[0]
        used_rows = complete_rows

    def whiten_rows(block: Block) -> Array:
        rows = used_rows[block.span]
        lagged = stack_lags(rows).reshape(order + 1, width, -1)
        row_filters: Array = filters.take(lag_counts.take(rows), axis=0)
        whitened: Array = np.einsum("lwn,nl->wn", lagged, row_filters)
        return whitened

    method = "Cochrane-Orcutt" if drop_first else "Prais-Winsten"
    model = ErrorModel(f"ar{order}", f"AR({order}), {method}", rho.tolist(), iterations)
    filter_counts = np.bincount(lag_counts[used_rows], minlength=order + 1)
    problem = replace(problem, sample=sample, whitened_rows=whiten_rows)
    log_jacobian = float(filter_counts @ np.log(filters[:, 0]))
    return replace(problem, log_jacobian=log_jacobian), model, warnings


def _spans_lagged_response(ols: LeastSquaresFit, factor: Array) -> bool:
    """Whether the regressors hold a lag of the response that was computed beforehand."""
    columns = np.column_stack([factor[:, 0, ols.kept_indices], factor[:, 1, -1]])
    return len(ols.kept_indices) not in find_independent_columns(columns)


def _find_other_minimum(
    solution: _Solution,
    ols: LeastSquaresFit,
    factors: dict[int, Array],
    imposed: Constraints | None,
    row_count: int,
) -> list[str]:
    """A warning if another minimum of the sum of squares is lower, or not significantly higher.

    A lagged response and rho can swap roles (Betancourt and Kelejian, 1981).
    """
    others = []
    for start in _OTHER_STARTS:
        with suppress(ModelError):
            other = _estimate_rho(ols, factors, len(solution.rho), imposed, start)
            is_distinct = np.abs(other.rho - solution.rho).max() > 0.01
            if is_distinct and _compute_filters(other.rho) is not None:
                others.append((other.rss, start, other.rho))
    if not others:
        return []
    rss, start, rho = min(others)
    if row_count * math.log(rss / solution.rss) > _CRITICAL_LIKELIHOOD_RATIO:
        return []
    warning = (
        f"the sum of squares has another minimum, at {_format_rho(rho)}, that fits "
        f"{'better' if rss < solution.rss else 'almost as well'} with other coefficients; "
        f"--initial-rho={start:g} finds it"
    )
    return [warning]


def _fit_filtered(
    ols: LeastSquaresFit, factors: dict[int, Array], rho: Array, imposed: Constraints | None
) -> LeastSquaresFit:
    filters = _compute_filters(rho)
    if filters is None:  # a later rho may be stationary: omit the initial rows for now
        parts = [np.append(1, -rho) @ factors[len(rho)]]
    else:
        parts = [filters[lag_count] @ factor for lag_count, factor in factors.items()]
    r_factor = replace(ols.r_factor, matrix=triangularize(np.vstack(parts).T))
    fit = solve_least_squares(ols.problem, r_factor, ols.kept_indices.tolist())
    if imposed is not None and len(fit.kept_indices) == len(ols.kept_indices):
        return restrict_fit(fit, *imposed)
    return fit


def _estimate_rho(
    ols: LeastSquaresFit,
    factors: dict[int, Array],
    order: int,
    imposed: Constraints | None,
    start: float | None,
) -> _Solution:
    fit, rho = ols, np.zeros(order)
    if start is not None:
        rho[0] = start
        fit = _fit_filtered(ols, factors, rho, imposed)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        residuals = factors[order] @ fit.contrast
        if np.linalg.norm(residuals[:, 0]) <= ols.residual_tolerance or (
            len(find_independent_columns(residuals[:, 1:])) < order
        ):
            raise ModelError("the residuals are zero or repeat exactly, so rho is unknown; use ols")
        previous_rho, rho = rho, np.linalg.lstsq(residuals[:, 1:], residuals[:, 0], rcond=0)[0]
        # Ill-conditioned regressors limit the precision to which rho can converge.
        noise_floor = 0.1 * fit.residual_tolerance / np.linalg.norm(residuals[:, 0])
        if np.abs(rho - previous_rho).max() < _CONVERGENCE_TOLERANCE + noise_floor:
            return _Solution(rho, iteration, float(np.square(residuals @ np.append(1, -rho)).sum()))
        fit = _fit_filtered(ols, factors, rho, imposed)
    raise ModelError(
        f"the AR errors did not converge in {_MAX_ITERATIONS:,} iterations (rho is near "
        f"{rho[0]:.4f}); fit the model in differences, or use ols with --cov hac"
    )
