"""JSON Lines: one object per line, its keys the columns."""

import io
import re
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import polars as pl

from regress_cli import limits
from regress_cli.errors import DataError, UnknownColumnError
from regress_cli.headers import Headers
from regress_cli.io.chunk import Chunk, ColumnSelection, HeaderCheck
from regress_cli.io.csv.block_parser import ByteBlock
from regress_cli.io.csv.fields import BOM, LINE_TOO_LONG_MESSAGE
from regress_cli.io.csv.reader import read_blocks
from regress_cli.io.csv.structure import LineError
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source, Stream, transcode_stream
from regress_cli.io.subtotals import TOTAL_LABEL_PATTERN, find_total_labels, split_candidate_lines
from regress_cli.io.typed import PREVIEW_ROWS, preview_columns
from regress_cli.parallel import map_in_order

_OBJECT_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NON_FINITE = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\\n]|\\.)*+"?|NaN|-?Infinity')
_KEY = r'"(?:[^"\\]|\\.)*"\s*:'
_TOTAL_IN_VALUE = rf'{TOTAL_LABEL_PATTERN}(?:[^"\\\n]|\\.)*"\s*[,}}]'
_ERROR_HINT = "JSON Lines has one whole object on each line, as `jq -c '.[]'` makes of an array"


class JsonLinesReader:
    is_european = False

    def __init__(self, source: Source, stream: Stream, encoding: str | None) -> None:
        """The columns are the keys in the first MiB, until `read_all_keys` is called."""
        self._source, self._encoding, self.location_prefix = (
            source,
            encoding,
            f"{stream.name}, line",
        )
        self._stream = stream = self._decode_stream(stream)
        head = stream.peek(2**20)
        head = head if b"\n" in head else stream.peek(limits.MAX_LINE_BYTES + 1)
        if b"\n" not in head and len(head) > limits.MAX_LINE_BYTES:
            raise DataError(f"{self.location_prefix} 1: {LINE_TOO_LONG_MESSAGE}")
        lines = _normalize_json(head).split(b"\n")
        complete_lines = lines if len(stream.peek(len(head) + 1)) == len(head) else lines[:-1]
        try:
            self.set_keys(
                list({key: None for record in _decode_objects(complete_lines) for key in record})
            )
        except LineError as error:
            raise error.to_data_error(self.location_prefix, 1) from None
        self._first_lines = b"\n".join(complete_lines[:PREVIEW_ROWS]) + b"\n"

    def _decode_stream(self, stream: Stream) -> Stream:
        stream = transcode_stream(stream, self._encoding) if self._encoding else stream
        if stream.peek(3) == BOM:
            stream.read(3)
        return stream

    def set_keys(self, keys: list[str]) -> None:
        self._names, self.headers = keys, Headers(keys)

    def read_all_keys(self) -> list[str]:
        """Reads the whole source and reopens it, so a pipe must have `Source.is_replayable`."""
        keys: dict[str, msgspec.Raw] = {}
        line = 1
        for block in read_blocks(self._stream):
            lines = _normalize_json(b"".join(block.parts)).split(b"\n")
            try:
                for record in _decode_objects(lines):
                    keys |= record
            except LineError as error:
                raise error.to_data_error(self.location_prefix, line) from None
            line += len(lines) - 1
        self._stream = self._decode_stream(self._source.open())
        self.set_keys(list(keys))
        return self._names

    def read_chunks[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value]
    ) -> Iterator[tuple[Chunk, Value]]:
        def parse_block(block: ByteBlock) -> tuple[Chunk, Value, int] | LineError:
            text = _normalize_json(b"".join(block.parts))
            if not text.endswith(b"\n"):
                return LineError(0, LINE_TOO_LONG_MESSAGE)
            try:
                frame = self._parse_frame(text, list(selection) or [0])
            except LineError as error:
                return error
            chunk = Chunk(dict(zip(selection, frame, strict=False)), frame.height)
            lines = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            if lines != frame.height:
                chunk.line_offsets = np.flatnonzero([bool(t.strip()) for t in text.split(b"\n")])
                if len(chunk.line_offsets) != frame.height:
                    return LineError(
                        0, f"objects and lines do not pair up from here; {_ERROR_HINT}"
                    )
            if (candidates := split_candidate_lines(text, _TOTAL_IN_VALUE)) is not None:
                rows = candidates if chunk.line_offsets is None else candidates[chunk.line_offsets]
                values = rows.str.replace_all(_KEY, "")
                chunk.total_labels = find_total_labels([values], chunk.row_count)
            return chunk, convert(chunk), int(lines)

        line = 1
        for parsed in map_in_order(parse_block, read_blocks(self._stream)):
            if isinstance(parsed, LineError):
                raise parsed.to_data_error(self.location_prefix, line)
            chunk, value, lines = parsed
            chunk.first_line, line = line, line + lines
            yield chunk, value

    def read_preview(self) -> list[list[str]]:
        return preview_columns(self._parse_frame(self._first_lines, list(range(len(self._names)))))

    def _parse_frame(self, text: bytes, indexes: list[int]) -> pl.DataFrame:
        # As text, long identifiers keep their digits and non-numeric values are detected.
        schema = {self._names[index]: pl.String for index in indexes}
        # polars would take a name such as ^x.*$ for a regex.
        safe_names = [str(index) for index in indexes]
        if text.isspace():
            return pl.DataFrame(schema=dict.fromkeys(safe_names, pl.String))
        try:
            scan = pl.scan_ndjson(io.BytesIO(text), schema=schema)
            return scan.rename(dict(zip(schema, safe_names, strict=True))).collect()
        except pl.exceptions.PolarsError as error:
            _decode_objects(text.split(b"\n"))
            raise LineError(0, f"unreadable JSON from here on ({error})") from None


def _normalize_json(text: bytes) -> bytes:
    """Replace the bare NaN and Infinity that Python writes, and invalid UTF-8 with U+FFFD."""
    has_bare_nan = b"N" in text and text.count(b"NaN") > text.count(b'NaN"')  # fast pretest
    if has_bare_nan or (b"I" in text and b"Infinity" in text):
        text = _STRING_OR_NON_FINITE.sub(
            lambda decoded: _NON_FINITE.get(decoded[0], decoded[0]), text
        )
    return text if text.isascii() else text.decode(errors="replace").encode()


def _decode_objects(lines: list[bytes]) -> list[dict[str, msgspec.Raw]]:
    decoded = []
    for index, line in enumerate(lines):
        try:
            decoded += [_OBJECT_DECODER.decode(line)] if line.strip() else []
        except msgspec.DecodeError, UnicodeError, RecursionError:
            raise LineError(index, f"not a JSON object; {_ERROR_HINT}") from None
    return decoded


def open_reader(
    source: Source, stream: Stream, options: InputOptions, check_headers: HeaderCheck | None
) -> JsonLinesReader:
    reader = JsonLinesReader(source, stream, options.encoding)
    if source.size is not None or source.is_replayable:
        if check_headers is None:
            reader.read_all_keys()
            return reader
        try:
            check_headers(reader.headers)
        except UnknownColumnError:  # writers may omit a key for as long as its value is missing
            reader.read_all_keys()
    return reader
