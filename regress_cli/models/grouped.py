"""One model fitted to many small groups at once."""

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.filters import FilteredSample
from regress_cli.data.sample import GROUP
from regress_cli.data.time_index import get_series_codes
from regress_cli.declarations import Feature
from regress_cli.errors import ModelError
from regress_cli.formula.evaluator import has_stateful_transform
from regress_cli.formula.factors import is_categorical
from regress_cli.formula.parser import Formula
from regress_cli.models.frame import ModelFrame
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.models.spec import ModelSpec
from regress_cli.solvers.batched_least_squares import (
    BatchFit,
    SeriesRows,
    build_series_rows,
    fit_ranges,
)
from regress_cli.solvers.problem import LeastSquaresProblem

_MAX_CONDITION = 1e5  # past this, a group is fitted alone, where its coefficients are refined
_MAX_MEAN_GROUP_ROWS = 20_000  # larger groups gain nothing from a batch, and stream when alone


class GroupedFit(Struct, frozen=True):
    """`indices` are the series that need no further explanation, and `groups` their groups."""

    frame: ModelFrame
    series: SeriesRows
    fit: BatchFit
    indices: Array
    groups: Array


def find_series_bounds(frame: ModelFrame) -> Array:
    """Series s, a unit or else a group, is rows bounds[s] to bounds[s + 1] of the frame."""
    starts = find_run_starts(get_series_codes(frame.sample.read_all()))
    return np.append(starts, frame.sample.row_count)


def build_series(frame: ModelFrame, problem: LeastSquaresProblem, bounds: Array) -> SeriesRows:
    """Each category's columns are reversed, since the later of collinear columns is omitted.

    A range of rows without the first level then has the next as its baseline, as a new fit.
    """
    design, spec = frame.design, frame.spec
    order: list[int] = []
    for subterm in design.subterms:
        is_coded = any(coding is not None for coding in subterm.codings)
        order += range(len(order), len(order) + len(subterm.names))[:: -1 if is_coded else 1]
    order = design.move_references_last(order[: design.regressor_count])
    positions = None if order == sorted(order) else np.argsort(order)
    return build_series_rows(problem, len(order), positions, bounds, spec.decay, frame.covariance)


def fits_in_memory(frame: ModelFrame) -> bool:
    design = frame.design
    cell_count = frame.sample.row_count * design.width * max(design.width / 8, 1)
    is_narrow = design.regressor_count <= limits.MAX_WINDOW_COLUMNS
    return is_narrow and cell_count <= 4 * limits.MAX_WORK_ARRAY_CELLS


def _can_batch(builder: FrameBuilder, spec: ModelSpec, formula: Formula) -> bool:
    """Whether the model is plain least squares, with the same columns in every group."""
    data = builder.data
    return (
        bool(spec.sample.by)
        and Feature.WINDOWS in spec.estimator.supports & spec.covariance.supports
        and not (spec.restrictions or spec.tests or spec.has_diagnostics or spec.sample.panel)
        and not (spec.bootstrap or spec.is_serial or spec.estimates or spec.margins)
        and data.dataset.row_count <= _MAX_MEAN_GROUP_ROWS * len(data.groups)
        and not formula.effects
        and len(formula.regressors) < limits.MAX_WINDOW_COLUMNS // 4
        and not any(map(has_stateful_transform, formula.iter_nodes()))
        and not any(is_categorical(node, builder.evaluator) for node in formula.get_factors())
    )


def fit_groups_together(
    builder: FrameBuilder, spec: ModelSpec, formula: Formula, rows: FilteredSample
) -> GroupedFit | None:
    """None if every group must be fitted alone."""
    if not _can_batch(builder, spec, formula):
        return None
    try:
        [frame] = builder.build_frames(spec, builder.select_equations([formula], rows), False)
    except ModelError:
        return None  # each group then fails with its own message
    if not fits_in_memory(frame):
        return None
    bounds = find_series_bounds(frame)
    series = build_series(frame, frame.build_problem(), bounds)
    fit = fit_ranges(series, bounds[:-1], bounds[1:], with_meat=True)
    is_regular = np.isfinite(fit.standard_errors).all(axis=0) & (fit.condition < _MAX_CONDITION)
    is_regular &= (fit.nobs > series.regressor_count) & (fit.total_squares > 0)
    is_regular &= series.is_squarable & (fit.spans_constant == series.has_intercept)
    indices = np.flatnonzero(is_regular)
    groups = series.block[GROUP][bounds[indices]]
    return GroupedFit(frame, series, fit, indices, groups) if len(indices) else None
