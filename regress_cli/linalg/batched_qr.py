"""Many small triangular factors at once, stacked along the last axis: updates, inverses, rank."""

import numpy as np

from regress_cli.arrays import Array

# A column is collinear when its remainder is this small beside the terms that cancelled.
# Rounding to 15 digits leaves 1e-15; the hardest NIST problem, of full rank, leaves 1e-10.
COLLINEARITY_TOLERANCE = 1e-12
_MIN_PIVOT = 1e-140  # squares of anything smaller lose digits to underflow
_MAX_SCALE = 1e300  # stands for infinity, whose product with zero is undefined
_MIN_DECAY_CANCELLATION = 30.0  # less than this costs few digits, however small the weights


def add_row(factors: Array, row: Array, start: int = 0) -> None:
    """Adds a row (k, B) to each factor (k, k, B) by Givens rotations, overwriting both.

    `row` is zero before `start`. Golub and Van Loan (2013), section 6.5.3.
    """
    last = len(row) - 1
    for index in range(start, last + 1):
        pivot, entry = factors[index, index], row[index]
        length = pivot * pivot
        length += entry * entry
        np.sqrt(length, out=length)
        if index < last:
            is_zero = length < _MIN_PIVOT
            if is_zero.any():
                cosine, sine = pivot / (length + is_zero) + is_zero, entry / (length + is_zero)
            else:
                cosine, sine = pivot / length, entry / length
            upper, lower = factors[index, index + 1 :], row[index + 1 :]
            rotated = sine * upper
            upper *= cosine
            upper += sine * lower
            lower *= cosine
            lower -= rotated
        pivot[...] = length


def add_factors(factors: Array, others: Array) -> None:
    """Merges `others` (k, k, B) into `factors` (k, k, B), overwriting both."""
    for index in range(len(others)):
        add_row(factors, others[index], index)


def invert_with_rank(
    factors: Array, scales: Array, decay_factors: Array | None = None
) -> tuple[Array, Array, Array]:
    """Inverts the first k columns of each factor (w, w, B), omitting the later of collinear ones.

    `scales` (k, B) are the norms that each column's rounding errors are relative to.
    `decay_factors` are those of the rows weighted twice by decay. Omitted columns are eliminated
    from `factors` in place. Returns the inverses (k, k, B), whether each column is kept (k, B),
    and the largest cancellation in a kept column (B,), which bounds the loss of accuracy.
    """
    (size, batch_size), scales = scales.shape, np.minimum(scales, _MAX_SCALE)
    inverses = np.zeros((size, size, batch_size))
    is_kept, condition = np.ones((size, batch_size), bool), np.zeros(batch_size)
    for index, end in enumerate(range(1, size + 1)):
        column = inverses[:end, index]
        column[:index] = -np.einsum("ijb,jb->ib", inverses[:index, :index], factors[:index, index])
        column[index] = 1
        column /= factors[index, index]
        cancellation = (np.abs(column) * scales[:end]).sum(axis=0)
        if decay_factors is not None and index < len(decay_factors):
            # A direction that only old rows identify is lost sooner in the rounding of new ones.
            weak = np.flatnonzero(cancellation > _MIN_DECAY_CANCELLATION)
            decayed = np.einsum("ijb,jb->ib", decay_factors[:end, :end, weak], column[:, weak])
            cancellation[weak] /= np.sqrt(np.square(decayed).sum(axis=0))
        if len(omitted := np.flatnonzero(~(cancellation < 1 / COLLINEARITY_TOLERANCE))):
            # This column's row holds part of the later columns, which is merged back into them.
            later = factors[end:, end:, omitted]
            add_row(later, factors[index, end:][:, omitted])
            factors[end:, end:, omitted], factors[index, :, omitted] = later, 0
            column[:, omitted], is_kept[index, omitted], cancellation[omitted] = 0, False, 0
        condition = np.maximum(condition, cancellation)
    return inverses, is_kept, condition
