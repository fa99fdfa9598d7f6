"""What to fit: as the user wrote it, and resolved against the input's headers."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster_terms import ClusterTerm
from regress_cli.data.sample import ColumnKey
from regress_cli.data.sorting import SortKeys
from regress_cli.errors import UsageError, quote_text
from regress_cli.formula.expression_parser import parse_expression
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula, parse_formula, parse_regressors
from regress_cli.headers import Headers, make_names_unique
from regress_cli.models.base import Estimator, PeriodEstimator
from regress_cli.prepare.rows import depends_on_order
from regress_cli.schema import Weighting
lazy from regress_cli.formula.margin_variables import bind_margins


class SampleSpec(Struct, frozen=True):
    where: str | None = None
    by: tuple[str, ...] = ()
    time: str | None = None
    panel: str | None = None
    file_order: bool = False


class WindowSpec(Struct, frozen=True):
    """With neither `length` nor `span`, windows expand."""

    length: int | None  # in rows
    span: str | None  # such as "36m"
    min_rows: int | None
    only_last: bool
    step: str | None
    has_forecasts: bool


class BootstrapSpec(Struct, frozen=True):
    draw_count: int
    seed: int


class ModelSpec(Struct, frozen=True):
    """One estimator's models. Nothing here depends on how results are computed or written."""

    estimator: Estimator
    formulas: tuple[str, ...]
    covariance: type[CovarianceEstimator]
    options: Mapping[str, Any]  # those of the estimator and the covariance, --margins and --at
    weights: Weighting | None
    sample: SampleSpec
    window: WindowSpec | None
    restrictions: tuple[str, ...]
    tests: tuple[str, ...]
    alpha: float
    has_diagnostics: bool
    is_default_covariance: bool
    bootstrap: BootstrapSpec | None
    has_effect_values: bool
    estimates: tuple[str, ...] = ()

    @property
    def margins(self) -> str | None:
        return self.options.get("margins")

    @property
    def decay(self) -> float | None:
        return self.weights.decay if self.weights else None

    @property
    def is_serial(self) -> bool:
        """Whether the errors are modeled as correlated over time."""
        return self.covariance.is_serial or self.estimator.is_serial(self)

    @property
    def depends_on_order(self) -> bool:
        return self.is_serial or bool(self.window or self.decay)

    @property
    def allows_repeated_times(self) -> bool:
        return self.covariance.allows_repeated_times or isinstance(self.estimator, PeriodEstimator)


class BoundSpec(Struct, frozen=True):
    """The formulas and options of the models that share a sample, with their columns resolved."""

    namespace: Namespace
    formulas: tuple[Formula, ...]
    sort_keys: SortKeys
    where: Node | None = None
    arguments: Mapping[str, Any] = {}  # by option name: a Node, Formula, MarginRequest or clusters
    time_columns: tuple[ColumnKey, ...] = ()  # without --time: those that must not decrease
    other_keys: tuple[ColumnKey, ...] = ()  # to read as well, such as the keys of joins
    model_keys: tuple[ColumnKey, ...] = ()  # by which only one --model selects or groups its rows

    @property
    def label_keys(self) -> list[ColumnKey]:
        """The columns that options name, such as the clusters and the time."""
        terms = (
            term for each in self.arguments.values() if isinstance(each, tuple) for term in each
        )
        return [*self.sort_keys.keys, *(key for term in terms for key in term.keys)]

    @property
    def all_keys(self) -> list[ColumnKey]:
        """Every column to read, join or derive, and every lag of one."""
        nodes = [*self.list_nodes(self.formulas), *filter(None, [self.where])]
        in_expressions = (key for node in nodes for key in node.get_keys())
        keys = [*in_expressions, *self.label_keys, *self.time_columns, *self.other_keys]
        return list(self.namespace.expand_keys(keys))

    @property
    def keys(self) -> list[ColumnKey]:
        """Those of the main input."""
        names = self.namespace
        others = {*names.origins, *names.derivations, *names.new_names}
        return [key for key in self.all_keys if key.name not in others]

    @property
    def uses_lags(self) -> bool:
        return depends_on_order(self.namespace, self.all_keys)

    def list_nodes(self, formulas: Sequence[Formula]) -> list[Node]:
        """The expressions that a row needs for `formulas`, with those of options."""
        arguments = self.arguments.values()
        every_formula = [*formulas, *(each for each in arguments if isinstance(each, Formula))]
        nodes = [node for formula in every_formula for node in formula.iter_nodes()]
        return nodes + [each for each in arguments if isinstance(each, Node)]


def _split_names(names: Sequence[str], separator: str, headers: Headers) -> list[str]:
    """`a,b` is two columns, unless it is the name of one."""
    parts = [p for n in names for p in ([n] if headers.match_name(n) else n.split(separator))]
    return [part if headers.match_name(part) else part.strip().strip("`") for part in parts]


def bind_columns(
    names: str | Sequence[str] | None, headers: Headers, separator: str = ","
) -> tuple[ColumnKey, ...]:
    spellings = _split_names([names] if isinstance(names, str) else names or [], separator, headers)
    resolved = dict.fromkeys(map(headers.resolve_name, spellings))
    return tuple(ColumnKey(name, as_labels=True) for name in resolved)


def bind_clusters(names: Sequence[str], headers: Headers) -> tuple[ClusterTerm, ...]:
    terms = (bind_columns(name, headers, ":") for name in _split_names(names, ",", headers))
    return tuple(map(ClusterTerm, dict.fromkeys(terms)))


def bind_sample(sample: SampleSpec, headers: Namespace) -> BoundSpec:
    panel, by, time = (bind_columns(n, headers) for n in (sample.panel, sample.by, sample.time))
    if len(panel) > 1 or len(time) > 2:
        raise UsageError("--panel takes one column, and --time one, or year,quarter or year,month")
    where = None if sample.where is None else parse_expression(sample.where, headers)
    keys = SortKeys(by, panel[0] if panel else None, time)
    return BoundSpec(headers, (), keys, where and headers.remove_filter(where))


def bind_specs(
    specs: Sequence[ModelSpec], headers: Namespace, compared_formulas: Sequence[Formula] = ()
) -> BoundSpec:
    """`specs` differ only in their estimators. --margins may refer to `compared_formulas`."""
    binders = {"clusters": bind_clusters, "expression": parse_expression, "terms": parse_regressors}
    arguments: dict[str, Any] = {
        option.name: binders[option.binding](spec.options[option.name], headers)
        for spec in specs
        for option in (*spec.estimator.options, *spec.covariance.options)
        if option.binding and option.name in spec.options
    }
    bound = replace(bind_sample(specs[0].sample, headers), arguments=arguments)
    reserved = {key.name for key in bound.all_keys}
    formulas = [f for text in specs[0].formulas for f in parse_formula(text, headers, reserved)]
    names = make_names_unique(formula.name for formula in formulas)
    for formula, name in zip(formulas, names, strict=True):
        if formula.has_explicit_name and name != formula.name:
            raise UsageError(f"two equations are named {quote_text(formula.name)}; rename one")
    renamed = (replace(formula, name=name) for formula, name in zip(formulas, names, strict=True))
    if margins := specs[0].margins:
        variables, at = _split_names([margins], ",", headers), specs[0].options.get("at", ())
        candidates = [*formulas, *compared_formulas]
        request = bind_margins(variables, at, headers, candidates, arguments.get("offset"))
        bound = replace(bound, arguments=arguments | {"margins": request})
    return replace(bound, formulas=tuple(renamed))
