"""How estimators and covariances declare their options and the features that they support.

`--help` imports every declaration, so modules that hold one import the engine lazily.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum
from typing import Any, ClassVar, Literal, NamedTuple

from regress_cli.errors import UsageError, quote_text

# Raises ValueError with a description of the expected value, such as "a positive number".
type Converter = Callable[[Any], Any]

_MAX_INTEGER = 10**12


class Feature(Enum):
    """Something that a request may use. Each value is its name in error messages."""

    EFFECTS = "absorbed effects"
    INSTRUMENTS = "instruments"
    SYSTEMS = "systems of equations"
    NONLINEAR = "nonlinear models"
    WINDOWS = "windows"
    DIAGNOSTICS = "--diagnostics"
    BOOTSTRAP = "--bootstrap"
    DASK = "--dask"


def convert_text(value: object) -> str:
    text = str(value)
    if re.search("[\udc80-\udcff]", text):  # Python's escapes for bytes that it could not decode
        raise ValueError("UTF-8; check the terminal's encoding")
    return text


def convert_list(value: object) -> str:
    return convert_text(",".join(map(str, value)) if isinstance(value, list | tuple) else value)


def convert_path(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("a path")
    return os.fsdecode(value)


def make_number_converter(low: float, high: float, expected: str) -> Converter:
    """Converts to the type of `low`."""

    def convert_number(value: object) -> float:
        try:
            number = type(low)(str(value))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise ValueError(expected)
        return number

    return convert_number


def make_integer_converter(low: int, high: int = _MAX_INTEGER) -> Converter:
    upper_bound = f" to {high}" if high < _MAX_INTEGER else ""
    return make_number_converter(low, high, f"a whole number from {low}{upper_bound}")


class Option(NamedTuple):
    """A command-line option, which is also a keyword of the Python interface.

    An option without a `metavar` is a flag. `binding` says how its text is resolved against the
    input's headers. `choices` are its only values, unless it has a `convert` of its own.
    """

    name: str
    metavar: str
    help: str
    convert: Converter = convert_text
    choices: tuple[str, ...] = ()
    binding: Literal["columns", "clusters", "expression", "terms"] | None = None
    is_repeatable: bool = False
    short_flag: str = ""

    def parse_value(self, value: Any) -> Any:
        if not self.metavar:
            if str(value) not in ("True", "False", "1", "0"):  # numpy's scalars too
                raise UsageError(f"{self.name} takes True or False, not {quote_text(repr(value))}")
            return str(value) in ("True", "1")
        if not self.is_repeatable:
            return self._parse_item(value)
        is_many = isinstance(value, list | tuple | set | Iterator)
        return tuple(map(self._parse_item, value if is_many else [value]))

    def _parse_item(self, value: Any) -> Any:
        is_collection = isinstance(value, Collection) and not isinstance(value, str | list | tuple)
        if is_collection and self.metavar != "FILE":  # `join` takes frames
            raise UsageError(
                f"{self.name} takes what {format_flag(self.name)} {self.metavar} does, as text or "
                f"a list, not a {type(value).__name__}; pass a column by its name"
            )
        # An empty value is most often a shell variable that was never set.
        if not self.is_repeatable and self.metavar != "CHAR" and not str(value).strip():
            raise UsageError(f"{format_flag(self.name)} is empty")
        try:
            if not self.choices or self.convert is not convert_text:
                return self.convert(value)
            if (choice := str(value).lower()) not in self.choices:
                raise ValueError(f"one of {', '.join(map(quote_text, self.choices))}")
            return choice
        except ValueError as expected:
            flag = format_flag(self.name)
            raise UsageError(f"{flag}: {quote_text(str(value))} is not {expected}") from None


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Component:
    """The base of estimators and covariances. `validation.py` enforces what they declare."""

    name: ClassVar[str]
    options: ClassVar[tuple[Option, ...]] = ()
    supports: ClassVar[frozenset[Feature]] = frozenset()
    # What to do instead of using a feature that is not supported.
    remedies: ClassVar[Mapping[Feature, str]] = {}
