"""Matching the names that a user types to the headers of a table."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from regress_cli.errors import DataError, UnknownColumnError, quote_text

ZERO_WIDTH_CHARACTERS = "\ufeff\u200b\u200e\u200f\u202a\u202b\u202c\u2060"


def normalize_name(name: str) -> str:
    if name.isascii():
        return name.strip()
    normalized = unicodedata.normalize("NFC", name.replace("\xa0", " "))
    return normalized.strip().strip(ZERO_WIDTH_CHARACTERS).strip()


class RepeatedColumnError(DataError):
    pass


def create_positional_name(index: int) -> str:
    return f"column_{index + 1}"


class Headers:
    """A table's column names. A column whose name is empty is `column_N`, by position."""

    def __init__(self, names: Sequence[str], labels: Mapping[str, str] | None = None) -> None:
        """`labels` are the variable labels of a Stata, SPSS or SAS file, by column name."""
        self.original_names = [normalize_name(name) for name in names]  # may be empty
        # Each column of data once, as `.` and cols() list them. Row names are not data.
        self.data_names = [name for name in self.original_names if name]
        self.names = self.original_names
        if len(self.data_names) < len(names):
            unnamed = [create_positional_name(i) for i, name in enumerate(self.names) if not name]
            generated = iter(make_names_unique(unnamed, reserved=self.data_names))
            self.names = [name or next(generated) for name in self.names]
        self.labels = {normalize_name(name): label for name, label in (labels or {}).items()}
        self._counts = Counter(self.names)
        self.compound_names: dict[str, list[str]] | None = None  # cached by the tokenizer
        self._folded: dict[str, list[str]] = {}
        for name in self._counts:
            self._folded.setdefault(name.casefold(), []).append(name)

    def match_name(self, text: str) -> str | None:
        """Return the header equal to `text`, or else the only one equal ignoring case, or None."""
        name = normalize_name(text)
        if name in self._counts:
            return name
        matches = self._folded.get(name.casefold(), [])
        return matches[0] if len(matches) == 1 else None

    def resolve_name(self, text: str) -> str:
        """Like `match_name`, but raise if the header is unknown or repeated."""
        name = self.match_name(text)
        if name is None:
            raise UnknownColumnError(text, self.names)
        if (count := self._counts[name]) > 1:
            raise RepeatedColumnError(
                f"the column {quote_text(name)} appears {count} times; rename all but one"
            )
        return name

    def find_index(self, text: str) -> int:
        return self.names.index(self.resolve_name(text))


def make_names_unique(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Append _2, _3, ... to a name that repeats, or that is in `reserved` ignoring case."""
    used, unique_names = {name.casefold() for name in reserved}, []
    exact: set[str] = set()
    for name in names:
        candidate, count = name, 1
        while candidate.casefold() in used or candidate in exact:
            count += 1
            candidate = f"{name}_{count}"
        exact.add(candidate)
        unique_names.append(candidate)
    return unique_names
