"""What the Python interface returns: records, with methods to convert, save and predict."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import asdict, replace
lazy import pandas as pd

from regress_cli.api.execution import execute_request, write_outputs
from regress_cli.api.request import (
    Data,
    Request,
    build_output_options,
    build_request,
    parse_options,
)
from regress_cli.api.validation import (
    find_display_conflicts,
    list_input_paths,
    validate_destinations,
    validate_request,
)
from regress_cli.errors import UsageError, quote_text
from regress_cli.options import COMPARISON_OPTIONS
from regress_cli.output.files import open_output
from regress_cli.output.options import OutputOptions
from regress_cli.output.write import open_table, write_results
from regress_cli.parallel import use_threads
from regress_cli.results.collection import ResultCollection
from regress_cli.schema import AnyRecord, ComparisonRecord, FailureRecord, ResultRecord, list_models
lazy from regress_cli.api.frames import append_rows
lazy from regress_cli.output.column_types import convert_if_numeric
lazy from regress_cli.output.label_check import list_label_warnings
lazy from regress_cli.plots.draw import save_figure

_DISPLAY_OPTIONS = (
    "show",
    "digits",
    "stars",
    "keep",
    "drop",
    "stats",
    "add_row",
    "label",
    "labels",
    "title",
    "no_notes",
)
_TEXT_OPTIONS = (*_DISPLAY_OPTIONS, "save_effects")
_PLOT_OPTIONS = ("keep", "drop", "label", "labels", "title")


class _Origin(NamedTuple):
    results: ResultCollection
    request: Request | None  # None for results that were loaded, or taken from a set


class _Report:
    """`display` takes the keywords that shape a table; the call's own are defaults."""

    __slots__ = ()
    _origin: _Origin

    def _prepare(
        self,
        default_format: str,
        fixed: Mapping[str, Any],
        keywords: Mapping[str, Any],
        accepted: Sequence[str],
    ) -> tuple[ResultCollection, OutputOptions]:
        """`fixed` are the method's own options; the caller's `keywords` must be in `accepted`."""
        results, request = self._origin
        for name in (name for name in keywords if name not in accepted):
            raise UsageError(
                f"this method has no keyword {quote_text(name)}; it takes {', '.join(accepted)}"
            )
        given = parse_options("compare", keywords)
        defaults = {
            k: v for k, v in (request.options if request else {}).items() if k in _DISPLAY_OPTIONS
        }
        options = build_output_options(
            parse_options("compare", {**defaults, **fixed, **keywords}), default_format
        )
        for message in _find_keyword_conflicts(results, options, given.keys()):
            raise UsageError(message)
        validate_destinations(options, list_input_paths(request) if request else [])
        if (
            options.show
            and results.windows
            and (options.show != "fit" or not results.windows.has_forecasts)
        ):
            raise UsageError('windows have a table of their own, and "fit" only with forecast=True')
        if options.show == "effects" or "save_effects" in given:
            results = results.add_effect_values()
        if "save_effects" in given:
            _validate_effect_values(results)
        if options.show != "rows":
            return replace(results, rows=None) if results.rows else results, options
        if results.build_row_table is None:
            raise UsageError("rows need the data, which only the object that fit returned has")
        return replace(results, rows=results.build_row_table()), options

    def to_frame(self, table: str | None = None) -> pd.DataFrame:
        """The coefficients or windows; or a table that --show names, such as "fit"."""
        with use_threads(None):
            results, options = self._prepare("csv", {"show": table} if table else {}, {}, ())
            frame = _convert_table(results, options, self._origin.request)
        if options.show == "effects":  # their recovery has warnings of its own
            warnings = (each for model in list_models(results.records) for each in model.warnings)
            frame.attrs["warnings"] = list(dict.fromkeys(warnings))
        return frame

    def to_text(self, format: str = "table", **display: Any) -> str:
        """What the command prints in `format`: table, json, csv, markdown, latex or html."""
        with use_threads(None), io.BytesIO() as out:
            results, options = self._prepare(format, {"format": format}, display, _TEXT_OPTIONS)
            if options.is_binary:
                raise UsageError(f'{format} is a binary format; use save("table.{format}")')
            write_results(out, results, options, None)
            return out.getvalue().decode()

    def save(self, path: str | os.PathLike[str], **display: Any) -> None:
        """Writes the format that the extension of `path` names, or else JSON."""
        with use_threads(None):
            fixed, accepted = {"show": None, "output": path}, (*_TEXT_OPTIONS, "format", "plot")
            write_outputs(*self._prepare("json", fixed, display, accepted))

    def plot(self, path: str | os.PathLike[str], **display: Any) -> None:
        """Draws the figure of --plot, as PNG, SVG or PDF."""
        with use_threads(None):
            _save_plot(
                *self._prepare("table", {"show": None, "plot": path}, display, _PLOT_OPTIONS)
            )

    def predict(self, data: Data | Sequence[Data], **options: Any) -> pd.DataFrame:
        """The rows of `data`, with fitted values and intervals. Warnings are in its `attrs`."""
        with use_threads(None):
            fits = self._origin.results.add_effect_values()
        saved = [self] if fits is self._origin.results else fits.records
        results, request = run_command("predict", [], data, saved, options)
        with use_threads(request.options.get("threads")):
            frame = _convert_table(results, request.output, request)
        frame.attrs["warnings"] = results.warnings
        return frame

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str | None:
        return self.to_text("html")


class Result(ResultRecord, _Report, frozen=True, gc=True, dict=True):
    """One fit. Its attributes are the keys of the JSON output."""

    @cached_property
    def _origin(self) -> _Origin:  # type: ignore[override]
        return _Origin(ResultCollection.from_records([self]), None)


class Comparison(ComparisonRecord, _Report, frozen=True, gc=True, dict=True):
    """Several models side by side. Its attributes are the keys of the JSON output."""

    @cached_property
    def _origin(self) -> _Origin:  # type: ignore[override]
        return _Origin(ResultCollection.from_records([self]), None)


class ResultSet(_Report, Sequence[Any]):
    """A Result for each group and response; for windows, a dictionary for each row of the table.

    Fits that failed are left out, and `failures` says why.
    """

    def __init__(self, results: ResultCollection, request: Request | None) -> None:
        self._origin = _Origin(results, request)
        self.warnings, self.failures = list(dict.fromkeys(results.warnings)), results.failures

    @cached_property
    def _items(self) -> list[Any]:
        if self._origin.results.windows:
            return list(self.to_frame().to_dict("records"))
        with use_threads(None):
            records = self._origin.results.records
        return [_wrap_record(each) for each in records if not isinstance(each, FailureRecord)]

    def __len__(self) -> int:
        windows = self._origin.results.windows
        return windows.row_count if windows else len(self._items)

    def __getitem__(self, index: int | slice) -> Any:
        return self._items[index]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has the records without the data, as that of a Result does."""
        results = self._origin.results
        if results.windows:
            raise UsageError("windows cannot be pickled; pickle the table from to_frame()")
        records = ResultCollection(
            results.all_entries,
            has_equations=results.has_equations,
            warnings=results.warnings,
            failures=results.failures,
        )
        return ResultSet, (records, None)

    def __repr__(self) -> str:
        return f"<ResultSet of {len(self):,} fits>"

    def _repr_html_(self) -> str | None:
        return self.to_frame().to_html(max_rows=20)


def run_command(
    command: str,
    formulas: Sequence[Any],
    data: Any,
    saved: Sequence[Any],
    keywords: Mapping[str, Any],
) -> tuple[ResultCollection, Request]:
    """Does what the command line does, except that it prints nothing."""
    # A shallow copy of a frame is copy-on-write, so later edits do not reach the result.
    inputs = [copy(each) for each in (data if isinstance(data, list | tuple) else [data])]
    request = build_request(command, formulas, inputs, list(_iter_saved(saved)), keywords)
    request = replace(request, is_library_call=True)
    validate_request(request)
    with use_threads(request.options.get("threads")):
        results = execute_request(request)
        if request.output.output:
            if results.rows:  # it can be consumed only once
                write_outputs(execute_request(request), request.output)
            else:
                write_outputs(results, request.output)
        elif request.output.plot:
            _save_plot(results, request.output)
    return results, request


def wrap_results(
    results: ResultCollection, request: Request | None
) -> Result | Comparison | ResultSet:
    is_grouped = request is not None and "by" in request.options
    if is_grouped or results.windows or len(results.entries) > 1:
        return ResultSet(results, request)
    [record] = results.records
    assert not isinstance(record, FailureRecord)
    warnings = list(dict.fromkeys([*record.warnings, *(results.warnings if request else ())]))
    wrapped = _wrap_record(replace(record, warnings=warnings))
    vars(wrapped)["_origin"] = _Origin(results, request)
    return wrapped


def _wrap_record(record: AnyRecord) -> Result | Comparison:
    return (Result if isinstance(record, ResultRecord) else Comparison)(**asdict(record))


def _find_keyword_conflicts(
    results: ResultCollection, options: OutputOptions, given: Set[str]
) -> Iterator[str]:
    is_comparison = any(isinstance(record, ComparisonRecord) for _, record in results.entries)
    for option in COMPARISON_OPTIONS if not is_comparison else ():
        if option.name in given:
            yield f"{option.name} applies only to the result of compare"
    yield from find_display_conflicts(options, given, is_comparison, results.windows is not None)
    if "save_effects" in given and (options.format != "json" or options.show):
        yield 'save_effects applies only to a JSON result; for a table, use show="effects"'
    if "label" in given:  # a method has nowhere to return a warning
        yield from list_label_warnings(results, options)


def _validate_effect_values(results: ResultCollection) -> None:
    models = [model for model in list_models(results.records) if model.effects]
    if not models:
        raise UsageError("save_effects needs absorbed effects, as in 'y ~ x | firm'")
    if not all(model.design_info and model.design_info.effects for model in models):
        raise UsageError(
            "save_effects needs the data, which this result no longer has; fit it with "
            "save_effects=True"
        )


def _iter_saved(models: Sequence[Any]) -> Iterator[str | ResultRecord]:
    for model in models:
        if isinstance(model, str | os.PathLike):
            yield os.fspath(model)
        elif isinstance(model, ResultRecord):
            yield model
        elif isinstance(model, ResultSet) and model._origin.results.windows:
            raise UsageError("windows are a table, not fitted models; fit the rows of one window")
        elif isinstance(model, ComparisonRecord | ResultSet):
            yield from _iter_saved(model if isinstance(model, ResultSet) else model.models)
        else:
            raise UsageError(
                f"expected a Result or the path of a saved one, not {quote_text(repr(model))}"
            )


def _save_plot(results: ResultCollection, options: OutputOptions) -> None:
    assert options.plot is not None
    with open_output(options.plot) as out:
        save_figure(out, results, options)


def _convert_table(
    results: ResultCollection, options: OutputOptions, request: Request | None
) -> pd.DataFrame:
    # Rows that `frequency` collapsed do not correspond to those of the input.
    inputs = request.data if request and "frequency" not in request.options else ()
    rows = results.rows
    if rows and len(inputs) == 1 and isinstance(data := inputs[0], pd.DataFrame | pl.DataFrame):
        # The caller's frame keeps its types and index.
        frame = data if isinstance(data, pd.DataFrame) else data.to_pandas()
        if rows.appended is not None:
            frame = append_rows(frame, rows.appended)
        names = rows.name_columns(map(str, frame.columns))
        return frame.assign(**dict(zip(names, rows.take_rows(0, rows.row_count), strict=True)))
    stream = open_table(results, options)
    table = pl.concat(stream.parts)
    input_columns = map(convert_if_numeric, table.get_columns()[: stream.input_column_count])
    return table.with_columns(input_columns).to_pandas().set_axis(stream.headers, axis="columns")
