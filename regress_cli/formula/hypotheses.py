"""Expressions in the coefficients, and the linear hypotheses of --test and --restrict."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.errors import ModelError, UsageError, format_suggestion, quote_text
from regress_cli.formula.expression_parser import SUM_PRECEDENCE, ExpressionParser
from regress_cli.formula.functions import NUMERIC
from regress_cli.formula.lag_names import find_unbracketed, iter_canonical_names
from regress_cli.formula.nodes import Node
from regress_cli.formula.tokenizer import NUMBER_PATTERN, TYPOGRAPHY, Token, normalize_text
from regress_cli.headers import Headers

type _Spellings = dict[str, list[int]]

_NUMBER = re.compile(NUMBER_PATTERN)
_Q_CALL = re.compile(r"""Q\((["'])(.*?)\1\)""")
_NAME_END = re.compile(r"[-+/=,)]|\*(?!\*)|\Z")  # x**2 is the name of another term
_SEPARATOR = re.compile("[=,+]")
_FUNCTION_CALL = re.compile(r"(\w+)\(")
_AMBIGUOUS = [-1]


class CoefficientIndex(Struct, frozen=True):
    """An equation's estimated coefficients, its omitted ones, and the columns of each term."""

    names: Sequence[str]
    omitted: Sequence[str]
    groups: Mapping[str, Sequence[str]]
    aliases: Sequence[str] = ()  # other names of the equation


class Hypothesis(Struct, frozen=True):
    """`matrix @ coefficients = values`; `matrix` has shape (constraints, coefficients)."""

    text: str
    matrix: Array
    values: Array
    nonlinear_estimate: float | None = None  # set if this linearizes a nonlinear hypothesis


class UnknownCoefficientError(UsageError):
    pass


class NonlinearHypothesisError(UsageError):
    pass


def _normalize_name(text: str) -> str:
    """Remove spacing, quoting and the `np.` prefix, but keep the space in `1 2`."""
    text = _Q_CALL.sub(r"\2", text.translate(TYPOGRAPHY))
    text = re.sub(r"(?<!\d)\s+|\s+(?![\s\d])|`|\bnp\.", "", text)
    return text.replace("^", "**").replace('"', "'")


def _index_spellings(coefficients: CoefficientIndex, offset: int) -> _Spellings:
    """Map every accepted spelling to its coefficient indices, which are empty if it is omitted."""
    index_by_name = {name: offset + index for index, name in enumerate(coefficients.names)}
    indices_by_name: dict[str, list[int]] = {name: [] for name in coefficients.omitted}
    indices_by_name |= {name: [index] for name, index in index_by_name.items()}
    for term, names in coefficients.groups.items():
        if any(name in indices_by_name for name in names):
            indices_by_name.setdefault(
                term, [index_by_name[name] for name in names if name in index_by_name]
            )
    spellings: dict[str, list[int]] = {}
    for name, indices in indices_by_name.items():
        if spellings.setdefault(_normalize_name(name), indices) != indices:
            spellings[_normalize_name(name)] = _AMBIGUOUS
    for name, indices in list(spellings.items()):
        unwrapped = re.sub(r"\bI\(([^()]+\*\*-?[\d.]+)\)", r"\1", name)
        if power := re.fullmatch(r"I\((.+\*\*[\d.]+)\)", name):
            unwrapped = power.group(1)
        for factors in (name.split(":"), unwrapped.split(":")):
            for order in permutations(factors) if len(factors) <= 3 else [factors]:
                spellings.setdefault(":".join(order), indices)
    for name, indices in list(spellings.items()):
        spellings.setdefault(next(iter_canonical_names(name)), indices)
    return spellings


def _find_closing_bracket(text: str, start: int) -> int:
    """The index of the bracket that closes the one before `start`, or len(text)."""
    depth = 1
    for index in range(start, len(text)):
        if not (depth := depth + (text[index] in "([") - (text[index] in ")]")):
            return index
    return len(text)


def _is_function_call(text: str, position: int) -> bool:
    """log(b[x]) and log(2) are calls, but log(x) is the name of a term."""
    if not (call := _FUNCTION_CALL.match(text, position)) or call[1] not in NUMERIC:
        return False
    argument = text[call.end() : _find_closing_bracket(text, call.end())]
    return "b[" in argument or bool(_NUMBER.fullmatch(argument))


class _CoefficientMatcher:
    """Recognizes coefficient names, `[equation]term` and `[*]term` in a normalized hypothesis."""

    def __init__(self, text: str, equations: Mapping[str, CoefficientIndex], is_system: bool):
        self._subject, self._is_system = quote_text(text), is_system
        self._quoted = set(map(_normalize_name, _Q_CALL.sub(r"`\2`", text).split("`")[1::2]))
        self._equations: dict[str, _Spellings] = {}
        self.coefficient_count = 0
        for name, index in equations.items():
            self._equations[_normalize_name(name)] = _index_spellings(index, self.coefficient_count)
            self.coefficient_count += len(index.names)
        aliases = [
            (_normalize_name(alias), _normalize_name(name))
            for name, index in equations.items()
            for alias in index.aliases
        ]
        alias_counts = Counter(alias for alias, _ in aliases)
        unique = {a: self._equations[name] for a, name in aliases if alias_counts[a] == 1}
        self._by_label = unique | self._equations

    def match_operand(self, text: str, position: int) -> Token | None:
        """Return a coefficient or a number, or None at a sign or an opening parenthesis."""
        first = next(iter(self._equations.values()))
        if "b[" in text and (self._is_system or not self._match_name(text, position, first)):
            if text.startswith("b[", position):
                return self._match_subscript(text, position)
            if text[position] in "+-(" or _is_function_call(text, position):
                return None
        if self._is_system and text[position] == "[":
            return self._match_qualified_name(text, position)
        if not self._is_system and (token := self._match_coefficients(text, position, first)):
            return token
        if number := _NUMBER.match(text, position):
            return Token("number", number.group(), position)
        if text[position] in "+-(":
            return None
        raise self._make_unknown_error(text, position, first)

    def _match_subscript(self, text: str, position: int) -> Token:
        """Match `b[name]`, which is a coefficient even inside a function or a power."""
        end = _find_closing_bracket(text, position + 2)
        name = text[position + 2 : end]
        if not name or text[end : end + 1] != "]":
            raise UsageError(f"{self._subject} has an incomplete b[...]; write as 'b[x] / b[z]'")
        token = None if name.startswith("b[b[") else self.match_operand(name, 0)
        if token is None or token.kind != "coefficient" or token.text != name:
            raise self._make_unknown_error(name, 0, next(iter(self._equations.values())))
        return Token("coefficient", text[position : end + 1], position, token.indices)

    def _match_qualified_name(self, text: str, position: int) -> Token:
        labels = (name for name in ("*", *self._by_label) if text.startswith(f"[{name}]", position))
        if (label := next(labels, None)) is None:
            label = text[position + 1 :].partition("]")[0]
            hint = quote_text(label) + format_suggestion(label, self._equations)
            raise UsageError(f"{self._subject} names no equation of the system: {hint}")
        start = end = position + len(label) + 2
        indices: list[int] = []
        for spellings in self._equations.values() if label == "*" else [self._by_label[label]]:
            if not (token := self._match_coefficients(text, start, spellings)):
                raise self._make_unknown_error(text, start, spellings)
            indices += token.indices
            end = start + len(token.text)
        return Token("coefficient", text[position:end], position, tuple(indices))

    def _match_coefficients(self, text: str, position: int, spellings: _Spellings) -> Token | None:
        """Match a name as it is spelled, or else as lags: `lag(x,1)` or the range `lag(x,0:4)`."""
        if name := self._match_name(text, position, spellings):
            return Token(
                "coefficient", text[position:][: len(name)], position, tuple(spellings[name])
            )
        operand = text[position : find_unbracketed(_NAME_END, text, position)]
        if not re.search(r"\b(lag|lead)\(", operand):
            return None
        indices: list[int] = []
        for member in iter_canonical_names(operand):
            is_wrapped = member not in spellings and f"I({member})" in spellings  # at lag 0
            name = self._match_name(f"I({member})" if is_wrapped else member, 0, spellings)
            if len(name) < len(member) or len(indices) > self.coefficient_count:
                raise self._make_unknown_error(member, 0, spellings)
            indices += spellings[name]
        return Token("coefficient", operand, position, tuple(indices))

    def _match_name(self, text: str, position: int, spellings: _Spellings) -> str:
        """Return the longest spelling at `position`, preferring the exact case; "" if none."""
        ends = {name: position + len(name) for name in spellings}
        slices = {n: text[position:end] for n, end in ends.items() if _NAME_END.match(text, end)}
        names = [name for name, part in slices.items() if part == name]
        names = names or [n for n, part in slices.items() if part.casefold() == n.casefold()]
        if not (name := max(names, key=len, default="")):
            return ""
        if not spellings[name]:
            raise ModelError(f"{self._subject} involves {quote_text(name)}, which was omitted")
        if spellings[name] == _AMBIGUOUS or sum(len(other) == len(name) for other in names) > 1:
            raise UsageError(
                f"{self._subject} is ambiguous: several coefficients match {quote_text(name)}"
            )
        parts = re.split("[-+]", name)
        if parts[1:] and name not in self._quoted and all(part in spellings for part in parts):
            raise UsageError(
                f"{self._subject} is ambiguous: write `{name}` for that column, or "
                f"({parts[0]}){name.removeprefix(parts[0])} for the arithmetic"
            )
        return name

    def _make_unknown_error(self, text: str, position: int, spellings: _Spellings) -> UsageError:
        if not (name := text[position : find_unbracketed(_SEPARATOR, text, position)]):
            return UsageError(f"{self._subject} is incomplete; write as 'x1 = x2, x3 = 0'")
        hint = format_suggestion(name, spellings)
        if self._is_system and text[position - 1 : position] != "]":
            hint = f"; in a system write [{next(iter(self._equations))}]{name} or [*]{name}"
        return UnknownCoefficientError(
            f"{self._subject} names no coefficient of the model: {quote_text(name)}{hint}"
        )


class _HypothesisParser(ExpressionParser):
    max_depth = limits.MAX_EXPRESSION_SIZE  # a sum may list every coefficient

    def __init__(self, text: str, matcher: _CoefficientMatcher) -> None:
        self._subject, normalized = quote_text(text), _normalize_name(normalize_text(text))
        super().__init__(normalized, Headers([]), matcher=matcher.match_operand)

    def make_syntax_error(self, expected: str) -> UsageError:
        rest = self.text[self.token.position :]  # positions refer to the normalized text
        problem = f"has a stray {quote_text(rest)}" if rest else f"ends before {expected}"
        return UsageError(f"{self._subject} {problem}; write as 'x1 = 2*x2, x3 = 0'")

    def parse_equalities(self) -> list[list[Node]]:
        """Return the syntax trees of the sides of each comma-separated equality."""
        equalities = [[self.parse_expression(SUM_PRECEDENCE)]]
        while self.is_at("=", "==", ","):
            if self.advance().text == ",":
                equalities.append([])
            equalities[-1].append(self.parse_expression(SUM_PRECEDENCE))
        if self.token.kind != "end":
            raise self.make_syntax_error("an operator")
        return equalities


def _reduce_to_linear_form(tree: Node, coefficient_count: int, subject: str) -> Array:
    """Return shape (constraints, coefficient_count + 1): the multipliers, then the constant."""
    stack: list[Array] = []
    for node in reversed(list(tree.walk())):  # iterative, because a long sum is a deep tree
        operands = [stack.pop() for _ in node.children]
        is_constant = [not operand[:, :-1].any() for operand in operands]
        form = np.zeros((len(node.indices) or 1, coefficient_count + 1))
        if node.kind == "coefficient":
            form[range(len(form)), node.indices] = 1
        elif node.kind == "number":
            form[0, -1] = float(node.value)
        elif node.is_call("+", "-", "negative"):
            form = NUMERIC[node.value][0](*operands)
        elif node.is_call("*", "/") and is_constant[1]:
            form = NUMERIC[node.value][0](operands[0], operands[1][0, -1])
        elif node.is_call("*") and is_constant[0]:
            form = operands[1] * operands[0][0, -1]
        else:
            raise NonlinearHypothesisError(
                f"{subject} is not linear in the coefficients, as --restrict, --bootstrap and "
                "windows require; an interaction is a:b"
            )
        stack.append(form)
    return stack.pop()


def parse_equalities(
    text: str, equations: Mapping[str, CoefficientIndex], is_system: bool
) -> list[list[Node]]:
    """The syntax trees of the sides of each comma-separated equality in `text`."""
    matcher = _CoefficientMatcher(text, equations, is_system)
    return _HypothesisParser(text, matcher).parse_equalities()


@np.errstate(all="ignore")
def parse_hypothesis(
    text: str, equations: Mapping[str, CoefficientIndex], is_system: bool
) -> Hypothesis:
    """Parse linear constraints on the coefficients of `equations`, concatenated in order."""
    count, subject = sum(len(each.names) for each in equations.values()), quote_text(text)
    forms: list[Array] = []
    for trees in parse_equalities(text, equations, is_system):
        try:
            sides = [_reduce_to_linear_form(tree, count, subject) for tree in trees]
            forms += [side - sides[-1] for side in sides[:-1]] or sides
        except ValueError:  # from broadcasting
            raise UsageError(f"{subject} equates sets of coefficients of different sizes") from None
        if not any(side[:, :-1].any() for side in sides):
            raise UsageError(f"{subject} has a part without a coefficient; write 'x = 1.5, z = 0'")
    rows = np.vstack(forms)
    if not np.isfinite(rows).all() or not rows[:, :-1].any():
        raise UsageError(f"{subject} says nothing about any coefficient")
    return Hypothesis(text.strip(), rows[:, :-1], -rows[:, -1] + 0.0)
