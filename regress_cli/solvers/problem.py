"""A least-squares problem: a sample, and functions that build the rows of each block."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import Block, BlockFunction, Sample
from regress_cli.errors import ModelError
from regress_cli.formula.sparse_rows import SparseRows
from regress_cli.linalg.qr import (
    compute_norms,
    factor_block,
    factor_cross_products,
    is_tall,
    merge_factors,
    triangularize,
)
from regress_cli.solvers.effects.rank import Rank, compute_rank, remove_redundant_effects

# A column whose mean decay weight is below this cannot be distinguished from rounding error.
MIN_MEAN_DECAY_WEIGHT = 1e-18
_MAX_BLOCKWISE_WIDTH = 128


class Weights(Struct, frozen=True):
    """A row's weight is the product of these. Only `precision` describes its error variance."""

    precision: BlockFunction | None = None
    frequency: BlockFunction | None = None
    decay: BlockFunction | None = None

    def compute_total(self, block: Block) -> Array | None:
        """The weight (n,) of each row of `block`, or None if unweighted."""
        parts = [part(block) for part in (self.precision, self.frequency, self.decay) if part]
        return np.asarray(math.prod(parts[1:], start=parts[0])) if parts else None

    def compute_mass(self, block: Block) -> Array | None:
        """The number of observations (n,) that each row represents, or None for one each."""
        mass_function = self.frequency or self.decay
        return mass_function(block) if mass_function else None


class AbsorbedEffects(Struct, frozen=True):
    """The fixed effects that were projected out of the variables."""

    effects: tuple[Effect, ...]  # largest first, without those that another one spans
    level_counts: tuple[int, ...]  # of every requested effect, in the order requested
    rank: Rank
    scales: Array  # the norm that each variable's rounding error is relative to
    total_squares: float  # of the response about its mean
    leverage: BlockFunction | None  # None if the effects were solved iteratively
    source_rows: BlockFunction  # the variables before the projection
    # Each variable's coefficients (width, 1 + slopes, levels) on each of `effects`. They are one
    # solution of many where the effects are collinear.
    compute_values: Callable[[], list[Array]]
    # From weights (width,) on the variables, the effects' part (n,) of that combination.
    combine_fitted: Callable[[Array], BlockFunction]
    solver_values: list[Array]  # from which a similar problem starts

    @property
    def parameter_count(self) -> int:
        return self.rank.value

    def count_nested_parameters(self, nested: list[Effect]) -> int:
        """What `nested` add to the parameter count, beyond the constant.

        Their slopes are excluded, so that those still count under clustering, as in fixest.
        """
        intercepts = remove_redundant_effects([effect._replace(slopes=()) for effect in nested])
        return compute_rank(intercepts).value - 1 if intercepts else 0


class LeastSquaresProblem(Struct, frozen=True):
    """`width` variables, of which the last is the response.

    `raw_rows` builds them in their original units; `whitened_rows`, if given, replaces it in the
    fit.
    """

    sample: Sample
    width: int
    raw_rows: BlockFunction
    weights: Weights = Weights()
    whitened_rows: BlockFunction | None = None
    log_jacobian: float = 0.0
    absorbed: AbsorbedEffects | None = None
    is_linearized: bool = False  # a step towards the fit of a nonlinear model

    def compute_rows(self, block: Block) -> Array:
        """The whitened, weighted variables (width, n) of `block`."""
        return self._apply_weights((self.whitened_rows or self.raw_rows)(block), block)

    @property
    def sparse_rows(self) -> SparseRows | None:
        rows = self.whitened_rows or self.raw_rows
        return rows if isinstance(rows, SparseRows) else None

    @property
    def compact_width(self) -> int:
        """The values per observation that `compute_compact_rows` stores."""
        return self.sparse_rows.nonzero_count if self.sparse_rows else self.width

    def compute_compact_rows(self, block: Block) -> Any:
        """As `compute_rows`, but a scipy sparse array if the problem has `sparse_rows`."""
        if not self.sparse_rows:
            return self.compute_rows(block)
        rows: Any = self._apply_weights(self.sparse_rows.build_sparse_rows(block), block)
        return rows.tocsr()

    def _apply_weights(self, rows: Array, block: Block) -> Array:
        weights = self.weights.compute_total(block)
        return rows if weights is None else rows * np.sqrt(weights)

    def gather_rows(self, padding: int = 0) -> Array:
        """All raw rows (width, padding + n) in memory, after `padding` observations of zeros."""
        rows = np.zeros((self.width, padding + self.sample.row_count))

        def copy_block(block: Block) -> None:
            rows[:, padding:][:, block.span] = self.raw_rows(block)

        deque(self.sample.map_blocks(copy_block, self.width), maxlen=0)
        return rows

    def combine_variables(self, combinations: Array) -> LeastSquaresProblem:
        """The problem whose variables are `combinations` (m, width) @ these variables."""
        row_function = self.whitened_rows or self.raw_rows
        problem = replace(self, width=len(combinations), whitened_rows=None)
        return replace(problem, raw_rows=lambda block: combinations @ row_function(block))


class RFactor(Struct, frozen=True):
    """The R factor (width, width) of the weighted variables, and the sums of their weights."""

    matrix: Array
    scales: Array  # the norm that each variable's rounding error is relative to
    nobs: int
    mass: float
    squared_mass: float
    log_jacobian: float

    def combine_variables(self, combinations: Array) -> RFactor:
        """The factor of `combinations` (m, width) @ these variables, without a data pass."""
        scales = np.where(combinations != 0, np.abs(combinations) * self.scales, 0).sum(axis=1)
        return replace(self, matrix=triangularize(combinations @ self.matrix.T), scales=scales)


def _summarize_weights(weights: Weights, block: Block, rows: Array) -> Array:
    """(3 + width,): the sums of mass, squared mass, log weights / 2, and decayed squares."""
    sums, mass = np.zeros(3 + rows.shape[0]), weights.compute_mass(block)
    sums[:2] = block.row_count if mass is None else (mass.sum(), mass @ mass)
    for part in (weights.precision, weights.decay):
        sums[2] += np.log(part(block)).sum() / 2 if part else 0
    if weights.decay and mass is not None:
        sums[3:] = rows**2 @ mass
    return sums


def _factor_pooled_products(problem: LeastSquaresProblem) -> tuple[Array, Array] | None:
    """The factor and weight sums of a wide problem, whose blocks are too short for Cholesky."""
    row_count = problem.sample.row_count
    is_wide = problem.width > _MAX_BLOCKWISE_WIDTH or problem.sparse_rows
    if not (is_wide and is_tall(problem.width, row_count)):
        return None

    def summarize_block(block: Block) -> tuple[Array, Array]:
        rows = problem.compute_compact_rows(block)
        products = (rows @ rows.T).toarray() if problem.sparse_rows else rows @ rows.T
        return products, _summarize_weights(problem.weights, block, rows)

    products, totals = np.zeros((problem.width, problem.width)), np.zeros(3 + problem.width)
    for block_products, sums in problem.sample.map_blocks(summarize_block, problem.compact_width):
        products += block_products
        totals += sums
    factor = factor_cross_products(products, row_count)
    return None if factor is None else (factor, totals)


def _factor_blocks(problem: LeastSquaresProblem) -> tuple[Array, Array]:
    """The factor and weight sums, by tall-skinny QR (Demmel et al., 2012)."""
    totals = np.zeros(3 + problem.width)

    def summarize_block(block: Block) -> tuple[Array, Array]:
        rows = problem.compute_rows(block)
        return factor_block(rows), _summarize_weights(problem.weights, block, rows)

    def accumulate_sums(summary: tuple[Array, Array]) -> Array:
        totals[:] += summary[1]
        return summary[0]

    summaries = problem.sample.map_blocks(summarize_block, problem.width)
    return merge_factors(map(accumulate_sums, summaries)), totals


def compute_r_factor(problem: LeastSquaresProblem) -> RFactor:
    """Factor `problem` in one pass, or in two if it is wide and ill conditioned.

    A regressor that is nonzero only where the decay weight is negligible gets an infinite scale.
    """
    weights = problem.weights
    factor, totals = _factor_pooled_products(problem) or _factor_blocks(problem)
    scales = compute_norms(factor)
    underflows = not weights.decay and ((scales < 1e-140) & factor.any(axis=0)).any()
    if underflows or not (scales < 1e150).all():
        raise ModelError("some values are too large or too small to square; rescale the variables")
    is_decayed = totals[3:] < MIN_MEAN_DECAY_WEIGHT * scales**2
    if problem.absorbed:
        scales = np.maximum(scales, problem.absorbed.scales)
    if weights.decay:
        scales[:-1] = np.where(is_decayed, np.inf, scales)[:-1]
    nobs = round(totals[0]) if weights.frequency else problem.sample.row_count
    mass, squared_mass, log_weights = totals[:3].tolist()
    return RFactor(factor, scales, nobs, mass, squared_mass, log_weights + problem.log_jacobian)
