"""A formula's factors on one sample: numeric columns, or categories with their levels."""

from typing import Any

import numpy as np
import patsy
import polars as pl
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.data.dataset import normalize_numeric_labels
from regress_cli.data.sample import Block, BlockFunction, Sample
from regress_cli.errors import DataError, ModelError, UsageError, format_list, quote_text
from regress_cli.formula.evaluator import Evaluator, Variable
from regress_cli.formula.functions import CALENDAR_FUNCTIONS, CONTRASTS, INDICATOR_TERMS, SPLINES
from regress_cli.formula.nodes import Node, bind_arguments, evaluate_constant
from regress_cli.formula.transforms import apply_transform

_CONTRAST_ARGUMENT = {"Treatment": "reference", "Sum": "omit", "Poly": "scores"}


class Factor(Struct, frozen=True, eq=False):
    """A compiled factor. `evaluate` returns shape (rows,), or (column_count, rows) for a spline.

    With `levels`, the values are level indices, and -1 where the level is missing or unknown.
    """

    node: Node
    evaluate: BlockFunction
    column_count: int = 1
    levels: list[str] | None = None
    contrast: Any = None
    column_names: tuple[str, ...] = ()  # of i() and sunab(), which patsy takes for numeric

    @property
    def reference(self) -> int | None:
        """The index of the level that Treatment(...) names."""
        if self.levels is None or not isinstance(self.contrast, patsy.Treatment):
            return None
        level = self.contrast.reference
        if isinstance(level, str):
            return self.levels.index(level)
        return None if level is None else int(level) % len(self.levels)

    @property
    def depends_on_all_levels(self) -> bool:
        """Whether a further level would change the meaning of the other levels' columns."""
        return self.contrast is not None and not isinstance(self.contrast, patsy.Treatment)


def is_categorical(node: Node, evaluator: Evaluator) -> bool:
    if node.is_call("C", *INDICATOR_TERMS):
        return True
    return evaluator.compile_variable(node).kind in ("labels", "boolean")


def find_levels(node: Node, evaluator: Evaluator, sample: Sample) -> list[str]:
    """Return the levels that occur in `sample`, sorted or in the order of C(levels=...)."""
    variable = _compile_categorical(node, evaluator)
    values = variable.evaluate

    def find_distinct(block: Block) -> Array:
        block_values = values(block)
        is_dense = block_values.dtype.kind == "i" and block_values.max() < 4 * block.row_count
        return np.flatnonzero(np.bincount(block_values)) if is_dense else np.unique(block_values)

    seen = np.empty(0, int)
    for block_values in sample.map_blocks(find_distinct):
        seen = np.union1d(seen, block_values)
        if len(seen) > limits.MAX_DESIGN_COLUMNS:
            raise ModelError(
                f"{quote_text(node.display_name)} has over {limits.MAX_DESIGN_COLUMNS:,} "
                f"categories, the limit for a design; {format_absorb_hint(node)}"
            )
    levels = _format_levels(variable, seen)
    if node.is_call("C") and node.children[0].is_call(*CALENDAR_FUNCTIONS):
        levels = [level.removesuffix(".0") for level in levels]
    arguments = _get_category_options(node)
    if "levels" not in arguments:
        return levels
    order = evaluate_constant(arguments["levels"])
    if not isinstance(order, list):
        raise UsageError(f"{node.display_name}: levels is a list, as in levels=['low', 'high']")
    ordered = list(dict.fromkeys(filter(None, (match_level(value, levels) for value in order))))
    if len(ordered) < len(levels):
        missing = format_list(sorted({*levels} - {*ordered}))
        raise UsageError(f"{node.display_name}: levels lacks {missing}")
    return ordered


def _get_category_options(node: Node) -> dict[str, Node]:
    return bind_arguments(node, "x", "contrast", "levels") if node.is_call("C") else {}


def format_absorb_hint(node: Node) -> str:
    name = next(iter(node.get_keys())).name
    return f"if it is an identifier, absorb it: y ~ x | {name}"


def _compile_categorical(node: Node, evaluator: Evaluator) -> Variable:
    variable = evaluator.compile_variable(node)
    if variable.kind == "basis":
        raise UsageError(f"{node.display_name}: a spline cannot be made into categories")
    if variable.labels and variable.labels.category_error:
        raise DataError(variable.labels.category_error)
    return variable


def _format_levels(variable: Variable, values: Array) -> list[str]:
    if variable.labels:
        # A gather is a query, which costs more than the few levels of a --by group.
        return [variable.labels.text[code] for code in values.tolist()]
    if variable.kind == "boolean":
        return [str(bool(value)) for value in values]
    return [repr(float(value) + 0.0) for value in values]


def make_factor(node: Node, evaluator: Evaluator, levels: list[str] | None) -> Factor:
    """Compile `node` as a categorical factor with `levels`, or as a numeric one if that is None."""
    if levels is None:
        if evaluator.compile_variable(node).kind != "basis":
            return Factor(node, evaluator.compile_numeric(node))
        spline = next(part for part in node.walk() if part.is_call(*SPLINES))
        state = evaluator.transform_states[spline.identity]
        column_count = len(apply_transform(spline.value, state, np.empty(0)))
        return Factor(node, evaluator.compile_variable(node).evaluate, column_count)

    variable = _compile_categorical(node, evaluator)
    values, contrast = variable.evaluate, _parse_contrast(node, levels)
    if variable.labels:
        lookup = evaluator.get_label_index(node, variable.labels).build_lookup(levels)
        return Factor(node, lambda block: lookup[values(block)], 1, levels, contrast)

    numbers = np.array([float({"True": 1, "False": 0}.get(level, level)) for level in levels])
    order = np.argsort(numbers)

    def find_level_indices(block: Block) -> Array:
        block_values = values(block)
        nearest = order[np.minimum(np.searchsorted(numbers[order], block_values), len(order) - 1)]
        return np.where(numbers[nearest] == block_values, nearest, -1)

    return Factor(node, find_level_indices, 1, levels, contrast)


def match_level(value: object, levels: list[str]) -> str | None:
    if str(value) in levels:
        return str(value)
    spellings = normalize_numeric_labels(pl.Series([*levels, str(value)])).to_list()
    return dict(zip(spellings, levels, strict=False)).get(spellings[-1])


def _parse_contrast_matrix(node: Node, rows: Node, level_count: int) -> Array:
    try:
        matrix = np.array(evaluate_constant(rows), float)
    except ValueError:
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != level_count or not matrix.size:
        raise UsageError(
            f"{node.display_name}: a contrast matrix has a row of numbers for each of the "
            f"{level_count} levels, as in [[1, 0], [0, 1], [-1, -1]]"
        )
    return matrix


def _parse_contrast(node: Node, levels: list[str]) -> Any:
    spec = _get_category_options(node).get("contrast")
    if spec is None:
        return None
    if spec.kind == "list":
        return _parse_contrast_matrix(node, spec, len(levels))
    if spec.kind not in ("word", "call") or spec.value not in CONTRASTS:
        raise UsageError(f"{node.display_name}: the contrast is one of {', '.join(CONTRASTS)}")
    parameter = _CONTRAST_ARGUMENT.get(spec.value)
    arguments = bind_arguments(spec, *([parameter] if parameter else []))
    values = [evaluate_constant(argument) for argument in arguments.values()]
    if values and spec.value != "Poly":
        level = match_level(values[0], levels)
        # patsy reads an integer that is not a level as an index, which numeric levels make unsafe.
        is_index = type(values[0]) is int and not levels[0].lstrip("-")[:1].isdigit()
        if level is None and not is_index:
            raise ModelError(
                f"{node.display_name}: no row in use has the level "
                f"{quote_text(str(values[0]))}; the levels are {format_list(levels)}"
            )
        values = values if level is None else [level]
    return getattr(patsy, spec.value)(*values)
