"""One equation's windows, checked against the limits before any is fitted."""

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError, UsageError
from regress_cli.formula.hypotheses import CoefficientIndex, parse_hypothesis
from regress_cli.inference.wald import combine_hypotheses
from regress_cli.linalg.constraints import Constraints
from regress_cli.models.frame import ModelFrame
from regress_cli.models.grouped import build_series, find_series_bounds, fits_in_memory
from regress_cli.models.spec import WindowSpec
from regress_cli.models.window_ranges import find_last_windows, find_window_ranges
from regress_cli.solvers.batched_least_squares import (
    SeriesRows,
)
from regress_cli.solvers.problem import LeastSquaresProblem
from regress_cli.solvers.score_products import uses_score_products


class WindowPlan(Struct, frozen=True):
    """One equation's windows. `series` is None if each window learns its own scalings."""

    frame: ModelFrame
    block: Block
    bounds: Array  # of the series, in the rows of `block`
    min_rows: int
    starts: Array  # of the window that ends at each row
    is_kept: Array
    series: SeriesRows | None
    constraints: list[Constraints]  # of each --test
    horizon: int  # of forecasts, in periods


def plan_windows(frame: ModelFrame, window: WindowSpec, lead: int) -> WindowPlan:
    """`lead` is the number of periods by which the response looks ahead."""
    block, bounds, design = frame.sample.read_all(), find_series_bounds(frame), frame.design
    min_rows = window.min_rows or window.length or design.regressor_count + 1
    starts, is_kept = find_window_ranges(frame, window, block, bounds, min_rows)
    if window.only_last and not window.has_forecasts:
        is_kept[np.delete(rows := np.flatnonzero(is_kept), find_last_windows(rows, bounds))] = False
    rows = np.flatnonzero(is_kept)
    _validate_windows(frame, window, bounds, rows + 1 - starts[rows], min_rows)
    _validate_contrasts(frame, block, bounds, min_rows)
    index = CoefficientIndex(list(design.regressor_names), [], design.get_term_columns())
    constraints = [
        combine_hypotheses([parse_hypothesis(t, {"": index}, False)]) for t in frame.spec.tests
    ]
    rescales = frame.evaluator.has_window_transforms
    series = None if rescales else build_squarable_series(frame, frame.build_problem(), bounds)
    return WindowPlan(
        frame, block, bounds, min_rows, starts, is_kept, series, constraints, max(lead, 1)
    )


def build_squarable_series(
    frame: ModelFrame, problem: LeastSquaresProblem, bounds: Array
) -> SeriesRows:
    series = build_series(frame, problem, bounds)
    if not series.is_squarable.all():
        raise ModelError("some values are too large or too small to square; rescale the variables")
    return series


def _validate_windows(
    frame: ModelFrame, window: WindowSpec, bounds: Array, window_lengths: Array, min_rows: int
) -> None:
    design, lengths = frame.design, np.diff(bounds)
    if not fits_in_memory(frame):
        raise ModelError(
            f"windows of {design.regressor_count:,} columns on {bounds[-1]:,} rows are past the "
            f"limit of size (and {limits.MAX_WINDOW_COLUMNS} columns at most); use fewer terms"
        )
    if window.length and window.length < design.regressor_count:
        raise ModelError(
            f"--window {window.length} is too short for {design.regressor_count} coefficients"
        )
    if lengths.max() < min_rows:
        raise ModelError(
            f"no window has {min_rows:,} rows: the longest series has {lengths.max():,} usable "
            "ones; lower --window or --min-rows"
        )
    if not len(window_lengths):
        raise ModelError(
            f"no series covers {window.span} with {min_rows:,} rows; shorten --window, or give "
            "--min-rows to start sooner"
        )
    is_robust = frame.spec.covariance is not Classical
    revisits_rows = is_robust and not uses_score_products(
        frame.covariance, design.regressor_count, window_lengths
    )
    cell_count = float(window_lengths.sum()) * design.width
    for cause, applies, limit in (
        (
            "center and standardize",
            frame.evaluator.has_window_transforms,
            limits.MAX_SCALED_WINDOW_CELLS,
        ),
        ("robust errors", revisits_rows, limits.MAX_ROBUST_WINDOW_CELLS),
    ):
        if applies and cell_count > limit:
            raise ModelError(
                f"{cause} revisit every row of every window, which is past the limit of size "
                "here; do without them, or use shorter windows, --step or --last"
            )


def _validate_contrasts(frame: ModelFrame, block: Block, bounds: Array, min_rows: int) -> None:
    """Under Sum or Helmert coding, a level that comes later would change the earlier windows."""
    starts = bounds[:-1][np.diff(bounds) >= min_rows]
    for factor in (each for each in frame.design.get_factors() if each.depends_on_all_levels):
        codes = np.sort(factor.evaluate(block)[starts[:, None] + np.arange(min_rows)])
        if (np.count_nonzero(np.diff(codes), axis=1) + 1 < len(factor.levels or ())).any():
            raise UsageError(
                f"the coding of {factor.node.display_name} depends on levels that come after the "
                "first window; use the default coding, or a longer first window"
            )
