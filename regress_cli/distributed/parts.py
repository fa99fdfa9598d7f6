"""Worker tasks: splitting the inputs into parts, and reading one part with the local readers."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.column_store import Storage
from regress_cli.data.dataset import Labels
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError, FileError, UsageError
from regress_cli.headers import Headers
from regress_cli.io.chunk import Chunk, ColumnSelection, Reader
from regress_cli.io.column_notation import ColumnNotation
from regress_cli.io.csv.block_parser import BlockParser, ByteBlock
from regress_cli.io.csv.dialect import Dialect
from regress_cli.io.csv.reader import BLOCK_BYTES, DelimitedReader
from regress_cli.io.csv.structure import LineError
from regress_cli.io.formats import detect_format, open_reader
from regress_cli.io.labels import CategoryEncoding
from regress_cli.io.load import ColumnRequirements, DatasetBuilder, open_readers
from regress_cli.io.number_column import Ambiguity, has_fraction
from regress_cli.io.options import InputOptions
from regress_cli.io.segments import Segments, summarize_column
from regress_cli.io.sources import Source
from regress_cli.io.typed import ColumnMetadata

LABEL_KIND = "labels"


class Part(Struct, frozen=True):
    """The lines of a text file that begin in `span`; or, with no dialect, a whole file."""

    path: str
    signature: tuple[int, int]
    dialect: Dialect | None = None
    span: range = range(0)
    is_file_start: bool = True
    # State from the preceding parts, which the first, speculative read lacks.
    lines_before: int = 0
    leftover: bytes = b""
    kinds: Mapping[ColumnKey, str] = field(default_factory=dict)


class PartReport(Struct):
    """`kinds` has LABELS, or the decimal marks that fit, for each column that has values."""

    location_prefix: str = ""
    chunks: list[Chunk] = field(default_factory=list)  # without their columns
    line_count: int = 0
    leftover: bytes = b""
    kinds: dict[ColumnKey, str] = field(default_factory=dict)
    ambiguities: dict[ColumnKey, Ambiguity] = field(default_factory=dict)
    notations: dict[ColumnKey, ColumnNotation] = field(default_factory=dict)
    fractional_keys: set[ColumnKey] = field(default_factory=set)  # with a non-integer value
    complete_keys: set[ColumnKey] = field(default_factory=set)  # numeric, with every value finite
    value_counts: dict[ColumnKey, pl.DataFrame] = field(default_factory=dict)
    metadata: dict[ColumnKey, list[ColumnMetadata]] = field(default_factory=dict)
    segments: dict[ColumnKey, Segments] = field(default_factory=dict)
    error: DataError | None = None

    @property
    def row_count(self) -> int:
        return sum(chunk.row_count for chunk in self.chunks)


# Label codes are indexes into the part's own value counts.
type PartResult = tuple[PartReport, dict[ColumnKey, Array]]


def _get_file_signature(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def plan_parts[Requirements: ColumnRequirements](
    paths: Sequence[str],
    options: InputOptions,
    bind: Callable[[Headers], Requirements],
    part_bytes: int,
) -> tuple[Requirements, list[Part]]:
    """Detect the headers, and split uncompressed text files into parts of `part_bytes`."""
    parts = []
    for source, reader, requirements in open_readers(map(Source, paths), options, bind):  # noqa: B007
        file_part = Part(source.path, _get_file_signature(source.path))
        if (
            isinstance(reader, DelimitedReader)
            and not source.is_compressed
            and reader.has_newlines()
        ):
            start, size = source.bytes_read - reader.count_buffered_bytes(), file_part.signature[0]
            spans = [
                range(offset, min(offset + part_bytes, size))
                for offset in range(start, size, part_bytes)
            ]
            file_part = replace(file_part, dialect=reader.dialect)
            parts += [
                replace(file_part, span=span, is_file_start=span.start == start) for span in spans
            ]
        elif detect_format(source.open()).name in ("Stata", "SPSS", "SAS", "Excel"):
            raise UsageError(f"--dask does not read {source.name}; save it as CSV or Parquet")
        else:
            parts.append(file_part)
    return requirements, parts


class _SpanReader:
    def __init__(
        self, part: Part, dialect: Dialect, options: InputOptions, report: PartReport
    ) -> None:
        self._part, self._report, self._parser = part, report, BlockParser(dialect, options)
        self._first_line = dialect.first_line + part.lines_before
        self.headers, self.is_european = dialect.headers, dialect.is_european
        self.location_prefix = f"{part.path}, line"

    def read_chunks[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value]
    ) -> Iterator[tuple[Chunk, Value]]:
        report = self._report
        report.leftover = self._part.leftover
        for text, is_final in self._iter_texts():
            ending = b"\n" if text and not text.endswith(b"\n") else b""
            block = ByteBlock((report.leftover, text, ending), is_final)
            first_line = self._first_line + report.line_count
            try:
                parsed = self._parser.parse(selection, convert, block)
            except LineError as error:
                raise error.to_data_error(self.location_prefix, first_line - 1) from None
            parsed.chunk.first_line = first_line
            report.line_count += parsed.line_count
            report.leftover = parsed.leftover
            yield parsed.chunk, parsed.value

    def _iter_texts(self) -> Iterator[tuple[bytes, bool]]:
        """Yield blocks of whole lines, at least one, and whether each ends the file."""
        part, span = self._part, self._part.span
        with open(part.path, "rb") as file:
            file.seek(span.start - (not part.is_file_start))
            if not part.is_file_start:
                file.readline()  # the rest of a line that belongs to the part before
            is_last = False
            while not is_last:
                start = file.tell()
                if start < span.stop:
                    file.seek(min(start + BLOCK_BYTES, span.stop) - 1)
                    file.readline()
                stop = file.tell()
                file.seek(start)
                is_last = stop >= span.stop
                yield file.read(stop - start), is_last and span.stop == part.signature[0]

    def read_preview(self) -> list[list[str]]:
        return []  # models that depend on the order of rows do not run on a cluster


def read_part(keys: Sequence[ColumnKey], options: InputOptions, part: Part) -> PartResult:
    """Read `part`. A DataError is returned, since it may be caused by a speculative read."""
    if _get_file_signature(part.path) != part.signature:
        raise FileError(f"{part.path} changed while it was being read, or differs between workers")
    report, storage = PartReport(), Storage(sys.maxsize)
    builder = DatasetBuilder(keys, options, storage)
    for column in builder.builders:
        if kind := part.kinds.get(column.key):
            column.set_kind(None if kind == LABEL_KIND else kind)
    try:
        reader: Reader
        if part.dialect:
            reader = _SpanReader(part, part.dialect, options, report)
        else:
            reader = open_reader(
                Source(part.path), options, lambda h: [h.resolve_name(k.name) for k in keys]
            )
        report.location_prefix = reader.location_prefix
        builder.read(reader, lambda chunk: report.chunks.append(replace(chunk, columns={})))
    except DataError as error:
        return PartReport(error=error), {}

    columns, candidate_rows = {}, builder.tracker.inputs[0].get_candidate_rows()
    for column in builder.builders if report.row_count else ():
        key, numbers = column.key, column.numbers
        if column.labels is not None:
            report.kinds[key], report.value_counts[key] = LABEL_KIND, column.labels.count_values()
            report.metadata[key] = column.metadata
            text = report.value_counts[key]["text"]
            columns[key] = column.labels.recode(
                CategoryEncoding(Labels(text), text, np.arange(len(text)))
            ).read_all()
        elif numbers is not None:
            if column.is_kind_known:
                report.kinds[key] = numbers.marks
            if ambiguity := numbers.get_ambiguity():
                report.ambiguities[key] = ambiguity
            columns[key] = (stored := numbers.get_column()).read_all()
            if stored.is_complete:
                report.complete_keys.add(key)
            report.notations[key] = numbers.notation
            if has_fraction([columns[key]]):
                report.fractional_keys.add(key)
            report.segments[key] = summarize_column([columns[key]], candidate_rows)
    return report, columns
