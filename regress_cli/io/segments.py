"""A numeric column reduced to sums over segments of rows, which is all that `totals.py` needs.

Segments of adjacent row ranges concatenate, so workers can summarize the parts of a file.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array

_SAMPLE_SIZE = 200
_MAX_DECIMALS = 12


class Segments(Struct, frozen=True):
    sizes: Array  # in rows
    moments: Array  # of each segment's finite values: their count, sum and sum of squares
    sample: Array  # the first nonzero finite values

    def get_bounds(self) -> Array:
        return np.concatenate(([0], np.cumsum(self.sizes)))


def summarize_column(pieces: Iterable[Array], isolated_rows: Array) -> Segments:
    """Each of `isolated_rows`, which is sorted, becomes a segment of its own."""
    boundaries = np.union1d(isolated_rows, isolated_rows + 1)
    summaries, start = [], 0
    for values in pieces:
        stop = start + len(values)
        inner = boundaries[
            np.searchsorted(boundaries, start, "right") : np.searchsorted(boundaries, stop)
        ]
        summaries.append(_summarize_piece(values, np.concatenate(([0], inner - start))))
        start = stop
    return concatenate_segments(summaries)


def _summarize_piece(values: Array, starts: Array) -> Segments:
    counts = sizes = np.diff(starts, append=len(values))
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(values, starts)
        if not np.isfinite(sums).all():
            is_finite = np.isfinite(values)
            values = np.where(is_finite, values, 0)
            counts, sums = np.add.reduceat(is_finite, starts), np.add.reduceat(values, starts)
        squares = np.add.reduceat(values * values, starts)
    head = values[: 50 * _SAMPLE_SIZE]
    return Segments(sizes, np.array([counts, sums, squares]), head[head != 0][:_SAMPLE_SIZE])


def concatenate_segments(parts: Sequence[Segments]) -> Segments:
    return Segments(
        np.concatenate([part.sizes for part in parts]),
        np.concatenate([part.moments for part in parts], axis=1),
        np.concatenate([part.sample for part in parts])[:_SAMPLE_SIZE],
    )


def get_last_digit_units(values: Array) -> Array:
    """0.01 for 3.25, and 1 for 300. It depends on the value alone, and so not on the format."""
    units = np.zeros(values.shape)
    for decimals in range(_MAX_DECIMALS, -1, -1):
        units[np.abs(np.round(values, decimals) - values) <= 1e-14 * np.abs(values)] = 0.1**decimals
    return units
