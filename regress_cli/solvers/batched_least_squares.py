"""Many small regressions at once, each on a range of rows: windows, or groups.

The B regressions lie along the last axis of each array, where Givens updates are fastest.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array, compute_run_lengths
from regress_cli.covariance.classical import (
    Classical,
    compute_effective_size,
    compute_error_variance,
)
from regress_cli.covariance.sandwich import MAX_UNKNOWN_SHARE, MIN_ERROR_RATIO
from regress_cli.covariance.scores import FULL_LEVERAGE, CovarianceSpec, Scores, WindowBatch
from regress_cli.data.periods import get_units_and_periods
from regress_cli.data.sample import Block
from regress_cli.linalg.batched_qr import invert_with_rank
from regress_cli.linalg.qr import (
    EXACT_FIT_TOLERANCE,
    compute_norms,
    compute_qr_factor,
    compute_total_squares,
)
from regress_cli.parallel import map_in_order
from regress_cli.solvers.problem import MIN_MEAN_DECAY_WEIGHT, LeastSquaresProblem
lazy from regress_cli.solvers.score_products import compute_equivalent_scores

_STACK_CELLS = 2**18
_SQUARABLE_RANGE = (1e-130, 1e140)


class SeriesRows(Struct, frozen=True):
    """The weighted `rows` (w, n) of S consecutive series: regressors, any constant, response."""

    block: Block
    rows: Array
    bounds: Array  # (S + 1,)
    regressor_count: int
    positions: Array | None  # of each regressor in `rows`, if they are reordered
    shifts: Array  # (w, S), subtracted from each variable of each series
    is_squarable: Array  # (S,), safe from overflow and underflow
    frequency: Array | None
    cumulative_frequency: Array | None
    decay: float | None
    covariance: CovarianceSpec
    periods: Array | None  # (n,), for a covariance that needs them

    @property
    def has_intercept(self) -> bool:
        return len(self.rows) == self.regressor_count + 1


class BatchFit(Struct, frozen=True):
    """`coefficients` and `standard_errors` (k, B) are NaN where a range cannot identify them.

    The other arrays are (B,), except the last three. `condition` bounds the loss of accuracy.
    """

    coefficients: Array
    standard_errors: Array
    nobs: Array
    effective_nobs: Array
    df: Array
    rss: Array
    total_squares: Array  # zero for a constant response
    variance: Array
    condition: Array
    spans_constant: Array
    response_mean: Array
    shifted_coefficients: Array  # (k, B), which apply to `SeriesRows.rows`
    bread: Array  # (k, k, B)
    meat: Array | None  # (B, k, k), where the caller asked for it


def build_series_rows(
    problem: LeastSquaresProblem,
    regressor_count: int,
    positions: Array | None,
    bounds: Array,
    decay: float | None,
    covariance: CovarianceSpec,
) -> SeriesRows:
    rows, starts, block = problem.gather_rows(), bounds[:-1], problem.sample.read_all()
    if positions is not None:
        rows[positions] = rows[:regressor_count].copy()
    low, high = (extreme.reduceat(rows, starts, axis=1) for extreme in (np.minimum, np.maximum))
    sizes, shifts = np.maximum(-low, high), np.zeros(low.shape)
    if len(rows) == regressor_count + 1:
        # Beside an intercept, moving a variable towards zero, never past it, can only save digits.
        nearest_to_zero: Array = low.clip(min=0) + high.clip(max=0)
        shifts[1:] = nearest_to_zero[1:]
        for row, shift in zip(rows, shifts, strict=True):
            if shift.any():
                row -= np.repeat(shift, compute_run_lengths(starts, len(row)))
    if (weights := problem.weights.compute_total(block)) is not None:
        rows *= np.sqrt(weights)
        sizes *= np.sqrt(np.maximum.reduceat(weights, starts))
    is_squarable = ((sizes == 0) | (sizes == sizes.clip(*_SQUARABLE_RANGE))).all(axis=0)
    frequency = cumulative = None
    if problem.weights.frequency:
        frequency = problem.weights.frequency(block)
        cumulative = np.cumulative_sum(frequency, include_initial=True).astype(int)
    layout = (block, rows, bounds, regressor_count, positions, shifts, is_squarable)
    periods = get_units_and_periods(block)[1] if covariance.estimator.is_serial else None
    return SeriesRows(*layout, frequency, cumulative, decay, covariance, periods)


def concatenate_series(parts: Sequence[SeriesRows]) -> SeriesRows:
    """The series of several responses to the same terms, as one batch."""
    if len(parts) == 1:
        return parts[0]
    names = ("rows", "shifts", "is_squarable", "frequency", "periods")
    arrays = {name: [getattr(part, name) for part in parts] for name in names}
    joined = {n: np.concatenate(each, axis=-1) for n, each in arrays.items() if each[0] is not None}
    if "frequency" in joined:
        counts = np.cumulative_sum(joined["frequency"], include_initial=True)
        joined["cumulative_frequency"] = counts.astype(int)
    lengths = np.concatenate([np.diff(part.bounds) for part in parts])
    return replace(parts[0], bounds=np.cumulative_sum(lengths, include_initial=True), **joined)


def map_stacks[Value](
    function: Callable[[Array, Array, Array], Value],
    series: SeriesRows,
    starts: Array,
    stops: Array,
) -> Iterator[tuple[Array, Value]]:
    """Applies `function` to stacks of ranges of similar length, which need little padding.

    It receives the ranges' indices (b,), their rows (b, w, n) weighted by decay, and the rows'
    indices (b, n). The newest row is first, and padding is zero.
    """
    order, batches = np.argsort(starts - stops, kind="stable"), []
    while len(order):
        longest = int(order[0])
        cell_count = len(series.rows) * max(int(stops[longest] - starts[longest]), 1)
        batch, order = np.split(order, [max(_STACK_CELLS // cell_count, 1)])
        batches.append(batch)

    def apply_to_stack(batch: Array) -> tuple[Array, Value]:
        lengths = stops[batch] - starts[batch]
        ages = np.arange(max(int(lengths[0]), 1))
        indices = stops[batch, None] - 1 - ages
        stack = series.rows.take(indices, axis=1, mode="clip")
        if series.decay or lengths[-1] < len(ages):
            stack *= (ages < lengths[:, None]) * (series.decay or 1.0) ** (ages / 2)
        return batch, function(batch, stack.transpose(1, 0, 2), indices)

    return map_in_order(apply_to_stack, batches)


def fit_ranges(
    series: SeriesRows, starts: Array, stops: Array, with_meat: bool = False
) -> BatchFit:
    """Factors each range of rows directly, so the cost is that of all their rows."""

    def factor_stack(batch: Array, stack: Array, indices: Array) -> list[Array]:
        stacks = [stack]
        if series.decay:
            roots = series.decay ** (np.arange(stack.shape[2]) / 2)
            stacks.append(stack[:, : series.regressor_count] * roots)
        return [compute_qr_factor(each.mT) for each in stacks]

    widths = (len(series.rows), series.regressor_count)[: 2 if series.decay else 1]
    factors = [np.zeros((width, width, len(starts))) for width in widths]
    for batch, parts in map_stacks(factor_stack, series, starts, stops):
        for factor, part in zip(factors, parts, strict=True):
            factor[: part.shape[1], :, batch] = part.transpose(1, 2, 0)
    shifts = series.shifts[:, np.searchsorted(series.bounds, starts, side="right") - 1]
    return solve_factors(series, starts, stops, shifts, factors, with_meat)


def solve_factors(
    series: SeriesRows,
    starts: Array,
    stops: Array,
    shifts: Array,
    all_factors: list[Array],
    with_meat: bool = False,
    product_factors: Array | None = None,
) -> BatchFit:
    """From the factors (w, w, B) of the rows and, under decay, of the regressors weighted twice.

    `product_factors`, as in score_products.py, spare robust errors a pass over the rows.
    """
    size, factors = series.regressor_count, all_factors[0]
    decay_factors = all_factors[1] if series.decay else None
    norms = compute_norms(factors)
    scales = norms + np.abs(shifts) * norms[0]
    if decay_factors is not None:
        ratios: Array = compute_norms(decay_factors) / norms[:size]
        mean_weights: Array = ratios * ratios
        scales[:size][mean_weights <= MIN_MEAN_DECAY_WEIGHT] = np.inf
    constant_index = 0 if series.has_intercept else size
    total = compute_total_squares(factors[:, -1], factors[:, constant_index])
    leading = factors[: constant_index + 1]
    mean = (leading[:, constant_index] * leading[:, -1]).sum(axis=0) / norms[constant_index] ** 2
    inverses, is_kept, condition = invert_with_rank(factors, scales[:-1], decay_factors)
    spans_constant = ~is_kept[-1] | series.has_intercept
    total = np.where(spans_constant, total, norms[-1] ** 2)
    total[total <= (EXACT_FIT_TOLERANCE * scales[-1]) ** 2] = 0
    inverses, is_kept = inverses[:size, :size], is_kept[:size]

    coefficients = shifted = np.einsum("ijb,jb->ib", inverses, factors[:size, -1])
    bread = inverses
    if shifts.any():
        coefficients, bread = shifted.copy(), inverses.copy()
        coefficients[0] += shifts[-1] - (shifts[:size] * shifted).sum(axis=0)
        bread[0] -= np.einsum("ib,ijb->jb", shifts[:size], inverses)
    rss = np.square(factors[size:, -1]).sum(axis=0)
    terms = np.where(is_kept, np.abs(coefficients) * scales[:size], 0)
    is_exact = rss <= (EXACT_FIT_TOLERANCE * (scales[-1] + terms.sum(axis=0))) ** 2
    rss[is_exact] = 0

    cumulative, rank = series.cumulative_frequency, is_kept.sum(axis=0)
    nobs = stops - starts if cumulative is None else cumulative[stops] - cumulative[starts]
    mass, trace, effective_nobs, df, root = nobs, rank, nobs, nobs - rank, bread
    decay_root = np.eye(size)[:, :, None]
    if decay_factors is not None and series.decay:
        mass, squared_mass = (_sum_geometric(series.decay**p, stops - starts) for p in (1, 2))
        decay_root = np.einsum("ijb,jlb->ilb", decay_factors, inverses)
        trace = np.einsum("ijb,ijb->b", decay_root, decay_root)
        effective_nobs = compute_effective_size(mass, squared_mass)
        df, root = effective_nobs - 1, np.einsum("ijb,ljb->ilb", bread, decay_root)
    variance = compute_error_variance(rss, mass, trace)
    variances, meat = variance * np.einsum("ijb,ijb->ib", root, root), None
    if with_meat:
        meat = variance[:, None, None] * np.einsum("ijb,ilb->bjl", decay_root, decay_root)

    def compute_from_rows(batch: Array, stack: Array, indices: Array) -> Array:
        regressors, frequency = stack[:, :size], series.frequency
        scores = Scores(
            series.block,
            np.ascontiguousarray(inverses[:, :, batch].T) @ regressors,
            stack[:, -1] - (shifted.T[batch, None] @ regressors)[:, 0],
            None if frequency is None else frequency.take(indices, mode="clip"),
        )
        return compute_robust(batch, scores, indices)

    def compute_from_products(factors: Array) -> tuple[Array, Array]:
        values, batch = compute_equivalent_scores(factors, shifted), np.arange(len(starts))
        basis = np.einsum("ijb,imb->bjm", inverses, values)
        return batch, compute_robust(batch, Scores(series.block, basis, np.ones((1, 1))), batch)

    def compute_robust(batch: Array, scores: Scores, indices: Array) -> Array:
        windows = WindowBatch(nobs[batch], rank[batch], indices, series.periods)
        values, own_df = estimator.compute_window_scores(scores, series.covariance.options, windows)
        if meat is not None:
            meat[batch] = values @ values.mT
        if own_df is not None:
            df[batch] = own_df
        # A sum of squares keeps a variance that vanishes, which the meat would lose in rounding.
        breads = bread[:, :, batch].transpose(2, 0, 1).copy()
        influence = breads @ values
        robust: Array = np.vecdot(influence, influence)
        if estimator.needs_leverage and (is_full := scores.leverage >= FULL_LEVERAGE).any():
            squares = np.square(breads @ scores.basis)
            unknown = np.matvec(squares, is_full.astype(float))
            robust[unknown > MAX_UNKNOWN_SHARE**2 * squares.sum(axis=2)] = np.nan
        return robust.T

    if (estimator := series.covariance.estimator) is not Classical:
        df = df.astype(float) if estimator.is_serial else df
        for batch, robust in (
            map_stacks(compute_from_rows, series, starts, stops)
            if product_factors is None
            else [compute_from_products(product_factors)]
        ):
            is_known = robust > MIN_ERROR_RATIO**2 * variances[:, batch]
            variances[:, batch] = np.where(is_known, robust, np.nan)
    positions = slice(None) if series.positions is None else series.positions
    estimates = np.where(is_kept, coefficients, np.nan)[positions]
    errors = np.where(is_kept & ~is_exact, np.sqrt(variances), np.nan)[positions]
    statistics = (nobs, effective_nobs, df, rss, total, variance, condition, spans_constant)
    return BatchFit(estimates, errors, *statistics, mean + shifts[-1], shifted, bread, meat)


def _sum_geometric(ratio: float, term_counts: Array) -> Array:
    """1 + ratio + ratio² + ..., to each number of terms."""
    if ratio in (0, 1):
        return term_counts.astype(float) if ratio else np.ones(len(term_counts))
    return np.asarray(np.expm1(term_counts * np.log(ratio)) / np.expm1(np.log(ratio)))
