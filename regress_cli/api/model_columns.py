"""compare --model: columns with their own commands and rows, from one reading of the data."""

from collections.abc import Sequence

from msgspec.structs import replace

from regress_cli import progress
from regress_cli.api.comparisons import validate_quantities
from regress_cli.api.fitting import fit_models
from regress_cli.api.loading import LoadedData, approve_order, open_data, set_provenance
from regress_cli.api.request import Request, build_sample_spec, name_column
from regress_cli.api.validation import find_unused_by_model, validate_bound
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import ModelError, UsageError
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.parser import Formula
from regress_cli.io.chunk import Reader
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.models.spec import BoundSpec, bind_sample, bind_specs
from regress_cli.parallel import map_in_order
from regress_cli.results.collection import ResultCollection
from regress_cli.results.comparison import build_comparison
from regress_cli.schema import ResultRecord


def _bind_columns(request: Request, namespace: Namespace) -> list[BoundSpec]:
    def bind_column(column: Request, formulas: Sequence[Formula] = ()) -> BoundSpec:
        own_namespace = namespace.redefine(column.options.get("define", ()))
        return bind_specs(column.specs, own_namespace, formulas)

    def remove_margins(column: Request) -> Request:
        [spec] = column.specs
        return replace(column, specs=(replace(spec, options={**spec.options, "margins": None}),))

    # An outer --margins needs its variables in only one of the columns that inherit it.
    columns = [column for _, column in request.columns]
    inheriting = (remove_margins(each) for each in columns if "margins" in each.inherited_options)
    formulas = [formula for each in inheriting for formula in bind_column(each).formulas]
    return [bind_column(c, formulas if "margins" in c.inherited_options else ()) for c in columns]


def _validate_defaults_used(request: Request, bounds: Sequence[BoundSpec]) -> None:
    pairs = zip(request.columns, bounds, strict=True)
    unused = [find_unused_by_model(column, bound) for (_, column), bound in pairs]
    for name, message in unused[0].items():
        if all(name in each for each in unused):
            raise UsageError(message)


def _list_own_keys(bound: BoundSpec, shared: BoundSpec) -> list[ColumnKey]:
    """The columns that a model's --by, --panel and --where read, and the outer ones do not."""

    def list_keys(each: BoundSpec) -> list[ColumnKey]:
        keys = [*each.sort_keys.keys, *(each.where.get_keys() if each.where else ())]
        return list(each.namespace.expand_keys(keys))

    shared_names = {key.name for key in list_keys(shared)}
    return [key for key in list_keys(bound) if key.name not in shared_names]


def compare_columns(request: Request) -> ResultCollection:
    bounds: list[BoundSpec] = []

    def collect_keys(shared: BoundSpec, parts: list[BoundSpec]) -> BoundSpec:
        keys = (k for b in parts for k in b.all_keys if not b.namespace.get_derivation(k.name))
        model_keys = tuple(key for part in parts for key in _list_own_keys(part, shared))
        return replace(shared, other_keys=(*shared.other_keys, *keys), model_keys=model_keys)

    def bind(namespace: Namespace) -> BoundSpec:
        shared = bind_sample(build_sample_spec(request.options), namespace)
        return collect_keys(shared, _bind_columns(request, namespace))

    def approve(shared: BoundSpec, reader: Reader | None) -> BoundSpec:
        for index, bound in enumerate(_bind_columns(request, shared.namespace)):
            with name_column(request, index):
                validate_bound(request.columns[index][1], bound)
            bounds.append(approve_order(request.columns[index][1], bound, reader))
        _validate_defaults_used(request, bounds)
        return collect_keys(shared, bounds)

    with open_data(request, bind, approve) as loaded:
        return _fit_columns(request, loaded, bounds)


def _name_incomplete_columns(
    entries: Sequence[tuple[int, ResultRecord]], model_count: int
) -> list[ResultRecord]:
    """Where a model has no rows in a group, a column's position no longer identifies its model."""
    if len({index for index, _ in entries}) == model_count:
        return [record for _, record in entries]
    return [replace(each, name=each.name or f"model {index + 1}") for index, each in entries]


def _fit_columns(request: Request, loaded: LoadedData, bounds: list[BoundSpec]) -> ResultCollection:
    specs = [spec for _, column in request.columns for spec in column.specs]

    def fit_column(index: int) -> list[ResultRecord]:
        (title, column), bound, shared = request.columns[index], bounds[index], loaded.dataset
        names = {key.name for key in bound.all_keys}
        # Sorting replaces a dataset's columns, so each model has its own dictionary of them.
        dataset = replace(
            shared,
            columns={
                k: c for k, c in shared.columns.items() if k.name in names or k.name[0] == "\0"
            },
            labels=dict(shared.labels),
            notes=list(shared.notes),
            warnings=list(shared.warnings),
        )
        set_provenance(column, dataset, bound)
        with name_column(request, index):
            builder = FrameBuilder(dataset, column.specs, bound, loaded.options, specs)
            results = fit_models(column, builder)
            if results.failures:
                raise ModelError(results.failures[0])
            records = [record for record in results.records if isinstance(record, ResultRecord)]
            own = {n: v for n, v in column.options.items() if n not in column.inherited_options}
            validate_quantities(records, own.get("test", ()), own.get("estimate", ()))
        return [replace(record, name=title or record.name) for record in records]

    tables: dict[tuple[tuple[str, str], ...], list[tuple[int, ResultRecord]]] = {}
    shared_names = [key.name for key in loaded.bound.sort_keys.by]
    progress.start_stage("Fitting")
    for index, records in enumerate(map_in_order(fit_column, range(len(bounds)))):
        for record in records:
            group = tuple(
                (name, record.group[name]) for name in shared_names if name in record.group
            )
            tables.setdefault(group, []).append((index, record))
    every_record = [record for entries in tables.values() for _, record in entries]
    options = request.options
    validate_quantities(every_record, options.get("test", ()), options.get("estimate", ()))
    comparisons = [
        build_comparison(_name_incomplete_columns(entries, len(bounds)), None, [], dict(group))
        for group, entries in tables.items()
    ]
    results = ResultCollection.from_records(comparisons)
    results.warnings = [warning for each in comparisons for warning in each.warnings]
    return results
