"""Storing a column that is computed from others, wherever the dataset keeps its rows."""

from functools import singledispatch

from regress_cli.data.column_store import Column
from regress_cli.data.dataset import Dataset
from regress_cli.data.sample import BlockFunction, ColumnKey


@singledispatch
def store_column(dataset: Dataset, key: ColumnKey, compute_values: BlockFunction) -> None:
    """Add `key` block by block. A dataset on a cluster registers its own implementation."""
    dataset.columns[key] = Column(dataset.storage, dataset.get_sample().map_blocks(compute_values))
