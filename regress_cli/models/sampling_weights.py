"""Sampling weights are scaled to a mean of one, which puts sigma in the response's units."""

import numpy as np

from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.sample import GROUP, Block, BlockFunction, Sample

_LIMB = 2.0**26


def normalize_weights(weights: BlockFunction, sample: Sample) -> BlockFunction:
    """`weights` over their mean in each --by group of `sample`."""
    groups, maxima = _reduce_by_group(np.maximum, weights, sample)

    def get_group_indices(block: Block) -> Array:
        return np.searchsorted(groups, _get_groups(block))

    def split_weights(block: Block) -> Array:
        # Integers add exactly, so neither the mean nor `sample_id` depends on the rows' order.
        low, high = np.modf(weights(block) / maxima[get_group_indices(block)] * _LIMB)
        return np.array([high, np.rint(low * _LIMB), np.ones(block.row_count)])

    high, low, counts = _reduce_by_group(np.add, split_weights, sample)[1]
    means = (high + low / _LIMB) / _LIMB / counts * maxima
    return lambda block: weights(block) / means[get_group_indices(block)]


def _get_groups(block: Block) -> Array:
    return block[GROUP] if GROUP in block else np.zeros(block.row_count, int)


def _reduce_by_group(
    operation: np.ufunc, function: BlockFunction, sample: Sample
) -> tuple[Array, Array]:
    """The groups (G,), and the reduction (..., G) of `function` (..., n) over each."""

    def reduce_runs(groups: Array, values: Array) -> tuple[Array, Array]:
        starts = find_run_starts(groups)
        return groups[starts], operation.reduceat(values, starts, axis=-1)

    parts = sample.map_blocks(lambda block: reduce_runs(_get_groups(block), function(block)))
    groups, values = zip(*parts, strict=True)
    return reduce_runs(np.concatenate(groups), np.concatenate(values, axis=-1))
