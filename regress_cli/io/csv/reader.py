"""Reading delimited text: blocks split at line ends are parsed in parallel, in order."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from regress_cli import limits
from regress_cli.errors import DataError
from regress_cli.headers import Headers
from regress_cli.io.chunk import Chunk, ColumnSelection, HeaderCheck
from regress_cli.io.csv.block_parser import BlockParser, ByteBlock, ParsedBlock
from regress_cli.io.csv.dialect import detect_dialect
from regress_cli.io.csv.fields import split_fields
from regress_cli.io.csv.structure import LineError
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source, Stream, detect_wide_encoding, transcode_stream
from regress_cli.parallel import map_in_order

FIRST_BLOCK_BYTES = 2**20
BLOCK_BYTES = 2**23
_READ_BYTES = 2**20


def read_blocks(stream: Stream) -> Iterator[ByteBlock]:
    """Yield blocks that end at a line terminator, which may be inside a quoted field."""
    remaining, is_final = FIRST_BLOCK_BYTES, False
    while not is_final:
        parts = []
        while remaining > 0 and (data := stream.read(min(remaining, _READ_BYTES))):
            parts.append(data)
            remaining -= len(data)
            if _has_tiny_lines(data):  # memory is proportional to the lines of a block
                remaining = min(remaining, _READ_BYTES - sum(map(len, parts)))
        line_tail = stream.read_line(limits.MAX_LINE_BYTES)
        is_too_long = len(line_tail) > limits.MAX_LINE_BYTES and not line_tail.endswith(
            (b"\n", b"\r")
        )
        is_final = is_too_long or not stream.peek(1)
        is_unterminated = not (line_tail or b"".join(parts[-1:])).endswith(b"\n")
        yield ByteBlock(
            (*parts, line_tail, b"\n" * (is_final and is_unterminated and not is_too_long)),
            is_final,
        )
        remaining = BLOCK_BYTES


def _has_tiny_lines(data: bytes) -> bool:
    """Whether the last lines of `data` average under 6 bytes, as blank rows do."""
    return data[-6000:].count(b"\n") > 1000


class DelimitedReader:
    def __init__(
        self,
        stream: Stream,
        options: InputOptions,
        check_headers: HeaderCheck | None,
        is_grid: bool = False,
        is_echoed: bool = False,
    ) -> None:
        """`is_grid`: the text came from a spreadsheet. `is_echoed`: its rows will be output."""
        self._stream = stream
        options = replace(options, pad_rows=True) if is_grid else options
        self.dialect = detect_dialect(stream, options, check_headers)
        if is_grid:  # no cell can have shifted, and a number has no separators
            unnamed_count = len(split_fields(self.dialect.header_text, ",")) - self.dialect.width
            all_headers = Headers([*self.dialect.headers.original_names, *[""] * unnamed_count])
            self.dialect = replace(self.dialect, headers=all_headers, is_european=False)
        self.parser = BlockParser(self.dialect, options, is_echoed)
        self.headers, self.is_european = self.dialect.headers, self.dialect.is_european
        self.location_prefix = f"{stream.name}, {'row' if is_grid else 'line'}"

    def read_chunks[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value]
    ) -> Iterator[tuple[Chunk, Value]]:
        parse_block = partial(self.parser.parse, selection, convert)

        def try_parse(block: ByteBlock) -> tuple[ByteBlock, ParsedBlock[Value] | LineError]:
            try:
                return block, parse_block(block)
            except LineError as error:
                return block, error

        def parse_blocks() -> Iterator[tuple[ByteBlock, ParsedBlock[Value] | LineError]]:
            blocks = read_blocks(self._stream)
            # The first block determines each column's kind, so it is parsed before the rest.
            yield from map(try_parse, islice(blocks, 1))
            yield from map_in_order(try_parse, blocks)

        line, leftover = self.dialect.first_line, b""
        for block, parsed in parse_blocks():
            if leftover:  # the speculative parse assumed that the block starts with a record
                _, parsed = try_parse(ByteBlock((leftover, *block.parts), block.is_final))
            if isinstance(parsed, LineError):
                raise parsed.to_data_error(self.location_prefix, line - 1)
            parsed.chunk.first_line = line
            yield parsed.chunk, parsed.value
            line, leftover = line + parsed.line_count, parsed.leftover
            if parsed.is_table_end:
                self._stream.verify_remainder()
                return

    def read_preview(self) -> list[list[str]]:
        return self.dialect.get_sample_columns()

    def has_newlines(self) -> bool:
        return b"\n" in self._stream.peek(FIRST_BLOCK_BYTES)

    def count_buffered_bytes(self) -> int:
        return self._stream.buffered_byte_count


def open_reader(
    source: Source, stream: Stream, options: InputOptions, check_headers: HeaderCheck | None
) -> DelimitedReader:
    if options.encoding:
        stream = transcode_stream(stream, options.encoding)
    prefix = stream.peek(2**12)
    if prefix.count(b"\0") > 3:  # an isolated NUL in a cell is harmless
        stream.verify_remainder()  # a damaged archive yields such bytes before its checksum fails
        if encoding := detect_wide_encoding(prefix):
            raise DataError(f"{stream.name} is {encoding.upper()} text; add --encoding {encoding}")
        raise DataError(
            f"{stream.name} is not {options.encoding or 'UTF-8'} text or a known table format; "
            "save it as CSV or Parquet"
        )
    return DelimitedReader(stream, options, check_headers, is_echoed=source.is_replayable)
