"""CSV at full precision. Text that a spreadsheet would evaluate gets a leading apostrophe."""

from collections.abc import Sequence
from itertools import batched
from typing import IO

import polars as pl

from regress_cli.io.verbatim import VERBATIM_COLUMN
from regress_cli.output.cells import encode_csv, escape_control_characters
from regress_cli.parallel import map_in_order
from regress_cli.results.table_stream import TableStream

_FORMULA_START = r"^\s*[-+=@]"
# Placeholders such as "-", "--" and "+/-" have no operand, so nothing in them can be evaluated.
_PLACEHOLDER = r"^[-+=@\s./*?_]*$"
_NUMBER = (
    r"^\s*[-+]\s*\p{Sc}?\s*"
    r"((\d[\d.,'’\p{Zs}]*|[.,]\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))"
    r"\s*[%\p{Sc}]?\s*$"
)
# A prefilter for cells joined with the delimiter {0}. Plain numbers, like -1.5e-07, do not match.
_CANDIDATE_TEMPLATE = (
    r"(?:^|{0})\s*(?:[=@]|[-+](?:[0-9.]*[^0-9.eE{0}]|(?:\.[0-9.]*)?[eE]"
    r"|[0-9.]+[eE](?:$|[^-+]|[-+](?:$|[^0-9]|[0-9]+[^0-9{0}]))))"
)
_COLUMN_CANDIDATE, _LINE_CANDIDATE = map(_CANDIDATE_TEMPLATE.format, (r"\x00", ","))
_EMPTY = pl.Series([""])
_MIN_BATCH_CELLS = 2**12  # short columns are checked together, since each polars call has a cost


def _protect_formulas(cells: pl.Series) -> pl.Series:
    is_inert = cells.str.contains(_PLACEHOLDER) | cells.str.contains(_NUMBER)
    is_formula = cells.str.contains(_FORMULA_START) & ~is_inert
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells)


def _protect_columns(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The protected text `columns`, or none if no cell can be a formula."""
    delimited = pl.concat([_EMPTY, *columns, _EMPTY])
    if not delimited.str.join("\0").str.contains(_COLUMN_CANDIDATE).item():
        return []
    protected, height = _protect_formulas(delimited), len(columns[0])
    return [protected.slice(1 + i * height, height).alias(c.name) for i, c in enumerate(columns)]


def _encode_rows(frame: pl.DataFrame) -> memoryview:
    if VERBATIM_COLUMN in frame:
        return encode_csv(frame, "never")
    text_columns = (cells for cells in frame if cells.dtype == pl.String)
    batches = batched(text_columns, 1 + _MIN_BATCH_CELLS // max(frame.height, 1), strict=False)
    protected = {cells.name: cells for batch in batches for cells in _protect_columns(batch)}
    if protected:
        frame = pl.DataFrame([protected.get(cells.name, cells) for cells in frame])
    return encode_csv(frame, "necessary")


def _encode_rows_for_terminal(frame: pl.DataFrame) -> memoryview:
    escape = escape_control_characters.escape_column
    return _encode_rows(pl.DataFrame([escape(c) if c.dtype == pl.String else c for c in frame]))


def write_table(out: IO[bytes], stream: TableStream, to_terminal: bool) -> None:
    """Writes the header and rows; with `to_terminal`, control characters are escaped."""
    encode = _encode_rows_for_terminal if to_terminal else _encode_rows
    header_row = pl.Series([name or None for name in stream.headers], dtype=pl.String)
    out.write(encode(header_row.to_frame().transpose()))
    parts = stream.parts
    if stream.read_verbatim_parts and not to_terminal:
        parts = stream.read_verbatim_parts(_LINE_CANDIDATE)
    for encoded in map_in_order(encode, parts):
        out.write(encoded)
