"""The grammar of responses, terms, instruments and absorbed effects."""

import re
from collections.abc import Collection
from itertools import chain

from msgspec import Struct

from regress_cli.errors import UsageError, quote_text
from regress_cli.formula import terms
from regress_cli.formula.equation import Formula
from regress_cli.formula.expansion import ExpandingParser, Expansion
from regress_cli.formula.expression_parser import COMPARISON_PRECEDENCE
from regress_cli.formula.functions import COMPARISONS, INDICATOR_TERMS
from regress_cli.formula.nodes import Node, make_branch, make_column, make_leaf
from regress_cli.formula.terms import Term, TermKey, TermSet
from regress_cli.headers import Headers


class Response(Struct, frozen=True):
    expansion: Expansion
    text: str
    explicit_columns: frozenset[str]  # those named outside cols()

    @property
    def node(self) -> Node:
        return self.expansion.node


class Wildcards(Struct, frozen=True):
    """The columns that cols() skips on each side of ~, and those that `.` expands to."""

    excluded_responses: Collection[str] = ()
    excluded_terms: Collection[str] = ()
    dot_columns: list[str] | None = None


class TermParser(ExpandingParser):
    def __init__(self, text: str, headers: Headers, start: int, wildcards: Wildcards) -> None:
        super().__init__(text, headers, start)
        self._wildcards, self._dot_columns = wildcards, wildcards.dot_columns
        self.has_dot = self._in_effects = False
        self.instrumented, self.instruments = TermSet({}), TermSet({})
        self.nestings: list[tuple[Term, Term]] = []
        self._slopes: dict[TermKey, TermSet] = {}  # by effect

    def parse_equation(self) -> tuple[list[Response], Formula]:
        """Return the responses and the right-hand side."""
        if self.is_at("~"):
            raise UsageError(f"{quote_text(self.text)} needs a response on the left of the ~")
        responses = []
        while True:
            start, excluded = self.token.position, self._wildcards.excluded_responses
            name_count = len(self.explicit_names)
            expansions = self.expand_expression(self._parse_response, excluded)
            columns = frozenset(self.explicit_names[name_count:])
            for each in expansions:
                is_literal = each.column is None and each.lag is None
                text = self.text[start : self.token.position] if is_literal else each.node.source
                responses.append(Response(each, text.strip(), columns))
            if not self.accept_sign(","):
                self.expect_sign("~")
                return responses, self.parse_right_side(self.text[self.token.position :])

    def _parse_response(self) -> Node:
        node = self.parse_expression(COMPARISON_PRECEDENCE)  # `~` and `|` end a response
        if node.kind == "number":
            node = self.resolve_column(node.value)
        self.validate_uses_column(node)
        return node

    def parse_right_side(self, text: str) -> Formula:
        regressors = self._parse_sum()
        self._in_effects = self.accept_sign("|")
        effects = self._parse_sum() if self._in_effects else TermSet({})
        if self.is_at("|", "~"):
            raise UsageError(
                f"{quote_text(self.text)} has an extra | or ~; instruments go in square brackets, "
                "as in y ~ x + [p ~ z] | firm"
            )
        if self.token.kind != "end":
            raise self.make_syntax_error("+ between terms")
        if effects.intercept is not None:
            raise UsageError("after | come the columns whose effects are absorbed, not 0 or 1")
        _validate_cohort_terms(regressors, self.instrumented, self.instruments)
        absorbed = TermSet.from_terms(map(_convert_to_effect, effects.terms))
        if not self._slopes.keys() <= absorbed.by_key.keys():
            raise UsageError(
                f"add an effect with slopes on its own, as in | a + a:b[x], not {quote_text(text)}"
            )
        slopes = (self._slopes.get(key, TermSet({})).terms for key in absorbed.by_key)
        return Formula(
            text,
            "",
            None,
            tuple(regressors.terms),
            regressors.intercept is not False,
            tuple(self.instrumented.terms),
            tuple(self.instruments.terms),
            tuple(absorbed.terms),
            tuple(self.nestings),
            effect_slopes=tuple(tuple(chain(*each)) for each in slopes),
        )

    def _parse_sum(self) -> TermSet:
        total = TermSet({})
        sign = self.advance().text if self.is_at("+", "-") else "+"
        while True:
            pattern_count = self.pattern_count
            part = self._parse_product()
            if sign == "+":
                repeated = (key for key in part.by_key if key in total.by_key)
                if any(key in self.instrumented.by_key for key in repeated):
                    raise UsageError("a term cannot be both instrumented and exogenous")
                total.add(part)
            else:
                is_expanded = not self.has_dot or self._dot_columns is not None
                total.remove(part, strict=is_expanded and self.pattern_count == pattern_count)
            if self.is_at(*COMPARISONS, "%", "&"):
                raise UsageError(
                    f"put {self.token.text} and its operands in I(...), in {quote_text(self.text)}"
                )
            if not self.is_at("+", "-"):
                return total
            sign = self.advance().text
            if sign == "+" and self.is_at("+", "-"):
                sign = self.advance().text

    def _parse_product(self) -> TermSet:
        left = self._parse_interaction()
        while self.is_at("*", "/"):
            sign = self.advance().text
            right = self._parse_interaction()
            if sign == "/" and left.terms and right.terms:
                self.nestings.append((sum(left.terms, ()), sum(right.terms, ())))
            left = left.cross(right) if sign == "*" else left.nest(right)
        return left

    def _parse_interaction(self) -> TermSet:
        left = self._parse_power()
        while self.accept_sign(":"):
            left = left.interact(self._parse_power())
        if self._in_effects and self.accept_sign("["):
            slopes = self._parse_slopes()
            for key in map(terms.get_term_key, map(_convert_to_effect, left.terms)):
                self._slopes.setdefault(key, TermSet({})).extend(slopes)
        return left

    def _parse_slopes(self) -> list[Term]:
        """Parse the variables of `firm[year, x]`, after the opening bracket."""
        if self.is_at("["):
            raise UsageError(
                "slopes without intercepts are not absorbed; write | firm[x] for both, "
                "or the regressor C(firm):x for the slopes alone"
            )
        self._in_effects = False
        slopes = self._parse_sum()
        while self.accept_sign(","):
            slopes.add(self._parse_sum())
        self.expect_sign("]")
        self._in_effects = True
        is_plain = all(
            len(term) == 1 and not term[0].is_call("C", *INDICATOR_TERMS) for term in slopes.terms
        )
        if not is_plain or slopes.intercept is not None:
            raise UsageError(
                "an effect's slopes are numeric variables, as in firm[year, I(a * b)], "
                f"in {quote_text(self.text)}"
            )
        return slopes.terms

    def _parse_power(self) -> TermSet:
        base = self._parse_atom()
        if not self.accept_sign("^", "**"):
            return base
        if self._in_effects:
            raise UsageError(f"write a:b for a combination of effects, in {quote_text(self.text)}")
        is_negative = self.accept_sign("-")
        is_literal = self.token.kind == "number" and not self.is_followed_by("^", "**")
        if not is_literal or base.intercept is not None:
            raise UsageError(f"write this power inside I(...), in {quote_text(self.text)}")
        exponent = self.advance().text
        if len(base.terms) == 1 and len(base.terms[0]) == 1:
            if base.terms[0][0].is_call(*INDICATOR_TERMS):
                raise UsageError(f"indicators have no powers, in {quote_text(self.text)}")
            power = make_leaf("number", exponent)
            power = make_branch("call", "negative", "-{}", power) if is_negative else power
            raised = make_branch("call", "**", "{} ** {}", base.terms[0][0], power)
            return TermSet.from_terms([(make_branch("call", "I", "I({})", raised),)])
        if is_negative or not re.fullmatch("[1-9][0-9]?", exponent) or len(base.terms) == 1:
            raise UsageError(
                f"on several terms ^ crosses them, and takes a whole number; "
                f"for arithmetic write I(...), in {quote_text(self.text)}"
            )
        return base.power(int(exponent))

    def _parse_atom(self) -> TermSet:
        if self.accept_sign("."):
            self.has_dot = True
            names = map(self.headers.resolve_name, self._dot_columns or ())
            return TermSet.from_terms((make_column(name),) for name in names)
        if self.is_at("(", "["):
            with self.enter_nesting():
                if self.advance().text == "[":
                    return self._parse_instrumented()
                inner = self._parse_sum()
                self.expect_sign(")")
                return inner
        if self.token.kind == "number":
            number = self.advance().text
            if number in ("0", "1"):
                return TermSet({}, number == "1")
            if self.headers.match_name(number):
                return TermSet.from_terms([(self.resolve_column(number),)])
            raise UsageError(
                f"{number} is not a term, in {quote_text(self.text)}; "
                f"arithmetic goes inside I(...), as in I(x * {number})"
            )
        expansions = self.expand_expression(self._parse_factor, self._wildcards.excluded_terms)
        self.validate_uses_column(expansions[0].node)
        return TermSet.from_terms((each.node,) for each in expansions)

    def _parse_factor(self) -> Node:
        name = self.token.text
        if not (self.token.kind == "name" and name in INDICATOR_TERMS and self.is_followed_by("(")):
            return self.parse_primary()
        self.advance()
        self.expect_sign("(")
        items = self._parse_items(")")
        if not items or items[0].kind == "keyword":
            raise UsageError(f"{name}() needs a column as its first argument")
        if name == "i" and not any(i.kind == "keyword" and i.value == "bin" for i in items[1:]):
            items[0] = items[0].convert_to_labels()
        return make_branch("call", name, f"{name}({', '.join(['{}'] * len(items))})", *items)

    def _parse_call(self, name_text: str) -> Node:
        if name_text in INDICATOR_TERMS:
            raise UsageError(f"{name_text}() is several columns; make it a term of its own")
        return super()._parse_call(name_text)

    def _parse_instrumented(self) -> TermSet:
        instrumented = self._parse_sum()
        self.expect_sign("~")
        instruments = self._parse_sum()
        self.expect_sign("]")
        if instrumented.intercept is not None or instruments.intercept is not None:
            raise UsageError("0 and 1 belong outside the square brackets of an instrumented term")
        if self.is_at(":", "*", "/", "^", "**") or instruments.by_key.keys() & instrumented.by_key:
            raise UsageError(
                "list each instrumented term, interactions too, on the left in the brackets and "
                "other variables on the right, as in [p + p:x ~ z + z:x]"
            )
        self.instrumented.add(instrumented)
        self.instruments.add(instruments)
        return instrumented


def _validate_cohort_terms(regressors: TermSet, *bracketed: TermSet) -> None:
    def list_cohort_terms(term_set: TermSet) -> list[Term]:
        return [term for term in term_set.terms if any(node.is_call("sunab") for node in term)]

    if sum(map(len, list_cohort_terms(regressors))) > 1 or any(map(list_cohort_terms, bracketed)):
        raise UsageError(
            "sunab() may occur once, outside interactions and instruments; for subgroups use --by"
        )


def _convert_to_effect(term: Term) -> Term:
    factors = [f.children[0] if f.is_call("C") and len(f.children) == 1 else f for f in term]
    for factor in factors:
        if not factor.key.name:
            raise UsageError(
                f"an absorbed effect is a column or a:b; name {factor.display_name} with --define"
            )
    return tuple(factor.convert_to_labels() for factor in factors)
