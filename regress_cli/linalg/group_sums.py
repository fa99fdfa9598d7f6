"""Sums of variables by group code, accumulated block by block."""

import numpy as np

from regress_cli.arrays import Array, find_run_starts

type PartialSums = tuple[Array, Array]  # codes (m,) and their sums (k, m)

_MAX_BUFFERED_CELLS = 2**21


def reduce_block(variables: Array, codes: Array) -> PartialSums:
    """Partial sums of `variables` (k, n) by `codes` (n,).

    The block is returned unreduced unless reduction is cheap: few levels, or long runs of a code.
    """
    codes = codes.astype(np.intp)
    level_count = int(codes.max()) + 1
    if 8 * np.count_nonzero(codes[1:] != codes[:-1]) < len(codes):
        starts = find_run_starts(codes)
        return codes[starts], np.add.reduceat(variables, starts, axis=1)
    if 2 * level_count < len(codes):
        present = np.flatnonzero(np.bincount(codes))
        return present, np.array([np.bincount(codes, values)[present] for values in variables])
    return codes, variables


class GroupSums:
    """Buffers partial sums, then adds one variable at a time so that its sums stay in cache."""

    def __init__(self) -> None:
        self._sums, self._is_present = np.zeros((0, 0)), np.zeros(0, bool)
        self._buffer: list[PartialSums] = []
        self._buffered_cells = 0

    def add_partial_sums(self, part: PartialSums) -> None:
        self._buffer.append(part)
        self._buffered_cells += part[1].size
        if self._buffered_cells > max(_MAX_BUFFERED_CELLS, self._sums.size):
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        parts, self._buffer, self._buffered_cells = self._buffer, [], 0
        if not parts:
            return
        level_count = max(int(codes.max()) for codes, _ in parts) + 1
        capacity = len(self._is_present)
        if level_count > capacity:
            sums = np.zeros((len(parts[0][1]), max(level_count, capacity + capacity // 2)))
            sums[: len(self._sums), :capacity] = self._sums
            self._sums = sums
            self._is_present = np.append(self._is_present, np.zeros(len(sums.T) - capacity, bool))
        codes = np.concatenate([codes for codes, _ in parts])
        self._is_present[codes] = True
        for index, total in enumerate(self._sums):
            values = np.concatenate([variables[index] for _, variables in parts])
            total[:level_count] += np.bincount(codes, values)

    def get_codes(self) -> Array:
        """The codes that occurred, in ascending order."""
        self._flush_buffer()
        return np.flatnonzero(self._is_present)

    def get_sums(self) -> Array:
        """Sums (k, m), with one column for each code of `get_codes`."""
        self._flush_buffer()
        return self._sums if self._is_present.all() else self._sums[:, self._is_present]
