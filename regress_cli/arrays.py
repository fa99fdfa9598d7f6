"""The array type, and operations on runs and integer codes.

A block of data has shape (variables, observations), so that each variable is contiguous.
"""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]
_SCAN_LENGTH = 2**19


def find_run_starts(*keys: Array) -> Array:
    """Return the first index of each run of equal rows. Each of `keys` has shape (rows,)."""
    is_start = np.zeros(len(keys[0]), bool)
    is_start[:1] = True
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(is_start)


def compute_run_lengths(starts: Array, size: int) -> Array:
    """Return the length of each run, shape (runs,), where `size` is the total row count."""
    return np.diff(starts, append=size)


def compute_run_offsets(starts: Array, size: int) -> Array:
    """Return each row's offset within its run, shape (size,)."""
    return np.asarray(np.arange(size) - np.repeat(starts, compute_run_lengths(starts, size)))


def renumber_codes(values: Array) -> tuple[Array, int]:
    """Return dense order-preserving codes for non-negative `values`, and the distinct count."""
    code_limit = int(values.max(initial=-1)) + 1
    if code_limit > 4 * len(values) + 1024:
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.astype(np.int32), len(distinct)
    seen = np.zeros(code_limit, bool)
    for start in range(0, len(values), _SCAN_LENGTH):  # every value often occurs early
        seen[values[start : start + _SCAN_LENGTH].astype(np.intp)] = True
        if seen.all():
            break
    if seen.all():
        return values.astype(np.int32, copy=False), code_limit
    return (np.cumsum(seen, dtype=np.int32) - 1).take(values), int(seen.sum())


def combine_codes(keys: list[Array]) -> tuple[Array, int]:
    """Return dense codes for the combinations of `keys`, in sorted order, and their count."""
    codes, count = renumber_codes(keys[0])
    for key in keys[1:]:
        codes, count = renumber_codes(codes.astype(np.int64) * (int(key.max(initial=0)) + 1) + key)
    return codes, count
