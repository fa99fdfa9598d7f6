"""A design's regressors with some variables set to constants, and their derivatives."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction, ColumnKey
from regress_cli.errors import UsageError, format_suggestion, quote_text
from regress_cli.formula.derivatives import STEP_FUNCTIONS, apply_chain_rule
from regress_cli.formula.design_matrix import Design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.factors import Factor, make_factor
from regress_cli.formula.functions import NUMERIC, SCALINGS, SPLINES
from regress_cli.formula.indicators import make_indicator_factor, parse_indicator_call
from regress_cli.formula.nodes import Node
from regress_cli.formula.transforms import State, apply_transform

_SPLINE_STEP = 1e-7  # relative to the distance between the spline's bounds


def find_references(node: Node, name: str) -> list[Node]:
    """The parts of `node` that are the unlagged column or definition `name`."""
    return [part for part in node.walk() if part.key.name == name and not part.key.lag]


class _ModifiedBlock(Block):
    def __init__(self, block: Block, constants: Mapping[ColumnKey, float]) -> None:
        super().__init__(block._columns, block._rows, block.start)
        self._cache = block._cache | {k: np.full(self.row_count, v) for k, v in constants.items()}


class Counterfactual:
    """The regressors of `design`, with each variable in `settings` at its value in every row."""

    def __init__(self, design: Design, evaluator: Evaluator, settings: Mapping[str, str]) -> None:
        self._design, self._evaluator, self._settings = design, evaluator, settings
        self._constants: dict[ColumnKey, float] = {}
        self._factors: dict[Factor, Factor] = {}
        for factor in design.get_factors():
            node = self._substitute_settings(factor.node)
            self._factors[factor] = factor if node is factor.node else self._remake(factor, node)

    def _remake(self, factor: Factor, node: Node, values: BlockFunction | None = None) -> Factor:
        """`factor` compiled from `node`. For i(), `values` stand in for its variable."""
        if not node.is_call("i"):
            return make_factor(node, self._evaluator, factor.levels)
        levels = self._design.levels[factor.node.source]
        has_reference = factor.column_count < len(levels)
        return make_indicator_factor(node, self._evaluator, levels, has_reference, values)

    def _substitute_settings(self, node: Node) -> Node:
        """Record the constants that `node` reads; a definition that is set becomes a column."""
        if node.key.name in self._settings and not node.key.lag:
            column = node if node.kind == "column" else replace(node, kind="column", children=())
            self._constants[node.key] = self._encode_value(column, self._settings[node.key.name])
            return column
        children = tuple(map(self._substitute_settings, node.children))
        return node if children == node.children else replace(node, children=children)

    def _encode_value(self, column: Node, text: str) -> float:
        """The number that `text` spells, or its code if `column` holds labels."""
        evaluator, subject = self._evaluator, f"--at: {quote_text(column.key.name)}"
        if labels := evaluator.compile_variable(column).labels:
            target = evaluator.normalize_labels(pl.Series([text]))[0]
            if len(codes := (evaluator.normalize_labels(labels.text) == target).arg_true()):
                return int(codes[0])
            hint = format_suggestion(text, labels.text.head(2000))
            raise UsageError(f"{subject} has no level {quote_text(text)}{hint}")
        try:
            return float({"true": "1", "false": "0"}.get(text.lower(), text))
        except ValueError:
            raise UsageError(f"{subject} needs a number, not {quote_text(text)}") from None

    def has_constant_terms(self, name: str) -> bool:
        """Whether each term that reads `name` has the same values in every row."""
        for subterm in self._design.subterms:
            if any(find_references(factor.node, name) for factor in subterm.factors):
                parts = (p for factor in subterm.factors for p in self._factors[factor].node.walk())
                if any(p.kind == "column" and p.key not in self._constants for p in parts):
                    return False
        return True

    def build_rows(self, block: Block) -> Array:
        """The regressors (regressor_count, rows) of `block`."""
        block = _ModifiedBlock(block, self._constants)
        return self._fill_rows(block, {f: new.evaluate(block) for f, new in self._factors.items()})

    def build_slopes(self, block: Block, name: str) -> Array:
        """The derivatives (regressor_count, rows) of `build_rows` with respect to `name`."""
        block = _ModifiedBlock(block, self._constants)
        values = {factor: new.evaluate(block) for factor, new in self._factors.items()}
        total = np.zeros((self._design.regressor_count, block.row_count))
        for factor, new in self._factors.items():  # the product rule
            if factor.levels is None and find_references(new.node, name):
                if new.node.is_call("i") and (variable := parse_indicator_call(new.node).variable):
                    differentiate = partial(self._differentiate_node, variable, name=name)
                    slopes = self._remake(factor, new.node, differentiate).evaluate(block)
                else:
                    slopes = self._differentiate_node(new.node, block, name)
                # Outside its domain a factor has no slope, as log(x) at x = -1.
                slopes = np.where(np.isfinite(values[factor]), slopes, np.nan)
                total += self._fill_rows(block, values | {factor: slopes}, factor)
        return total

    def _fill_rows(
        self, block: Block, values: Mapping[Factor, Array], required: Factor | None = None
    ) -> Array:
        """The subterms without the factor `required`, if one is given, are zero."""
        matrix, row = np.zeros((self._design.width, block.row_count)), 0
        for subterm in self._design.subterms:
            if required is None or required in subterm.factors:
                subterm.fill_rows(values, matrix[row : row + len(subterm.names)])
            row += len(subterm.names)
        return matrix[: self._design.regressor_count]

    def _differentiate_node(self, node: Node, block: Block, name: str) -> Array:
        if node.key.name == name and not node.key.lag:
            return np.ones(block.row_count)
        is_smooth = node.is_call("I", *NUMERIC, *SCALINGS, *SPLINES)
        if not is_smooth or node.is_call(*STEP_FUNCTIONS) or not find_references(node, name):
            return np.zeros(block.row_count)
        operands = node.children if node.is_call(*NUMERIC) else node.children[:1]
        slopes = [self._differentiate_node(each, block, name) for each in operands]
        if node.is_call("I"):
            return slopes[0]
        values = [self._evaluator.compile_numeric(each)(block) for each in operands]
        if node.is_call(*NUMERIC):
            return apply_chain_rule(node.value, values, slopes)
        state = self._evaluator.transform_states[node.identity]
        if node.is_call(*SCALINGS):
            return np.asarray(slopes[0] / state["scale"])
        return np.asarray(slopes[0] * _differentiate_spline(node.value, state, values[0]))


def _differentiate_spline(function: str, state: State, values: Array) -> Array:
    """Central differences (functions, rows), which are one-sided at the bounds."""
    low, high = state["lower_bound"], state["upper_bound"]
    step = np.maximum(_SPLINE_STEP * (high - low), np.spacing(np.abs(values)))
    below, above = (values - step).clip(low, high), (values + step).clip(low, high)
    change = apply_transform(function, state, above) - apply_transform(function, state, below)
    return np.asarray(change / (above - below))
