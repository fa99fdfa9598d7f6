"""The registry of input formats, detected by magic bytes so that the file name is irrelevant."""

import re
from collections.abc import Callable
from typing import NamedTuple

lazy import polars as pl

from regress_cli.errors import UsageError
from regress_cli.io.chunk import HeaderCheck, Reader
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import FrameSource, Source, Stream
from regress_cli.io.unsupported_formats import reject_unsupported_format
lazy from regress_cli.io.csv.reader import open_reader as open_delimited_reader
lazy from regress_cli.io.excel import open_reader as open_excel_reader
lazy from regress_cli.io.jsonl import open_reader as open_json_lines_reader
lazy from regress_cli.io.pandas_reader import PandasReader
lazy from regress_cli.io.parquet import ParquetReader
lazy from regress_cli.io.polars_reader import PolarsReader
lazy from regress_cli.io.sas import SasReader
lazy from regress_cli.io.spss import SpssReader
lazy from regress_cli.io.stata import StataReader

_NUMBER_OPTIONS = ("decimal", "thousands")
_TEXT_OPTIONS = ("delimiter", "encoding", "skip", "table", "no_header", *_NUMBER_OPTIONS)


class InputFormat(NamedTuple):
    name: str
    magic_pattern: bytes
    supported_options: tuple[str, ...]
    # A lambda, so that the reader's module is imported only when the format is used.
    open_reader: Callable[[Source, Stream, InputOptions, HeaderCheck | None], Reader]


_FORMATS = (
    InputFormat(
        "Parquet",
        rb"PAR1[\x00-\x1f]",
        _NUMBER_OPTIONS,
        lambda source, stream, *_: ParquetReader(source, stream),
    ),
    InputFormat(
        "Stata",
        rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
        _NUMBER_OPTIONS,
        lambda source, stream, *_: StataReader(source, stream),
    ),
    InputFormat(
        "SPSS",
        rb"\$FL[23]@\(#\)",
        ("encoding", *_NUMBER_OPTIONS),
        lambda source, stream, options, _: SpssReader(source, stream, options.encoding),
    ),
    InputFormat(
        "SAS",
        rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
        ("encoding", *_NUMBER_OPTIONS),
        lambda source, stream, options, _: SasReader(source, stream, options.encoding),
    ),
    InputFormat(
        "Excel",
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        ("sheet", "skip", "table", "no_header", *_NUMBER_OPTIONS),
        lambda *args: open_excel_reader(*args),
    ),
    InputFormat(
        "JSON Lines",
        rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
        ("encoding",),
        lambda *args: open_json_lines_reader(*args),
    ),
    InputFormat("delimited text", rb"", _TEXT_OPTIONS, lambda *args: open_delimited_reader(*args)),
)


def detect_format(stream: Stream) -> InputFormat:
    prefix = stream.peek(64)
    return next(entry for entry in _FORMATS if re.match(entry.magic_pattern, prefix))


def open_reader(
    source: Source, options: InputOptions, check_headers: HeaderCheck | None = None
) -> Reader:
    """Open `source` with the reader of its format.

    Text and spreadsheets are searched for a header that `check_headers` accepts. Without it, the
    header and the delimiter are inferred from the layout.
    """
    if isinstance(source, FrameSource):
        _validate_options(options, _NUMBER_OPTIONS, "a data frame")
        if isinstance(source.frame, pl.DataFrame | pl.LazyFrame):
            return PolarsReader(source.name, source.frame)
        return PandasReader(source.name, source.frame, options)
    source.member = options.member
    stream = source.open()
    reject_unsupported_format(stream)
    input_format = detect_format(stream)
    description = f"{source.name}, which is read as {input_format.name}"
    _validate_options(options, (*input_format.supported_options, "member"), description)
    return input_format.open_reader(source, stream, options, check_headers)


def _validate_options(options: InputOptions, supported: tuple[str, ...], description: str) -> None:
    for option in (*_TEXT_OPTIONS, "sheet", "member"):
        if getattr(options, option) and option not in supported:
            raise UsageError(f"--{option.replace('_', '-')} does not apply to {description}")
