"""The one validator: options that do not apply, or do not combine, are refused, never ignored.

Each `_find_` function yields error messages; the user sees the first.
"""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
lazy from difflib import get_close_matches

from msgspec.structs import replace

from regress_cli.api.request import Request, list_column_options, name_column
from regress_cli.api.window_validation import find_lookahead_conflicts, find_window_conflicts
from regress_cli.covariance.registry import COVARIANCES
from regress_cli.declarations import Component, Feature, format_flag
from regress_cli.errors import FileError, UsageError, quote_text
from regress_cli.formula.functions import CALENDAR_FUNCTIONS, COMPARISONS, SPLINES
from regress_cli.formula.parser import Formula
from regress_cli.models.base import PeriodEstimator
from regress_cli.models.registry import ESTIMATORS
from regress_cli.models.spec import BoundSpec, ModelSpec
from regress_cli.options import COVARIANCE_OPTIONS, LABEL_OPTIONS
from regress_cli.output.files import validate_output_path
from regress_cli.output.options import (
    FIGURE_EXTENSIONS,
    NO_FIRST_STAGE,
    NO_MARGINS,
    NO_PERIODS,
    OutputOptions,
)

_LOCAL_OPTIONS = (
    *("by", "time", "panel", "halflife", "decay", "window", "expanding"),
    *("frequency", "source_column"),
    *("bootstrap", "diagnostics", "margins", "plot", "table", "sheet", "encoding"),
)
_NEEDS_EFFECTS = "needs absorbed effects, as in 'y ~ x | firm'"


def validate_request(request: Request) -> None:
    """What can be checked before any input is opened."""
    _validate_input_paths(request)
    for index, (_, column) in enumerate(request.columns):
        with name_column(request, index):
            validate_request(column)
    features = _list_features(request, ())
    _raise_first(
        _find_input_conflicts(request),
        _find_output_conflicts(request),
        (_find_unused_defaults if request.columns else _find_unused_options)(request),
        find_window_conflicts(request),
        _find_dask_conflicts(request, None),
        *(spec.estimator.find_conflicts(spec, features) for spec in request.specs),
        _find_unsupported_features(request, features, ()),
    )
    validate_destinations(request.output, list_input_paths(request))


def validate_bound(request: Request, bound: BoundSpec) -> None:
    """What can be checked once the input's headers have resolved the formulas."""
    features, unused = _list_features(request, bound.formulas), find_unused_by_model(request, bound)
    _raise_first(
        _find_instrument_conflicts(request, bound.formulas),
        _find_effect_conflicts(request, features),
        _find_unsupported_features(request, features, bound.formulas),
        (message for name, message in unused.items() if name not in request.inherited_options),
        _find_sample_conflicts(bound),
        find_lookahead_conflicts(request, bound),
        _find_dask_conflicts(request, bound),
        *(spec.covariance.find_conflicts(bound.arguments, features) for spec in request.specs),
        *(spec.estimator.find_formula_conflicts(spec, bound) for spec in request.specs),
    )


def is_applicable(request: Request, spec: ModelSpec, formula: Formula) -> bool:
    """Whether a comparison fits `formula` by the estimator of `spec`."""
    if spec.estimator.needs_instruments:
        return bool(formula.instruments)
    return not (request.chooses_methods and formula.instruments)


def _raise_first(*messages: Iterable[str]) -> None:
    for message in chain(*messages):
        raise UsageError(message)


def _list_features(request: Request, formulas: Sequence[Formula]) -> set[Feature]:
    is_used = {
        Feature.EFFECTS: any(formula.effects for formula in formulas),
        Feature.INSTRUMENTS: any(formula.instruments for formula in formulas),
        Feature.SYSTEMS: any(Feature.SYSTEMS in spec.estimator.supports for spec in request.specs),
        Feature.NONLINEAR: any(spec.estimator.is_nonlinear for spec in request.specs),
        Feature.WINDOWS: any(spec.window for spec in request.specs),
        Feature.DIAGNOSTICS: "diagnostics" in request.options,
        Feature.BOOTSTRAP: "bootstrap" in request.options,
        Feature.DASK: "dask" in request.options,
    }
    return {feature for feature in Feature if is_used[feature]}


def _find_unsupported_features(
    request: Request, features: set[Feature], formulas: Sequence[Formula]
) -> Iterator[str]:
    def check(label: str, component: type[Component], used: set[Feature]) -> Iterator[str]:
        for feature in (each for each in Feature if each in used - component.supports):
            names = [name for name, each in COVARIANCES.items() if feature in each.supports]
            default = f"use --cov {', '.join(names)}" if label.startswith("--") else ""
            default = "run it on one machine" if feature is Feature.DASK else default
            remedy = component.remedies.get(feature, default)
            yield f"{label} does not support {feature.value}{remedy and f'; {remedy}'}"

    for spec in request.specs:
        # In a comparison, these features belong to some of the estimators only.
        shared = features - {Feature.SYSTEMS, Feature.INSTRUMENTS, Feature.NONLINEAR}
        own = features & spec.estimator.supports
        own |= {Feature.NONLINEAR} if spec.estimator.is_nonlinear else set()
        if not request.chooses_methods or any(is_applicable(request, spec, f) for f in formulas):
            yield from check(spec.estimator.name, type(spec.estimator), shared)
        is_implied = "cluster" in request.options and "cov" not in request.options
        label = "--cluster" if is_implied else f"--cov {spec.covariance.name}"
        yield from check(label, spec.covariance, shared | own)
    if {Feature.EFFECTS, Feature.WINDOWS} <= features:
        yield "windows do not absorb effects; write them as regressors, or use --by"


def _find_instrument_conflicts(request: Request, formulas: Sequence[Formula]) -> Iterator[str]:
    estimators = [spec.estimator for spec in request.specs]
    is_instrumented = [bool(formula.instruments) for formula in formulas]
    if any(is_instrumented) and not any(Feature.INSTRUMENTS in e.supports for e in estimators):
        yield "a formula with instruments needs the iv method, or sur for 3SLS"
    for estimator in estimators if not request.chooses_methods else ():
        if estimator.needs_instruments and not (any if estimators[1:] else all)(is_instrumented):
            yield f"{estimator.name} needs instruments in square brackets, as in 'y ~ x + [p ~ z]'"
    has_iv = any(is_instrumented) and any(each.needs_instruments for each in estimators)
    if request.output.show == "first-stage" and not has_iv:
        yield NO_FIRST_STAGE
    if "estimator" in request.options and not has_iv:
        yield "--estimator needs instruments in square brackets, as in 'y ~ x + [p ~ z]'"
    has_decay = any(spec.decay for spec in request.specs)
    if has_iv and has_decay:
        yield "decay does not go with instruments; give each row's weight with --weights"
    model_count = sum(is_applicable(request, s, f) for s in request.specs for f in formulas)
    if request.command == "compare" and model_count < 2:
        yield "compare needs two or more models: give more formulas, or --methods"


def _find_effect_conflicts(request: Request, features: set[Feature]) -> Iterator[str]:
    output, saves_effects = request.output, "save_effects" in request.options
    if output.show == "effects" and Feature.EFFECTS not in features:
        yield f"--show effects {_NEEDS_EFFECTS}"
    is_json = request.is_library_call or (output.format == "json" and not output.show)
    if saves_effects and Feature.EFFECTS in features and not is_json:
        yield "--save-effects applies only to a JSON result; use -o model.json, or --show effects"


def _find_unused_defaults(request: Request) -> Iterator[str]:
    defaults = {name for command in ESTIMATORS for name in list_column_options(command)}
    used = {name for _, column in request.columns for name in column.options}
    for name in sorted(defaults & request.options.keys() - used):
        yield f"{format_flag(name)} applies to none of the models"


def _find_unused_options(request: Request) -> Iterator[str]:
    options = request.options
    if request.command == "describe" and "weight_type" in options and "weights" not in options:
        yield "--weight-type needs --weights"
    if "at" in options and "margins" not in options:
        yield "--at applies only to --margins"
    if "seed" in options and "bootstrap" not in options:
        yield "--seed applies only to --bootstrap"
    if (
        "bootstrap" in options
        and "cluster" not in options
        and options.get("weight_type") == "frequency"
    ):
        yield "--bootstrap draws a sign for each row, not each copy of one; add --cluster"
    declared = {option.name for spec in request.specs for option in spec.estimator.options}
    for name, estimator in ESTIMATORS.items() if request.specs else ():
        for option in (o for o in estimator.options if o.name in options.keys() - declared):
            yield f"{format_flag(option.name)} applies to {name}; add it to --methods"
    for spec in request.specs:
        for option in COVARIANCE_OPTIONS:
            if option.name in options and option not in spec.covariance.options:
                names = ", ".join(n for n, each in COVARIANCES.items() if option in each.options)
                yield f"{format_flag(option.name)} applies only to --cov {names}; choose one"
        for name in (name for name in spec.covariance.required_options if name not in options):
            yield f"--cov {options['cov']} needs {format_flag(name)}"


def _find_input_conflicts(request: Request) -> Iterator[str]:
    if request.command == "compare" and request.saved:
        for name in sorted(request.options.keys() - set(OutputOptions.__struct_fields__)):
            yield f"{format_flag(name)} does not apply to saved results, which are not fitted again"
    if request.input.decimal and request.input.decimal == request.input.thousands:
        yield "--decimal and --thousands must differ"
    options, has_rule = request.options, any(join.aggregate for join in request.joins)
    if "frequency" in options and "aggregate" not in options:
        yield "--frequency needs --aggregate: last for prices, sum for flows, mean or first"
    if "frequency" in options and "time" not in options and not request.saved:
        yield "--frequency needs --time, the column of dates"
    if "frequency" not in options and ("aggregate" in options or has_rule):
        yield "--aggregate needs --frequency week, month, quarter or year"
    if "on" in options and not request.joins:
        yield "--on applies only to --join"
    if request.options.keys() >= {"time", "file_order"}:
        yield "--time and --file-order are two orders of the rows; choose one"


def find_unused_by_model(request: Request, bound: BoundSpec) -> dict[str, str]:
    """An error message by the name of each option that the model `bound` does not use."""
    messages = {}
    if "save_effects" in request.options and not any(f.effects for f in bound.formulas):
        messages["save_effects"] = f"--save-effects {_NEEDS_EFFECTS}"
    keys, nodes = bound.sort_keys, [*bound.list_nodes(bound.formulas), *filter(None, [bound.where])]
    uses_panel = (
        keys.time
        or request.joins
        or bound.uses_lags
        or any(
            spec.depends_on_order or spec.has_diagnostics or spec.estimator.uses_panel(spec)
            for spec in request.specs
        )
    )
    if keys.panel and not uses_panel:
        messages["panel"] = (
            "--panel does nothing here; for fixed effects write y ~ x | unit, and for random ones "
            "use gls --errors random"
        )
    nodes += filter(None, (bound.namespace.get_derivation(key.name) for key in bound.all_keys))
    reads_dates = any(p.is_call(*COMPARISONS, *CALENDAR_FUNCTIONS) for n in nodes for p in n.walk())
    if request.input.date_format and not (keys.time or keys.by or reads_dates or request.joins):
        messages["date_format"] = (
            "--date-format applies only to --time, --by, --join and expressions with dates"
        )
    return messages


def _find_sample_conflicts(bound: BoundSpec) -> Iterator[str]:
    if bound.where and not bound.where.get_keys():
        yield "--where needs a condition on a column, as in 'year >= 2010'"


def find_display_conflicts(
    output: OutputOptions, given: Set[str], is_comparison: bool, has_windows: bool
) -> Iterator[str]:
    """For the options named in `given` that would not change what `output` writes."""
    is_data, table = output.is_data, output.table
    is_comparison_table = is_comparison and not is_data and not table
    if "digits" in given and is_data:
        yield "--digits does not apply to JSON or CSV, which are exact"
    for name in sorted(given & {"stars", "stats", "add_row"}) if not is_comparison_table else ():
        yield f"{format_flag(name)} applies only to the table for reading"
    if is_data or table or has_windows:
        unused = {"no_notes"} if output.plot else {"no_notes", "title"}
        # JSON and CSV keep the names, so that one set of labels can serve every format.
        unused |= set() if is_data or output.plot else {"label", "labels"}
        for name in sorted(given & unused):
            yield f"{format_flag(name)} applies only to summaries, comparisons and plots"
    if not (is_comparison_table or table == "coefficients" or output.plot):
        for name in sorted(given & {"keep", "drop"}):
            yield f"--{name} applies only to tables of coefficients, and to --plot"


def _find_unused_keywords(request: Request) -> Iterator[str]:
    """For keywords that shape a file, in a library call that writes none."""
    if not request.is_library_call or request.output.output:
        return
    names = {"format"}
    if request.command == "describe":
        names |= {"digits", *(option.name for option in LABEL_OPTIONS)}
    for name in sorted(names & request.options.keys()):
        yield f"{name} applies only to a file; add output=PATH"


def _find_output_conflicts(request: Request) -> Iterator[str]:
    output, options, table = request.output, request.options, request.output.table
    is_comparison, has_windows = request.command == "compare", any(s.window for s in request.specs)
    yield from _find_unused_keywords(request)
    yield from find_display_conflicts(output, options.keys(), is_comparison, has_windows)
    if output.show == "rows" and request.command == "compare":
        yield "--show rows needs one model per row; fit each by its own command"
    has_periods = any(isinstance(spec.estimator, PeriodEstimator) for spec in request.specs)
    if output.show == "rows" and has_periods:
        yield "fmb has no --show rows; save the result with -o model.json, and run predict"
    if output.show == "periods" and request.specs and not has_periods:
        yield NO_PERIODS
    if table == "margins" and request.specs and "margins" not in options:
        yield NO_MARGINS
    for name, tables in (("estimate", ["coefficients"]), ("margins", ["coefficients", "margins"])):
        if name in options and table and table not in tables:
            yield f"--{name} is not part of this table; use --show {tables[-1]}, or another format"
    has_no_intervals = table in ("fit", "covariance", "rows", "periods", "effects")
    is_comparison_table = is_comparison and not output.is_data and not table
    lacks_intervals = is_comparison_table or has_windows or has_no_intervals
    if "alpha" in options and lacks_intervals and not output.plot and not request.is_library_call:
        yield "--alpha does not apply to this table, which has no intervals; it would to --plot"
    for name in ("diagnostics", "test") if table not in (None, "fit") and not has_windows else ():
        if name in options:
            yield f"--{name} has no place in this table; use --show fit, or another format"


def _find_dask_conflicts(request: Request, bound: BoundSpec | None) -> Iterator[str]:
    """These need all the rows, or a value for each, on one machine."""
    if "dask" not in request.options:
        return
    is_used = {format_flag(name): name in request.options for name in _LOCAL_OPTIONS}
    is_used["--show rows"] = request.output.show == "rows"
    if bound:
        parts = [part for node in bound.list_nodes(bound.formulas) for part in node.walk()]
        is_used["absorbed effects"] = any(formula.effects for formula in bound.formulas)
        is_used["lag, lead or diff"] = bool(bound.uses_lags)
        is_used["group functions"] = bool(bound.namespace.derivations)
        is_used["splines"] = any(part.is_call(*SPLINES) for part in parts)
    for name in filter(is_used.get, is_used):
        yield f"--dask does not take {name}; run it on one machine"
    if not all(isinstance(each, str | os.PathLike) and each != "-" for each in request.data):
        yield "--dask needs files that the workers can read, not standard input or a data frame"


def list_input_paths(request: Request) -> list[str]:
    inputs = [
        *request.saved,
        *request.data,
        *(join.data for join in request.joins),
        *request.options.get("formulas", ()),
        *request.options.get("models", ()),
        request.options.get("labels"),
        request.options.get("sigma"),
    ]
    return [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]


def _validate_input_paths(request: Request) -> None:
    local_inputs = replace(request, data=()) if "dask" in request.options else request
    paths = list_input_paths(local_inputs)  # the workers open the main files
    if paths.count("-") > 1:
        raise UsageError("standard input can be read only once; name a file")
    if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no data: name a file, or pipe one in")
    for path in (path for path in paths if path != "-" and not os.path.exists(path)):
        siblings = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))
        matches = get_close_matches(path, siblings, n=1, cutoff=0.9)
        suggestion = f"; did you mean {quote_text(matches[0])}?" if matches else ""
        raise FileError(f"cannot read {path}: no such file{suggestion}")


def validate_destinations(output: OutputOptions, input_paths: Sequence[str]) -> None:
    """Called before the fit, so that a wrong path costs no time."""
    if output.plot and not output.plot.lower().endswith(FIGURE_EXTENSIONS):
        raise UsageError("--plot needs a name that ends in .png, .svg or .pdf")
    targets = [path for path in (output.output, output.plot) if path]
    if len(set(map(os.path.realpath, targets))) < len(targets):
        raise UsageError("-o and --plot name the same file")
    for target in targets:
        for path in input_paths if os.path.isfile(target) else ():
            exists = path == "-" or os.path.exists(path)
            if exists and os.path.samestat(os.stat(target), os.stat(0 if path == "-" else path)):
                raise UsageError(f"{quote_text(target)} is an input, and will not be overwritten")
        validate_output_path(target)
