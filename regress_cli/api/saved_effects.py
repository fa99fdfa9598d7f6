"""Saved values of absorbed effects, looked up for new rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.filters import RowFilter
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.errors import quote_text
from regress_cli.formula import row_filters
from regress_cli.formula.equation import Formula
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.factors import make_factor
from regress_cli.formula.terms import Term
from regress_cli.inference.effect_values import NULL_TOLERANCE, evaluate_effect
from regress_cli.schema import EffectValues


class SavedEffects:
    """`formula` is bound to the new rows, and `effects` are in the order of its effects."""

    def __init__(
        self, effects: Sequence[EffectValues], formula: Formula, evaluator: Evaluator
    ) -> None:
        self._names = [effect.names for effect in effects]
        self._estimates = [np.array(effect.estimates) for effect in effects]
        self._null_vectors = [np.array(e.null_vectors) for e in effects if e.null_vectors]
        self._lookups = [
            _compile_level_lookup(term, effect.levels, evaluator)
            for term, effect in zip(formula.effects, effects, strict=True)
        ]
        self._slopes = [list(map(evaluator.compile_slope, each)) for each in formula.effect_slopes]

    def iter_filters(self) -> Iterator[RowFilter]:
        """One for each reason that a complete row has no sum of effects, which is its subject."""
        for names, lookup, slopes in zip(self._names, self._lookups, self._slopes, strict=True):
            reason = f"where {quote_text(names[0])} has a level that the model has not seen"
            yield RowFilter("", reason, lambda block, lookup=lookup: lookup(block) >= 0)  # type: ignore[misc]
            for name, slope in zip(names[1:], slopes, strict=True):
                reason = f"where the slope variable of {quote_text(name)} is undefined"
                yield RowFilter("", reason, row_filters.make_finite_predicate(slope))
        if self._null_vectors:
            reason = (
                "whose sum of effects the fit does not identify: the levels are not connected, or "
                "a slope is collinear"
            )
            yield RowFilter("", reason, self._is_estimable)

    def compute_sum(self, block: Block) -> Array:
        """The sum of effects (n,) in each row of `block`, which has passed the filters."""
        return self._sum_values(self._estimates, block)

    def _is_estimable(self, block: Block) -> Array:
        sums = self._sum_values(self._null_vectors, block)
        return np.asarray((np.abs(sums) <= NULL_TOLERANCE).all(axis=0))

    def _sum_values(self, values: Sequence[Array], block: Block) -> Array:
        parts = (
            evaluate_effect(each, lookup(block), [slope(block) for slope in slopes])
            for each, lookup, slopes in zip(values, self._lookups, self._slopes, strict=True)
        )
        return np.asarray(sum(parts))


def _compile_level_lookup(
    term: Term, levels: Sequence[list[str]], evaluator: Evaluator
) -> BlockFunction:
    """A function from a block to each row's index (n,) in `levels`, or -1 for an unseen level."""
    # Columns are combined one at a time and renumbered, so that the keys cannot overflow.
    steps, saved_codes = [], np.zeros(len(levels[0]), np.int64)
    for node, labels in zip(term, levels, strict=True):
        text = pl.Series(labels, dtype=pl.String)
        distinct = text.unique().sort()
        codes = text.rank("dense").to_numpy().astype(np.int64) - 1
        keys, saved_codes = np.unique(saved_codes * len(distinct) + codes, return_inverse=True)
        steps.append((make_factor(node, evaluator, distinct.to_list()), len(distinct), keys))
    level_indices = np.append(np.argsort(saved_codes), -1)

    def find_level_indices(block: Block) -> Array:
        indices = np.zeros(block.row_count, np.int64)
        for factor, label_count, keys in steps:
            codes = factor.evaluate(block)
            row_keys = indices * label_count + codes
            nearest = keys.searchsorted(row_keys).clip(max=len(keys) - 1)
            indices = np.where((keys[nearest] == row_keys) & (codes >= 0), nearest, -1)
        return level_indices[indices]

    return find_level_indices
