"""Encoding the distinct texts of a label column: missing values, duplicates and order.

The rules run once, on the value counts of the whole input, so the result is independent of the
format and the chunk size.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import polars as pl

from regress_cli.data.dataset import MISSING_CODE, Labels, fold_labels, normalize_numeric_labels
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError, quote_text
from regress_cli.io.labels import CategoryEncoding, parse_small_integers
from regress_cli.io.notation import CURRENCY_PATTERN, DASHES, PADDING
from regress_cli.io.numbers import create_invalid_value_error, find_numbers, is_missing_number
from regress_cli.io.options import InputOptions
from regress_cli.io.periods import parse_periods
from regress_cli.io.typed import NO_METADATA, ColumnMetadata
from regress_cli.io.value_labels import ValueLabels

_NUMBER = r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?"
_PLAIN = r"^[-+−]?((\d+|\d{1,3}([., ']\d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?$"
_DECIMAL_FRACTION = r"^(-?\d+)[.,](\d{1,2})$"
_SIGNED = rf"[-+(]?[$€£¥] ?\(?{_NUMBER}\)?|{_NUMBER} ?[%$€£¥-]|\({_NUMBER}\)"
_WITH_UNIT = r"[-+−]?\d[\d,]*[.,]\d+ ?[A-Za-z]{1,3}"  # 1.5M, but not the class 1A
_WITH_CURRENCY = (  # $5bn, CHF 5.- and 5 M€, but not the range $5-$10
    rf"[-+(]?{CURRENCY_PATTERN} ?{_NUMBER}( ?[A-Za-z]{{1,8}}|[-–*]+)"
    rf"|{_NUMBER} ?[A-Za-z]{{1,8}}\.? ?\p{{Sc}}"
)
_DECORATED = rf"^({_SIGNED}|{_WITH_UNIT}|{_WITH_CURRENCY})$"
_FLAGGED = rf"^{_NUMBER}( [a-z]{{1,3}}|\*+)$"
# A measurement has symbols or a currency before its number, and a unit or a remark after it.
# Other letters before an integer make an identifier, such as ID12.
_MEASUREMENT = (
    rf"^(?:(?:[^\w#]|{CURRENCY_PATTERN}|R[sp])*{_NUMBER}|\D{{1,12}}(?:\d*\()?-?[\d,]*\d[.,]\d\d+)"
    r"(?:[^\d_-]{0,20}|\D*[a-z][23]| ?[(\[±×].*| \d+/\d+)$"
)
_TENOR = r"^\d{1,3} ?[DWMY]$"
# Distinct numbers with one unit that may still be categories, such as doses or tenors.
_MAX_UNIT_LEVELS, _MAX_TENOR_LEVELS = 12, 40

# Given raw texts: the location of the first row that holds one of them, and that text.
type TextLocator = Callable[[list[str]], tuple[str, str]]


def encode_categories(
    value_counts: pl.DataFrame,
    key: ColumnKey,
    options: InputOptions,
    metadata: Sequence[ColumnMetadata],
    locate_text: TextLocator,
) -> CategoryEncoding:
    """Assign a code to each raw `text` of `value_counts`. `metadata` is that of every file."""
    raw = value_counts["text"]
    if key.as_labels and not options.na and all(entry == NO_METADATA for entry in metadata):
        integers = parse_small_integers(raw)
        if integers is not None and integers.n_unique() == len(
            raw
        ):  # identifiers, with nothing to clean
            codes = integers.rank("ordinal").cast(pl.Int32).to_numpy() - 1
            return CategoryEncoding(Labels(raw.gather(integers.arg_sort())), raw, codes)

    encoder = _LabelEncoder(value_counts, key, options, locate_text)
    value_labels = ValueLabels(metadata)
    orders = [entry.categories for entry in metadata if entry.categories is not None]
    if value_labels.by_code:
        encoder.apply_value_labels(value_labels)
    elif encoder.is_boolean():
        encoder.apply_booleans()
    else:
        encoder.find_missing_labels()
        if orders:
            encoder.numbers = encoder.text.cast(pl.Float64, strict=False)
        elif not key.as_labels:
            encoder.reject_numbers()
    encoder.resolve_similar_labels()
    if encoder.category_error and key.as_labels:
        raise DataError(encoder.category_error)
    # A file that lacks some categories must not decide the order.
    orders.sort(key=len, reverse=True)
    categories = list(chain.from_iterable(orders))
    return encoder.sort_labels(
        categories, next(filter(None, (m.frequency for m in metadata)), None)
    )


def is_numeric_column(
    value_counts: pl.DataFrame,
    key: ColumnKey,
    options: InputOptions,
    metadata: Sequence[ColumnMetadata],
) -> bool:
    """Whether a column whose first chunk held labels is mostly numbers, and must be parsed again.

    The first chunk may hold only 1M and 3M, or only dashes, with the numbers further down.
    """
    if key.as_labels or any(entry != NO_METADATA for entry in metadata):
        return False
    text, counts = value_counts["text"].str.strip_chars(PADDING), value_counts["count"]
    is_number = find_numbers(text, options)
    is_word = ~(is_number | is_missing_number(text, options) | text.is_in([*DASHES, *options.zero]))
    if is_number.sum() > is_word.sum():
        return True
    return counts.filter(is_number).sum() > counts.filter(~is_number).sum()


def _clean_text(raw: pl.Series) -> pl.Series:
    text = raw.str.strip_chars(PADDING + "\0")  # fixed-width exports pad with NULs
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.replace_all("\xa0", " ", literal=True).str.normalize("NFC")
    return text


def _match_tokens(text: pl.Series, tokens: tuple[str, ...]) -> pl.Series:
    """Match 7.0 to 7, and a decimal fraction to its spelling with the other decimal mark."""
    spellings = pl.Series(tokens, dtype=pl.String)
    swapped = [spellings.str.replace(_DECIMAL_FRACTION, f"${{1}}{mark}${{2}}") for mark in ".,"]
    return normalize_numeric_labels(text).is_in(
        normalize_numeric_labels(pl.concat(swapped)).to_list()
    )


class _LabelEncoder:
    """Each Series has one element per raw text."""

    def __init__(
        self,
        value_counts: pl.DataFrame,
        key: ColumnKey,
        options: InputOptions,
        locate_text: TextLocator,
    ) -> None:
        self._raw, self._counts = value_counts["text"], value_counts["count"]
        self._name, self._options, self._locate = key.name, options, locate_text
        self.text = _clean_text(self._raw)
        self.numbers: pl.Series | None = None
        self.category_error: str | None = None
        self._is_coded = False
        self._reject_labels(
            self.text.str.contains("\ufffd", literal=True), create_invalid_value_error
        )
        self._is_na_token = _match_tokens(self.text, options.na)
        self._is_missing_number = is_missing_number(self.text, options) | self._is_na_token
        self._is_missing = self._is_missing_number
        self._is_number = self.text.str.contains(_PLAIN) & ~self._is_missing

    def _reject_labels(
        self, is_invalid: pl.Series, create_error: Callable[[str, str, str], DataError]
    ) -> None:
        if is_invalid.any():
            location, text = self._locate(self._raw.filter(is_invalid).to_list())
            raise create_error(self._name, location, text.strip())

    def _is_cell_majority(self, selected: pl.Series) -> bool:
        present = self._counts.filter(~self._is_missing).sum()
        return 2 * self._counts.filter(selected).sum() > present

    def apply_value_labels(self, value_labels: ValueLabels) -> None:
        codes = self.text.cast(pl.Float64, strict=False)
        present = codes.filter(~self._is_missing).drop_nulls().to_list()
        names = value_labels.get_names(present)
        self.text = codes.replace_strict(names, default=self.text, return_dtype=pl.String)
        # A stacked text file may spell out the names.
        self.numbers = self.text.replace_strict(list(names.values()), list(names), default=codes)
        self.category_error = value_labels.describe_conflict(self._name, present)
        self._is_coded = True

    def is_boolean(self) -> bool:
        present = self.text.filter(~self._is_missing)
        return len(present) > 0 and present.str.contains("^(?i:true|false)$").all()

    def apply_booleans(self) -> None:
        self.text = self.text.str.to_titlecase()
        self.numbers = (self.text == "True").cast(pl.Float64)

    def find_missing_labels(self) -> None:
        """None and N/A are missing among numbers, but among words they are labels."""
        if self._is_cell_majority(self._is_number):
            return
        self._is_missing = self.text.is_in(["", "#N/A"]) | self._is_na_token
        if "" in self._options.na:
            return
        is_na = self.text == "NA"
        others = self.text.filter(~self._is_missing & ~is_na)
        if 2 * others.str.contains("^[A-Z]{2,5}$").sum() > len(others):
            self._reject_labels(is_na & ~self._is_missing, _create_ambiguous_na_error)
        self._is_missing |= is_na

    def reject_numbers(self) -> None:
        """Raise DataError for a mostly numeric column, which is categorical only inside C()."""

        def is_majority(selected: pl.Series) -> bool:
            word_count = (~selected & ~self._is_missing_number).sum()
            return selected.sum() > word_count or self._is_cell_majority(selected)

        if is_majority(self._is_number):
            self._reject_labels(
                ~self._is_number & ~self._is_missing_number, create_invalid_value_error
            )
        is_decorated = self.text.str.contains(_DECORATED)
        is_flagged = self.text.str.contains(_FLAGGED)
        if self._is_number.any() or self.text.filter(is_flagged).str.contains(r"\d[.,]\d").any():
            is_decorated |= is_flagged
        is_decorated &= ~self._is_missing
        if is_majority(self._is_number | is_decorated):
            self._reject_labels(is_decorated, _create_decorated_number_error)
        self._reject_measurements()

    def _reject_measurements(self) -> None:
        """Raise DataError if most labels are many distinct numbers with one or two units."""
        is_measurement = self.text.str.contains(_MEASUREMENT) & ~self._is_missing_number
        is_measurement &= ~self.text.str.contains(f"^{_NUMBER}$")  # such as 31.12.2020
        text = self.text.filter(is_measurement).unique()
        limit = _MAX_TENOR_LEVELS if text.str.contains(_TENOR).all() else _MAX_UNIT_LEVELS
        if len(text) <= limit:
            return
        counts = text.str.replace_all(_NUMBER, "0").unique_counts().sort(descending=True)
        label_count = self.text.filter(~self._is_missing_number).n_unique()
        if counts[0] > limit and 2 * counts.head(2).sum() > label_count:
            self._reject_labels(is_measurement, _create_decorated_number_error)

    def resolve_similar_labels(self) -> None:
        if self._options.similar_labels == "keep":
            return
        present = self.text.filter(~self._is_missing)
        if fold_labels(present).n_unique() == normalize_numeric_labels(present).n_unique():
            return
        frame = pl.DataFrame({"text": self.text, "count": self._counts * ~self._is_missing})
        frame = frame.with_columns(pl.col("count").sum().over("text"), key=fold_labels(self.text))
        most_frequent = pl.col("text").sort_by("count", "text", descending=True).first()
        merged = frame.select(most_frequent.over("key")).to_series()
        if self._options.similar_labels == "merge":
            self.text, self.numbers = merged, None  # merged codes have no unique number
            return
        is_variant = (
            normalize_numeric_labels(merged) != normalize_numeric_labels(self.text)
        ) & ~self._is_missing
        location, raw_text = self._locate(self._raw.filter(is_variant).to_list())
        index = (self._raw == raw_text).arg_true()[0]
        message = (
            f"{location}: {quote_text(self.text[index])} and {quote_text(merged[index])} in the "
            f"column {quote_text(self._name)} may be one label; use --similar-labels merge to "
            f"unite them, or --similar-labels keep to separate them"
        )
        if not self._is_coded:
            raise DataError(message)
        self.category_error = self.category_error or message

    def sort_labels(self, categories: list[str], frequency: str | None) -> CategoryEncoding:
        """By stored order, then by period or number if every label has one, then by text."""
        numbers = self.numbers
        if numbers is None:
            numbers = self.text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        frame = pl.DataFrame(
            {"text": self.text, "identity": normalize_numeric_labels(self.text), "number": numbers}
        )
        distinct = frame.filter(~self._is_missing).group_by("identity", maintain_order=True).max()
        has_numbers = not distinct["number"].has_nulls()
        order = [distinct["number"], distinct["text"]] if has_numbers else [distinct["text"]]
        periods = parse_periods(distinct["text"], frequency) if frequency else None
        if periods is not None:
            order.insert(0, pl.Series(periods))
        if categories:
            stored = _clean_text(pl.Series(categories)).unique(maintain_order=True)
            order.insert(
                0, distinct["text"].replace_strict(stored, range(len(stored)), default=None)
            )
        keys = [pl.lit(entry.alias(str(index))) for index, entry in enumerate(order)]
        distinct = distinct.sort(keys, nulls_last=True).with_row_index("code")

        joined = frame.join(distinct, on="identity", how="left", maintain_order="left")
        codes = joined["code"].fill_null(0).cast(pl.Int32).to_numpy()
        labels = Labels(
            distinct["text"],
            distinct["number"].to_numpy() if has_numbers and self.numbers is not None else None,
            parse_periods(distinct["text"], frequency) if frequency else None,
            self.category_error,
        )
        return CategoryEncoding(
            labels, self._raw, np.where(self._is_missing.to_numpy(), MISSING_CODE, codes)
        )


def _create_decorated_number_error(name: str, location: str, text: str) -> DataError:
    return DataError(
        f"{location}: the column {quote_text(name)} holds numbers with units or flags, such as "
        f"{quote_text(text)}; save them as plain numbers, or write C({name}) for categories"
    )


def _create_ambiguous_na_error(name: str, location: str, text: str) -> DataError:
    return DataError(
        f"{location}: {text} in the column {quote_text(name)} may be a code like the others, or a "
        "missing value; use --na NA to drop it or --na '' to keep it"
    )
