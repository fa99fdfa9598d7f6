"""Building one stored column from chunks, as numbers or as labels."""

from functools import partial

import polars as pl

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import Labels, RowLocator
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import DataError, quote_text
from regress_cli.io.label_rules import encode_categories, is_numeric_column
from regress_cli.io.labels import LabelColumn
from regress_cli.io.number_column import NumberColumn, ParsedNumbers, has_fraction
from regress_cli.io.options import InputOptions
from regress_cli.io.typed import ColumnMetadata, convert_to_text, decode_dates, is_scalar
from regress_cli.io.value_labels import ValueLabels


class ColumnBuilder:
    """The first chunk with values determines the kind; a later conflict is a DataError."""

    def __init__(self, key: ColumnKey, options: InputOptions, storage: Storage) -> None:
        self.key, self._options, self._storage = key, options, storage
        self.numbers = None if key.as_labels else NumberColumn(key.name, options, storage)
        self.labels = LabelColumn(storage) if key.as_labels else None
        self.is_kind_known = key.as_labels
        self._all_missing_chunks: list[pl.Series] = []
        self._is_european = False
        self.metadata: list[ColumnMetadata] = []  # the distinct ones, in file order

    def set_kind(self, marks: str | None) -> None:
        """Set the kind from rows read elsewhere: numbers with one of `marks`, or labels if None."""
        self.is_kind_known = True
        if marks is None:
            self.numbers, self.labels = None, LabelColumn(self._storage)
        elif self.numbers is not None:
            self.numbers.marks = marks

    def get_float_mark(self, is_european: bool) -> str:
        """Return the decimal mark with which direct float parsing equals text parsing, or ""."""
        if self.numbers is None or self._all_missing_chunks or self._options.zero:
            return ""
        if len(self.numbers.marks) == 1:
            return self.numbers.marks
        return "" if is_european or self.numbers.ambiguity else "."

    def convert(
        self, cells: pl.Series, metadata: ColumnMetadata, is_european: bool
    ) -> ParsedNumbers | Array | None:
        """Parse `cells`; thread-safe. Return None if `append` must first infer the kind."""
        if not is_scalar(cells):
            raise DataError(
                f"the column {quote_text(self.key.name)} holds values of type {cells.dtype}; "
                "only numbers, text, dates and true/false can be used"
            )
        if not self.is_kind_known:
            return None
        cells = self._drop_missing_codes(cells, metadata)
        if self.labels is not None:
            return self.labels.convert(decode_dates(cells, metadata))
        return self._parse_numbers(cells, is_european)

    def _drop_missing_codes(self, cells: pl.Series, metadata: ColumnMetadata) -> pl.Series:
        """A word in --na matches a value label. An integer matches a code, never a label."""
        na_labels = {token for token in self._options.na if not token.lstrip("-").isdecimal()}
        codes = [code for code, label in metadata.value_labels.items() if label in na_labels]
        return cells.set(cells.cast(pl.Float64).is_in(codes), None) if codes else cells

    def _parse_numbers(self, cells: pl.Series, is_european: bool) -> ParsedNumbers:
        assert self.numbers is not None
        return self.numbers.convert(
            cells if cells.dtype.is_numeric() else convert_to_text(cells), is_european
        )

    def append(
        self,
        cells: pl.Series,
        converted: ParsedNumbers | Array | None,
        metadata: ColumnMetadata,
        is_european: bool,
        locate_row: RowLocator,
    ) -> None:
        self._is_european |= is_european
        if metadata not in self.metadata:
            self.metadata.append(metadata)
        if metadata.categories is not None and self.labels is None:
            if self.is_kind_known:
                raise DataError(
                    f"{locate_row(0)}: the column {quote_text(self.key.name)} is categorical "
                    f"here but numeric in an earlier file; write C({self.key.name}) for categories"
                )
            self._switch_to_labels()
        if converted is None and not self.is_kind_known:
            converted = self._infer_kind(self._drop_missing_codes(cells, metadata), is_european)
        elif converted is None:
            converted = self.convert(cells, metadata, is_european)
        if isinstance(converted, ParsedNumbers):
            assert self.numbers is not None
            self.numbers.append(converted, locate_row)
        else:
            assert self.labels is not None and converted is not None
            self.labels.append(converted)

    def _infer_kind(self, cells: pl.Series, is_european: bool) -> ParsedNumbers | Array:
        parsed = self._parse_numbers(cells, is_european)
        number_count, word_count = parsed.count_numbers_and_words()
        if not number_count and not word_count:
            self._all_missing_chunks.append(cells)
            return parsed
        if number_count >= word_count:
            self._all_missing_chunks, self.is_kind_known = [], True
            return parsed
        return self._switch_to_labels().convert(cells)

    def _switch_to_labels(self) -> LabelColumn:
        labels = LabelColumn(self._storage)
        for missing in self._all_missing_chunks:
            labels.append(labels.convert(missing))
        self.numbers, self.labels, self._all_missing_chunks, self.is_kind_known = (
            None,
            labels,
            [],
            True,
        )
        return labels

    def _switch_to_numbers(self, labels: LabelColumn, locate_row: RowLocator) -> None:
        def locate_chunk_row(first_row: int, row: int) -> str:
            return locate_row(first_row + row)

        self.numbers, self.labels = NumberColumn(self.key.name, self._options, self._storage), None
        first_row = 0
        for text in labels.iter_text():
            parsed = self.numbers.convert(text, self._is_european)
            self.numbers.append(parsed, partial(locate_chunk_row, first_row))
            first_row += len(text)

    def format_notes(self) -> list[str]:
        """Return the notes on how the finished column was read."""
        return self.numbers.notation.format_notes(self.key.name) if self.numbers else []

    def finish(self, locate_row: RowLocator) -> tuple[Column, Labels | None]:
        if self.labels is not None:
            value_counts = self.labels.count_values()
            if not is_numeric_column(value_counts, self.key, self._options, self.metadata):
                return self._encode_labels(self.labels, value_counts, locate_row)
            self._switch_to_numbers(self.labels, locate_row)
        assert self.numbers is not None
        column = self.numbers.finish()
        self.numbers.notation.validate(
            self.key.name, locate_row, lambda: has_fraction(column.iter_chunks())
        )
        if not ValueLabels(self.metadata).is_categorical(column):
            return column, None
        labels = LabelColumn(self._storage)
        for piece in column.iter_chunks():
            labels.append(labels.convert(pl.Series(piece)))
        return self._encode_labels(labels, labels.count_values(), locate_row)

    def _encode_labels(
        self, labels: LabelColumn, value_counts: pl.DataFrame, locate_row: RowLocator
    ) -> tuple[Column, Labels]:
        def locate_text(texts: list[str]) -> tuple[str, str]:
            match = labels.find_first_row(texts)
            assert match is not None
            return locate_row(match[0]), match[1]

        encoding = encode_categories(
            value_counts, self.key, self._options, self.metadata, locate_text
        )
        return labels.recode(encoding), encoding.labels
