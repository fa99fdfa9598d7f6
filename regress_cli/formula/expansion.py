"""Expanding cols("pattern") and lag(x, 0:4).

The enclosing expression is parsed once for each matching column and each lag of the range.
"""

from collections.abc import Callable, Collection
from itertools import product

from msgspec import Struct

from regress_cli import limits
from regress_cli.errors import UsageError, quote_text
from regress_cli.formula.expression_parser import ExpressionParser
from regress_cli.formula.functions import GROUP_FUNCTIONS
from regress_cli.formula.nodes import Node, evaluate_constant, make_branch, make_leaf
from regress_cli.formula.patterns import match_columns
from regress_cli.headers import Headers


class Expansion(Struct, frozen=True):
    node: Node
    column: str | None  # substituted for cols()
    lag: int | None  # substituted for a range


class ExpandingParser(ExpressionParser):
    def __init__(self, text: str, headers: Headers, start: int) -> None:
        super().__init__(text, headers, start)
        self.pattern_count = 0
        self.explicit_names: list[str] = []  # the columns named outside cols(), in order
        self._excluded: Collection[str] = ()
        # Of the expression being expanded: all the values, and the one being substituted.
        self._pattern: str | None = None
        self._columns: list[str] = []
        self._column: str | None = None
        self._lags = range(0)
        self._lag: int | None = None
        self._has_range = False  # so far in the current pass

    def expand_expression(
        self, parse: Callable[[], Node], excluded: Collection[str]
    ) -> list[Expansion]:
        """Return the result of `parse` for each column of its cols() and each lag of its range."""
        start, depth = self.token.position, self._depth
        self._pattern = self._column = self._lag = None
        self._columns, self._lags, self._has_range, self._excluded = [], range(0), False, excluded
        expansions = [Expansion(parse(), self._column, self._lag)]
        if max(len(self._columns), 1) * len(self._lags) > limits.MAX_DESIGN_COLUMNS:
            raise _make_size_error()
        columns: list[str | None] = [*self._columns]
        for column, lag in list(product(columns or [None], self._lags or [None]))[1:]:
            ExpressionParser.__init__(self, self.text, self.headers, start)  # rewinds the tokens
            self._depth, self._column, self._lag, self._has_range = depth, column, lag, False
            expansions.append(Expansion(parse(), column, lag))
        return expansions

    def resolve_column(self, name_text: str) -> Node:
        self.explicit_names.append(self.headers.resolve_name(name_text))
        return super().resolve_column(name_text)

    def _parse_call(self, name_text: str) -> Node:
        if name_text == "cols":
            return self._parse_pattern()
        had_range = self._has_range
        call = super()._parse_call(name_text)
        if name_text.rpartition(".")[2] in GROUP_FUNCTIONS and self._has_range and not had_range:
            raise UsageError(
                f"{name_text} aggregates rows, not a lag range; add the lags up inside I(...), "
                f"or write lag({name_text}(x), 0:4) for one term per lag"
            )
        return call

    def _parse_pattern(self) -> Node:
        self.expect_sign("(")
        if self.token.kind != "text" or not self.is_followed_by(")"):
            raise UsageError('cols takes one pattern in quotes, as in cols("x*")')
        pattern = self.advance().text
        self.expect_sign(")")
        if self._pattern is None:
            self._pattern = pattern
            self._columns = match_columns(pattern, self.headers, self._excluded)
            self._column = self._columns[0]
            self.pattern_count += 1
        elif pattern != self._pattern:
            raise UsageError(
                f"one expression has the patterns {quote_text(self._pattern)} and "
                f"{quote_text(pattern)}; use one, or write cols(...):cols(...) for all products"
            )
        assert self._column is not None
        return super().resolve_column(self._column)

    def _expand_range(self, name: str, operand: Node, first: Node, last: Node) -> Node:
        if self._has_range:
            raise UsageError(
                "one expression has two lag ranges; write lag(a - b, 1:4) to shift both columns, "
                "or lag(a, 1:4):lag(b, 1:4) for all products"
            )
        self._has_range = True
        if self._lag is None:
            self._lags = _evaluate_range(first, last)
            self._lag = self._lags[0]
        if self._lag == 0:
            return self._convert_to_factor(operand)
        periods = make_leaf("number", str(abs(self._lag)))
        periods = make_branch("call", "negative", "-{}", periods) if self._lag < 0 else periods
        return self._build_call(name, name, [operand] if self._lag == 1 else [operand, periods])

    def _convert_to_factor(self, node: Node) -> Node:
        """Wrap arithmetic in I(...), so that its source parses back as one term."""
        parser = ExpressionParser(node.source, self.headers)
        if parser.token.kind != "sign":
            parser.parse_primary()
        return node if parser.token.kind == "end" else make_branch("call", "I", "I({})", node)


def _evaluate_range(first: Node, last: Node) -> range:
    start, stop = evaluate_constant(first), evaluate_constant(last)
    if not (isinstance(start, int) and isinstance(stop, int) and start <= stop):
        raise UsageError(
            f"a lag range is two whole numbers, the smaller first, as in lag(x, 0:4), "
            f"not {first.display_name}:{last.display_name}"
        )
    if stop - start >= limits.MAX_DESIGN_COLUMNS:
        raise _make_size_error()
    return range(start, stop + 1)


def _make_size_error() -> UsageError:
    return UsageError(f"a lag range is limited to {limits.MAX_DESIGN_COLUMNS:,} terms in all")
