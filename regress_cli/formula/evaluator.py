"""Compilation of a syntax tree into a function of a block of rows."""

import copy
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.dataset import Labels, fold_labels, normalize_numeric_labels
from regress_cli.data.dates import (
    YEAR_PATTERN,
    NotDatesError,
    compute_period_end,
    has_time_zone,
    looks_like_date,
    parse_dates,
    strip_time_zones,
)
from regress_cli.data.sample import Block, BlockFunction, ColumnKey, Sample
from regress_cli.data.time_scale import parse_if_dates
from regress_cli.errors import DataError, ModelError, UsageError, format_suggestion, quote_text
from regress_cli.formula import functions, transforms
from regress_cli.formula.label_index import LabelIndex
from regress_cli.formula.nodes import Node
from regress_cli.formula.transforms import State, apply_transform, fit_transform, make_window_fitter
from regress_cli.io.options import InputOptions
lazy from regress_cli.formula.calendar import compute_calendar_parts
lazy from regress_cli.formula.design_matrix import Design

_SWAPPED_COMPARISONS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Variable(Struct, frozen=True):
    """Labels evaluate to codes, -1 where missing; the rest to floats, NaN where missing.

    A basis has one array row per spline function.
    """

    kind: Literal["number", "boolean", "labels", "basis"]
    evaluate: BlockFunction
    labels: Labels | None = None


def has_stateful_transform(node: Node) -> bool:
    return any(part.is_call(*functions.STATEFUL_TRANSFORMS) for part in node.walk())


def _list_stateful_calls(nodes: list[Node]) -> list[Node]:
    """Inner calls first; and of center(x) and its lags, which share a mean, the least lagged."""
    parts = (part for node in nodes for part in node.walk())
    calls = [part for part in parts if part.is_call(*functions.STATEFUL_TRANSFORMS)]
    calls.sort(key=lambda call: (call.depth, sum(abs(key.lag) for key in call.get_keys())))
    distinct: dict[str, Node] = {}
    for call in calls:
        distinct.setdefault(call.identity, call)
    return list(distinct.values())


class Evaluator:
    """Compiles expressions, given a dataset's labels and the transform states of one sample."""

    def __init__(
        self,
        labels: Mapping[ColumnKey, Labels],
        options: InputOptions,
        transform_states: Mapping[str, State] | None = None,
    ) -> None:
        self._labels, self._date_format = labels, options.date_format
        self._merges_labels = options.similar_labels == "merge"
        self.transform_states = dict(transform_states or {})
        self.warnings: list[str] = []  # shared with every copy
        self.design_cache: dict[Hashable, Design] = {}  # filled by fit_design
        self._label_indexes: dict[Node, LabelIndex] = {}  # shared with every copy
        self._compiled: dict[Node, Variable] = {}
        self._window_fitters: dict[str, Callable[[Block], State]] = {}

    @property
    def has_window_transforms(self) -> bool:
        return bool(self._window_fitters)

    def normalize_labels(self, text: pl.Series) -> pl.Series:
        """Map the spellings that the input options treat as one label to the same string."""
        return fold_labels(text) if self._merges_labels else normalize_numeric_labels(text)

    def get_label_index(self, node: Node, labels: Labels) -> LabelIndex:
        """The cached index of `labels`, which are those of the categorical `node`."""
        index = self._label_indexes.get(node)
        if index is None or index.text is not labels.text:
            index = self._label_indexes[node] = LabelIndex(labels.text, self.normalize_labels)
        return index

    def _copy(self) -> Evaluator:
        other = copy.copy(self)
        other.transform_states = dict(self.transform_states)
        other._compiled, other._window_fitters, other.design_cache = {}, {}, {}
        return other

    def fit_transforms(
        self, nodes: list[Node], sample: Sample, frequency: BlockFunction | None = None
    ) -> Evaluator:
        """Return an evaluator with the transforms in `nodes` fitted to `sample`."""
        if not (calls := _list_stateful_calls(nodes)):
            return self
        fitted = self._copy()
        for call in calls:
            fitted._fit_transform(call, sample, frequency)
        return fitted

    def fit_window_transforms(
        self, nodes: list[Node], sample: Sample, frequency: BlockFunction | None
    ) -> Evaluator:
        """Return an evaluator that refits the scalings in each window of the evaluated block."""
        if not (calls := _list_stateful_calls(nodes)):
            return self
        fitted = self._copy()
        for call in calls:
            if call.value in functions.SCALINGS:
                values = fitted.compile_numeric(call.children[0])
                fitted._window_fitters[call.identity] = make_window_fitter(call, values, frequency)
            else:
                transforms.validate_fixed_spline(call)
                fitted._fit_transform(call, sample, frequency)
        return fitted

    def _fit_transform(self, call: Node, sample: Sample, frequency: BlockFunction | None) -> None:
        values = self.compile_numeric(call.children[0])
        finite, _ = sample.select_rows(lambda block: (np.isfinite(values(block)), None))
        if not finite.row_count:
            raise ModelError(f"{call.display_name} is undefined in every row")
        self.transform_states[call.identity] = fit_transform(call, values, finite, frequency)

    def compile_numeric(self, node: Node) -> BlockFunction:
        """Return a function from a block to floats of shape (rows,)."""
        values = self._compile_as_numbers(node)
        if node.get_keys():
            return values
        return lambda block: np.full(block.row_count, values(block))

    def compile_slope(self, node: Node) -> BlockFunction:
        """Like `compile_numeric`, but dates give the days since the first, or their periods."""
        variable = self.compile_variable(node)
        if (labels := variable.labels) is not None and labels.numbers is None:
            if labels.periods is not None:
                return _make_lookup(variable.evaluate, labels.periods)
            if (dates := parse_if_dates(labels.text, self._date_format)) is not None:
                # The origin is a learned state, so that predictions use that of the fit.
                default = {"origin": str(dates.min())}
                state = self.transform_states.setdefault(f"[{node.source}]", default)
                days = (dates - np.datetime64(state["origin"])) / np.timedelta64(1, "D")
                return _make_lookup(variable.evaluate, days)
        return self.compile_numeric(node)

    def _compile_as_numbers(self, node: Node) -> BlockFunction:
        variable = self.compile_variable(node)
        if variable.kind == "basis":
            raise UsageError(f"{node.display_name} is several columns; make it a term of its own")
        if variable.labels is None:
            return variable.evaluate
        text, numbers = variable.labels.text, variable.labels.numbers
        if numbers is None:
            if not len(text):
                return _make_lookup(variable.evaluate, np.empty(0))
            non_numeric = text.filter(text.cast(pl.Float64, strict=False).is_null())
            if not len(non_numeric):
                raise UsageError(f"{node.display_name} is categorical here, and not a number")
            raise DataError(
                f"{quote_text(node.display_name)} is used as a number but holds text, such as "
                f"{quote_text(non_numeric[0])}; for a 0/1 variable write "
                f'I({node.display_name} == "{non_numeric[0][:40]}")'
            )
        return _make_lookup(variable.evaluate, numbers)

    def compile_variable(self, node: Node) -> Variable:
        """Compile `node` without converting labels to numbers. The result is cached."""
        if node not in self._compiled:
            self._compiled[node] = self._compile(node)
        return self._compiled[node]

    def _compile(self, node: Node) -> Variable:
        if node.kind == "column":
            key = node.key
            labels = self._labels.get(key._replace(lag=0))
            return Variable("labels" if labels else "number", lambda block: block[key], labels)
        if node.kind == "number" or (node.kind == "word" and node.value in ("True", "False")):
            value = np.array(float(node.value if node.kind == "number" else node.value == "True"))
            return Variable("number", lambda block: value)
        if node.kind != "call" or node.value in functions.CONTRASTS:
            raise UsageError(
                f"{node.display_name} is not a number; put a column name in `backticks`, not quotes"
            )
        first = node.children[0]
        if node.value in ("I", "C"):
            return self.compile_variable(first)
        if node.value in functions.CALENDAR_FUNCTIONS:
            dates = self.compile_variable(first)
            parts = compute_calendar_parts(node, dates.labels, self._date_format)
            return Variable("number", _make_lookup(dates.evaluate, parts))
        if node.value == "indicator":  # a binary response, whose labels the model recodes
            variable = self.compile_variable(first)
            if variable.labels:
                keys = variable.labels.compute_sort_keys()
                return Variable("number", _make_lookup(variable.evaluate, keys))
            return Variable("number", self._compile_as_numbers(first))
        if node.value == "isna":
            inner = self.compile_variable(first)
            if inner.labels:
                return Variable("boolean", lambda block: (inner.evaluate(block) < 0) * 1.0)
            numeric = self._compile_as_numbers(first)
            return Variable("boolean", lambda block: np.isnan(numeric(block)) * 1.0)
        if fit_state := self._window_fitters.get(node.identity):
            operand = self.compile_numeric(first)
            return Variable(
                "number",
                lambda block: apply_transform(node.value, fit_state(block), operand(block)),
            )
        if node.value in functions.STATEFUL_TRANSFORMS:
            if node.identity not in self.transform_states:
                raise UsageError(f"{node.display_name} can only be used in a formula")
            name, state = node.value, self.transform_states[node.identity]
            values = self.compile_numeric(first)
            kind: Literal["basis", "number"] = "basis" if name in functions.SPLINES else "number"
            return Variable(kind, lambda block: apply_transform(name, state, values(block)))
        if node.value in functions.COMPARISONS and (comparison := self._compile_label_test(node)):
            return Variable("boolean", comparison)
        operands = [self._compile_as_numbers(child) for child in node.children]
        if node.value in functions.LOGICAL:
            return Variable("boolean", _compose(functions.LOGICAL[node.value], operands))
        return Variable("number", _compose(functions.NUMERIC[node.value][0], operands))

    def _compile_label_test(self, node: Node) -> BlockFunction | None:
        """Comparisons that involve text are made once per label, then looked up by code."""
        (left, right), sign = node.children, node.value
        if left.kind in ("text", "number"):
            left, right, sign = right, left, _SWAPPED_COMPARISONS[sign]
        variable = self.compile_variable(left)
        if variable.labels is None:
            return None
        text = variable.labels.text
        if right.kind == "text" or (right.kind == "number" and variable.labels.numbers is None):
            results = self._compare_literal(left, variable.labels, sign, right)
            return _make_lookup(variable.evaluate, results)
        other = self.compile_variable(right)
        if other.labels is None:
            return None
        columns = [text, other.labels.text]
        if all(len(labels) and looks_like_date(labels[0]) for labels in columns):
            try:
                columns = [
                    pl.Series(parse_dates(labels, side.display_name, self._date_format))
                    for labels, side in zip(columns, (left, right), strict=True)
                ]
            except DataError:
                if sign not in ("==", "!="):
                    raise
        ranks = pl.concat(columns).rank("dense").to_numpy()
        sides = (variable, ranks[: len(text)]), (other, ranks[len(text) :])
        return _compose(functions.LOGICAL[sign], [_make_lookup(v.evaluate, r) for v, r in sides])

    def _compare_literal(self, column: Node, labels: Labels, sign: str, literal: Node) -> Array:
        compare, value, text = functions.COMPARISONS[sign], literal.value.strip(), labels.text
        is_equality = sign in ("==", "!=")
        target = pl.Series([value])
        is_match = (self.normalize_labels(text) == self.normalize_labels(target)[0]).to_numpy()
        if is_equality and is_match.any():
            return compare(is_match, True)
        if labels.periods is not None and is_match.any():
            return compare(labels.periods, labels.periods[is_match][0])
        is_year = re.fullmatch(YEAR_PATTERN, value) is not None
        if is_year and labels.periods is not None:  # each label starts with its year
            years = text.str.slice(0, 4).cast(pl.Float64, strict=False)
            return compare(years.to_numpy(), int(value))
        numbers = pl.concat([text, target]).cast(pl.Float64, strict=False)
        if is_year or looks_like_date(value):
            is_required = not is_equality and not is_year and numbers.has_nulls()
            dates = self._parse_column_dates(column, text, value, is_required)
            if dates is not None:
                start = self._parse_literal_date(f"{value}-01" if is_year else value, literal)
                sides = np.where(dates < start, -1, dates >= compute_period_end(value, start))
                return compare(sides, 0)
        if not is_equality and not numbers.has_nulls():
            return compare(numbers[:-1].to_numpy(), numbers[-1])
        if is_equality:
            self.warnings.append(
                f"no row has {column.display_name} equal to {literal.display_name}"
                + format_suggestion(value, text.head(2000))
            )
            return compare(is_match, True)
        if (len(text) and looks_like_date(text[0])) or literal.kind == "number":
            raise UsageError(
                f"{column.display_name} holds values such as {quote_text(text[0])}, which cannot "
                f'be ordered against {literal.display_name}; write dates as "2011-01-31"'
            )
        ranks = pl.concat([text, target]).rank("dense").to_numpy()
        return compare(ranks[:-1], ranks[-1])

    def _parse_column_dates(
        self, column: Node, text: pl.Series, literal: str, is_required: bool
    ) -> Array | None:
        """None if the labels are not dates, unless they are required to be or resemble them."""
        text = text if self._date_format else strip_time_zones(text, literal)
        dates = parse_if_dates(text, self._date_format)
        if dates is not None and not has_time_zone(literal):
            return dates
        try:
            return parse_dates(text, column.display_name, self._date_format)
        except NotDatesError:
            if is_required:
                raise
            return None

    def _parse_literal_date(self, value: str, literal: Node) -> Array:
        try:
            return parse_dates(pl.Series([value]), literal.display_name)
        except DataError:
            if self._date_format:
                return parse_dates(pl.Series([value]), literal.display_name, self._date_format)
            raise UsageError(
                f'write the date {literal.display_name} year first, as "2011-01-31"'
            ) from None


def _make_lookup(codes: BlockFunction, values: Array) -> BlockFunction:
    lookup = np.append(values.astype(float), np.nan)  # code -1 selects the NaN
    return lambda block: lookup[codes(block)]


def _compose(function: Callable[..., Array], operands: list[BlockFunction]) -> BlockFunction:
    def evaluate(block: Block) -> Array:
        return function(*(operand(block) for operand in operands))

    return evaluate
