"""Stata's value labels, across stacked files: the code is the value, and the label its name."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from regress_cli.data.column_store import Column
from regress_cli.errors import quote_text
from regress_cli.io.typed import ColumnMetadata


class ValueLabels:
    def __init__(self, metadata: Iterable[ColumnMetadata]) -> None:
        self.by_code: dict[float, list[str]] = {}
        for entry in metadata:
            for code, label in entry.value_labels.items():
                if label not in (labels := self.by_code.setdefault(code, [])):
                    labels.append(label)

    def is_categorical(self, column: Column) -> bool:
        """False if distinct unlabelled values outnumber labelled ones, as for a top-coded age."""
        if not self.by_code:
            return False
        distinct = pl.Series(dtype=pl.Float64)
        for piece in column.iter_chunks():
            distinct = pl.concat([distinct, pl.Series(piece).drop_nans()]).unique()
            if len(distinct) > 2 * len(self.by_code):
                return False
        return 2 * distinct.is_in(list(self.by_code)).sum() >= len(distinct)

    def get_names(self, codes: Iterable[float]) -> dict[float, str]:
        """A distinct name for each labelled code. `codes` are those that occur in the data."""
        unlabeled = (f"{code:.15g}" for code in codes if code not in self.by_code)
        name_counts = Counter([*unlabeled, *(labels[0] for labels in self.by_code.values())])
        return {
            code: label if name_counts[label] == 1 else f"{label} ({code:.0f})"
            for code, (label, *_) in self.by_code.items()
        }

    def describe_conflict(self, name: str, codes: Iterable[float]) -> str | None:
        for code in sorted(codes):
            if len(labels := self.by_code.get(code, [])) > 1:
                return (
                    f"the code {code:.0f} in the column {quote_text(name)} is labelled "
                    f"{quote_text(labels[0])} in one file and {quote_text(labels[1])} in another; "
                    "recode the files so that each code has one label"
                )
        return None
