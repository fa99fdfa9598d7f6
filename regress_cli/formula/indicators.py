"""The term i(x, variable, ref=, bin=): an indicator for each level of x but the references."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.errors import ModelError, UsageError, format_list, quote_text
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.factors import Factor, make_factor, match_level
from regress_cli.formula.nodes import (
    Node,
    bind_arguments,
    evaluate_constant,
    make_branch,
    make_leaf,
)

REFERENCE, UNKNOWN = -1, -2  # column indices of the rows that no indicator selects


class IndicatorCall(Struct, frozen=True):
    """The arguments of i()."""

    category: Node
    variable: Node | None
    references: list[object]
    bounds: tuple[float, float] | None

    def build_category_node(self) -> Node:
        """Return C(x), with x clipped to `bounds`. A reference is never pooled with a tail."""
        node = self.category
        if self.bounds is not None:
            bounds = (make_leaf("number", str(bound)) for bound in self.bounds)
            node = make_branch("call", "clip", "", self.category, *bounds)
            for value in self.references:
                literal = make_leaf("number", str(value))
                is_reference = make_branch("call", "==", "", self.category, literal)
                node = make_branch("call", "where", "", is_reference, self.category, node)
        call = make_branch("call", "C", "", node)
        return call.with_names(self.category.display_name, self.category.source)

    def format_name(self, level: str) -> str:
        suffix = f":{self.variable.display_name}" if self.variable else ""
        return f"{self.category.display_name}[{format_level(level)}]{suffix}"


def format_level(level: str | float) -> str:
    """Return `level` without the `.0` of a whole number."""
    text = level if isinstance(level, str) else repr(float(level) + 0.0)
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def parse_references(node: Node) -> list[object]:
    """Return the values of a `ref` argument, which is a literal or a non-empty list of them."""
    value = evaluate_constant(node)
    values = value if isinstance(value, list) else [value]
    if not values or any(isinstance(each, list) or each is None for each in values):
        raise UsageError(f"ref={node.display_name} must be a level or a list, as in ref=[-1, -9]")
    return values


def parse_indicator_call(node: Node) -> IndicatorCall:
    arguments = bind_arguments(node, "x", "variable", "ref", "bin")
    if any(child.kind != "keyword" for child in node.children[2:]):
        raise UsageError(f"{node.display_name}: write ref= and bin= before their values")
    if not all(arguments[name].get_keys() for name in {"x", "variable"} & arguments.keys()):
        raise UsageError(f"{node.display_name}: name the reference level, as in i(period, ref=5)")
    references = parse_references(arguments["ref"]) if "ref" in arguments else []
    bounds = None
    if "bin" in arguments:
        match evaluate_constant(arguments["bin"]):
            case [int() | float() as low, int() | float() as high] if low < high:
                bounds = (float(low), float(high))
            case _:
                raise UsageError(
                    f"{node.display_name}: bin is two numbers, the smaller first, as in bin=[-5, 4]"
                )
        if not all(type(value) in (int, float) for value in references):
            raise UsageError(f"{node.display_name}: with bin, ref must be numeric")
    return IndicatorCall(arguments["x"], arguments.get("variable"), references, bounds)


def make_indicator_factor(
    node: Node,
    evaluator: Evaluator,
    levels: list[str],
    has_intercept: bool,
    values: BlockFunction | None = None,
) -> Factor:
    """Without `ref`, the first level is the reference if the indicators would sum to a constant.

    `values`, if given, replace those of the call's variable.
    """
    call, references = parse_indicator_call(node), set()
    for value in call.references:
        if (level := match_level(value, levels)) is None:
            raise ModelError(
                f"{node.display_name}: no row in use has the reference {quote_text(str(value))}; "
                f"the levels are {format_list(map(format_level, levels))}"
            )
        references.add(level)
    if not references and has_intercept and call.variable is None:
        references = {levels[0]}
    names = [call.format_name(level) for level in levels if level not in references]
    if not names:
        raise ModelError(f"{node.display_name} has only reference levels in the rows used")
    is_reference = np.array([level in references for level in levels])
    lookup = np.append(np.where(is_reference, REFERENCE, np.cumsum(~is_reference) - 1), UNKNOWN)
    level_indices = make_factor(call.build_category_node(), evaluator, levels).evaluate
    values = values or (evaluator.compile_numeric(call.variable) if call.variable else None)
    return make_sparse_factor(node, names, lambda block: lookup[level_indices(block)], values)


def make_sparse_factor(
    node: Node,
    names: Sequence[str],
    find_columns: BlockFunction,
    values: BlockFunction | None = None,
) -> Factor:
    """A factor that is `values` (default 1) in column `find_columns` of a row, and 0 elsewhere."""

    def build_indicators(block: Block) -> Array:
        columns, matrix = find_columns(block), np.zeros((len(names), block.row_count))
        rows = np.flatnonzero(columns >= 0)
        matrix[columns[rows], rows] = values(block)[rows] if values else 1.0
        matrix[:, columns == UNKNOWN] = np.nan
        return matrix

    return Factor(node, build_indicators, len(names), column_names=tuple(names))
