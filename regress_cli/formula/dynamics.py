"""Recognizing lags of the response, trends and Dickey-Fuller regressions in a formula."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from regress_cli.data.sample import ColumnKey
from regress_cli.formula.equation import Formula
from regress_cli.formula.nodes import Node
from regress_cli.formula.terms import Term, format_term


class UnitRootForm(NamedTuple):
    """Under a unit root, the coefficient of `term` is `null_value`."""

    term: str
    null_value: int
    has_trend: bool


def _unwrap_identity(node: Node) -> Node:
    return _unwrap_identity(node.children[0]) if node.is_call("I") else node


def _compute_signature(node: Node) -> Hashable:
    """Equal for spellings of one expression, such as lag(log(y)) and log(lag(y))."""
    node = _unwrap_identity(node)
    if node.kind == "column":
        return node.key
    return node.kind, node.value, *map(_compute_signature, node.children)


def _find_lag(node: Node, base: Node) -> int | None:
    """The periods by which `node` lags `base`; None if it is another expression."""
    keys, base_keys = node.get_keys(), base.get_keys()
    lag = keys[0].lag - base_keys[0].lag if keys and base_keys else 0
    return lag if _compute_signature(node) == _compute_signature(base.with_lag(lag)) else None


def _find_differenced_operand(node: Node) -> Node | None:
    """x, if `node` is diff(x) or x - lag(x)."""
    node = _unwrap_identity(node)
    is_difference = node.is_call("-") and _find_lag(node.children[1], node.children[0]) == 1
    return node.children[0] if is_difference else None


def is_trend(term: Term, time_keys: Sequence[ColumnKey]) -> bool:
    """Whether `term` is trend(), or the first column of --time."""
    names = ["trend()", *(key.name for key in time_keys[:1])]
    node = _unwrap_identity(term[0])
    return len(term) == 1 and node.kind == "column" and node.key.name in names


def count_response_lags(formula: Formula) -> int:
    """The number of terms with a factor that uses only the response's columns, at earlier times."""
    keys = formula.response.get_keys() if formula.response else []
    names, response_lag = {key.name for key in keys}, min((key.lag for key in keys), default=0)

    def is_response_lag(factor: Node) -> bool:
        own_keys = factor.get_keys()
        has_same_columns = {key.name for key in own_keys} == names
        return has_same_columns and all(key.lag > response_lag for key in own_keys)

    return sum(any(map(is_response_lag, term)) for term in formula.regressors)


def find_unit_root_form(formula: Formula, time_keys: Sequence[ColumnKey]) -> UnitRootForm | None:
    """Matches diff(y) or y on lag(y), with only lagged differences, a constant and a trend."""
    assert formula.response is not None
    terms = [term for term in formula.regressors if not is_trend(term, time_keys)]
    has_trend = len(terms) < len(formula.regressors)
    if any(len(term) != 1 for term in terms) or (has_trend and not formula.intercept):
        return None
    candidates = (_find_differenced_operand(formula.response), formula.response)
    for null_value, level in enumerate(candidates):
        if level is None:
            continue
        others = [term for term in terms if not _is_lagged_difference(term[0], level)]
        if len(others) == 1 and _find_lag(others[0][0], level) == 1:
            return UnitRootForm(format_term(others[0]), null_value, has_trend)
    return None


def _is_lagged_difference(node: Node, level: Node) -> bool:
    operand = _find_differenced_operand(node)
    return operand is not None and (_find_lag(operand, level) or 0) > 0
