"""The layout of delimited text: its delimiter, its header, and where its rows start."""

import re
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from regress_cli.errors import DataError, RegressError, UnknownColumnError, UsageError
from regress_cli.headers import Headers
from regress_cli.io.chunk import HeaderCheck
from regress_cli.io.csv.fields import (
    BOM,
    DELIMITERS,
    RULE_PATTERN,
    is_blank,
    split_cells,
    split_fields,
)
from regress_cli.io.csv.header_inference import create_positional_header, infer_header
from regress_cli.io.csv.header_search import (
    HeaderCandidate,
    find_header,
    get_column_names,
    skip_tables,
)
from regress_cli.io.csv.line_buffer import SAMPLE_ROWS, LineBuffer, Record
from regress_cli.io.csv.metadata_rows import count_metadata_rows, find_index_name
from regress_cli.io.line_report import Line, LineKind, SkippedLines, quote_line
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Stream

_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+")
_DECIMAL_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}$)[-+]?\d*\.\d+")


class Dialect(Struct, frozen=True):
    delimiter: str  # a space stands for any run of spaces
    headers: Headers
    header_text: bytes
    first_line: int  # of the data
    titles: frozenset[bytes]
    sample: list[list[str]]
    is_european: bool
    is_padded: bool  # whether spaces follow the separators
    skipped: tuple[SkippedLines, ...] = ()  # between the header and `first_line`

    @property
    def width(self) -> int:
        return len(self.headers.names)

    def get_sample_columns(self) -> list[list[str]]:
        return [
            [cell for row in self.sample if index < len(row) and (cell := row[index].strip())]
            for index in range(self.width)
        ]


def detect_dialect(
    stream: Stream, options: InputOptions, check_headers: HeaderCheck | None
) -> Dialect:
    """Detect the dialect, and leave `stream` at the first row of data."""
    if stream.peek(3) == BOM:
        stream.read(3)
    lines = LineBuffer(stream)
    lines.drop_lines(options.skip)
    if options.table:
        if options.no_header:
            raise UsageError("--table counts headers, so it excludes --no-header; use --skip")
        delimiters = options.delimiter or DELIMITERS
        skip_tables(lines, delimiters, options.table, check_headers, options.na)
    lines.drop_blank_lines(" ")
    header = _select_header(lines, options, check_headers)
    if header.error:
        raise DataError(f"{_locate_header(lines, header)}: {header.error}")

    names, metadata = _read_column_names(lines, header, options)
    text = [(lines.get_line(index) or b"") for index in range(header.index + header.line_count)]
    lines.drop_lines(len(text))
    skipped = _drop_preamble(lines, header.delimiter, metadata)
    sample_lines = list(lines.iter_following(-1, header.delimiter, SAMPLE_ROWS))
    sample = [split_fields(line, header.delimiter) for line in sample_lines]
    if not options.no_header:
        names = get_column_names(replace(header, cells=names), sample, sample_lines)
    lines.push_back()
    first_line = lines.dropped_count + 1
    return Dialect(
        header.delimiter,
        Headers(names),
        header_text=b"".join(text[header.index :]).strip(b"\r\n"),
        first_line=first_line,
        titles=frozenset(line.strip() for line in text[: header.index]),
        sample=sample,
        is_european=_is_european(header.delimiter, sample),
        is_padded=all(f"{header.delimiter} ".encode() in line for line in sample_lines[:2]),
        skipped=tuple(
            replace(entry, first=Line(entry.first.offset - first_line, entry.first.text))
            for entry in skipped
        ),
    )


def _select_header(
    lines: LineBuffer, options: InputOptions, check_headers: HeaderCheck | None
) -> HeaderCandidate:
    """Find the header by the required names, or by the layout if they do not identify a line."""
    if options.no_header:
        header = create_positional_header(lines, options)
        if check_headers:
            check_headers(Headers(header.cells))
        return header
    if check_headers is None:
        return infer_header(lines, options)

    def is_accepted(names: list[str]) -> bool:
        try:
            check_headers(Headers(names))
        except RegressError:
            return False
        return True

    def infer_accepted_header() -> HeaderCandidate | None:
        """The names may be on no single line, as R's row names and a second header line are."""
        header = infer_header(lines, options)
        names, _ = _read_column_names(lines, header, options)
        last_index = header.index + header.line_count - 1
        raw_rows = list(lines.iter_following(last_index, header.delimiter, SAMPLE_ROWS))
        rows = [split_fields(line, header.delimiter) for line in raw_rows]
        names = get_column_names(replace(header, cells=names), rows, raw_rows)
        return header if is_accepted(names) else None

    try:
        header = find_header(lines, options.delimiter or DELIMITERS, check_headers)
    except UnknownColumnError as error:
        with suppress(DataError):
            if inferred := infer_accepted_header():
                return inferred
        if re.fullmatch(r"column_\d+", error.name):
            infer_header(lines, options)  # raises if the cause is that there is no header
        raise
    if all(header.cells):
        return header
    if is_accepted([""] * len(header.cells)):  # `column_2` matches any line with an empty cell
        header = infer_header(lines, options)
        check_headers(Headers(header.cells))
    elif len(header.cells) > 1 and header.index and not any(header.cells[1:]):
        with suppress(DataError):
            return infer_accepted_header() or header
    return header


def _locate_header(lines: LineBuffer, header: HeaderCandidate) -> str:
    return f"{lines.stream.name}, line {lines.dropped_count + header.index + 1}"


def _read_column_names(
    lines: LineBuffer, header: HeaderCandidate, options: InputOptions
) -> tuple[list[str], list[Record]]:
    """Return the header's names, and the metadata records below it, indexed from its end."""
    if options.no_header:
        return header.cells, []
    start = header.index + header.line_count
    records = [
        replace(record, index=record.index - start)
        for record in lines.iter_records(start)
        if not is_blank(record.text, header.delimiter) and not RULE_PATTERN.fullmatch(record.text)
    ]
    rows = [split_cells(record.text, header.delimiter) for record in records]
    count = count_metadata_rows(header.cells, rows, options)
    first_name = find_index_name(header.cells, rows[:count]) or header.cells[0]
    return [first_name, *header.cells[1:]], records[:count]


def _drop_preamble(lines: LineBuffer, delimiter: str, metadata: list[Record]) -> list[SkippedLines]:
    """Drop and report the lines between the header and the first row."""
    skipped, start = [], lines.dropped_count

    def drop_record(kind: LineKind, line_count: int) -> None:
        first = Line(lines.dropped_count + 1, quote_line(lines.get_line(0) or b""))
        skipped.append(SkippedLines(kind, line_count, first))
        lines.drop_lines(line_count)

    def drop_decoration() -> None:
        if RULE_PATTERN.fullmatch(lines.get_line(0) or b""):
            drop_record(LineKind.RULE, 1)
        skipped.extend(lines.drop_blank_lines(delimiter))

    drop_decoration()
    for record in metadata:
        if start + record.index == lines.dropped_count:
            drop_record(LineKind.METADATA, record.line_count)
            drop_decoration()
    return skipped


def _is_european(delimiter: str, sample: list[list[str]]) -> bool:
    cells = [cell.strip() for row in sample for cell in row]
    if any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in cells):
        return True
    return delimiter == ";" and not any(map(_DECIMAL_POINT.fullmatch, cells))
