"""What calamine does not check or read in a workbook's zip archive."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import polars as pl

from regress_cli import limits
from regress_cli.errors import DataError

# calamine allocates every cell of the rectangle that encloses a sheet's values.
_NONEMPTY_CELL = r"""<(?:\w+:)?c\s(?:[^>]*\s)?r=["'][A-Z]+\d+["'](?:[^>]*[^/>])?>"""
_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, SyntaxError)


class MergedRange(NamedTuple):
    """A merged cell's first and last row and its first column, counted from 0."""

    top: int
    bottom: int
    column: int


class Archive:
    def __init__(self, file: IO[bytes], name: str) -> None:
        """Verifies the CRC of every member."""
        self._name = name
        with self._translate_errors():
            self._zip = ZipFile(file)
            if member := self._zip.testzip():
                raise BadZipFile(f"bad CRC in {member}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except _ARCHIVE_ERRORS as error:
            raise DataError(
                f"{self._name} is a damaged or truncated spreadsheet ({error}); fetch it again"
            ) from None

    def _read_sheet_xml(self, sheet_name: str) -> str:
        """Empty for the zipped formats other than xlsx."""
        try:
            workbook = ElementTree.fromstring(self._zip.read("xl/workbook.xml"))
            relations = ElementTree.fromstring(self._zip.read("xl/_rels/workbook.xml.rels"))
            sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind(".//{*}sheet")}
            attributes = {k.rpartition("}")[2]: v for k, v in sheets[sheet_name].items()}
            target = {r.get("Id"): r.attrib["Target"] for r in relations}[attributes["id"]]
            member = target[1:] if target.startswith("/") else f"xl/{target}"
            return self._zip.read(member).decode(errors="replace")
        except KeyError:
            return ""

    def read_opendocument_merges(self, sheet_name: str) -> list[MergedRange]:
        """The merged cells of an OpenDocument sheet that span several rows."""
        if "content.xml" not in self._zip.namelist():
            return []
        with self._translate_errors():
            xml = self._zip.read("content.xml")
            if b"number-rows-spanned" not in xml:
                return []
            tables = ElementTree.fromstring(xml).iter(f"{_TABLE_NAMESPACE}table")
            named = (t for t in tables if t.get(f"{_TABLE_NAMESPACE}name") == sheet_name)
            return [merge for table in named for merge in _iter_merges(table)]

    def reject_sparse_sheet(self, sheet_name: str, location: str) -> None:
        with self._translate_errors():
            xml = pl.Series([self._read_sheet_xml(sheet_name)])
        tags = xml.str.extract_all(_NONEMPTY_CELL).item()
        if not len(tags):
            return
        references = tags.str.replace(r"""(?s)^.*\sr=["']""", "")
        rows = references.str.extract(r"\d+", 0).cast(pl.Float64)
        letters = references.str.extract("[A-Z]+", 0).unique()
        columns = {_parse_column(name): name for name in letters}
        cell_count = (rows.max() - rows.min() + 1) * (max(columns) - min(columns) + 1)
        if cell_count > max(
            limits.MAX_SPARSE_SHEET_CELLS, limits.MAX_SHEET_CELLS_PER_VALUE * len(tags)
        ):
            raise DataError(
                f"{location}: its {len(tags):,} values extend to column {columns[max(columns)]} "
                f"and row {rows.max():.0f}, over the limit of {limits.MAX_SPARSE_SHEET_CELLS:,} "
                f"cells for a nearly empty sheet; delete the cells that are far from the table"
            )


def _iter_merges(table: ElementTree.Element) -> Iterator[MergedRange]:
    def get_count(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_TABLE_NAMESPACE}number-{name}", 1))

    top = 0
    for row in table.iter(f"{_TABLE_NAMESPACE}table-row"):
        column = 0
        for cell in row:
            if (span := get_count(cell, "rows-spanned")) > 1:
                yield MergedRange(top, top + span - 1, column)
            column += get_count(cell, "columns-repeated")
        top += get_count(row, "rows-repeated")


def _parse_column(letters: str) -> int:
    """1 for A, and 27 for AA."""
    return sum((ord(c) - ord("A") + 1) * 26**power for power, c in enumerate(reversed(letters)))
