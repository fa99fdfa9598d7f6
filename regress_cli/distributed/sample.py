"""A Sample whose blocks stay on the workers: functions are sent, and summaries returned."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import Dataset
from regress_cli.data.sample import ROW, Block, BlockFunction, ColumnKey, Sample
from regress_cli.distributed.cluster import Cluster, RemoteValue
from regress_cli.errors import UsageError
from regress_cli.prepare.column_storage import store_column

# Longer than local blocks: each one's summary crosses the network.
_BLOCK_CELLS = 2**23
_NEEDS_ALL_ROWS = "this model needs all rows on one machine; run it without --dask"


class Shard(Struct, frozen=True):
    """Some consecutive rows of the input, and which of them are in the sample."""

    columns: dict[ColumnKey, Array]
    first_row: int
    row_count: int
    rows: Array | None = None

    def iter_blocks(self, width: int) -> Iterator[Block]:
        storage = Storage(sys.maxsize)
        arrays = {**self.columns, ROW: np.arange(self.row_count) + self.first_row}
        columns = {key: Column(storage, [values]) for key, values in arrays.items()}
        rows = range(self.row_count) if self.rows is None else self.rows
        block_rows = max(_BLOCK_CELLS // width, 4 * width)
        for start in range(0, len(rows), block_rows):
            yield Block(columns, rows[start : start + block_rows], start)


class RemoteSample:
    def __init__(
        self, cluster: Cluster | None, shards: Sequence[RemoteValue[Shard]], row_count: int
    ) -> None:
        self._cluster, self._shards, self.row_count = cluster, shards, row_count

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that references its sample serializes only `row_count`."""
        return RemoteSample, (None, (), self.row_count)

    def _submit_all[Value](
        self, function: Callable[[Any], Value], inputs: Sequence[RemoteValue[Any]]
    ) -> list[RemoteValue[Value]]:
        assert self._cluster is not None
        return list(map(self._cluster.create_task(function), inputs))

    def map_blocks[Value](
        self, function: Callable[[Block], Value], width: int = 1
    ) -> Iterator[Value]:
        tasks = self._submit_all(
            lambda shard: [*map(function, shard.iter_blocks(width))], self._shards
        )
        stage = progress.start_stage("Working on the cluster", len(tasks))
        tasks.reverse()
        while tasks:
            yield from tasks.pop().fetch()
            stage.done += 1

    def select_rows[Value](
        self, select_block: Callable[[Block], tuple[Array, Value]]
    ) -> tuple[Sample, list[Value]]:
        def select_shard(shard: Shard) -> tuple[Shard, int, list[Value]]:
            rows, summaries = [np.empty(0, int)], []
            for block in shard.iter_blocks(1):
                mask, summary = select_block(block)
                rows.append(block.get_row_indices()[mask])
                summaries.append(summary)
            selected_rows = np.concatenate(rows)
            return (
                replace(
                    shard, rows=None if len(selected_rows) == shard.row_count else selected_rows
                ),
                len(selected_rows),
                summaries,
            )

        results = self._submit_all(select_shard, self._shards)
        shards = self._submit_all(lambda result: result[0], results)
        reports = [task.fetch() for task in self._submit_all(lambda result: result[1:], results)]
        row_count = sum(count for count, _ in reports)
        sample = (
            self if row_count == self.row_count else RemoteSample(self._cluster, shards, row_count)
        )
        return sample, [summary for _, summaries in reports for summary in summaries]

    def add_column(self, key: ColumnKey, compute_values: BlockFunction) -> RemoteSample:
        """Return this sample, which must have every row, with the new column `key`."""

        def extend_shard(shard: Shard) -> Shard:
            values = np.concatenate([*map(compute_values, shard.iter_blocks(1))])
            return replace(shard, columns=shard.columns | {key: values})

        shards = self._submit_all(extend_shard, self._shards)
        return RemoteSample(self._cluster, shards, self.row_count)

    def read_all(self) -> NoReturn:
        raise UsageError(_NEEDS_ALL_ROWS)

    def slice_rows(self, start: int, stop: int) -> NoReturn:
        self.read_all()


class RemoteColumn(Column):
    """The client's entry for a column whose values are on the workers."""

    def __init__(self, storage: Storage, is_complete: bool = False) -> None:
        super().__init__(storage)
        self.is_complete = is_complete

    def __len__(self) -> NoReturn:
        raise UsageError(_NEEDS_ALL_ROWS)

    def read_range(self, start: int, stop: int) -> NoReturn:
        raise UsageError(_NEEDS_ALL_ROWS)


class RemoteDataset(Dataset):
    full_sample: RemoteSample | None = None

    def get_sample(self, start: int = 0, stop: int | None = None) -> RemoteSample:
        assert self.full_sample is not None and start == 0 and stop in (None, self.row_count)
        return self.full_sample


@store_column.register
def _store_on_workers(
    dataset: RemoteDataset, key: ColumnKey, compute_values: BlockFunction
) -> None:
    dataset.full_sample = dataset.get_sample().add_column(key, compute_values)
    dataset.columns[key] = RemoteColumn(dataset.storage)
