"""A parsed equation."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from regress_cli.data.sample import ColumnKey
from regress_cli.formula import terms
from regress_cli.formula.functions import INDICATOR_TERMS
from regress_cli.formula.nodes import Node
from regress_cli.formula.terms import Term


class Formula(Struct, frozen=True):
    """One equation. `regressors` includes the instrumented terms."""

    text: str
    name: str
    response: Node | None
    regressors: tuple[Term, ...]
    intercept: bool
    instrumented: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    effects: tuple[Term, ...] = ()
    # Terms on the two sides of a `/`, which must not be numeric on both.
    nestings: tuple[tuple[Term, Term], ...] = ()
    has_explicit_name: bool = False
    effect_slopes: tuple[tuple[Node, ...], ...] = ()  # the slope variables of each of `effects`

    @property
    def aliases(self) -> tuple[str, ...]:
        """Other names of the equation in a hypothesis: the response, spelled out."""
        return (self.response.display_name,) if self.response else ()

    @property
    def cohort_term(self) -> Node | None:
        """The call of sunab(), of which a formula has at most one."""
        return next((term[0] for term in self.regressors if term[0].is_call("sunab")), None)

    @property
    def has_indicator_terms(self) -> bool:
        return any(node.is_call(*INDICATOR_TERMS) for node in self.get_factors())

    def get_factors(self) -> list[Node]:
        """Return the distinct factors of the regressors and instruments."""
        all_terms = (*self.regressors, *self.instruments)
        return list({factor.source: factor for term in all_terms for factor in term}.values())

    def iter_nodes(self) -> Iterator[Node]:
        yield from [self.response] if self.response else []
        yield from self.get_factors()
        yield from chain(*self.effects, *self.effect_slopes)

    def get_keys(self) -> list[ColumnKey]:
        return [key for node in self.iter_nodes() for key in node.get_keys()]

    def format_effects(self) -> list[str]:
        """Return the name of each absorbed effect, such as `firm` or `firm[year]`."""
        slope_lists = (", ".join(node.display_name for node in each) for each in self.effect_slopes)
        return [
            terms.format_term(effect) + (f"[{slopes}]" if slopes else "")
            for effect, slopes in zip(self.effects, slope_lists, strict=True)
        ]

    def format_regressors(self) -> str:
        """Return a right-hand side that `parse_regressors` parses back to the same terms."""
        sources = map(terms.format_term_source, self.regressors)
        return " + ".join([str(int(self.intercept)), *sources])
