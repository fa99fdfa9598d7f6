"""Reading a request's data: the main inputs, collapsed if asked, and the files joined to them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import __version__
from regress_cli.api.request import Request
from regress_cli.data.column_store import Storage
from regress_cli.data.dataset import Dataset
from regress_cli.data.file_order import find_time_columns
from regress_cli.data.sample import ColumnKey
from regress_cli.data.sorting import SortKeys
from regress_cli.errors import UsageError, quote_text
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.headers import Headers
from regress_cli.io.chunk import Reader
from regress_cli.io.load import load_dataset
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import create_source
from regress_cli.models.spec import BoundSpec
from regress_cli.prepare.derived import ColumnDeriver
from regress_cli.prepare.inputs import JoinedFile, JoinLayout, add_source_column, get_stem
from regress_cli.schema import Provenance
lazy from regress_cli.distributed.cluster import Cluster, connect_cluster
lazy from regress_cli.distributed.dataset import load_remote_dataset
lazy from regress_cli.io.lenient import load_leniently
lazy from regress_cli.io.text_rows import read_text_rows
lazy from regress_cli.prepare.key_columns import read_key_column
lazy from regress_cli.prepare.resample import (
    AggregationRule,
    collapse_dataset,
    parse_aggregation_rule,
)
lazy from regress_cli.results.row_table import InputReader

type Binder = Callable[[Namespace], BoundSpec]
type Approver = Callable[[BoundSpec, Reader | None], BoundSpec]  # no reader on a cluster


class LoadedData(Struct, frozen=True):
    """`read_input` gives the dataset's rows as text. `options` are those that now describe it."""

    dataset: Dataset
    bound: BoundSpec
    options: InputOptions
    read_input: InputReader | None


def _bind_headers(
    request: Request, bind: Binder, joins: Sequence[JoinLayout], headers: Headers
) -> BoundSpec:
    options, stems = request.options, list(map(get_stem, request.data))
    tables, definitions = [join.table for join in joins], options.get("define", ())
    namespace = Namespace(headers, stems, tables, options.get("source_column"), definitions)
    defined = []
    if not request.saved:  # new rows need only the definitions that the saved regressors use
        namespace.validate_new_names()
        defined = [key for node in namespace.list_definitions() for key in node.get_keys()]
    join_keys = [key for join in joins for keys in join.get_main_keys(namespace) for key in keys]
    bound = bind(namespace)
    return replace(bound, other_keys=(*bound.other_keys, *join_keys, *defined))


@contextmanager
def open_data(request: Request, bind: Binder, approve: Approver) -> Iterator[LoadedData]:
    """Like `load_data`; with --dask, the rows are on the workers until the context exits."""
    if address := request.options.get("dask"):
        with connect_cluster(address) as cluster:
            yield _load_on_cluster(cluster, request, bind, approve)
    else:
        yield load_data(request, bind, approve)


def _load_on_cluster(
    cluster: Cluster, request: Request, bind: Binder, approve: Approver
) -> LoadedData:
    joins, bind_main = _open_joins(request, bind)
    paths = [os.fspath(each) for each in request.data if isinstance(each, str | os.PathLike)]
    dataset, bound = load_remote_dataset(cluster, paths, request.input, bind_main, approve)
    _join_files(request, joins, dataset, bound, request.input)
    return LoadedData(dataset, bound, request.input, None)


def _open_joins(
    request: Request, bind: Binder
) -> tuple[list[JoinedFile], Callable[[Headers], BoundSpec]]:
    """The files of --join, and a function that binds the main headers together with theirs."""
    time = [name.strip() for name in request.options.get("time", "").split(",") if name]
    panel = request.options.get("panel")
    joins = [JoinedFile(spec, index, time, panel) for index, spec in enumerate(request.joins)]
    return joins, partial(_bind_headers, request, bind, [join.layout for join in joins])


def load_data(
    request: Request, bind: Binder, approve: Callable[[BoundSpec, Reader], BoundSpec]
) -> LoadedData:
    """`approve` may reject or extend the bound spec, before any row is read."""
    options, (joins, bind_main) = request.input, _open_joins(request, bind)
    is_replayable = request.output.show == "rows" or request.command == "predict"
    sources = [create_source(each, is_replayable) for each in request.data]
    load = load_leniently if request.command == "describe" else load_dataset
    dataset, bound = load(sources, options, Storage(request.memory), bind_main, approve)
    read_input: InputReader = partial(read_text_rows, sources, options, bind_main)
    namespace, keys = bound.namespace, [key._replace(lag=0) for key in bound.all_keys]
    add_source_column(dataset, request.data, (k for k in keys if k.name == namespace.source_column))
    if "frequency" in request.options:
        dataset = _collapse_main(request, dataset, bound, sources[0].name)
        snapshot = replace(dataset, columns=dict(dataset.columns))
        read_input = partial(_format_rows, snapshot, dataset.row_count)
        options = replace(options, date_format=None)
    _join_files(request, joins, dataset, bound, options)
    return LoadedData(dataset, bound, options, read_input)


def _join_files(
    request: Request,
    joins: Sequence[JoinedFile],
    dataset: Dataset,
    bound: BoundSpec,
    options: InputOptions,
) -> None:
    namespace, keys = bound.namespace, [key._replace(lag=0) for key in bound.all_keys]
    period = request.options.get("frequency")
    for index, join in enumerate(joins):
        main_keys = join.layout.get_main_keys(namespace)
        deriver = ColumnDeriver(dataset, namespace, Evaluator(dataset.labels, options))
        deriver.add_columns(key for each in main_keys for key in each)
        origins = ((key, namespace.origins.get(key.name)) for key in keys)
        columns = {key: key._replace(name=o[1]) for key, o in origins if o and o[0] == index}
        rule_text = join.spec.aggregate or request.options.get("aggregate", "")
        get_rule = partial(_resolve_rule, rule_text, [join.layout.table.name])
        collapse = (bound.sort_keys.time, period, get_rule) if period else None
        join.join_to(dataset, main_keys, options.date_format, columns, collapse)


def approve_order(request: Request, bound: BoundSpec, reader: Reader | None) -> BoundSpec:
    """A model that depends on the order of the rows also reads the dates that could refute it."""
    depends_on_order = bound.uses_lags or any(spec.depends_on_order for spec in request.specs)
    is_order_given = bound.sort_keys.time or "file_order" in request.options
    if reader is None or is_order_given or not depends_on_order:
        return bound
    keys = find_time_columns(reader.headers, reader.read_preview(), request.input.date_format)
    return replace(bound, time_columns=keys)


def set_provenance(request: Request, dataset: Dataset, bound: BoundSpec) -> None:
    inputs = (*request.data, *(join.data for join in request.joins))
    # A name that is not UTF-8 cannot be written to JSON as it is.
    files = [
        os.fsencode(each).decode(errors="replace")
        if isinstance(each, str | os.PathLike)
        else "data frame"
        for each in inputs
    ]
    dataset.provenance = Provenance(__version__, files, request.specs[0].sample.where, None, None)
    labels = bound.namespace.labels
    dataset.variable_labels = {k.name: labels[k.name] for k in bound.all_keys if labels.get(k.name)}


def _resolve_rule(text: str, stems: Sequence[str], headers: Headers) -> AggregationRule:
    """An exception applies to each file that has its column, or as STEM.column to that file."""
    rule = parse_aggregation_rule(text)
    qualified = {
        name[len(stem) + 1 :]: method
        for name, method in rule.exceptions.items()
        for stem in stems
        if name.casefold().startswith(f"{stem}.".casefold())
    }
    items = (*rule.exceptions.items(), *qualified.items())
    return replace(rule, exceptions={headers.match_name(n) or n: method for n, method in items})


def _collapse_main(request: Request, dataset: Dataset, bound: BoundSpec, name: str) -> Dataset:
    keys: SortKeys = bound.sort_keys
    texts = (
        request.options["aggregate"],
        *filter(None, (join.aggregate for join in request.joins)),
    )
    known = Headers([*bound.namespace.names, *(own for _, own in bound.namespace.origins.values())])
    for column in (column for text in texts for column in parse_aggregation_rule(text).exceptions):
        if known.match_name(column) in bound.namespace.new_names:
            raise UsageError(
                f"--aggregate: {quote_text(column)} is computed after --frequency, from the "
                "collapsed rows; name a column of a file"
            )
        if not known.match_name(column):
            raise UsageError(f"--aggregate: there is no column {quote_text(column)}")
    if not keys.time or any(key not in dataset.columns for key in keys.time):
        raise UsageError("--frequency needs --time, a date column of the main file")
    units: list[ColumnKey] = [k for k in keys.keys if k in dataset.columns and k not in keys.time]
    times = read_key_column(dataset, keys.time, request.input.date_format)
    rule = _resolve_rule(texts[0], list(map(get_stem, request.data)), bound.namespace)
    period = request.options["frequency"]
    name = name if len(request.data) == 1 else "The input"
    time_names = {key.name for key in keys.time}
    # A --by or --panel that is a definition is not computed yet, so its inputs stand for it.
    candidates = [*_list_selectors(bound.where), *bound.namespace.expand_keys(keys.keys)]
    selectors = [k for k in candidates if k in dataset.columns and k.name not in time_names]
    where_keys = bound.namespace.expand_keys(bound.where.get_keys() if bound.where else ())
    filtered_names = {key.name for key in where_keys}
    time = (keys.time, times)
    model_names = {key.name for key in bound.model_keys}
    return collapse_dataset(
        dataset, name, units, time, period, rule, selectors, filtered_names, model_names
    )


def _list_selectors(where: Node | None) -> list[ColumnKey]:
    """The columns that `where` holds at one value, as to select one series of a long file."""
    if where and where.is_call("and"):
        return [key for child in where.children for key in _list_selectors(child)]
    is_equality = where and where.is_call("==") and len(where.get_keys()) == 1
    return where.get_keys() if where and is_equality else []


def _format_rows(dataset: Dataset, row_count: int) -> tuple[list[str], Iterator[pl.DataFrame]]:
    """The first `row_count` collapsed rows, which are in no file, with the columns in use."""
    block, columns = dataset.get_sample(0, row_count).read_all(), {}
    for key in sorted(dataset.columns, key=lambda key: not key.as_labels):
        values = pl.Series(block[key], nan_to_null=True)
        if labels := dataset.labels.get(key):
            values = labels.text.gather(values.set(values < 0, None))
        columns[key.name] = values.cast(pl.String)
    return list(columns), iter([pl.DataFrame({str(i): c for i, c in enumerate(columns.values())})])
