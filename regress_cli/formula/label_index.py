"""Matching a design's levels to a column's labels, at a cost that suits one call per group."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from regress_cli.arrays import Array


class LabelIndex:
    """The codes of the labels in `text`, by their normalized spelling."""

    def __init__(self, text: pl.Series, normalize: Callable[[pl.Series], pl.Series]) -> None:
        self.text, self._normalize = text, normalize
        spellings = normalize(text).to_list()
        self._spellings: dict[str, str] = dict(zip(text.to_list(), spellings, strict=True))
        self._codes: defaultdict[str, list[int]] = defaultdict(list)
        for code, spelling in enumerate(spellings):
            self._codes[spelling].append(code)

    def build_lookup(self, levels: Sequence[str]) -> Array:
        """Each code's index in `levels`, or -1, with a last -1 for the code of a missing value."""
        if unseen := [level for level in levels if level not in self._spellings]:
            self._spellings.update(zip(unseen, self._normalize(pl.Series(unseen)), strict=True))
        lookup = np.full(len(self.text) + 1, -1, np.int32)
        for index, level in enumerate(levels):
            lookup[self._codes[self._spellings[level]]] = index
        return lookup
