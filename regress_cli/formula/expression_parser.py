"""The expression grammar: function arguments, responses, --where, --weights and hypotheses."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from regress_cli import limits
from regress_cli.errors import UnknownColumnError, UsageError, format_suggestion, quote_text
from regress_cli.formula import functions, nodes, tokenizer
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node, make_branch, make_leaf
from regress_cli.formula.tokenizer import OperandMatcher, Token, match_header_token, tokenize
from regress_cli.headers import Headers

_OR, _AND, _NOT, COMPARISON_PRECEDENCE, SUM_PRECEDENCE, _PRODUCT, _UNARY, _POWER = range(1, 9)
_BINARY_OPERATORS = {
    **dict.fromkeys(("or", "|", "||"), (_OR, "or")),
    **dict.fromkeys(("and", "&", "&&"), (_AND, "and")),
    **{sign: (COMPARISON_PRECEDENCE, sign) for sign in (*functions.COMPARISONS, "in", "not")},
    **{sign: (SUM_PRECEDENCE, sign) for sign in "+-"},
    **{sign: (_PRODUCT, sign) for sign in ("*", "/", "//", "%")},
    **dict.fromkeys(("**", "^"), (_POWER, "**")),
}
_KEYWORDS = ("True", "False", "None", *functions.CONTRASTS)
_CONSTANTS = {"pi": "3.141592653589793", "e": "2.718281828459045"}
_R_FUNCTIONS = {"factor": "C(x)", "as.factor": "C(x)", "poly": "x + x^2 + ...", "ifelse": "where"}
_MAX_EXACT_INTEGER = 2**53
_MAX_LAG = 10**6


class ExpressionParser:
    """A precedence-climbing parser (Richards and Whitby-Strevens, 1979).

    `matcher` recognizes the operands that span several tokens; by default, those of `headers`.
    """

    max_depth = limits.MAX_EXPRESSION_DEPTH

    def __init__(
        self, text: str, headers: Headers, start: int = 0, matcher: OperandMatcher | None = None
    ) -> None:
        self.text, self.headers = text, headers
        self._tokens = tokenize(text, matcher or partial(match_header_token, headers), start)
        self.token, self._next_token = next(self._tokens), next(self._tokens)
        self._depth = 0

    def is_at(self, *signs: str) -> bool:
        return self.token.kind == "sign" and self.token.text in signs

    def is_followed_by(self, *signs: str) -> bool:
        return self._next_token.kind == "sign" and self._next_token.text in signs

    def advance(self) -> Token:
        token, self.token, self._next_token = self.token, self._next_token, next(self._tokens)
        return token

    def accept_sign(self, *signs: str) -> bool:
        return self.is_at(*signs) and bool(self.advance())

    def expect_sign(self, sign: str) -> None:
        if not self.accept_sign(sign):
            raise self.make_syntax_error(f"'{sign}'")

    def make_syntax_error(self, expected: str) -> UsageError:
        token = self.token
        if token.kind == "end":
            return UsageError(f"{quote_text(self.text)} ends where {expected} should follow")
        hint = "; write == to compare" if token.text == "=" else ""
        return UsageError(
            f"expected {expected} but found {quote_text(token.text)}, at character "
            f"{token.position + 1} of {quote_text(self.text)}{hint}"
        )

    @contextmanager
    def enter_nesting(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise UsageError(f"brackets and signs may nest {limits.MAX_NESTING} deep at most")
        yield
        self._depth -= 1

    def parse_expression(self, min_precedence: int = _OR) -> Node:
        left = self._parse_unary(min_precedence)
        previous: Node | None = None
        while self.token.kind in ("sign", "name") and self.token.text in _BINARY_OPERATORS:
            precedence, operator = _BINARY_OPERATORS[self.token.text]
            if precedence < min_precedence:
                break
            sign = "**" if precedence == _POWER else self.token.text
            self.advance()
            if operator in ("in", "not"):
                left, previous = self._parse_membership(left, is_negated=operator == "not"), None
                continue
            if precedence == _POWER:
                with self.enter_nesting():
                    right = self.parse_expression(_UNARY)
            else:
                right = self.parse_expression(precedence + 1)
            if precedence != COMPARISON_PRECEDENCE:
                left, previous = self._make_call(operator, f"{{}} {sign} {{}}", left, right), None
            elif previous is None:
                left, previous = _make_comparison(left, sign, right), right
            else:  # 1 < x < 5
                comparison = _make_comparison(previous, sign, right)
                chain = self._make_call("and", "{}{}", left, comparison)
                display_name = f"{left.display_name} {sign} {right.display_name}"
                source = f"{left.source} {sign} {right.source}"
                left, previous = chain.with_names(display_name, source), right
        return left

    def _make_call(self, name: str, template: str, *operands: Node) -> Node:
        return make_branch("call", name, template, *operands, max_depth=self.max_depth)

    def _parse_membership(self, left: Node, is_negated: bool) -> Node:
        if is_negated and self.advance().text != "in":
            raise UsageError(f"expected 'not in' in {quote_text(self.text)}")
        choices = self.parse_primary()
        items = choices.children if choices.kind == "list" else (choices,)
        if not items:
            raise UsageError(f"the list after 'in' is empty, in {quote_text(self.text)}")
        tests = [_make_comparison(left, "==", item) for item in items]
        while len(tests) > 1:  # pairwise, to keep the tree shallow
            pairs = zip(tests[::2], tests[1::2], strict=False)
            tests = [self._make_call("or", "", a, b) for a, b in pairs] + tests[len(tests) & ~1 :]
        result = self._make_call("not", "", tests[0]) if is_negated else tests[0]
        word = "not in" if is_negated else "in"
        display_name = f"{left.display_name} {word} {choices.display_name}"
        return result.with_names(display_name, f"{left.source} {word} {choices.source}")

    def _parse_unary(self, min_precedence: int) -> Node:
        token = self.token
        is_not = token.kind == "name" and token.text == "not" and not self.headers.match_name("not")
        if not (is_not or self.is_at("-", "+", "!", "~")):
            return self.parse_primary()
        self.advance()
        precedence = _UNARY if token.text in "+-" else max(_NOT, min_precedence)
        with self.enter_nesting():
            operand = self.parse_expression(precedence)
        if token.text == "+":
            return operand
        if token.text == "-":
            return self._make_call("negative", "-{}", operand)
        return self._make_call("not", "not {}" if is_not else token.text + "{}", operand)

    def parse_primary(self) -> Node:
        if self.is_at("(", "["):
            return self._parse_brackets()
        if self.token.kind in ("sign", "end"):
            raise self.make_syntax_error("a column, a number or a function")
        token = self.advance()
        if token.kind == "coefficient":
            return Node("coefficient", token.text, token.text, token.text, indices=token.indices)
        if token.kind == "number":
            return make_leaf("number", token.text)
        if token.kind == "text":
            quote = "'" if self.text[token.position] == "'" or '"' in token.text else '"'
            return make_leaf("text", token.text, quote + token.text + quote)
        if token.kind == "name" and self.is_at("("):
            return self._parse_call(token.text)
        if token.kind == "name" and token.text not in self.headers.names:
            name = token.text.removeprefix("np.")
            if name in _CONSTANTS and token.text != "e" and not self.headers.match_name(token.text):
                return make_leaf("number", _CONSTANTS[name], token.text)
            is_boolean = token.text.lower() in ("true", "false")
            word = token.text.capitalize() if is_boolean else token.text
            if word in _KEYWORDS and not self.headers.match_name(word):
                return make_leaf("word", word)
        return self.resolve_column(token.text)

    def resolve_column(self, name_text: str) -> Node:
        if isinstance(self.headers, Namespace):
            return self.headers.make_node(name_text)
        return nodes.make_column(self.headers.resolve_name(name_text), name_text.strip())

    def _parse_brackets(self) -> Node:
        opening = self.advance().text
        closing = ")" if opening == "(" else "]"
        items = self._parse_items(closing)
        if opening == "(" and len(items) == 1 and items[0].kind != "keyword":
            return items[0].with_names(f"({items[0].display_name})", f"({items[0].source})")
        return make_branch("list", "", opening + ", ".join(["{}"] * len(items)) + closing, *items)

    def _parse_items(
        self, closing: str, contrast_index: int | None = None, allows_range: bool = False
    ) -> list[Node]:
        items: list[Node] = []
        with self.enter_nesting():
            while not self.accept_sign(closing):
                keyword = ""
                if self.token.kind == "name" and self.is_followed_by("="):
                    keyword = self.advance().text
                    self.advance()
                is_contrast = keyword == "contrast" or len(items) == contrast_index
                if is_contrast and self.token.text in _KEYWORDS and not self.is_followed_by("("):
                    item = make_leaf("word", self.advance().text)  # shadows a column of that name
                else:
                    item = self.parse_expression()
                if allows_range and len(items) == 1 and self.accept_sign(":"):
                    item = make_branch("range", "", "{}:{}", item, self.parse_expression())
                if keyword:
                    item = make_branch("keyword", keyword, keyword + "={}", item)
                items.append(item)
                if not self.is_at(closing) and not self.accept_sign(","):
                    raise self.make_syntax_error(f"'{closing}'")
        return items

    def _parse_call(self, name_text: str) -> Node:
        name = name_text.removeprefix("np.").removeprefix("numpy.")
        if name not in functions.CALLABLE:
            hint = format_suggestion(name, functions.CALLABLE)
            hint = f"; use {_R_FUNCTIONS[name]}" if name in _R_FUNCTIONS else hint
            raise UsageError(f"there is no function {quote_text(name_text)} in formulas{hint}")
        self.expect_sign("(")
        is_shift = name in ("lag", "lead")
        items = self._parse_items(")", 1 if name == "C" else None, allows_range=is_shift)
        if is_shift and len(items) == 2:
            arguments = nodes.bind_arguments(self._make_call(name, name, *items), "x", "k")
            if arguments["k"].kind == "range":
                return self._expand_range(name, arguments["x"], *arguments["k"].children)
        return self._build_call(name, name_text, items)

    def _expand_range(self, name: str, operand: Node, first: Node, last: Node) -> Node:
        raise UsageError(
            f"a lag range is several terms, so it belongs in a formula; give {name} one number "
            f"of periods in {quote_text(self.text)}"
        )

    def _build_call(self, name: str, name_text: str, items: list[Node]) -> Node:
        if name in ("C", *functions.CALENDAR_FUNCTIONS) and items:
            items[0] = items[0].convert_to_labels()
        if name in functions.GROUP_FUNCTIONS:
            items = [
                _convert_grouping(item) if item.kind == "keyword" and item.value == "by" else item
                for item in items
            ]
        call = self._make_call(name, name_text + "(" + ", ".join(["{}"] * len(items)) + ")", *items)
        if name in functions.CONTRASTS:
            return call
        if name != "trend" and (not items or items[0].kind == "keyword"):
            raise UsageError(f"{call.display_name} needs an expression as its first argument")
        arities = functions.NUMERIC[name][1] if name in functions.NUMERIC else None
        is_unary = name in ("I", "Q", "isna", "center", "ffill", *functions.CALENDAR_FUNCTIONS)
        arities = (1,) if is_unary else (0,) if name == "trend" else arities
        if arities and (len(items) not in arities or any(i.kind == "keyword" for i in items)):
            raise UsageError(f"{call.display_name}: {name} takes {arities[-1]} unnamed argument(s)")
        if name == "Q":
            if items[0].kind != "text":
                raise UsageError(f'{call.display_name}: Q takes a name in quotes, as in Q("a b")')
            return self.resolve_column(items[0].value)
        if name in (*functions.GROUP_FUNCTIONS, *functions.SERIES_FUNCTIONS):
            if sum(item.kind != "keyword" for item in items) > 1 + (name == "winsorize"):
                remedy = f", or {name}imum(a, b) within a row" * (name in ("min", "max"))
                raise UsageError(f"{call.display_name}: write {name}(x, by=g) for groups{remedy}")
            if not isinstance(self.headers, Namespace):
                raise UsageError(f"{call.display_name} applies only to columns")
            return self.headers.add_derivation(call)
        return _expand_lag(call) if name in functions.LAGS else call

    def validate_uses_column(self, node: Node) -> None:
        """Reject a constant term such as log(2015), where the column `2015` was probably meant."""
        if node.get_keys():
            return
        for part in node.walk():
            if part.kind in ("number", "text") and self.headers.match_name(part.value):
                raise UsageError(
                    f"{node.display_name} is a constant; write `{part.value}` for the column"
                )
        if node.kind in ("text", "word"):
            raise UnknownColumnError(node.value, self.headers.names)
        raise UsageError(f"{node.display_name} uses no column, in {quote_text(self.text)}")


def _make_comparison(left: Node, sign: str, right: Node) -> Node:
    def is_label(node: Node) -> bool:
        is_long = node.value.isdecimal() and float(node.value) >= _MAX_EXACT_INTEGER
        return node.kind == "text" or (node.kind == "number" and is_long and sign in ("==", "!="))

    left, right = (
        left.convert_to_labels() if is_label(right) else left,
        right.convert_to_labels() if is_label(left) else right,
    )
    return make_branch("call", sign, f"{{}} {sign} {{}}", left, right)


def _convert_grouping(node: Node) -> Node:
    """The columns of by=g or by=[a, b] are labels."""
    if node.kind not in ("keyword", "list"):
        return node.convert_to_labels()
    return replace(node, children=tuple(map(_convert_grouping, node.children)))


def _expand_lag(call: Node) -> Node:
    arguments = nodes.bind_arguments(call, "x", "k")
    periods = nodes.evaluate_constant(arguments["k"]) if "k" in arguments else 1
    if not isinstance(periods, int) or abs(periods) > _MAX_LAG:
        raise UsageError(f"{call.display_name}: the second argument is a whole number of periods")
    shifted = arguments["x"].with_lag(-periods if call.value == "lead" else periods)
    if call.value == "diff":
        shifted = make_branch("call", "-", "", arguments["x"], shifted)
    if call.value == "pct_change":
        ratio = make_branch("call", "/", "", arguments["x"], shifted)
        shifted = make_branch("call", "-", "", ratio, make_leaf("number", "1"))
    return shifted.with_names(call.display_name, call.source)


def parse_expression(text: str, headers: Headers) -> Node:
    """Parse all of `text` as one expression over the columns in `headers`."""
    parser = ExpressionParser(tokenizer.normalize_text(text), headers)
    node = parser.parse_expression()
    if parser.token.kind != "end":
        raise parser.make_syntax_error("an operator")
    if node.kind == "number" and headers.match_name(node.value):
        return parser.resolve_column(node.value)
    return node
