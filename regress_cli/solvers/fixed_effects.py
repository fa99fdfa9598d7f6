"""Absorption of fixed effects: subtracts each variable's weighted projection on the dummies."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Basis, Effect
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.linalg.group_sums import GroupSums, PartialSums, reduce_block
from regress_cli.parallel import start_task
from regress_cli.solvers.effects.design import LevelColumns, build_effect_design, list_columns
from regress_cli.solvers.effects.direct import DirectSolver, can_solve_directly, subtract_effects
from regress_cli.solvers.effects.iterative import demean_iteratively
from regress_cli.solvers.effects.rank import compute_rank, remove_redundant_effects
from regress_cli.solvers.least_squares import solve_least_squares
from regress_cli.solvers.problem import AbsorbedEffects, LeastSquaresProblem, compute_r_factor

# The solver leaves up to 1e-10 of the norm of an absorbed column, 100 times the rounding error.
_ERROR_RATIO = 1e3


def absorb_effects(
    problem: LeastSquaresProblem, effects: Sequence[Effect], previous: AbsorbedEffects | None = None
) -> LeastSquaresProblem:
    """Project the columns of `effects` out of every variable (Frisch and Waugh, 1933).

    `previous` is that of similar variables and weights, whose rank and solution it starts from.
    """
    raw_rows, row_count = problem.raw_rows, problem.sample.row_count
    # Subtracting a typical value first prevents cancellation where means are large.
    head = next(problem.sample.map_blocks(lambda block: raw_rows(block)[:, :101], problem.width))
    origin = np.median(head, axis=1)[:, None]

    def center_rows(block: Block) -> Array:
        rows = raw_rows(block)
        rows -= origin
        return rows

    centered = replace(problem, raw_rows=center_rows)
    weights = problem.weights.compute_total(problem.sample.read_all())
    kept = list(previous.effects) if previous else remove_redundant_effects(effects)
    designs = [build_effect_design(effect, weights) for effect in kept]
    columns = list_columns(designs)
    is_direct = can_solve_directly(kept)
    get_solver = start_task(lambda: DirectSolver(designs, weights) if is_direct else None)
    sums, squares = _compute_level_sums(centered, columns if is_direct else designs[-1].columns[:1])
    solver = get_solver()
    if solver:
        values = solver.solve_effects(sums)
        demeaned = subtract_effects(center_rows, columns, values)
    else:
        start = previous.solver_values if previous else []
        remainders = subtract_effects(center_rows, columns, start) if start else center_rows
        all_rows = replace(problem, raw_rows=remainders).gather_rows()
        values = demean_iteratively(all_rows, designs, weights)
        for total, initial in zip(values, start, strict=False):
            total += initial

        def demeaned(block: Block) -> Array:
            return all_rows[:, block.span]

    def compute_values() -> list[Array]:
        remaining = iter([values[0] + origin, *values[1:]])
        return [each.convert_values([next(remaining) for _ in each.columns]) for each in designs]

    def combine_fitted(contrast: Array) -> BlockFunction:
        constant, tables = contrast @ origin, [-contrast[None] @ each for each in values]
        compute_rows = subtract_effects(
            lambda b: np.full((1, b.row_count), constant), columns, tables
        )
        return lambda block: compute_rows(block)[0]

    total_weight = row_count if weights is None else weights.sum()
    absorbed = AbsorbedEffects(
        tuple(kept),
        level_counts=tuple(effect.level_count for effect in effects),
        rank=previous.rank if previous else compute_rank(kept, solver if weights is None else None),
        scales=_ERROR_RATIO * np.sqrt(squares) + np.abs(origin[:, 0]) * np.sqrt(total_weight),
        total_squares=float(squares[-1] - sums[0][-1].sum() ** 2 / total_weight),
        leverage=solver.compute_leverage if solver else None,
        source_rows=raw_rows,
        compute_values=compute_values,
        combine_fitted=combine_fitted,
        solver_values=values,
    )
    return replace(problem, raw_rows=demeaned, absorbed=absorbed)


def build_effect_basis(
    problem: LeastSquaresProblem, effects: list[Effect], absorbed: list[Effect]
) -> Basis:
    """An orthonormal basis of the columns of `effects`, after projecting out `absorbed`."""
    columns = list_columns([build_effect_design(effect) for effect in effects])

    def build_dummies(block: Block) -> Array:
        parts = [
            each.multiply_rows(
                each.codes[block.span] == np.arange(each.level_count)[:, None], block
            )
            for each in columns
        ]
        return np.vstack([*parts, np.zeros(block.row_count)])  # zero response

    dummy_count = sum(effect.column_count for effect in effects)
    dummy = LeastSquaresProblem(problem.sample, dummy_count + 1, build_dummies, problem.weights)
    dummy = absorb_effects(dummy, absorbed) if absorbed else dummy
    fit = solve_least_squares(dummy, compute_r_factor(dummy), range(dummy_count))
    return len(fit.kept_indices), lambda block: fit.projection.T @ dummy.compute_rows(block)


def _compute_level_sums(
    problem: LeastSquaresProblem, columns: Sequence[LevelColumns]
) -> tuple[list[Array], Array]:
    """Weighted cross-products of the variables with `columns`, and their sums of squares."""

    def summarize_block(block: Block) -> tuple[list[PartialSums], Array]:
        rows, weights = problem.raw_rows(block), problem.weights.compute_total(block)
        weighted = rows if weights is None else rows * weights
        parts = [
            reduce_block(each.multiply_rows(weighted, block), each.codes[block.span])
            for each in columns
        ]
        return parts, np.einsum("ij,ij->i", weighted, rows)

    accumulators, squares = [GroupSums() for _ in columns], np.zeros(problem.width)
    for parts, block_squares in problem.sample.map_blocks(summarize_block, problem.width):
        squares += block_squares
        for sums, part in zip(accumulators, parts, strict=True):
            sums.add_partial_sums(part)
    return [sums.get_sums() for sums in accumulators], squares


def compute_level_means(problem: LeastSquaresProblem, effect: Effect) -> Array:
    """Means (width, levels) of the variables of an unweighted `problem` by level of `effect`."""
    [sums], _ = _compute_level_sums(problem, [LevelColumns(effect.codes, effect.level_count)])
    return np.asarray(sums / np.bincount(effect.codes))
