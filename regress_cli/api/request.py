"""From a command's arguments and options to a request."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from regress_cli.api.option_text import parse_words, read_lines, split_words
from regress_cli.covariance.cluster_terms import CLUSTER
from regress_cli.covariance.registry import COVARIANCES
from regress_cli.declarations import Feature, Option, convert_text, format_flag
from regress_cli.errors import FileError, RegressError, UsageError, quote_text
from regress_cli.io.options import InputOptions
from regress_cli.models.base import Estimator
from regress_cli.models.registry import ESTIMATORS
from regress_cli.models.spec import BootstrapSpec, ModelSpec, SampleSpec, WindowSpec
from regress_cli.options import (
    COVARIANCE_OPTIONS,
    INPUT_OPTIONS,
    JOIN_OPTIONS,
    explain_unknown_option,
    get_options,
    get_sections,
)
from regress_cli.output.options import OutputOptions, infer_format
from regress_cli.prepare.inputs import JoinSpec
from regress_cli.schema import ResultRecord, Weighting
lazy from regress_cli.io.sources import DataFrameLike

type Data = str | os.PathLike[str] | DataFrameLike

_ALIAS = Option("as", "NAME", "The prefix of a joined file's columns.")
_DEFAULT_MEMORY = 2 * 2**30
_MODEL = re.compile(rf"\s*(?:(.*?):\s*)??({'|'.join(ESTIMATORS)})\s+(.+)", re.DOTALL)
# A column of `compare` is one fit, to data that are read and written once.
_SHARED_SECTIONS = ("Windows", "Preparing data", "Output", "Input", "Running")
_INHERITED_SHARED_OPTIONS = ("file_order", "date_format", "save_effects", "dask")
_OPTION_FEATURES = {"diagnostics": Feature.DIAGNOSTICS, "bootstrap": Feature.BOOTSTRAP}
_PREREQUISITES = {"seed": "bootstrap", "at": "margins", "weight_type": "weights"}


class Request(Struct, frozen=True):
    """`options` are those that the user gave; the other fields are derived from them."""

    command: str
    options: Mapping[str, Any]
    specs: tuple[ModelSpec, ...]  # one for each estimator; none for saved models or describe
    data: tuple[Data, ...]
    saved: tuple[str | ResultRecord, ...]
    input: InputOptions
    output: OutputOptions
    joins: tuple[JoinSpec, ...] = ()
    columns: tuple[tuple[str, Request], ...] = ()  # of compare --model, each with its title
    inherited_options: frozenset[str] = frozenset()  # of such a column: those given outside it
    is_library_call: bool = False  # the caller may then ask for any output later

    @property
    def keeps_models(self) -> bool:
        return self.is_library_call or self.output.show == "rows"

    @property
    def needs_covariance_matrix(self) -> bool:
        return (
            self.is_library_call or self.output.format == "json" or self.output.show == "covariance"
        )

    @property
    def inherits_quantities(self) -> bool:
        """Whether --test or --estimate may name coefficients that only other columns have."""
        return not self.inherited_options.isdisjoint(("test", "estimate"))

    @property
    def memory(self) -> int:
        return int(self.options.get("memory", _DEFAULT_MEMORY))

    @property
    def chooses_methods(self) -> bool:
        """Whether `compare` fits each formula by least squares or by `iv`, as it needs."""
        return self.command == "compare" and "methods" not in self.options


def parse_options(command: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Converts each value. None, False and an empty list mean that the option was not given."""
    declared, options = get_options(command), {}
    for name, value in keywords.items():
        if name not in declared:
            raise UsageError(explain_unknown_option(command, format_flag(name)))
        is_empty = isinstance(value, list | tuple) and not value
        if value is not None and value is not False and not is_empty:
            options[name] = declared[name].parse_value(value)
    return {name: value for name, value in options.items() if value is not False}


def build_request(
    command: str,
    formulas: Sequence[str],
    data: Sequence[Data],
    saved: Sequence[str | ResultRecord],
    keywords: Mapping[str, Any],
) -> Request:
    options = parse_options(command, keywords)
    formulas = [
        *formulas,
        *(f for path in options.get("formulas", ()) for f in read_lines("--formulas", path)),
    ]
    specs: tuple[ModelSpec, ...] = ()
    texts = [t for path in options.get("models", ()) for t in read_lines("--models", path)]
    texts += options.get("model", ())
    if options.keys() & {"model", "models"}:
        if formulas or saved or not texts or "methods" in options:
            raise UsageError(
                "--model and --models name every column, with no other formula, saved result "
                "or --methods"
            )
    elif not saved and command != "describe":
        _validate_formulas(command, formulas)
        default_methods = ("wls" if "weights" in options else "ols", "iv")
        methods = options.get("methods", default_methods) if command == "compare" else [command]
        specs = tuple(_build_spec(ESTIMATORS[name](), formulas, options) for name in methods)
    is_long = command == "predict" or options.keys() & {"show", "window", "expanding"}
    output = build_output_options(options, "csv" if is_long else "table")
    input_options = InputOptions(**_select(options, InputOptions.__struct_fields__))
    joins = tuple(_parse_join(each, options.get("on")) for each in options.get("join", ()))
    request = Request(
        command, options, specs, tuple(data), tuple(saved), input_options, output, joins
    )
    return replace(request, columns=tuple(_parse_column(text, request) for text in texts))


@contextmanager
def name_column(request: Request, index: int) -> Iterator[None]:
    """Prefixes an error with the number and title of the column `index` of `request`."""
    try:
        yield
    except RegressError as error:
        kind = next(each for each in type(error).__mro__ if RegressError in each.__bases__)
        label = f"({index + 1}) {request.columns[index][0]}".strip()
        raise kind(f"model {label}: {error}") from None


def list_column_options(command: str) -> dict[str, Option]:
    """What `command` takes inside --model."""
    sections = (
        each for name, each in get_sections(command).items() if name not in _SHARED_SECTIONS
    )
    declared = {option.name: option for each in sections for option in each}
    del declared["formulas"]
    return declared | {"define": get_options(command)["define"]}


def _parse_column(text: str, outer: Request) -> tuple[str, Request]:
    if (match := _MODEL.fullmatch(text)) is None:
        raise UsageError(
            f"--model takes [TITLE:] COMMAND 'FORMULA' OPTIONS, as in \"Base: ols 'y ~ x'\"; not "
            f"{quote_text(text)}"
        )
    command, declared = match[2], list_column_options(match[2])
    remedy = f"it must suit {command}, and options for input and output go outside"
    formulas, own = parse_words(
        "--model", split_words("--model", match[3]), declared.values(), remedy
    )
    if not formulas or not all("~" in formula and formula[0] != "~" for formula in formulas):
        raise UsageError(
            f"--model: put each formula in quotes, and files outside, in {quote_text(text)}"
        )
    estimator = ESTIMATORS[command]()
    defaults = _select(outer.options, [*declared, *_INHERITED_SHARED_OPTIONS])
    defaults = _select_applicable_defaults(estimator, defaults, own)
    options = defaults | own | {"define": (*defaults.get("define", ()), *own.get("define", ()))}
    column = replace(
        outer,
        command=command,
        options=options,
        specs=(_build_spec(estimator, formulas, {**options, "show": outer.output.show}),),
        output=OutputOptions("json" if outer.needs_covariance_matrix else "table"),
        inherited_options=frozenset(defaults.keys() - own.keys()),
    )
    return (match[1] or "").strip(), column


def _select_applicable_defaults(
    estimator: Estimator, defaults: Mapping[str, Any], own: Mapping[str, Any]
) -> dict[str, Any]:
    """The `defaults` that apply to a column with `estimator` and the options `own`."""
    excluded = {n for n, feature in _OPTION_FEATURES.items() if feature not in estimator.supports}
    inherited = COVARIANCES[defaults.get("cov", "cr1" if "cluster" in defaults else "classical")]
    is_replaced = "cov" in own or ("cluster" in own and CLUSTER not in inherited.options)
    if is_replaced or not estimator.accepts_covariance(inherited):
        excluded.add("cov")
        inherited = COVARIANCES[own.get("cov", "cr1" if "cluster" in own else "classical")]
    excluded |= {option.name for option in COVARIANCE_OPTIONS if option not in inherited.options}
    if "time" in own:
        excluded.add("file_order")
    given = own.keys() | (defaults.keys() - excluded)
    excluded |= {name for name, required in _PREREQUISITES.items() if required not in given}
    return {name: value for name, value in defaults.items() if name not in excluded}


def _parse_join(value: object, default_keys: str | None) -> JoinSpec:
    """Text that is not an existing file is a file and its options."""
    if not isinstance(value, str) or os.path.exists(value):
        return JoinSpec(value, InputOptions(), default_keys)
    declared = (o for o in (*INPUT_OPTIONS, *JOIN_OPTIONS, _ALIAS) if o.name != "file_order")
    remedy = "a file takes input options, --on, --aggregate and --as"
    paths, options = parse_words("--join", split_words("--join", value), declared, remedy)
    if len(paths) != 1:
        raise FileError(
            f"cannot read {value}: no such file; before options, quote a name with spaces"
        )
    input_options = InputOptions(**_select(options, InputOptions.__struct_fields__))
    keys = options.get("on", default_keys)
    return JoinSpec(paths[0], input_options, keys, options.get("aggregate"), options.get("as"))


def build_output_options(options: Mapping[str, Any], default_format: str) -> OutputOptions:
    output = OutputOptions(**_select(options, OutputOptions.__struct_fields__))
    path = None if output.output == "-" else output.output
    return replace(
        output, output=path, format=options.get("format") or infer_format(path, default_format)
    )


def _select(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _build_spec(
    estimator: Estimator, formulas: Sequence[str], options: Mapping[str, Any]
) -> ModelSpec:
    model_options = _select(options, [option.name for option in estimator.options])
    default = "cr1" if "cluster" in options else estimator.get_default_covariance(model_options)
    covariance = COVARIANCES[options.get("cov", default)]
    model_options |= _select(options, [option.name for option in covariance.options])
    model_options |= _select(options, ("margins", "at"))
    window = None
    if options.keys() & {"window", "expanding"}:
        size = options.get("window")
        window = WindowSpec(
            size if isinstance(size, int) else None,
            size if isinstance(size, str) else None,
            options.get("min_rows"),
            "last" in options,
            options.get("step"),
            "forecast" in options,
        )
    return ModelSpec(
        estimator,
        tuple(formulas),
        covariance,
        model_options,
        _build_weighting(model_options),
        build_sample_spec(options),
        window,
        options.get("restrict", ()),
        options.get("test", ()),
        options.get("alpha", 0.05),
        "diagnostics" in options,
        "cov" not in options,
        BootstrapSpec(options["bootstrap"], options.get("seed", 0))
        if "bootstrap" in options
        else None,
        "save_effects" in options or options.get("show") == "effects",
        options.get("estimate", ()),
    )


def build_sample_spec(options: Mapping[str, Any]) -> SampleSpec:
    conditions = options.get("where", ())
    where = " and ".join(f"({each})" if conditions[1:] else each for each in conditions)
    sample_options = _select(options, ("by", "time", "panel", "file_order"))
    return SampleSpec(where if conditions else None, **sample_options)


def _build_weighting(options: Mapping[str, Any]) -> Weighting | None:
    decay = 0.5 ** (1 / options["halflife"]) if "halflife" in options else options.get("decay")
    if "weights" in options:
        return Weighting(options.get("weight_type", "precision"), options["weights"], decay)
    return Weighting("decay", None, decay) if decay else None


def _validate_formulas(command: str, formulas: Sequence[str]) -> None:
    if not formulas or not all(isinstance(formula, str) for formula in formulas):
        raise UsageError(f"give a formula in quotes, as in: regress {command} 'y ~ x' data.csv")
    for formula in formulas:
        try:
            convert_text(formula)
        except ValueError as expected:
            raise UsageError(f"{quote_text(formula)} is not {expected}") from None
