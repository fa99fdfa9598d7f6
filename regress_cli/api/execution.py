"""From a request to its results, and from results to files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

from regress_cli import progress
from regress_cli.api.fitting import fit_models
from regress_cli.api.loading import (
    LoadedData,
    approve_order,
    open_data,
    set_provenance,
)
from regress_cli.api.request import Request
from regress_cli.api.validation import validate_bound
from regress_cli.data.file_order import detect_time_order, may_have_time_column
from regress_cli.errors import DataError, format_count
from regress_cli.io.chunk import Reader
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.models.spec import BoundSpec, bind_specs
from regress_cli.output.document import Terminal
from regress_cli.output.files import open_output
from regress_cli.output.options import OutputOptions
from regress_cli.output.write import write_results
from regress_cli.results.collection import ResultCollection
from regress_cli.results.messages import NO_OMNIBUS_TEST
from regress_cli.schema import ResultRecord
lazy from regress_cli.api.describing import describe_data
lazy from regress_cli.api.model_columns import compare_columns
lazy from regress_cli.api.predictions import predict_saved
lazy from regress_cli.io.saved_results import read_saved_results
lazy from regress_cli.output.label_check import list_label_warnings
lazy from regress_cli.plots.draw import save_figure
lazy from regress_cli.results.comparison import compare_saved
lazy from regress_cli.results.row_table import build_residual_table


def execute_request(request: Request) -> ResultCollection:
    """`request` has passed `validate_request`. Runs within `use_threads`."""
    if request.saved:
        records = [record for each in request.saved for record in _read_records(each)]
        if request.command == "predict":
            results = predict_saved(request, records)
        else:
            results = ResultCollection.from_records([compare_saved(records)])
    elif request.columns:
        results = compare_columns(request)
    elif request.command == "describe":
        results = describe_data(request)
    else:
        results = _fit_request(request)
    if request.output.table == "coefficients":  # which has no test of normality
        results.warnings = [w for w in results.warnings if not w.endswith(NO_OMNIBUS_TEST)]
    if request.output.label:
        results.warnings += list_label_warnings(results, request.output)
    if request.output.strict and results.warnings:
        other_count = len(set(results.warnings)) - 1
        others = f" (and {format_count(other_count, 'more warning')})" if other_count else ""
        raise DataError(f"--strict: {results.warnings[0]}{others}")
    return results


def _read_records(saved: str | ResultRecord) -> list[ResultRecord]:
    return read_saved_results(saved) if isinstance(saved, str) else [saved]


def _fit_request(request: Request) -> ResultCollection:
    with _open_data(request) as loaded:
        set_provenance(request, loaded.dataset, loaded.bound)
        builder = FrameBuilder(loaded.dataset, request.specs, loaded.bound, loaded.options)
        results = fit_models(request, builder)
    if (read_input := loaded.read_input) is None:
        results.iter_models = None  # the cluster that held the rows is disconnected
    elif iter_models := results.iter_models:
        results.build_row_table = lambda: build_residual_table(
            list(iter_models()), builder, read_input
        )
        if request.output.show == "rows":
            results.rows = results.build_row_table()
            results.warnings += results.rows.warnings
    return results


def _make_time_order_check(reader: Reader, date_format: str | None) -> Callable[[], bool]:
    """Defers parsing the dates, which only a fit with autocorrelated residuals needs."""
    preview: list[list[str]] = []
    if may_have_time_column(reader.headers):
        with suppress(DataError):  # an unreadable column that the model does not use
            preview = reader.read_preview()
    return cache(partial(detect_time_order, reader.headers, preview, date_format))


@contextmanager
def _open_data(request: Request) -> Iterator[LoadedData]:
    specs, options, bind = request.specs, request.input, partial(bind_specs, request.specs)

    has_time_order: Callable[[], bool] | None = None

    def approve(bound: BoundSpec, reader: Reader | None) -> BoundSpec:
        nonlocal has_time_order
        validate_bound(request, bound)
        if reader and not (bound.sort_keys.time or "file_order" in request.options):
            has_time_order = _make_time_order_check(reader, options.date_format)
        return approve_order(request, bound, reader)

    with open_data(request, bind, approve) as loaded:
        if has_time_order and not (
            loaded.bound.uses_lags or any(s.depends_on_order for s in specs)
        ):
            loaded.dataset.has_time_order = has_time_order
        yield loaded


def write_outputs(
    results: ResultCollection,
    options: OutputOptions,
    terminal: Terminal | None = None,
    on_stream: Callable[[], object] = lambda: None,
) -> None:
    """Neither file is replaced unless both are complete. `on_stream` precedes streamed output."""
    # A closed pipe, as after `| head`, is no failure.
    with ExitStack() as figure_file, suppress(BrokenPipeError), open_output(options.output) as out:
        if options.plot:
            progress.start_stage("Drawing")
            figure = figure_file.enter_context(open_output(options.plot))
            save_figure(figure, results, options)
        if out.isatty() or not out.seekable():
            on_stream()
        write_results(out, results, options, terminal)
