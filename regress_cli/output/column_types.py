"""Type inference for the text columns of a table: echoed input and group labels."""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from regress_cli.io.numbers import MISSING_NUMBERS
from regress_cli.results.table_stream import TableStream

type Parser = Callable[[pl.Series], pl.Series]  # gives null for a cell that is not of its type

# These hold the names of variables, which are text even if they are all years.
_NAME_HEADERS = ("term", "equation", "instrumented", "effect", "column", "label")
_LEADING_ZERO = r"^[+-]?0\d"  # an identifier, such as 007
_LONG_INTEGER = r"^[+-]?\d{16,}$"  # a float would round it
_ISO_DATE = r"^\d{4}-\d\d-\d\d"


def _mask_cells(cells: pl.Series, is_masked: pl.Series) -> pl.Series:
    return cells.set(is_masked.fill_null(False), None) if is_masked.any() else cells


def _parse_integers(cells: pl.Series) -> pl.Series:
    return _mask_cells(cells, cells.str.contains(_LEADING_ZERO)).cast(pl.Int64, strict=False)


def _parse_floats(cells: pl.Series) -> pl.Series:
    is_identifier = cells.str.contains(f"{_LEADING_ZERO}|{_LONG_INTEGER}")
    return _mask_cells(cells, is_identifier).cast(pl.Float64, strict=False).fill_nan(None)


def _parse_booleans(cells: pl.Series) -> pl.Series:
    values = {"true": True, "false": False}
    return cells.str.to_lowercase().replace_strict(values, default=None, return_dtype=pl.Boolean)


def _parse_dates(cells: pl.Series) -> pl.Series:
    dates = _mask_cells(cells, ~cells.str.contains(_ISO_DATE + "$"))
    return dates.str.to_date("%Y-%m-%d", strict=False)


def _parse_datetimes(cells: pl.Series, offset_format: str = "") -> pl.Series:
    text = _mask_cells(
        cells, ~cells.str.contains(_ISO_DATE) | cells.str.contains(r"\.\d{6}0*[1-9]")
    )
    text = text.str.replace(r"^(.{10})$", "${1}T00:00").str.replace(r"^(.{10}) ", "${1}T")
    text = text.str.replace(r"(T\d\d:\d\d)($|[Z+-])", "${1}:00${2}")
    return text.str.to_datetime(f"%FT%T%.f{offset_format}", time_unit="us", strict=False)


def _parse_utc_datetimes(cells: pl.Series) -> pl.Series:
    return _parse_datetimes(cells, "%#z")


_NUMBER_PARSERS = (_parse_integers, _parse_floats)
_PARSERS = (*_NUMBER_PARSERS, _parse_booleans, _parse_dates, _parse_datetimes, _parse_utc_datetimes)


def _is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING_NUMBERS).fill_null(True)


class _ColumnType:
    """The parsers that accept every cell seen so far, in order of preference."""

    def __init__(self, parsers: Sequence[Parser] = _PARSERS) -> None:
        self._parsers = parsers
        self._has_values = False

    def observe_cells(self, cells: pl.Series) -> None:
        if not self._parsers:
            return
        if not self._has_values and _is_missing(cells).all():
            return
        self._has_values = True
        for sample in (cells.head(100), cells):  # the head rejects most parsers cheaply
            self._parsers = [
                parse
                for parse in self._parsers
                if _is_missing(sample.filter(parse(sample.str.strip_chars()).is_null())).all()
            ]

    def convert_cells(self, cells: pl.Series) -> pl.Series:
        if not (self._parsers and self._has_values):
            return cells
        return self._parsers[0](cells.str.strip_chars()).alias(cells.name)


def convert_if_numeric(cells: pl.Series) -> pl.Series:
    """The text `cells` as integers or floats, if all are numbers or missing values."""
    column_type = _ColumnType(_NUMBER_PARSERS)
    column_type.observe_cells(cells)
    return column_type.convert_cells(cells)


def iter_typed_parts(stream: TableStream) -> Iterator[pl.DataFrame]:
    """The parts of `stream`, with each text column converted to the type that all its cells have.

    The last row can change a type, so the parts are buffered in a temporary file.
    """
    types: dict[str, _ColumnType] = {}
    part_sizes = []
    with tempfile.TemporaryFile() as buffer:
        for part in stream.parts:
            for index, (header, cells) in enumerate(zip(stream.headers, part, strict=True)):
                is_name = index >= stream.input_column_count and header in _NAME_HEADERS
                if cells.dtype == pl.String and not is_name:
                    types.setdefault(cells.name, _ColumnType()).observe_cells(cells)
            encoded = io.BytesIO()
            part.write_ipc(encoded, compression="lz4")
            part_sizes.append(buffer.write(encoded.getbuffer()))
        buffer.seek(0)
        for size in part_sizes:
            part = pl.read_ipc(buffer.read(size))
            yield part.with_columns(each.convert_cells(part[name]) for name, each in types.items())
