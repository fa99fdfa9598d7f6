"""The values of absorbed effects: their normalization, and the null space of their design."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import Block, Sample
from regress_cli.solvers.effects.rank import count_components
from regress_cli.solvers.fixed_effects import absorb_effects
from regress_cli.solvers.problem import AbsorbedEffects, LeastSquaresProblem

# A row outside the row space is orthogonal to one random null vector, within the tolerance, with
# a probability near the tolerance. A second vector squares that probability.
NULL_VECTOR_COUNT = 2
NULL_TOLERANCE = 1e-6


def evaluate_effect(values: Array, codes: Array, slopes: Sequence[Array]) -> Array:
    """The contribution (..., n) of `values` (..., 1 + slopes, levels) to rows with `codes` (n,)."""
    total: Array = values[..., 0, :].take(codes, axis=-1)
    for index, slope in enumerate(slopes, start=1):
        total += values[..., index, :].take(codes, axis=-1) * slope
    return total


def recover_values(
    absorbed: AbsorbedEffects, effects: Sequence[Effect], contrast: Array
) -> list[Array]:
    """The values (..., 1 + slopes, levels) of each of `effects`, for `contrast` (..., width).

    They are zero for an effect that the solver removed as redundant.
    """
    values = [np.zeros((*contrast.shape[:-1], 1 + len(e.slopes), e.level_count)) for e in effects]
    for solved, solution in zip(absorbed.effects, absorbed.compute_values(), strict=True):
        index = next(i for i, effect in enumerate(effects) if _is_same_effect(effect, solved))
        values[index] = np.tensordot(contrast, solution, 1)
    return values


def _is_same_effect(first: Effect, second: Effect) -> bool:
    return np.array_equal(first.codes, second.codes) and np.array_equal(first.slopes, second.slopes)


def normalize_values(values: Sequence[Array], effects: Sequence[Effect]) -> list[Array]:
    """Set each later effect's first intercept to zero, without changing any fitted value.

    That is done in each connected component that it forms with an earlier effect, the one with
    which it forms the most. `values` have shapes (..., 1 + slopes, levels).
    """
    values = [each.copy() for each in values]
    for index in range(len(effects) - 1, 0, -1):
        counts = [count_components(earlier, effects[index]) for earlier in effects[:index]]
        target = counts.index(max(counts))
        components, target_components = _label_components(effects[index], effects[target])
        first_levels = np.unique(components, return_index=True)[1]
        shifts = values[index][..., 0, first_levels]
        values[index][..., 0, :] -= shifts[..., components]
        values[target][..., 0, :] += shifts[..., target_components]
    return values


def _label_components(first: Effect, second: Effect) -> list[Array]:
    """The connected component of each level of `first`, and of `second`."""
    node_count = first.level_count + second.level_count
    edges = (first.codes, second.codes.astype(np.intp) + first.level_count)
    graph = coo_array((np.ones(len(first.codes), bool), edges), shape=(node_count, node_count))
    return np.split(connected_components(graph, directed=False)[1], [first.level_count])


def draw_null_vectors(sample: Sample, effects: Sequence[Effect]) -> list[Array]:
    """Random values (NULL_VECTOR_COUNT, 1 + slopes, levels) that sum to zero in every row.

    A new row's sum of effects is estimable if these sum to zero there too (Searle, 1971).
    """
    generator, draws = np.random.default_rng(0), []
    for effect in effects:
        draw = generator.normal(
            size=(NULL_VECTOR_COUNT, 1 + len(effect.slopes), effect.level_count)
        )
        for index, slope in enumerate(effect.slopes, start=1):  # as if it were standardized
            draw[:, index] /= slope.std() if np.ptp(slope) else abs(slope[0]) or 1
            draw[:, 0] -= draw[:, index] * slope.mean()
        draws.append(draw)

    def build_rows(block: Block) -> Array:
        parts = (
            evaluate_effect(draw, e.codes[block.span], [slope[block.span] for slope in e.slopes])
            for draw, e in zip(draws, effects, strict=True)
        )
        return np.asarray(sum(parts))

    problem = absorb_effects(LeastSquaresProblem(sample, NULL_VECTOR_COUNT, build_rows), effects)
    assert problem.absorbed is not None
    solutions = recover_values(problem.absorbed, effects, np.eye(NULL_VECTOR_COUNT))
    return [draw - solution for draw, solution in zip(draws, solutions, strict=True)]
