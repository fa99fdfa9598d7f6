"""The direct solver, for effects of which all but the largest have few levels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.solvers.effects.design import (
    EffectDesign,
    LevelColumns,
    invert_nonzero,
    list_columns,
    multiply_optional,
)

MAX_DIRECT_LEVELS = 1000
# On eigenvalues of the normal matrix scaled to a unit diagonal. The rank's is the larger, because
# solving for a direction that is only rounding error is harmless and counting it is not.
_SOLVER_TOLERANCE, _RANK_TOLERANCE = 1e-12, 1e-10


def can_solve_directly(effects: Sequence[Effect]) -> bool:
    """Whether the cross-tabulations of `effects`, largest first, are small enough."""
    other_count = sum(effect.column_count for effect in effects[1:])
    max_cell_count = max(8 * len(effects[0].codes), 10**6)
    cell_count = other_count * effects[0].column_count
    return other_count <= MAX_DIRECT_LEVELS and cell_count <= max_cell_count


class DirectSolver:
    """Eliminates the first effect, whose normal equations are diagonal, and solves the rest."""

    def __init__(self, designs: list[EffectDesign], weights: Array | None) -> None:
        self._main, self._others = designs[0].columns, list_columns(designs[1:])
        self._weights, self._main_rank = weights, designs[0].rank
        diagonal = np.concatenate([self._sum_products(each, each) for each in self._main])
        self._inverse_diagonal = invert_nonzero(diagonal)
        self._offsets = np.cumsum([0, *(each.level_count for each in self._others)])
        self._proportions, self._root = np.zeros((len(diagonal), 0)), np.zeros((0, 0))
        self._eigenvalues = np.zeros(0)
        if not self._others:
            return
        cross_block, other_block = map(self._cross_tabulate, (self._main, self._others))
        roots = np.sqrt(self._inverse_diagonal)[:, None]
        cross_block *= roots  # a product with its own transpose costs half as much
        scale = invert_nonzero(np.sqrt(np.diagonal(other_block)))
        schur_complement = other_block - cross_block.T @ cross_block
        self._proportions = np.multiply(cross_block, roots, out=cross_block)
        self._eigenvalues, eigenvectors = np.linalg.eigh(schur_complement * scale * scale[:, None])
        kept = self._eigenvalues > _SOLVER_TOLERANCE
        self._root = scale[:, None] * eigenvectors[:, kept] / np.sqrt(self._eigenvalues[kept])

    def _sum_products(self, first: LevelColumns, second: LevelColumns) -> Array:
        """Weighted cross-products (levels, levels), or their diagonal if the codes are shared."""
        products = multiply_optional(self._weights, first.multiplier, second.multiplier)
        if first.codes is second.codes:
            return np.bincount(first.codes, products)
        cells = np.multiply(first.codes, second.level_count, dtype=np.intp)
        cells += second.codes
        sums = np.bincount(cells, products, first.level_count * second.level_count)
        return sums.reshape(first.level_count, second.level_count)

    def _cross_tabulate(self, columns: Sequence[LevelColumns]) -> Array:
        """The block of the normal matrix between `columns` and the other effects."""
        blocks = [[self._sum_products(a, b) for b in self._others] for a in columns]
        blocks = [[np.diag(b) if b.ndim == 1 else b for b in row] for row in blocks]
        matrix = blocks[0][0] if len(columns) == len(self._others) == 1 else np.block(blocks)
        return matrix.astype(float, copy=False)

    @property
    def rank(self) -> int:
        """The numerical rank, which extreme weights can make less than the algebraic rank."""
        return self._main_rank + int(np.count_nonzero(self._eigenvalues > _RANK_TOLERANCE))

    def solve_effects(self, sums: list[Array]) -> list[Array]:
        """The values (width, levels) of each `LevelColumns`, given `sums` of the same shapes."""
        main_count = len(self._main)
        main_sums = np.hstack(sums[:main_count])
        main_values = main_sums * self._inverse_diagonal
        if not self._others:
            return np.split(main_values, main_count, axis=1)
        reduced_sums = np.hstack(sums[main_count:]) - main_sums @ self._proportions
        other_values = (reduced_sums @ self._root) @ self._root.T
        main_values -= other_values @ self._proportions.T
        return [
            *np.split(main_values, main_count, axis=1),
            *np.split(other_values, self._offsets[1:-1], axis=1),
        ]

    @cached_property
    def _inverse(self) -> tuple[Array, Array, Array]:
        """Blocks of the inverse normal matrix: other effects, cross terms, and (q, q, levels)."""
        main_count, level_count = len(self._main), self._main[0].level_count
        other_block = self._root @ self._root.T
        proportions = self._proportions.reshape(main_count, level_count, len(other_block))
        cross_block = -proportions @ other_block
        main_block = -np.einsum("ilk,jlk->ijl", cross_block, proportions)
        main_block[np.diag_indices(main_count)] += self._inverse_diagonal.reshape(main_count, -1)
        return other_block, cross_block, main_block

    def compute_leverage(self, block: Block) -> Array:
        """The leverage (n,) that the effects give each row of `block`."""
        other_block, cross_block, main_block = self._inverse
        codes, total = self._main[0].codes[block.span], np.zeros(block.row_count)
        pairs = zip(self._others, self._offsets, strict=False)
        others = [(each, each.codes[block.span] + offset) for each, offset in pairs]

        def add_term(entries: Array, first: LevelColumns, second: LevelColumns) -> None:
            total[:] += first.multiply_rows(second.multiply_rows(entries, block), block)

        for index, first in enumerate(self._main):
            for second, entries in zip(self._main, main_block[index], strict=True):
                add_term(entries[codes], first, second)
            for second, indices in others:
                add_term(2 * cross_block[index][codes, indices], first, second)
        for first, first_indices in others:
            for second, indices in others:
                add_term(other_block[first_indices, indices], first, second)
        return total if self._weights is None else total * self._weights[block.span]


def subtract_effects(
    build_rows: BlockFunction, columns: Sequence[LevelColumns], values: list[Array]
) -> BlockFunction:
    """Return `build_rows` less the fitted effects, given the `values` of `solve_effects`."""
    # Level-major layout: one cache miss per row instead of one per variable.
    tables = [np.ascontiguousarray(table.T) for table in values]

    def demean_rows(block: Block) -> Array:
        total, *others = (
            each.multiply_rows(table.take(each.codes[block.span], axis=0).T, block)
            for each, table in zip(columns, tables, strict=True)
        )
        for other in others:
            total += other
        rows = build_rows(block)
        rows -= total
        return rows

    return demean_rows
