"""JSON: an object per result, or per row of a table."""

import io
from collections.abc import Buffer, Sequence
from typing import IO

import msgspec
import polars as pl

from regress_cli.headers import make_names_unique
from regress_cli.io.typed import encode_json_cells
from regress_cli.output.cells import encode_csv, peek_numeric_columns
from regress_cli.output.characters import SURROGATE_ESCAPES, UNPRINTABLE_CODE_POINTS
from regress_cli.parallel import map_in_order
from regress_cli.results.table_stream import TableStream
from regress_cli.schema import ComparisonRecord, FailureRecord, ResultRecord

# At most 15 digits before the point: a longer identifier would lose digits as a float.
_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
# The encoders escape only what JSON requires: code points below 0x20.
_TERMINAL_ESCAPES = {code: f"\\u{code:04x}" for code in UNPRINTABLE_CODE_POINTS if code >= 0x20}


def _escape_for_terminal(encoded: Buffer) -> bytes:
    return str(encoded, "utf-8").translate(_TERMINAL_ESCAPES).encode()


def _escape_surrogates(value: object) -> object:
    match value:
        case str():
            return value.translate(SURROGATE_ESCAPES)
        case list() | tuple():
            return [_escape_surrogates(item) for item in value]
        case dict():
            return {_escape_surrogates(k): _escape_surrogates(v) for k, v in value.items()}
    return value


def write_records(
    out: IO[bytes],
    records: Sequence[ResultRecord | FailureRecord | ComparisonRecord],
    to_terminal: bool,
) -> None:
    """Writes one line per record; with `to_terminal`, control characters are escaped."""
    for record in records:
        try:
            encoded = msgspec.json.encode(record)
        except UnicodeEncodeError:  # a message quotes a file name that is not UTF-8
            encoded = msgspec.json.encode(_escape_surrogates(msgspec.to_builtins(record)))
        out.write(_escape_for_terminal(encoded) if to_terminal else encoded)
        out.write(b"\n")


def write_table(out: IO[bytes], stream: TableStream, to_terminal: bool) -> None:
    """Writes one line per row. Input cells keep their text, unquoted if it is a JSON number."""
    numeric, parts = peek_numeric_columns(stream)
    keys = make_names_unique(stream.headers)

    def encode_rows(frame: pl.DataFrame) -> memoryview:
        if not stream.input_column_count:
            buffer = io.BytesIO()
            pl.DataFrame(dict(zip(keys, frame, strict=True))).write_ndjson(buffer)
            return buffer.getbuffer()
        pieces = []
        for index, (key, cells) in enumerate(zip(keys, frame, strict=True)):
            prefix = ("," if index else "{") + msgspec.json.encode(key).decode() + ":"
            values = _encode_values(cells, numeric[index]).fill_null("null")
            pieces += [pl.lit(prefix), pl.lit(values)]
        return encode_csv(frame.select(pl.concat_str([*pieces, pl.lit("}")])), "never")

    for text in map_in_order(encode_rows, parts):
        out.write(_escape_for_terminal(text) if to_terminal else text)


def _encode_values(cells: pl.Series, is_numeric: bool) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.set(cells.is_infinite(), None).cast(pl.String)
    if is_numeric:  # one search of the joined column is much faster than one per cell
        joined = cells.str.join(" ")
        if joined.str.contains(f"^{_NUMBER}(?: {_NUMBER})*$").item() and (
            joined.item().count(" ") == cells.count() - 1
        ):
            return cells
    is_number = cells.str.contains(f"^{_NUMBER}$") if is_numeric else None
    text = encode_json_cells(cells)
    return text if is_number is None else cells.zip_with(is_number.fill_null(False), text)
