"""Columns that are computed from all the rows: lags, group functions, ffill, trend, and labels."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array, combine_codes, find_run_starts
from regress_cli.data.dataset import Dataset, Labels, normalize_numeric_labels
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import Block, BlockFunction, ColumnKey, Sample
from regress_cli.data.time_index import add_lags, get_series_codes
from regress_cli.errors import UsageError, quote_text
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.functions import GROUP_FUNCTIONS
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node, bind_arguments, evaluate_constant
from regress_cli.prepare.column_storage import store_column
from regress_cli.schema import Number, convert_to_number
lazy from regress_cli.prepare.group_functions import compute_ranks, summarize_groups
lazy from regress_cli.prepare.trend import compute_trend

type SavedSummaries = Mapping[str, Mapping[str, list[Number]]]  # by call, then by group


class _Summary(Struct, frozen=True):
    """What one call learned: `values` (groups, m), for the group codes in the column `key`."""

    key: ColumnKey
    values: Array
    name_groups: Callable[[], pl.Series]


class ColumnDeriver:
    """Adds columns to `dataset`. Those that depend on order need `data`, which indexing sets.

    `saved` are a fit's summaries, which hold for new rows in the groups that it saw.
    """

    def __init__(
        self,
        dataset: Dataset,
        namespace: Namespace,
        evaluator: Evaluator,
        where: Node | None = None,
        saved: SavedSummaries | None = None,
    ) -> None:
        self._dataset, self._namespace, self._evaluator = dataset, namespace, evaluator
        self._where, self._saved, self._summaries = where, saved, dict[str, _Summary]()
        self.data: IndexedDataset | None = None

    def add_columns(self, keys: Iterable[ColumnKey]) -> None:
        columns = self._dataset.columns
        keys = [key for key in keys if key.lag or self._namespace.get_derivation(key.name)]
        for key in (key._replace(lag=0) for key in keys):
            if key not in columns:
                self._derive_column(key)
        if lagged := [key for key in keys if key not in columns]:
            data = self._get_data(f"a lag of {lagged[0].name}")
            add_lags(self._dataset, data.sort_keys, lagged)

    def describe_summaries(self, sample: Sample) -> dict[str, dict[str, list[Number]]]:
        """For the groups that occur in `sample`."""
        described = {}
        for name, summary in self._summaries.items():
            codes = np.unique(sample.read_all()[summary.key])
            codes = codes[codes >= 0]
            rows = ([*map(convert_to_number, row)] for row in summary.values[codes].tolist())
            pairs = zip(summary.name_groups().gather(codes), rows, strict=True)
            described[name] = {group: row for group, row in pairs if row[0] is not None}
        return described

    def _get_data(self, subject: str) -> IndexedDataset:
        if self.data is None:
            raise UsageError(
                f"{subject} depends on the order of the rows, so it cannot decide --by, --panel, "
                "--time or --on"
            )
        return self.data

    def _read_rows(self, *nodes: Node) -> Block:
        self.add_columns(key for node in nodes for key in node.get_keys())
        return self._dataset.get_sample().read_all()

    def _derive_column(self, key: ColumnKey) -> None:
        if (node := self._namespace.get_derivation(key.name)) is None:
            raise UsageError(f"{quote_text(key.name)} is needed before its file is joined")
        labels = None
        if node.is_call(*GROUP_FUNCTIONS):
            values = self._apply_group_function(key.name, node)
        elif node.is_call("trend"):
            values = self._compute_trend(key.name)
        elif node.is_call("ffill"):
            values, labels = self._fill_forward(node)
        else:
            read_codes, self._dataset.labels[key] = self._compile_labels(node)
            store_column(self._dataset, key, read_codes)
            return
        if key.as_labels and labels is None:
            distinct = _find_distinct(values)
            values, labels = _encode_numbers(distinct, values), _label_numbers(distinct)
        self._dataset.set_column(key, values)
        self._dataset.labels |= {key: labels} if labels else {}

    def _compile_labels(self, node: Node) -> tuple[BlockFunction, Labels]:
        self.add_columns(node.get_keys())
        variable = self._evaluator.compile_variable(node)
        if variable.labels:
            return variable.evaluate, variable.labels
        evaluate = self._evaluator.compile_numeric(node)
        parts = self._dataset.get_sample().map_blocks(lambda block: _find_distinct(evaluate(block)))
        distinct = _merge_distinct(parts)
        labels = _label_numbers(distinct)
        if variable.kind == "boolean":
            labels = Labels(labels.text.replace({"0": "False", "1": "True"}), distinct)
        return lambda block: _encode_numbers(distinct, evaluate(block)), labels

    def _evaluate_as_labels(self, node: Node) -> tuple[Array, Labels]:
        read_codes, labels = self._compile_labels(node)
        return read_codes(self._read_rows()), labels

    def _fill_forward(self, call: Node) -> tuple[Array, Labels | None]:
        self._get_data(call.display_name)
        [operand], block = call.children, self._read_rows(call)
        labels = (variable := self._evaluator.compile_variable(operand)).labels
        values = (variable.evaluate if labels else self._evaluator.compile_numeric(operand))(block)
        is_known = values >= 0 if labels else ~np.isnan(values)
        is_known[find_run_starts(get_series_codes(block))] = (
            True  # nothing enters from the last unit
        )
        sources = np.maximum.accumulate(np.where(is_known, np.arange(len(values)), 0))
        return values.take(sources), labels

    def _encode_groups(
        self, name: str, parts: list[tuple[Array, Labels]]
    ) -> tuple[ColumnKey, Array, int, Callable[[], pl.Series]]:
        codes, count = np.zeros(self._dataset.row_count, np.int32), 1
        if parts:
            is_complete = np.logical_and.reduce([part >= 0 for part, _ in parts])
            codes[~is_complete] = -1
            codes[is_complete], count = combine_codes([part[is_complete] for part, _ in parts])
        examples = np.zeros(count + 1, int)
        examples[codes] = np.arange(len(codes))
        names = [
            normalize_numeric_labels(each.text.gather(part[examples[:-1]])) for part, each in parts
        ]
        self._dataset.set_column(key := ColumnKey(f"\0groups of {name}"), codes)
        return (
            key,
            codes,
            count,
            lambda: pl.select(pl.concat_str(names or pl.lit(""), separator="\t")).to_series(),
        )

    def _apply_group_function(self, name: str, call: Node) -> Array:
        parameters = ("x", "p", "by") if call.value == "winsorize" else ("x", "by")
        arguments, where = bind_arguments(call, *parameters), self._where
        where = None if name in self._namespace.unfiltered_names else where
        block, by = self._read_rows(call, *filter(None, [where])), arguments.get("by")
        nodes = [] if by is None else by.children if by.kind == "list" else [by]
        key, codes, count, name_groups = self._encode_groups(
            name, list(map(self._evaluate_as_labels, nodes))
        )
        variable = self._evaluator.compile_variable(arguments["x"])
        if call.value == "count" and variable.labels:
            values = np.where(variable.evaluate(block) >= 0, 1, np.nan)
        else:
            values = self._evaluator.compile_numeric(arguments["x"])(block)
        is_used = np.isfinite(values) & (codes >= 0)
        if where:
            is_used &= np.abs(self._evaluator.compile_numeric(where)(block)) > 0
        if call.value == "rank":
            ranks = np.full(len(values), np.nan)
            ranks[is_used] = compute_ranks(values[is_used], codes[is_used])
            if self._saved is not None:
                self._dataset.warnings.append(f"{call.display_name} ranks among the new rows")
            return ranks
        share = evaluate_constant(arguments["p"]) if "p" in arguments else 0.01
        if not isinstance(share, int | float) or not 0 <= share < 0.5:
            raise UsageError(f"{call.display_name}: the share in each tail is from 0 to below 0.5")
        summaries = summarize_groups(call.value, values[is_used], codes[is_used], count, share)
        for index, group in enumerate(name_groups() if self._saved else ()):
            if saved := (self._saved or {}).get(name, {}).get(group):
                summaries[index] = np.array(saved, float)
        if name not in self._namespace.unfiltered_names:
            self._summaries[name] = _Summary(key, summaries, name_groups)
        by_row = np.vstack([summaries, np.full(summaries.shape[1], np.nan)]).take(codes, axis=0).T
        return np.asarray(values.clip(*by_row) if call.value == "winsorize" else by_row[0].copy())

    def _compute_trend(self, name: str) -> Array:
        data, block = self._get_data("trend()"), self._read_rows()
        parts = [(block[key], self._dataset.labels[key]) for key in data.sort_keys.by]
        key, codes, count, name_groups = self._encode_groups(name, parts)
        saved = (
            None
            if self._saved is None
            else [self._saved.get(name, {}).get(g) for g in name_groups()]
        )
        values, anchors = compute_trend(data, block, codes, count, saved)
        self._summaries[name] = _Summary(key, anchors, name_groups)
        return values


def _find_distinct(values: Array) -> Array:
    return np.unique(values[np.isfinite(values)] + 0.0)  # the addition turns -0 into 0


def _merge_distinct(parts: Iterable[Array]) -> Array:
    """The sorted union of `parts`, in memory proportional to its size."""
    pending, pending_count = [np.empty(0)], 0
    for part in parts:
        pending.append(part)
        if (pending_count := pending_count + len(part)) > len(pending[0]):
            pending, pending_count = [np.unique(np.concatenate(pending))], 0
    return np.unique(np.concatenate(pending))


def _encode_numbers(distinct: Array, values: Array) -> Array:
    return np.where(np.isfinite(values), distinct.searchsorted(values), -1).astype(np.int32)


def _label_numbers(distinct: Array) -> Labels:
    return Labels(normalize_numeric_labels(pl.Series(distinct).cast(pl.String)))
