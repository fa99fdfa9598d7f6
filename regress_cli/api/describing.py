"""The `describe` command: from a request to a table of summary statistics."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.api.loading import load_data
from regress_cli.api.request import Request, build_sample_spec
from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset
from regress_cli.data.file_order import find_time_columns
from regress_cli.data.filters import RowFilter
from regress_cli.data.indexing import IndexedDataset, IndexSpec
from regress_cli.data.sample import PERIOD, ROW, UNIT, Block, Sample
from regress_cli.errors import DataError, UsageError, format_count, quote_text
from regress_cli.formula import row_filters
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.expression_parser import parse_expression
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.formula.patterns import match_columns
from regress_cli.io.chunk import Reader
from regress_cli.models.spec import BoundSpec, bind_sample
from regress_cli.parallel import map_in_order
from regress_cli.prepare.inputs import get_stem
from regress_cli.prepare.rows import prepare_rows
from regress_cli.results.collection import ResultCollection
from regress_cli.results.description import Description, Grouping, describe_variable

_ADF_NOTE = (
    "adf is the augmented Dickey-Fuller statistic, with a constant and lags chosen by AIC; a small "
    "p-value rejects a unit root."
)


def describe_data(request: Request) -> ResultCollection:
    """An unreadable column is a note below the text table, and otherwise a warning."""
    problems: list[str] = []

    def approve(bound: BoundSpec, reader: Reader) -> BoundSpec:
        headers = reader.headers
        problems.extend(
            f"the header {quote_text(original)} is repeated, and is listed as {quote_text(name)}; "
            "rename it to use it in a formula"
            for name, original in zip(headers.names, headers.original_names, strict=True)
            if original and name != original
        )
        if bound.sort_keys.panel and not (bound.sort_keys.time or bound.uses_lags or request.joins):
            raise UsageError("--panel does nothing without --time or lags; for groups use --by")
        if bound.sort_keys.time or "file_order" in request.options or not bound.uses_lags:
            return bound
        keys = find_time_columns(headers, reader.read_preview(), request.input.date_format)
        return replace(bound, time_columns=keys)

    loaded = load_data(request, partial(_bind_request, request), approve)
    dataset, bound, date_format = loaded.dataset, loaded.bound, loaded.options.date_format
    nodes = _select_columns(request, bound)
    _validate_operands(dataset, bound, nodes)
    progress.start_stage("Summarizing")
    evaluator = Evaluator(dataset.labels, loaded.options)
    index_spec = IndexSpec(bound.sort_keys, bound.time_columns, date_format, is_serial=True)
    data, filters = prepare_rows(
        dataset, bound.namespace, evaluator, bound.all_keys, bound.where, index_spec
    )
    sample, grouping = _select_rows(request, data, bound, evaluator, filters)
    grouping = replace(grouping, date_format=date_format)
    evaluator = evaluator.fit_transforms(nodes, sample)
    time_names = {key.name for key in bound.sort_keys.keys}

    def describe_column(node: Node) -> tuple[pl.DataFrame, list[str]]:
        variable, name = evaluator.compile_variable(node), node.display_name
        if variable.kind == "basis":
            raise UsageError(
                f"{quote_text(name)} is a spline of several columns; describe its input"
            )
        block = sample.read_all()
        values = np.broadcast_to(variable.evaluate(block), block.row_count)
        messages = [variable.labels.category_error or ""] if variable.labels else []
        if infinite_count := np.count_nonzero(np.isinf(values)):
            messages.append(
                f"{format_count(int(infinite_count), 'infinite value')} of {quote_text(name)} "
                "counted as missing"
            )
        is_tested = node.key.name not in time_names
        table = describe_variable(variable, values, grouping, is_tested)
        label = pl.lit(bound.namespace.labels.get(node.key.name), pl.String).alias("label")
        return table.insert_column(1, pl.lit(name).alias("column")).insert_column(
            3, label
        ), messages

    tables, messages = zip(*map_in_order(describe_column, nodes), strict=True)
    problems += [message for each in messages for message in each if message]
    is_noted = request.output.format == "table" and not (
        request.output.strict or request.is_library_call
    )
    rows = pl.concat(tables).filter(pl.col("count") + pl.col("missing") > 0)
    description = Description(
        rows.sort("group", maintain_order=True),
        pl.DataFrame(
            {key.name: dataset.labels[key].text.gather(c) for key, c in data.groups.codes.items()}
        ),
        [*dataset.notes, *(problems if is_noted else ())],
        list(_iter_method_notes(request, grouping)),
    )
    warnings = [*dataset.warnings, *evaluator.warnings, *_iter_totals_warnings(dataset, sample)]
    return ResultCollection(
        description=description, warnings=warnings + ([] if is_noted else problems)
    )


def _bind_request(request: Request, namespace: Namespace) -> BoundSpec:
    weights = request.options.get("weights")
    arguments = {"weights": parse_expression(weights, namespace)} if weights else {}
    bound = replace(bind_sample(build_sample_spec(request.options), namespace), arguments=arguments)
    keys = (key for node in _select_columns(request, bound) for key in node.get_keys())
    return replace(bound, other_keys=tuple(keys))


def _select_columns(request: Request, bound: BoundSpec) -> list[Node]:
    """Those of --columns; by default all but those of --by."""
    namespace, by_names = bound.namespace, {key.name for key in bound.sort_keys.by}
    if "columns" not in request.options:
        joined_names = {own for _, own in namespace.origins.values()}
        main_names = namespace.file_names - joined_names.difference(namespace.data_names)
        names = [
            *(name for name in namespace.names if name in main_names),
            *namespace.data_names,
            *namespace.new_names,
        ]
        names = [name for name in names if name not in by_names] or names
    else:
        names = []
        values = request.options["columns"]
        parts = (p for v in values for p in ([v] if namespace.match_name(v) else v.split(",")))
        for text in (part.strip().strip("`") for part in parts):
            is_pattern = not namespace.match_name(text) and ("*" in text or "?" in text)
            if is_pattern:
                names += match_columns(text, namespace, by_names, namespace.new_names)
            else:
                names.append(namespace.resolve_name(text))

    def make_node(name: str) -> Node:
        try:
            return namespace.make_node(name)
        except UsageError:  # a joined file has this name too
            return namespace.make_node(f"{get_stem(request.data[0])}.{name}")

    return list(map(make_node, dict.fromkeys(names)))


def _validate_operands(dataset: Dataset, bound: BoundSpec, nodes: list[Node]) -> None:
    """An unreadable column can be listed, but not used in an expression."""
    expressions = [*bound.list_nodes(()), *filter(None, [bound.where])]
    expressions += [n for n in nodes if n.kind != "column" or n.key not in dataset.columns]
    for key in bound.namespace.expand_keys(k for node in expressions for k in node.get_keys()):
        labels = dataset.get_labels(key)
        if labels and labels.category_error and labels.numbers is None:
            raise DataError(labels.category_error)


def _select_rows(
    request: Request,
    data: IndexedDataset,
    bound: BoundSpec,
    evaluator: Evaluator,
    filters: list[RowFilter],
) -> tuple[Sample, Grouping]:
    """The rows that pass `filters` and have a positive weight, with their groups and periods."""
    is_frequency, compute_weights = request.options.get("weight_type") == "frequency", None
    if isinstance(node := bound.arguments.get("weights"), Node):
        compute_weights = evaluator.compile_numeric(node)
        is_finite = row_filters.make_finite_predicate(compute_weights)
        filters = [*filters, RowFilter("undefined", node.display_name, is_finite)]
        filters += row_filters.make_weight_filters(node, compute_weights, is_frequency)
    rows = data.filter_rows(data.get_rows(), filters)
    rows.validate_not_empty()
    data.dataset.warnings += rows.warnings
    block = rows.sample.read_all()
    bounds = block.get_row_indices().searchsorted(data.groups.bounds)
    weights = compute_weights(block) if compute_weights else None
    periods = _get_series_periods(block, bounds) if bound.sort_keys.time else None
    return rows.sample, Grouping(bounds, weights, is_frequency, periods)


def _get_series_periods(block: Block, bounds: Array) -> Array:
    """Each row's period; -1 in a group of several units, which is not one series."""
    if UNIT not in block:
        return block[PERIOD]
    units, sizes = block[UNIT], np.diff(bounds)
    is_one_unit = units.take(bounds[:-1], mode="clip") == units[bounds[1:] - 1]
    return np.where(np.repeat(is_one_unit, sizes), block[PERIOD], -1)


def _iter_method_notes(request: Request, grouping: Grouping) -> Iterator[str]:
    if weights := request.options.get("weights"):
        yield f"Weighted by {weights}{', as frequencies' * grouping.is_frequency}."
    if grouping.periods is not None and (grouping.periods >= 0).any():
        yield _ADF_NOTE + " It is unweighted." * bool(weights)
    elif grouping.periods is not None and (panel := request.options.get("panel")):
        yield f"adf tests one series; add --by {panel} to test each unit."


def _iter_totals_warnings(dataset: Dataset, sample: Sample) -> Iterator[str]:
    if dataset.totals_rows and len(
        rows := np.intersect1d(sample.read_all()[ROW], dataset.totals_rows)
    ):
        yield (
            f"{dataset.locations.locate_row(int(rows[0]))}: this row sums up the others, and the "
            f"statistics include it ({format_count(len(rows), 'such row')}); leave it out with "
            "--where, or accept it with --keep-totals"
        )
