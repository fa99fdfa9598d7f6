"""Row filters: which rows a model uses, and why each of the others is dropped."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.data.dataset import RowLocator
from regress_cli.data.sample import ROW, Block, Sample
from regress_cli.errors import DataError, ModelError, format_count, format_list


class RowFilter(Struct, frozen=True):
    """Drops the rows where `predicate` is false. With `is_fatal`, `subject` is an error message."""

    cause: str
    subject: str
    predicate: Callable[[Block], Array]
    is_fatal: bool = False


class FilteredSample(Struct, frozen=True):
    sample: Sample
    input_row_count: int
    dropped: Counter[str] = field(default_factory=Counter)
    warnings: tuple[str, ...] = ()
    dropped_by_subject: Counter[str] = field(default_factory=Counter)  # row counts

    def validate_not_empty(self) -> None:
        if self.sample.row_count:
            return
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.dropped.items())
        subjects = [subject for subject, _ in self.dropped_by_subject.most_common(3) if subject]
        hint = f"; look at {format_list(subjects)}" if subjects else ""
        rows = format_count(self.input_row_count, "row")
        raise ModelError(f"none of the {rows} can be used ({causes}){hint}")


def filter_rows(
    filtered: FilteredSample, filters: Sequence[RowFilter], locate_row: RowLocator
) -> FilteredSample:
    """Apply `filters`. A row that fails several is counted under the first."""

    def compute_mask(block: Block) -> tuple[Array, list[tuple[int, int, int]]]:
        keep, drops = np.ones(block.row_count, bool), []
        for index, row_filter in enumerate(filters):
            passes = row_filter.predicate(block)
            if not passes.all() and len(failed := np.flatnonzero(keep & ~passes)):
                drops.append((index, len(failed), int(block[ROW][failed].min())))
                keep &= passes
        return keep, drops

    if not filters:
        return filtered
    sample, block_drops = filtered.sample.select_rows(compute_mask)
    totals: dict[int, tuple[int, int]] = {}
    for index, count, row in (drop for drops in block_drops for drop in drops):
        total, first = totals.get(index, (0, row))
        totals[index] = (total + count, min(first, row))
    dropped, by_subject = filtered.dropped.copy(), filtered.dropped_by_subject.copy()
    warnings = list(filtered.warnings)
    for index, (count, row) in sorted(totals.items()):
        row_filter = filters[index]
        if row_filter.is_fatal:
            raise DataError(f"{locate_row(row)}: {row_filter.subject}")
        dropped[row_filter.cause] += count
        by_subject[row_filter.subject] += count
        if row_filter.cause in ("infinite", "undefined"):
            state = "infinite" if row_filter.cause == "infinite" else "undefined or infinite"
            warnings.append(
                f"{format_count(count, 'row')} dropped where {row_filter.subject} is {state} "
                f"(first: {locate_row(row)})"
            )
    return FilteredSample(sample, filtered.input_row_count, dropped, tuple(warnings), by_subject)
