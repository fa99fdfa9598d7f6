"""Sorting a dataset, with each derived column added as soon as it can be."""

from collections.abc import Sequence

from msgspec.structs import replace

from regress_cli.data.dataset import Dataset
from regress_cli.data.filters import RowFilter
from regress_cli.data.indexing import IndexedDataset, IndexSpec, index_dataset
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import UsageError
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.functions import SERIES_FUNCTIONS
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.formula.row_filters import make_where_filter
from regress_cli.prepare.derived import ColumnDeriver, SavedSummaries


def depends_on_order(namespace: Namespace, keys: Sequence[ColumnKey]) -> bool:
    has_lags = any(key.lag for key in namespace.expand_keys(keys))
    return has_lags or bool(namespace.list_calls(keys, *SERIES_FUNCTIONS))


def prepare_rows(
    dataset: Dataset,
    namespace: Namespace,
    evaluator: Evaluator,
    keys: Sequence[ColumnKey],
    where: Node | None,
    spec: IndexSpec,
    saved: SavedSummaries | None = None,
) -> tuple[IndexedDataset, list[RowFilter]]:
    """The sorted dataset, which has all of `keys`, and the filter of `where`."""
    deriver = ColumnDeriver(dataset, namespace, evaluator, where, saved)

    def make_where_filters() -> list[RowFilter]:
        if where is None:
            return []
        deriver.add_columns(where.get_keys())
        is_column = where.kind == "column" or where.key.name
        if evaluator.compile_variable(where).kind != "boolean" and not is_column:
            raise UsageError(f"--where needs a condition, as in '{where.display_name} > 0'")
        return [make_where_filter(where, evaluator)]

    def add_ordered_columns(data: IndexedDataset) -> None:
        deriver.data = data
        deriver.add_columns(keys)

    deriver.add_columns(spec.sort_keys.keys)
    spec = replace(spec, uses_lags=depends_on_order(namespace, keys), column_names=namespace.names)
    if where and not depends_on_order(namespace, where.get_keys()):
        spec = replace(spec, where_filters=make_where_filters())
    data = index_dataset(dataset, spec, add_ordered_columns)
    data = replace(data, definitions=namespace.definition_texts)
    if namespace.derivations:
        data = replace(data, describe_summaries=deriver.describe_summaries)
    return data, make_where_filters()
