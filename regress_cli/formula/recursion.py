"""Rewriting equations so that lags of their responses read forecasts.

A response is a chain of states: diff(log(y)) determines log(y), which determines y. Wherever a
term holds a lag of a state, that subtree becomes a column, which the recursion fills.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import ColumnKey
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula

type Inverse = Callable[..., Array]  # from a call's value, and its other operand if it has one

# By function and index of the unknown operand.
_INVERSES: dict[tuple[str, int], Inverse] = {
    ("log", 0): np.exp,
    ("ln", 0): np.exp,
    ("log2", 0): np.exp2,
    ("log10", 0): lambda value: 10**value,
    ("log1p", 0): np.expm1,
    ("exp", 0): np.log,
    ("sqrt", 0): lambda value: np.where(value >= 0, value**2, np.nan),
    ("asinh", 0): np.sinh,
    ("arcsinh", 0): np.sinh,
    ("negative", 0): np.negative,
    ("+", 0): np.subtract,
    ("+", 1): np.subtract,
    ("-", 0): np.add,
    ("-", 1): lambda value, left: left - value,
    ("*", 0): np.divide,
    ("*", 1): np.divide,
    ("/", 0): np.multiply,
    ("/", 1): lambda value, left: left / value,
}


class State(Struct, frozen=True):
    """`invert` gives `node` from the previous state of the chain and `operands`."""

    node: Node
    invert: Inverse | None = None
    operands: tuple[Node, ...] = ()


class LaggedState(Struct, frozen=True):
    """The subtree `node`, which is state `index` of `equation`, `lag` periods earlier."""

    node: Node
    equation: int
    index: int
    lag: int


class RecursiveEquation(Struct, frozen=True):
    """`formula` and the operands of `states` read the columns in `inputs`."""

    formula: Formula
    states: list[State]
    inputs: dict[ColumnKey, LaggedState]


def _get_min_lag(node: Node) -> int | None:
    return min((key.lag for key in node.get_keys()), default=None)


def _strip_identity(node: Node) -> Node:
    return _strip_identity(node.children[0]) if node.is_call("I") else node


def _compute_signature(node: Node, origin: int) -> Hashable:
    """Equal for two expressions that differ only by the lag `origin`, or in spelling."""
    node = _strip_identity(node)
    if node.kind == "column":
        return node.key._replace(lag=node.key.lag - origin)
    name = "log" if node.is_call("ln") else node.value
    return (node.kind, name, *(_compute_signature(child, origin) for child in node.children))


def _list_states(response: Node) -> list[State]:
    """`response`, then each operand that can be solved for; of two candidates, the left one."""
    states, lag = [State(node := _strip_identity(response))], _get_min_lag(response)
    while node.kind == "call":
        index = [_get_min_lag(child) for child in node.children].index(lag)
        if (invert := _INVERSES.get((node.value, index))) is None:
            break
        operands = (*node.children[:index], *node.children[index + 1 :])
        states.append(State(node := _strip_identity(node.children[index]), invert, operands))
    return states


def build_recursion(
    formulas: Sequence[Formula], responses: Sequence[Node | None], evaluator: Evaluator
) -> list[RecursiveEquation]:
    """A state that several equations determine is read only from an equation's own chain."""
    chains = [_list_states(response) if response else [] for response in responses]
    owners: dict[Hashable, list[tuple[int, int, int]]] = {}
    for equation, chain in enumerate(chains):
        for index, state in enumerate(chain):
            origin = _get_min_lag(state.node) or 0
            signature = _compute_signature(state.node, origin)
            owners.setdefault(signature, []).append((equation, index, origin))

    def rewrite_equation(equation: int) -> RecursiveEquation:
        inputs: dict[ColumnKey, LaggedState] = {}

        def rewrite_node(node: Node) -> Node:
            if (lag := _get_min_lag(node)) is None:
                return node
            matches = owners.get(_compute_signature(node, lag), [])
            matches = [each for each in matches if each[0] == equation] or matches
            is_lagged_state = len(matches) == 1 and lag > matches[0][2]
            if is_lagged_state and evaluator.compile_variable(node).kind == "number":
                owner, index, origin = matches[0]
                key = ColumnKey(f"\0state {owner}.{index}", lag=lag - origin)
                inputs[key] = LaggedState(node, owner, index, key.lag)
                return replace(node, kind="column", key=key, children=())
            return replace(node, children=tuple(map(rewrite_node, node.children)))

        # A factor that several terms share stays one node.
        formula = formulas[equation]
        factors = {node.source: rewrite_node(node) for node in formula.get_factors()}
        terms = tuple(tuple(factors[node.source] for node in term) for term in formula.regressors)
        states = [
            replace(state, operands=tuple(map(rewrite_node, state.operands)))
            for state in chains[equation]
        ]
        return RecursiveEquation(replace(formula, regressors=terms), states, inputs)

    return list(map(rewrite_equation, range(len(formulas))))


def find_components(equations: Sequence[RecursiveEquation]) -> list[list[int]]:
    """The indices of the equations, partitioned so that none reads a state of another part."""
    labels = np.arange(len(equations))
    for index, equation in enumerate(equations):
        for each in equation.inputs.values():
            labels[labels == labels[each.equation]] = labels[index]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def list_exogenous_keys(equations: Sequence[RecursiveEquation]) -> list[ColumnKey]:
    """The columns that the regressors need and no equation forecasts."""
    nodes = [node for equation in equations for node in equation.formula.get_factors()]
    keys = [key for node in nodes for key in node.get_keys()]
    inputs = {key: each for equation in equations for key, each in equation.inputs.items()}
    for key in keys:  # it grows by the operands that each input is solved with
        states = (
            equations[inputs[key].equation].states[: inputs[key].index + 1] if key in inputs else []
        )
        operands = (k for state in states for node in state.operands for k in node.get_keys())
        needed = (k if k in inputs else k._replace(lag=k.lag + key.lag) for k in operands)
        keys += [k for k in needed if k not in keys]
    return [key for key in keys if key not in inputs]
