"""Rolling and expanding fits."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from regress_cli import progress
from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.periods import get_units_and_periods
from regress_cli.data.sample import PERIOD, WINDOW, Block, LocalSample
from regress_cli.errors import ModelError, quote_text
from regress_cli.formula.nodes import Node
from regress_cli.inference.fit_statistics import compute_r_squared
from regress_cli.inference.window_tests import run_batch_test
from regress_cli.models.forecasts import Forecasts, compute_forecasts
from regress_cli.models.frame import ModelFrame
from regress_cli.models.window_plan import WindowPlan, build_squarable_series
from regress_cli.models.window_ranges import find_last_windows
from regress_cli.parallel import map_in_order
from regress_cli.solvers.batched_least_squares import (
    BatchFit,
    SeriesRows,
    concatenate_series,
    fit_ranges,
)
from regress_cli.solvers.problem import LeastSquaresProblem
from regress_cli.solvers.sliding_windows import fit_windows

WINDOW_STATISTICS = ("nobs", "r2", "sigma")
_LEADING_COUNT = len(WINDOW_STATISTICS) + 2  # with df and the response's mean
_CHUNK_CELLS = 2**20
_BATCH_ROWS = 2**18  # short responses are fitted together, up to this many rows


class RollingFit(Struct, frozen=True):
    """One value in each Column for each window, held like the data: on disk beyond --memory."""

    frame: ModelFrame
    block: Block
    bounds: Array
    last_rows: Column  # of the windows, in `block`
    statistics: list[Column]  # the WINDOW_STATISTICS
    df: Column
    coefficients: list[Column]
    standard_errors: list[Column]
    tests: list[Column]  # the statistic and p-value of each
    forecasts: Forecasts | None
    blank_counts: Array  # of windows, for each coefficient
    exact_count: int  # of windows with a coefficient that has no standard error


def fit_rolling(plans: Iterable[WindowPlan]) -> Iterator[RollingFit]:
    batch: list[WindowPlan] = []
    for plan in plans:
        if batch and not (
            plan.series
            and batch[0].series
            and plan.frame.design.names[:-1] == batch[0].frame.design.names[:-1]
            and plan.frame.formula.format_regressors() == batch[0].frame.formula.format_regressors()
            and (len(batch) + 1) * plan.block.row_count <= _BATCH_ROWS
        ):
            yield from _fit_batch(batch)
            batch = []
        batch.append(plan)
    yield from _fit_batch(batch) if batch else ()


def _fit_batch(plans: list[WindowPlan]) -> Iterator[RollingFit]:
    first, offsets = plans[0], np.cumsum([0, *(plan.block.row_count for plan in plans)])
    stage = progress.start_stage("Fitting windows", sum(int(p.is_kept.sum()) for p in plans))
    if first.series:
        series = concatenate_series([plan.series for plan in plans if plan.series])
        starts = np.concatenate([p.starts + o for p, o in zip(plans, offsets, strict=False)])
        is_kept, tabulate = (
            np.concatenate([p.is_kept for p in plans]),
            partial(_tabulate, first, series),
        )
        chunks = fit_windows(series, starts, is_kept, tabulate, bool(first.constraints))
    else:
        chunks = _fit_rescaled_windows(first)
    size, storage = first.frame.design.regressor_count, first.frame.data.dataset.storage
    column_count = 1 + _LEADING_COUNT + 2 * (size + len(first.constraints))
    columns = [[Column(storage) for _ in range(column_count)] for _ in plans]
    counts = np.zeros((len(plans), size + 1), int)
    for rows, table in chunks:
        splits = rows.searchsorted(offsets).tolist()
        for index in np.flatnonzero(np.diff(splits)).tolist():
            part = slice(splits[index], splits[index + 1])
            for column, values in zip(columns[index], [rows - offsets[index], *table], strict=True):
                column.append(values[part].copy())  # a view would hold the whole table in memory
            is_blank, lacks_error = np.isnan(table[_LEADING_COUNT:, part][: 2 * size]).reshape(
                2, size, -1
            )
            counts[index] += [*is_blank.sum(axis=1), (lacks_error & ~is_blank).any(axis=0).sum()]
        stage.done += len(rows)
    return map(_finish_fit, plans, columns, counts, strict=True)


def _finish_fit(plan: WindowPlan, columns: list[Column], counts: Array) -> RollingFit:
    frame, size, forecasts = plan.frame, plan.frame.design.regressor_count, None
    rows, nobs, _, sigma, _, means, *estimates = columns
    window = frame.spec.window
    assert window is not None
    if frame.weights.precision and frame.options.get("weight_type") == "sampling":
        # Sigma as if the weights had a mean of one in each window.
        sums = np.cumulative_sum(
            frame.weights.precision(plan.block), dtype=np.longdouble, include_initial=True
        )
        totals = (sums[rows.read_all() + 1] - sums[plan.starts[rows.read_all()]]).astype(float)
        columns[3] = Column(sigma.storage, [sigma.read_all() * np.sqrt(nobs.read_all() / totals)])
    if window.has_forecasts:
        coefficients = np.array([column.read_all() for column in estimates[:size]])
        forecasts = compute_forecasts(
            frame, plan.block, rows.read_all(), coefficients, means.read_all(), plan.horizon
        )
        if window.only_last:
            last = find_last_windows(rows.read_all(), plan.bounds)
            columns = [Column(each.storage, [each.read_all()[last]]) for each in columns]
            forecasts = Forecasts(forecasts.values[:, last], forecasts.ticks[last], plan.horizon)
    rows, *statistics, df, _ = columns[: 1 + _LEADING_COUNT]
    estimates = columns[1 + _LEADING_COUNT :]
    parts = (estimates[:size], estimates[size : 2 * size], estimates[2 * size :])
    return RollingFit(
        frame,
        plan.block,
        plan.bounds,
        rows,
        statistics,
        df,
        *parts,
        forecasts,
        counts[:-1],
        int(counts[-1]),
    )


def _tabulate(plan: WindowPlan, series: SeriesRows, fit: BatchFit) -> Array:
    r2 = compute_r_squared(fit.rss, fit.total_squares, fit.nobs, fit.df)["r2"]
    statistics = (fit.nobs, r2, np.sqrt(fit.variance), fit.df, fit.response_mean)
    tests = [run_batch_test(fit, series.positions, *each) for each in plan.constraints]
    return np.vstack([*statistics, fit.coefficients, fit.standard_errors, *tests])


def _fit_rescaled_windows(plan: WindowPlan) -> Iterator[tuple[Array, Array]]:
    def fit_chunk(rows: Array) -> tuple[Array, Array]:
        series = _concatenate_windows(plan.frame, plan.block, plan.starts[rows], rows + 1)
        fit = fit_ranges(series, series.bounds[:-1], series.bounds[1:], bool(plan.constraints))
        return rows, _tabulate(plan, series, fit)

    rows = np.flatnonzero(plan.is_kept)
    cell_counts = np.cumsum(rows + 1 - plan.starts[rows]) * plan.frame.design.width
    return map_in_order(fit_chunk, np.split(rows, find_run_starts(cell_counts // _CHUNK_CELLS)[1:]))


def _concatenate_windows(
    frame: ModelFrame, block: Block, starts: Array, stops: Array
) -> SeriesRows:
    """Each window as a series of its own, in which center and standardize are learned."""
    lengths, storage = stops - starts, Storage(sys.maxsize)
    bounds = np.cumulative_sum(lengths, include_initial=True)
    rows = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
    nodes = [
        *frame.formula.iter_nodes(),
        *(n for n in frame.options.values() if isinstance(n, Node)),
    ]
    columns = {key: Column(storage, [block[key].take(rows)]) for n in nodes for key in n.get_keys()}
    columns[PERIOD] = Column(storage, [get_units_and_periods(block)[1].take(rows)])
    columns[WINDOW] = Column(storage, [np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)])
    sample = LocalSample(columns, range(len(rows)), storage)
    matrix = frame.design.build_rows(sample.read_all())
    if not np.isfinite(matrix).all():
        raise ModelError(
            f"{quote_text(frame.formula.text)} is undefined in some rows once center or "
            "standardize is learned in their window; apply the function before the scaling"
        )
    problem = LeastSquaresProblem(sample, len(matrix), lambda b: matrix[:, b.span], frame.weights)
    return build_squarable_series(frame, problem, bounds)
