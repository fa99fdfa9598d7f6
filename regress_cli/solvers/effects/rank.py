"""The rank of absorbed effects, which is what they add to the parameter count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.cluster_terms import is_nested
from regress_cli.covariance.scores import Effect
from regress_cli.solvers.effects.design import build_effect_design
from regress_cli.solvers.effects.direct import DirectSolver, can_solve_directly

_CHUNK_ROWS = 2**16


class Rank(NamedTuple):
    value: int
    is_exact: bool = True  # otherwise `value` is an upper bound


def remove_redundant_effects(effects: Sequence[Effect]) -> list[Effect]:
    """Return the `effects` that no other one spans, in descending order of column count."""
    kept: list[Effect] = []
    for effect in sorted(effects, key=lambda each: (-each.level_count, -len(each.slopes))):
        if not any(_is_spanned(effect, finer) for finer in kept):
            kept.append(effect)
    return sorted(kept, key=lambda each: -each.column_count)


def _is_spanned(effect: Effect, finer: Effect) -> bool:
    return is_nested(finer, effect.codes) and all(
        any(np.array_equal(slope, other) for other in finer.slopes) or is_nested(finer, slope)
        for slope in effect.slopes
    )


def compute_rank(effects: Sequence[Effect], unweighted_solver: DirectSolver | None = None) -> Rank:
    """The rank of `effects`, as `remove_redundant_effects` returns them. Weights do not affect it.

    Two effects share one parameter per connected component (Abowd, Creecy and Kramarz, 2002).
    With more effects or with slopes, the components give only an upper bound.
    """
    is_exact = len(effects) == 1 or (len(effects) == 2 and not any(e.slopes for e in effects))
    if unweighted_solver and not is_exact:
        return Rank(unweighted_solver.rank)
    designs = [build_effect_design(effect) for effect in effects]
    if not is_exact and can_solve_directly(effects):
        return Rank(DirectSolver(designs, None).rank)
    shared_count = sum(
        max(count_components(earlier, effect) for earlier in effects[:index])
        for index, effect in enumerate(effects[1:], 1)
    )
    return Rank(sum(design.rank for design in designs) - shared_count, is_exact)


def count_components(first: Effect, second: Effect) -> int:
    """The number of connected components of the bipartite graph whose edges are the rows."""
    # A level of `first` joins all its levels of `second` to one of them, its representative.
    representatives = np.full(first.level_count, -1, second.codes.dtype)
    roots, component_count = np.arange(second.level_count), second.level_count
    chunk_size = max(_CHUNK_ROWS, second.level_count)
    for start in range(0, len(first.codes), chunk_size):
        sources, targets = (each.codes[start : start + chunk_size] for each in (first, second))
        is_new = representatives.take(sources) < 0
        representatives[sources[is_new]] = targets[is_new]
        roots = _merge_components(roots, representatives.take(sources), targets)
        component_count = int(np.count_nonzero(roots == np.arange(len(roots))))
        if component_count == 1:
            break
    return component_count


def _merge_components(roots: Array, sources: Array, targets: Array) -> Array:
    """Each node's root after adding edges, by hooking and jumping (Shiloach and Vishkin, 1982)."""
    while True:
        sources, targets = roots.take(sources), roots.take(targets)
        is_bridge = sources != targets
        if not is_bridge.any():
            return roots
        sources, targets = sources[is_bridge], targets[is_bridge]
        np.minimum.at(roots, np.maximum(sources, targets), np.minimum(sources, targets))
        while not np.array_equal(parents := roots.take(roots), roots):
            roots = parents
