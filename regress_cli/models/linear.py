"""Least squares on a model frame, which every linear estimator ends in."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError, format_count
from regress_cli.formula.design_matrix import Design
from regress_cli.formula.factors import format_absorb_hint
from regress_cli.inference.residuals import count_degrees_of_freedom
from regress_cli.inference.wald import parse_restrictions
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.solvers.least_squares import (
    LeastSquaresFit,
    refine_fit,
    restrict_fit,
    solve_least_squares,
)
from regress_cli.solvers.problem import LeastSquaresProblem, RFactor, compute_r_factor

_MIN_SHARED_ROWS = 20_000  # below this, a pass costs less than arranging to share it


def fit_linear(frame: ModelFrame, problem: LeastSquaresProblem | None = None) -> FittedModel:
    """Solves `problem`, by default the frame's own, and imposes any restrictions."""
    progress.start_stage("Fitting")
    r_factor = None if problem else frame.r_factor
    model = FittedModel(
        frame, solve_design(problem or frame.build_problem(), frame.design, r_factor)
    )
    if not frame.spec.restrictions:
        return model
    constraints = parse_restrictions(frame.spec.restrictions, {"": model.coefficient_index}, False)
    assert constraints is not None
    return FittedModel(frame, restrict_fit(model.solution, *constraints), constraints)


def solve_design(
    problem: LeastSquaresProblem, design: Design, r_factor: RFactor | None = None
) -> LeastSquaresFit:
    regressors = design.move_references_last(range(design.regressor_count))
    instruments = design.instrument_indices and design.move_references_last(
        design.instrument_indices
    )
    fit = solve_least_squares(
        problem, r_factor or compute_r_factor(problem), regressors, instruments
    )
    if not len(fit.kept_indices):
        reason = "absorbed by the effects" if problem.absorbed else "zero"
        raise ModelError(f"every regressor is {reason} in the rows used; add one that varies")
    try:
        count_degrees_of_freedom(fit)
    except ModelError as error:
        widest = max(design.get_factors(), key=lambda f: len(f.levels or ()), default=None)
        level_count, nobs = len((widest and widest.levels) or ()), fit.r_factor.nobs
        if widest is None or 2 * level_count <= max(nobs, 8):
            raise
        raise ModelError(
            f"too few rows: {widest.node.display_name} has {level_count} categories in "
            f"{format_count(nobs, 'row')}; remove it, or, {format_absorb_hint(widest.node)}"
        ) from error
    return refine_fit(fit)


def share_r_factors(frames: Sequence[ModelFrame]) -> list[ModelFrame]:
    """Factors, in one pass, the responses that have the same regressors and rows."""
    indices_by_design: dict[tuple[str, int], list[int]] = {}
    for index, frame in enumerate(frames):
        is_plain = not (frame.formula.effects or frame.formula.instruments or frame.weights.decay)
        if is_plain and frame.sample.row_count >= _MIN_SHARED_ROWS:
            key = (frame.formula.format_regressors(), id(frame.sample))
            indices_by_design.setdefault(key, []).append(index)
    shared = list(frames)
    for indices in (each for each in indices_by_design.values() if len(each) > 1):
        # A pass costs the square of its width, so only a few responses share one.
        for batch in batched(
            indices, max(len(frames[indices[0]].formula.regressors), 2), strict=False
        ):
            with suppress(ModelError):  # each is then fitted alone, and fails only for itself
                r_factors = _factor_together([frames[index] for index in batch])
                for index, r_factor in zip(batch, r_factors, strict=True):
                    shared[index] = replace(frames[index], r_factor=r_factor)
    return shared


def _factor_together(frames: list[ModelFrame]) -> list[RFactor]:
    first, design = frames[0], frames[0].design
    responses = [frame.design.response for frame in frames[1:] if frame.design.response]

    def build_rows(block: Block) -> Array:
        return np.vstack([design.build_rows(block), *(response(block) for response in responses)])

    width, first_response = design.width + len(responses), design.width - 1
    r_factor = compute_r_factor(LeastSquaresProblem(first.sample, width, build_rows, first.weights))
    selections = ([*range(first_response), index] for index in range(first_response, width))
    return [r_factor.combine_variables(np.eye(width)[rows]) for rows in selections]
