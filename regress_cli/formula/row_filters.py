"""The row filters that a model's expressions imply."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset
from regress_cli.data.filters import RowFilter
from regress_cli.data.sample import ROW, Block, BlockFunction, ColumnKey
from regress_cli.errors import format_count, quote_text
from regress_cli.formula.evaluator import Evaluator, has_stateful_transform
from regress_cli.formula.functions import INDICATOR_TERMS, STATEFUL_TRANSFORMS
from regress_cli.formula.nodes import Node
from regress_cli.io.subtotals import TOTAL_LABEL_PATTERN
lazy from regress_cli.formula.cohorts import parse_cohort_call

_MAX_FOOTER_ROWS = 8


def make_where_filter(condition: Node, evaluator: Evaluator) -> RowFilter:
    """Keep the rows where `condition` is neither zero nor missing."""
    values = evaluator.compile_numeric(condition)
    return RowFilter("where", "--where", lambda block: np.abs(values(block)) > 0)


def make_totals_filters(dataset: Dataset, by: Sequence[ColumnKey]) -> list[RowFilter]:
    """Make a totals row an error, unless `by` puts it in a separate group."""
    if not dataset.totals_rows:
        return []
    rows = np.unique(dataset.totals_rows)
    total_labels = {
        key: dataset.labels[key].text.str.contains(TOTAL_LABEL_PATTERN).to_numpy() for key in by
    }

    def is_data_row(block: Block) -> Array:
        mask = ~np.isin(block[ROW], rows)
        for key, is_total in total_labels.items():
            mask |= is_total[block[key]]
        return mask

    message = (
        "this row sums up the others; remove it, leave it out with --where, "
        "or use it as data with --keep-totals"
    )
    # A sheet's mean is often followed by its median or deviation, which no sum can confirm.
    if 0 < (trailing_count := dataset.row_count - 1 - int(rows[-1])) <= _MAX_FOOTER_ROWS:
        message += (
            f"; the last {format_count(trailing_count, 'row')} may be statistics too, such as a "
            "median, to treat likewise"
        )
    return [RowFilter("", message, is_data_row, is_fatal=True)]


def _get_required_keys(node: Node) -> list[ColumnKey]:
    """Exclude the columns inside isna(...): the expression handles their missing values."""
    optional = {key for part in node.walk() if part.is_call("isna") for key in part.get_keys()}
    if node.is_call("sunab"):  # a blank cohort is never treated
        return _get_required_keys(parse_cohort_call(node).period)
    return [key for key in node.get_keys() if key not in optional]


def _has_match(key: ColumnKey, block: Block) -> Array:
    return block[key] >= 0


def make_missing_filters(
    nodes: Iterable[Node], keys: Iterable[ColumnKey], dataset: Dataset
) -> list[RowFilter]:
    """Drop the rows with a missing or infinite value in `keys` or in a column of `nodes`."""
    used = dict.fromkeys([*(key for node in nodes for key in _get_required_keys(node)), *keys])
    complete = {key for key in used if key in dataset.columns and dataset.columns[key].is_complete}

    def make_filter(cause: str, key: ColumnKey, predicate: Callable[[Array], Array]) -> RowFilter:
        subject = f"a lag of {key.name}" if key.lag else key.name
        return RowFilter(cause, subject, lambda block: predicate(block[key]))

    matches = (dataset.match_keys.get(key.name) for key in used if not key.lag)
    missing = [
        RowFilter("unmatched", "--join", partial(_has_match, key))
        for key in dict.fromkeys(filter(None, matches))
    ]
    infinite = []
    for key in (key for key in used if key not in complete):
        if dataset.get_labels(key):
            missing.append(make_filter("missing", key, lambda codes: codes >= 0))
        else:
            missing.append(make_filter("missing", key, lambda values: values == values))
            infinite.append(make_filter("infinite", key, lambda values: ~np.isinf(values)))
    return missing + infinite


def _iter_stateless_parts(node: Node) -> Iterator[Node]:
    """Yield the largest subexpressions that need no fitted transform."""
    if node.is_call("C", *STATEFUL_TRANSFORMS):
        yield from _iter_stateless_parts(node.children[0])
    elif node.is_call("sunab"):
        yield from _iter_stateless_parts(parse_cohort_call(node).period)
    elif node.is_call("i") or node.kind == "keyword" or has_stateful_transform(node):
        for child in node.children:
            yield from _iter_stateless_parts(child)
    elif node.kind == "call" and node.get_keys():
        yield node


def make_undefined_filters(
    nodes: Iterable[Node], evaluator: Evaluator, is_fitted: bool
) -> list[RowFilter]:
    """Drop the rows where an expression is not finite.

    `is_fitted` selects the expressions with fitted transforms; otherwise, the stateless parts.
    """
    if is_fitted:
        arguments = (n.children if n.is_call(*INDICATOR_TERMS) else [n] for n in nodes)
        values = (n.children[0] if n.kind == "keyword" else n for n in chain(*arguments))
        parts = [node for node in values if has_stateful_transform(node)]
    else:
        parts = [part for node in nodes for part in _iter_stateless_parts(node)]
    filters = []
    for part in {part.source: part for part in parts}.values():
        variable = evaluator.compile_variable(part)
        if variable.kind != "labels":
            is_finite = make_finite_predicate(variable.evaluate)
            filters.append(RowFilter("undefined", part.display_name, is_finite))
    return filters


def make_finite_predicate(values: BlockFunction) -> Callable[[Block], Array]:
    return lambda block: np.asarray(np.atleast_2d(np.isfinite(values(block))).all(axis=0))


def make_weight_filters(node: Node, weights: BlockFunction, is_frequency: bool) -> list[RowFilter]:
    """Drop zero weights. Negative weights and fractional frequencies are errors."""
    name = quote_text(node.display_name)
    message = f"the weight {name} is negative; correct it, or leave the row out with --where"
    filters = [RowFilter("", message, lambda block: weights(block) >= 0, is_fatal=True)]
    if is_frequency:
        message = f"the frequency {name} is not a whole number; see --weight-type for other kinds"
        filters.append(RowFilter("", message, lambda block: weights(block) % 1 == 0, is_fatal=True))
    return [
        *filters,
        RowFilter("zero_weight", node.display_name, lambda block: weights(block) != 0),
    ]
