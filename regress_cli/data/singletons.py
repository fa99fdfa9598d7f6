"""Rows that absorbed effects would fit exactly."""

from collections.abc import Sequence

import numpy as np

from regress_cli.arrays import Array, combine_codes
from regress_cli.data.dataset import RowLocator
from regress_cli.data.filters import FilteredSample, RowFilter, filter_rows
from regress_cli.data.sample import BlockFunction, ColumnKey


def drop_singletons(
    filtered: FilteredSample,
    effects: Sequence[Sequence[ColumnKey]],
    frequency: BlockFunction | None,
    locate_row: RowLocator,
) -> FilteredSample:
    """Drop rows that are alone in a level of an effect, until none is (Correia, 2015)."""
    if not effects or not filtered.sample.row_count:
        return filtered
    all_rows = filtered.sample.read_all()
    counts = None if frequency is None else frequency(all_rows)
    codes = [combine_codes([all_rows[key] for key in effect])[0] for effect in effects]
    sizes = [np.bincount(code, counts) for code in codes]
    if not any((size == 1).any() for size in sizes):
        return filtered
    keep, index_sums = np.ones(all_rows.row_count, bool), [_RowIndexSums(code) for code in codes]
    singletons = [np.flatnonzero(size == 1) for size in sizes]
    while any(map(len, singletons)):
        pairs = zip(index_sums, singletons, strict=True)
        rows = np.unique(np.concatenate([sums.get_single_rows(levels) for sums, levels in pairs]))
        keep[rows] = False
        for index, (code, size) in enumerate(zip(codes, sizes, strict=True)):
            np.subtract.at(size, code[rows], 1)
            index_sums[index].remove_rows(rows)
            changed = np.unique(code[rows])
            singletons[index] = changed[size[changed] == 1]
    row_filter = RowFilter("singleton", "", lambda block: keep[block.span])
    return filter_rows(filtered, [row_filter], locate_row)


class _RowIndexSums:
    """The sum of each level's row indices, which is the row's index once only one remains."""

    def __init__(self, codes: Array) -> None:
        self._codes = codes
        self._sums = np.zeros(codes.max() + 1, np.int64)
        np.add.at(self._sums, codes, np.arange(len(codes)))

    def get_single_rows(self, levels: Array) -> Array:
        return np.asarray(self._sums[levels])

    def remove_rows(self, rows: Array) -> None:
        np.subtract.at(self._sums, self._codes[rows], rows)
