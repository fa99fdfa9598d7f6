"""A dataset sorted into groups and indexed by time."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from regress_cli.data.dataset import Dataset
from regress_cli.data.file_order import validate_file_order, warn_of_repeated_times
from regress_cli.data.filters import FilteredSample, RowFilter, filter_rows
from regress_cli.data.frequency import Frequencies
from regress_cli.data.sample import PERIOD, TIME, Block, ColumnKey, Sample
from regress_cli.data.sorting import Groups, SortKeys, sort_dataset
from regress_cli.data.time_index import (
    add_periods,
    add_times,
    find_repeated_time,
    validate_distinct_times,
)
from regress_cli.data.time_scale import TimeScale
from regress_cli.schema import Number, Period


class IndexSpec(Struct, frozen=True):
    sort_keys: SortKeys
    time_columns: Sequence[ColumnKey]  # without --time: those that the file's order must follow
    date_format: str | None
    uses_lags: bool = False
    column_names: Sequence[str] = ()  # including those not in use
    where_filters: Sequence[RowFilter] = ()  # empty if --where needs lags itself
    is_serial: bool = False  # whether the errors are modeled over time
    allows_repeated_times: bool = False
    # When predicting: the saved model's period for the labels of a group.
    get_saved_period: Callable[[dict[str, str]], Period | None] | None = None


class IndexedDataset(Struct, frozen=True):
    dataset: Dataset
    sort_keys: SortKeys
    groups: Groups
    time_scale: TimeScale | None
    frequencies: Frequencies | None = None  # where periods were numbered
    # For `predict` to derive the same columns from new rows:
    definitions: tuple[str, ...] = ()
    describe_summaries: Callable[[Sample], dict[str, dict[str, list[Number]]]] | None = None

    def get_group_labels(self, group: int) -> dict[str, str]:
        labels, codes = self.dataset.labels, self.groups.codes
        return {key.name: labels[key].text[int(codes[key][group])] for key in codes}

    def get_rows(self, group: int | None = None) -> FilteredSample:
        """The rows of one group, or of all."""
        start, stop = self.groups.bounds[[0, -1] if group is None else [group, group + 1]].tolist()
        return FilteredSample(self.dataset.get_sample(start, stop), stop - start)

    def filter_rows(self, rows: FilteredSample, filters: Sequence[RowFilter]) -> FilteredSample:
        return filter_rows(rows, filters, self.dataset.locations.locate_row)

    def get_period(self, group: int) -> Period | None:
        if self.frequencies is None:
            return None
        return self.frequencies.get_record(group if len(self.frequencies.units) > 1 else 0)


def index_dataset(
    dataset: Dataset, spec: IndexSpec, add_ordered_columns: Callable[[IndexedDataset], None]
) -> IndexedDataset:
    """Takes ownership of `dataset`: sorting replaces its columns one by one, to save memory.

    `add_ordered_columns`, for lags and the like, is called when the rows are in series order.
    """
    keys, date_format = spec.sort_keys, spec.date_format
    time_scale = add_times(dataset, keys.time, date_format) if keys.time else None
    # Where each group is a period, lags reach into other groups.
    spans_groups = spec.uses_lags and keys.panel and not set(keys.by).isdisjoint(keys.time)
    series_keys = replace(keys, by=()) if spans_groups else keys
    data = IndexedDataset(
        dataset, series_keys, sort_dataset(dataset, series_keys, date_format), time_scale
    )
    if time_scale is not None:
        data = replace(data, frequencies=_index_periods(data, spec, time_scale))
    elif spec.time_columns:
        block = _read_rows(dataset, () if spec.uses_lags else spec.where_filters)
        remedy = "give --time {}, with --panel if there are several units"
        remedy = "sort the rows by {}" if spec.get_saved_period else remedy
        validate_file_order(dataset, keys, spec.time_columns, block, date_format, remedy)
        if spec.uses_lags:
            warn_of_repeated_times(dataset, spec.time_columns, block, spec.column_names)
    add_ordered_columns(data)
    if spans_groups:
        data = replace(data, sort_keys=keys, groups=sort_dataset(dataset, keys, date_format))
    return data


def _read_rows(dataset: Dataset, filters: Sequence[RowFilter]) -> Block:
    rows = FilteredSample(dataset.get_sample(), dataset.row_count)
    return filter_rows(rows, filters, dataset.locations.locate_row).sample.read_all()


def _index_periods(data: IndexedDataset, spec: IndexSpec, scale: TimeScale) -> Frequencies | None:
    dataset, keys = data.dataset, data.sort_keys
    block = _read_rows(dataset, ())
    needs_distinct_times = spec.uses_lags or keys.panel or not spec.allows_repeated_times
    if needs_distinct_times and find_repeated_time(keys, block) is not None:
        block = _read_rows(dataset, spec.where_filters)  # it may pick one series of a long file
        validate_distinct_times(dataset, keys, block)
    if not (spec.uses_lags or spec.is_serial):
        dataset.set_column(PERIOD, dataset.columns[TIME].read_all())
        return None
    saved = None
    if spec.get_saved_period:
        labels = map(data.get_group_labels, range(len(data.groups)))
        saved = Frequencies.from_records(list(map(spec.get_saved_period, labels)))
    return add_periods(dataset, keys, scale, block, saved)
