"""Splitting single lines of delimited text into cells, and simple tests of those cells."""

import re
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from regress_cli import limits
from regress_cli.io.notation import CURRENCY_PATTERN
from regress_cli.io.numbers import MISSING_NUMBERS

DELIMITERS = ",;\t| "
BOM = b"\xef\xbb\xbf"
BLANK_BYTES = b' \t\r\n"\x1a'  # with the delimiter, all that a line with no value holds
LINE_TOO_LONG_MESSAGE = (
    f"longer than the limit of {limits.MAX_LINE_BYTES >> 20} MiB; "
    "look for a quote that is never closed, or a file that is not a table"
)
# A number, an amount, a date or a time: digits, and never three letters together.
_VALUE = re.compile(r"(?!.*[^\W\d_]{3})\W*\d.*")
# `re` has no class for currency signs, which `_VALUE` accepts as punctuation.
_CURRENCY = re.compile(CURRENCY_PATTERN.replace(r"|\p{Sc}", ""))
# Under the header, in Markdown and from databases.
RULE_PATTERN = re.compile(rb"[+|: ]*---[-+|: ]*\r?\n?")
NUMBER_PATTERN = re.compile(r"\s*[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")


def _load_csv_module() -> ModuleType:
    """Load a second instance of `_csv`, whose field size limit is independent of the caller's."""
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.MAX_LINE_BYTES)
    return module


private_csv = _load_csv_module()


def split_fields(line: bytes, delimiter: str) -> list[str]:
    text = line.decode(errors="replace").rstrip("\r\n")
    if delimiter == " ":
        text = text.replace("\t", " ").strip(" ")
    try:
        return next(private_csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except private_csv.Error:
        return text.split(delimiter)


def split_cells(line: bytes, delimiter: str) -> list[str]:
    """Trimmed cells, at least one."""
    return [cell.strip() for cell in split_fields(line.removeprefix(BOM), delimiter)] or [""]


def is_blank(line: bytes, delimiter: str) -> bool:
    return not line.translate(None, BLANK_BYTES + delimiter.encode())


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell) or _VALUE.fullmatch(remove_currency(cell)))


def remove_currency(cell: str) -> str:
    return _CURRENCY.sub("", cell, count=1)


def is_placeholder(cell: str, na: tuple[str, ...]) -> bool:
    """Whether a trimmed cell stands for an absent value: a missing token, or only punctuation."""
    return cell.lower() in MISSING_NUMBERS or cell in na or not any(map(str.isalnum, cell))


def is_numeric_header(cells: list[str], below: list[str], na: tuple[str, ...]) -> bool:
    """Whether `cells` are words, and some of them name the numbers in the line `below`."""
    if sum(map(bool, cells)) < 2 or any(map(NUMBER_PATTERN.fullmatch, cells)):
        return False
    above = (
        cell.strip()
        for cell, below_cell in zip(cells, below, strict=False)
        if NUMBER_PATTERN.fullmatch(below_cell)
    )
    return not all(is_placeholder(cell, na) for cell in above)
