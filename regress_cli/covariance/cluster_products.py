"""Each cluster's cross-products, which is all that CR2, CR3 and the wild bootstrap need."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from regress_cli import limits
from regress_cli.arrays import Array, compute_run_lengths, find_run_starts
from regress_cli.covariance.cluster_terms import is_nested
from regress_cli.covariance.scores import DegreesOfFreedom, Effect
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.errors import ModelError

_CHUNK_CELLS = 2**21

type BlockProducts = tuple[Array, Array]  # cluster indices (m,) and their products (m, w, w)


class SizeLimitError(ModelError):
    pass


class ClusterProducts:
    """Accumulates `products` (G, w, w) of variables that the caller stacks, block by block.

    An absorbed effect that is nested in a cluster leaves with it. One that crosses clusters must be
    estimated again, so its basis joins the variables. If that is too costly and `is_approximable`,
    it is left out, and `residual_share` is the part of the residuals that it leaves.
    """

    def __init__(
        self,
        degrees: DegreesOfFreedom,
        read_codes: BlockFunction,
        size: int,
        is_approximable: bool,
        *,
        copies: int = 1,
        prefers_all_effects: bool = False,
    ) -> None:
        """The caller stacks `copies` of a basis of `size` vectors and the effects, and one more."""
        sample, self._read_codes = degrees.sample, read_codes
        blocks = sample.map_blocks(lambda block: np.unique(read_codes(block)))
        self._codes: Array = reduce(np.union1d, blocks)
        self.cluster_count, self.products = len(self._codes), np.zeros((0, 0, 0))

        def is_affordable(effects: list[Effect], max_operations: int) -> bool:
            width = copies * (size + sum(effect.column_count for effect in effects)) + 1
            operations = (self.cluster_count * width + sample.row_count) * width**2
            cell_count = self.cluster_count * width**2
            return operations <= max_operations and 2 * cell_count <= limits.MAX_WORK_ARRAY_CELLS

        limit = limits.MAX_DEFAULT_OPERATIONS if is_approximable else limits.MAX_CLUSTER_OPERATIONS
        codes = read_codes(sample.read_all()) if degrees.effects else self._codes
        nested: list[Effect] = []
        included: list[Effect] = []
        for effect in degrees.effects:
            (nested if is_nested(effect, codes) else included).append(effect)
        if prefers_all_effects and is_affordable(nested + included, limits.MAX_DEFAULT_OPERATIONS):
            nested, included = [], nested + included
        self.residual_share = 1.0
        if included and is_approximable and not is_affordable(included, limit):
            assert degrees.source is not None
            others = size + degrees.source.count_nested_parameters(nested)
            self.residual_share = (degrees.nobs - degrees.parameter_count) / (degrees.nobs - others)
            included = []
        if not is_affordable(included, limit):
            raise SizeLimitError(
                f"{self.cluster_count:,} clusters with these coefficients and effects are past the "
                "limit of size for cr2, cr3 and --bootstrap; use --cluster alone"
            )
        self.has_all_effects = len(included) == len(degrees.effects)
        self._effect_basis: BlockFunction | None = None
        if included and degrees.source:
            self._effect_basis = degrees.source.build_effect_basis(included, nested)[1]

    def compute_effects(self, block: Block) -> Array:
        """The basis (e, n) of the effects that join the variables."""
        return self._effect_basis(block) if self._effect_basis else np.zeros((0, block.row_count))

    def summarize_block(self, block: Block, variables: Array) -> BlockProducts:
        codes = self._read_codes(block)
        order = np.argsort(codes, kind="stable")
        starts, rows = find_run_starts(codes[order]), np.ascontiguousarray(variables.T)
        lengths = compute_run_lengths(starts, len(codes))
        products = np.empty((len(starts), len(variables), len(variables)))
        for length in np.unique(lengths):  # clusters of one size are one stack of products
            stack = rows.take(order[starts[lengths == length, None] + np.arange(length)], axis=0)
            products[lengths == length] = stack.mT @ stack
        first_rows: Array = order[starts]
        return self._codes.searchsorted(codes[first_rows]), products

    def add_summary(self, summary: BlockProducts) -> None:
        if not len(self.products):
            self.products = np.zeros((self.cluster_count, *summary[1].shape[1:]))
        self.products[summary[0]] += summary[1]

    def iter_chunks(self) -> Iterator[Array]:
        step = max(_CHUNK_CELLS // self.products[0].size, 1)
        return (self.products[i : i + step] for i in range(0, self.cluster_count, step))

    def describe_approximation(self) -> str:
        return ", allowing for the crossing effects by their number" * (self.residual_share < 1)
