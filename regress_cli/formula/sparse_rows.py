"""A design matrix that is mostly dummies, as a sparse array."""

from typing import Any

import numpy as np
from msgspec.structs import replace
lazy from scipy import sparse

from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.formula.design_matrix import Design, Subterm

_MIN_CELLS = 2**24  # a smaller design is factored faster than scipy.sparse is imported
_MIN_WIDTH_PER_NONZERO = 20  # a sparse product costs far more per value than a dense one


def _get_main_effect_coding(subterm: Subterm) -> Array | None:
    """The coding (columns, levels) of a subterm that is one categorical factor."""
    coding = subterm.codings[0] if len(subterm.codings) == 1 else None
    return None if coding is None else coding[:, :-1]


def _count_nonzeros(design: Design) -> int:
    """The mean number of values that a sparse array would store per observation."""
    count = design.width
    for coding in map(_get_main_effect_coding, design.subterms):
        if coding is not None:
            count += -(-int(np.count_nonzero(coding)) // coding.shape[1]) - len(coding)
    return count


class SparseRows:
    """A BlockFunction for `design.build_rows` that can also build a sparse array.

    Every level must be known, as it is in the sample that `design` was fitted to.
    """

    def __init__(self, design: Design) -> None:
        self._design, self.nonzero_count = design, _count_nonzeros(design)
        codings = map(_get_main_effect_coding, design.subterms)
        self._codings = [None if each is None else sparse.csc_array(each) for each in codings]

    def __call__(self, block: Block) -> Array:
        return self._design.build_rows(block)

    def build_sparse_rows(self, block: Block) -> Any:
        """The design matrix (width, rows) of `block`, as a CSR array."""
        design, parts = self._design, []
        for subterm, coding in zip(design.subterms, self._codings, strict=True):
            if coding is None:
                part = replace(design, subterms=(subterm,), names=subterm.names, response=None)
                parts.append(_compress_rows(part.build_rows(block)))
            else:
                parts.append(coding[:, subterm.factors[0].evaluate(block)].tocsr())
        if design.response:
            parts.append(
                _compress_rows(np.broadcast_to(design.response(block), (1, block.row_count)))
            )
        return sparse.vstack(parts, format="csr")


def _compress_rows(rows: Array) -> Any:
    """Stores every value, which is faster than scipy's search for the nonzero ones."""
    width, row_count = rows.shape
    indices, offsets = np.tile(np.arange(row_count), width), np.arange(width + 1) * row_count
    return sparse.csr_array((rows.flatten(), indices, offsets), shape=rows.shape, dtype=float)


def select_row_builder(design: Design, row_count: int) -> BlockFunction:
    """`SparseRows` if `design` is large and sparse enough to gain, else `design.build_rows`."""
    is_large = design.width * row_count >= _MIN_CELLS
    if is_large and _MIN_WIDTH_PER_NONZERO * _count_nonzeros(design) <= design.width:
        return SparseRows(design)
    return design.build_rows
