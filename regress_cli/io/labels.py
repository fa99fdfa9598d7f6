"""Columns of labels: coded as they are read, and recoded once `label_rules.py` has run."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import MISSING_CODE, Labels
from regress_cli.io.typed import convert_to_text
from regress_cli.parallel import map_in_order

# A small integer is its own raw code, which is much faster than hashing its text.
# Other labels count down from below MISSING_CODE.
_DIRECT_CODE_LIMIT = 2**23


class CategoryEncoding(Struct, frozen=True):
    labels: Labels
    raw_text: pl.Series
    codes: Array  # of each raw text


class LabelColumn:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._categories = pl.Categories.random()
        # polars frees categories that no Series references.
        self._anchor = pl.Series([], dtype=pl.Categorical(self._categories))
        self._raw_codes = Column(storage)
        self._codes, self._text = np.empty(0, int), pl.Series(dtype=pl.String)

    def convert(self, cells: pl.Series) -> Array:
        text = convert_to_text(cells)
        if parse_small_integers(text.head(50)) is not None:
            integers = parse_small_integers(text)
            if integers is not None:
                return integers.fill_null(MISSING_CODE).to_numpy()
        hashed = text.cast(self._anchor.dtype).to_physical().cast(pl.Int32)
        return (MISSING_CODE - 1 - hashed).fill_null(MISSING_CODE).to_numpy()

    def append(self, raw_codes: Array) -> None:
        self._raw_codes.append(raw_codes)

    def count_values(self) -> pl.DataFrame:
        """Return each distinct raw `text` with its `count`."""
        hashed = self._categories.to_series()
        min_code = MISSING_CODE - len(hashed)
        max_code = max((int(piece.max()) for piece in self._raw_codes.iter_chunks()), default=0)
        counts = np.zeros(max(max_code, 0) + 1 - min_code, np.int64)
        for piece_counts in map_in_order(
            lambda piece: np.bincount(piece - min_code), self._raw_codes.iter_chunks()
        ):
            counts[: len(piece_counts)] += piece_counts
        counts[MISSING_CODE - min_code] = 0
        self._codes = np.flatnonzero(counts) + min_code
        is_direct = self._codes >= 0
        hashed = hashed.gather(MISSING_CODE - 1 - self._codes[~is_direct])
        self._text = pl.concat(
            [hashed.alias(""), pl.Series(self._codes[is_direct]).cast(pl.String)]
        )
        return pl.DataFrame({"text": self._text, "count": counts[self._codes - min_code]})

    def find_first_row(self, texts: list[str]) -> tuple[int, str] | None:
        target_codes = self._codes[self._text.is_in(texts).to_numpy()]
        row_offset = 0
        for piece in self._raw_codes.iter_chunks():
            if len(rows := np.flatnonzero(np.isin(piece, target_codes))):
                text = self._text[int(np.searchsorted(self._codes, piece[rows[0]]))]
                return row_offset + int(rows[0]), text
            row_offset += len(piece)
        return None

    def iter_text(self) -> Iterator[pl.Series]:
        """Yield the raw text of each chunk. `count_values` must have been called."""
        text = self._text.clone().extend_constant(None, 1)
        for piece in self._raw_codes.iter_chunks():
            indexes = np.searchsorted(self._codes, piece)
            yield text.gather(np.where(piece == MISSING_CODE, len(self._codes), indexes))

    def recode(self, encoding: CategoryEncoding) -> Column:
        codes = encoding.codes
        if not self._text.equals(encoding.raw_text):
            code_table = pl.DataFrame({"text": encoding.raw_text, "code": codes}).unique("text")
            codes = self._text.replace_strict(code_table["text"], code_table["code"]).to_numpy()
        min_code, max_code = self._codes.min(initial=MISSING_CODE), self._codes.max(initial=0)
        # Negative raw codes index from the end.
        lookup = np.full(max_code + 1 - min_code, MISSING_CODE, np.int32)
        lookup[self._codes] = codes
        raw, self._raw_codes = self._raw_codes, Column(self._storage)
        return Column(self._storage, map_in_order(lookup.take, raw.iter_chunks()))


def parse_small_integers(text: pl.Series) -> pl.Series | None:
    """Return the integers if all are in canonical form, else None: 007 and +7 differ from 7."""
    integers = text.cast(pl.Int32, strict=False)
    if integers.null_count() > text.null_count():
        return None
    values = integers.fill_null(0).to_numpy()
    if len(values) and not 0 <= values.min() <= values.max() < _DIRECT_CODE_LIMIT:
        return None
    digit_count = len(values) - text.null_count()
    digit_count += sum(int(np.count_nonzero(values >= 10**power)) for power in range(1, 7))
    return integers if digit_count == text.str.len_bytes().sum() else None
