"""The algebra of model terms: sums, removal, interaction, nesting and crossing."""

from collections.abc import Iterable
from itertools import product

from msgspec import Struct

from regress_cli import limits
from regress_cli.data.sample import ColumnKey
from regress_cli.errors import UsageError
from regress_cli.formula.nodes import Node

type Term = tuple[Node, ...]
type TermKey = frozenset[ColumnKey | str]


def get_term_key(term: Term) -> TermKey:
    """Return a key that ignores factor order and spelling: x and X, lag(x) and lag(x, 1)."""
    return frozenset(factor.key if factor.kind == "column" else factor.source for factor in term)


def format_term(term: Term) -> str:
    return ":".join(factor.display_name for factor in term)


def format_term_source(term: Term) -> str:
    return ":".join(factor.source for factor in term)


class TermSet(Struct):
    """Distinct terms in order, with the operators of Wilkinson and Rogers (1973).

    `intercept` is None unless the formula has an explicit 0 or 1.
    """

    by_key: dict[TermKey, Term]
    intercept: bool | None = None

    @classmethod
    def from_terms(cls, terms: Iterable[Term]) -> TermSet:
        term_set = cls({})
        term_set.extend(terms)
        return term_set

    @property
    def terms(self) -> list[Term]:
        return list(self.by_key.values())

    def extend(self, terms: Iterable[Term]) -> None:
        for term in terms:
            self.by_key.setdefault(get_term_key(term), term)
            if len(self.by_key) > limits.MAX_DESIGN_COLUMNS:
                raise UsageError(f"a formula is limited to {limits.MAX_DESIGN_COLUMNS:,} terms")

    def add(self, other: TermSet) -> None:
        self.extend(other.terms)
        self.intercept = self.intercept if other.intercept is None else other.intercept

    def remove(self, other: TermSet, strict: bool) -> None:
        for key, term in other.by_key.items():
            if self.by_key.pop(key, None) is None and strict:
                last = format_term(self.terms[-1]) if self.terms else ""
                raise UsageError(
                    f"'- {format_term(term)}' removes a term that is not in the model; "
                    f"to subtract, write I({f'{last} - ' if last else '-'}{format_term(term)})"
                )
        self.intercept = self.intercept if other.intercept is None else not other.intercept

    def interact(self, other: TermSet) -> TermSet:
        if self.intercept is not None or other.intercept is not None:
            raise UsageError("0 and 1 stand for the intercept; for arithmetic write I(...)")
        return TermSet.from_terms(_join_terms(a, b) for a, b in product(self.terms, other.terms))

    def cross(self, other: TermSet) -> TermSet:
        return TermSet.from_terms([*self.terms, *other.terms, *self.interact(other).terms])

    def nest(self, other: TermSet) -> TermSet:
        combined = TermSet.from_terms([_join_terms(*self.terms)])
        combined.intercept = self.intercept
        return TermSet.from_terms([*self.terms, *combined.interact(other).terms])

    def power(self, degree: int) -> TermSet:
        crossed, highest = TermSet.from_terms(self.terms), self
        for _ in range(min(degree, len(self.by_key)) - 1):
            highest = highest.interact(self)
            crossed.extend(highest.terms)
        return crossed


def _join_terms(*terms: Term) -> Term:
    joined = tuple({get_term_key((factor,)): factor for term in terms for factor in term}.values())
    if len(joined) > limits.MAX_INTERACTION_ORDER:
        raise UsageError(f"an interaction is limited to {limits.MAX_INTERACTION_ORDER} factors")
    return joined


def normalize_column_name(name: str) -> tuple[str, ...]:
    """Return a key that is equal for the design columns x:z and z:x."""
    return tuple(sorted(name.split(":")))
