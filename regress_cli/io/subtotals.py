"""Finding the cells that say total, mean or the like, in used and unused columns.

Each format passes its text to `find_total_labels`. `totals.py` then tests the rows' numbers.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.io.chunk import Chunk
from regress_cli.io.csv.structure import RecordLayout

# A table with totals or subtotals has one near its start or its end, so columnar formats
# read an unused column in full only if it has a label within this many rows of either.
EDGE_ROWS = 5_000
TOTAL_LABEL_PATTERN = (
    r"(?i-u:\b(?:(?:sub|grand)?total[se]?|totaal|sum(?:s|a|ma|me)?|somme|(?:ins)?gesamt"
    r"|means?|averages?|avg|(?:over)?all)\b)"
)
# Every match of TOTAL_LABEL_PATTERN has one of these letters, and one of these endings. A pattern
# that starts with literals is searched four times as fast.
_REQUIRED_LETTERS = b"lmvLMV"
_REQUIRED_ENDING = (
    r"(?i-u:(?:totaa?l[se]?|sum(?:s|a|ma|me)?|somme|gesamt|means?|averages?|avg|all)\b)"
)
# A label ends at any common delimiter, so that it is the same in a line as in a cell.
_LABEL = rf'[^,;|\t\r\n"]*{TOTAL_LABEL_PATTERN}[^,;|\t\r\n"]*'
_MIN_CONSTANT_ROWS = 100


def has_total_label(cells: pl.Series) -> bool:
    return cells.cast(pl.String).str.contains(TOTAL_LABEL_PATTERN).any()


def find_total_labels(columns: Iterable[pl.Series], row_count: int) -> pl.DataFrame | None:
    """The `row` and the hashed `label` of each match in `columns`, which hold cells or lines."""
    frames = []
    for cells in columns:
        text = cells.cast(pl.String)
        rows = text.str.contains(TOTAL_LABEL_PATTERN).arg_true()
        if len(rows):
            labels = text.gather(rows).str.extract_all(_LABEL)
            frames.append(pl.DataFrame({"row": rows.cast(pl.Int64), "label": labels}))
    if not frames:
        return None
    label = pl.col("label").str.strip_chars().str.to_lowercase().hash()
    matches = pl.concat(frames).explode("label").with_columns(label)
    return drop_constant_labels(matches, max(row_count, 2 * _MIN_CONSTANT_ROWS))


def drop_constant_labels(matches: pl.DataFrame, row_count: int) -> pl.DataFrame:
    """Drop labels that occur on most rows, such as "Population, total": they are not totals."""
    return matches.unique().filter(2 * pl.len().over("label") <= row_count)


def _may_have_total_label(text: bytes) -> bool:
    """Excludes most blocks at a fraction of the cost of decoding and searching them."""
    data = np.frombuffer(text, np.uint8)
    max_byte = data.max(initial=0)
    if not any(letter <= max_byte and letter in text for letter in _REQUIRED_LETTERS):
        return False
    ascii_text = text if max_byte < 128 else data.clip(max=127).tobytes()
    return bool(pl.Series([ascii_text]).cast(pl.String).str.contains(_REQUIRED_ENDING).item())


def split_candidate_lines(text: bytes, pattern: str = TOTAL_LABEL_PATTERN) -> pl.Series | None:
    """The lines of `text`, null unless they match `pattern`; or None if no line does."""
    if not _may_have_total_label(text):
        return None
    block = pl.Series([text.decode(errors="replace")])
    if not block.str.contains(pattern).item():
        return None
    lines = block.str.split("\n").explode()
    return lines.set(~lines.str.contains(pattern), None)


def mark_total_labels(
    chunk: Chunk, layout: RecordLayout, rows: Array, text: bytes, delimiter: str
) -> None:
    """`rows` are the records of `layout` that the chunk holds; `text` has at least their bytes."""
    lines = split_candidate_lines(layout.text)
    if lines is None:
        return
    matches = find_total_labels([lines.str.replace_all(delimiter, ",", literal=True)], len(rows))
    assert matches is not None
    line_starts = np.flatnonzero(np.frombuffer(b"\n" + layout.text, np.uint8) == ord("\n"))
    records = np.searchsorted(layout.bounds, line_starts[matches["row"].to_numpy()], "right") - 1
    in_chunk = matches.with_columns(row=np.searchsorted(rows, records))
    chunk.total_labels = in_chunk.filter(np.isin(records, rows))
