"""The variables of --margins and --at, and how the formulas use them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from regress_cli.errors import UsageError, quote_text
from regress_cli.formula.counterfactual import find_references
from regress_cli.formula.derivatives import STEP_FUNCTIONS
from regress_cli.formula.functions import CALENDAR_FUNCTIONS
from regress_cli.formula.indicators import parse_indicator_call
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula

_SETTING = re.compile(r"""\s*(`[^`]+`|[^=,]+?)\s*=\s*("[^"]*"|'[^']*'|[^=,]+?)\s*(?:,|\Z)""")


class MarginRequest(Struct, frozen=True):
    """Names are those of the dataset's columns, or of definitions."""

    variables: tuple[str, ...]
    settings: Mapping[str, str]  # from --at
    namespace: Namespace

    def list_notes(self, formula: Formula) -> list[str]:
        """Name the terms that depend on a variable, but that the margins do not follow."""
        notes = []
        for name in dict.fromkeys((*self.variables, *self.settings)):
            for factor in formula.get_factors():
                if self._has_indirect_use(factor, name):
                    notes.append(
                        f"Margins do not follow {name} through the lag, group function or "
                        f"derived category in {factor.display_name}, which stays as observed."
                    )
        return notes

    def _has_indirect_use(self, node: Node, name: str) -> bool:
        keys = (key for key in node.get_keys() if key.name != name or key.lag)
        return any(key.name == name for key in self.namespace.expand_keys(keys))


def list_step_terms(formula: Formula, name: str) -> list[str]:
    """The factors of `formula` that jump as `name` changes."""
    functions = ("C", "%", *STEP_FUNCTIONS, *CALENDAR_FUNCTIONS)

    def is_step(node: Node) -> bool:
        if node.is_call("i"):
            return bool(find_references(parse_indicator_call(node).category, name))
        return node.is_call(*functions) and bool(find_references(node, name))

    return [each.display_name for each in formula.get_factors() if any(map(is_step, each.walk()))]


def is_regressor(formula: Formula, name: str) -> bool:
    return any(find_references(node, name) for term in formula.regressors for node in term)


def _iter_settings(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while not position or position < len(text):
        if not (match := _SETTING.match(text, position)):
            raise UsageError(f"--at takes 'NAME=VALUE', as in 'z=1,g=b', not {quote_text(text)}")
        value, position = match[2], match.end()
        yield match[1].strip("`"), value[1:-1] if value[0] in "'\"" else value


def bind_margins(
    names: Sequence[str],
    at: Sequence[str],
    namespace: Namespace,
    formulas: Sequence[Formula],
    offset: Node | None,
) -> MarginRequest:
    """Resolve the variables, each of which must be in a regressor and not absorbed."""
    fixed = [*filter(None, [offset])]
    fixed += [n for f in formulas for term in (*f.effects, *f.effect_slopes) for n in term]
    cohort_terms = [n for f in formulas for n in f.get_factors() if n.is_call("sunab")]

    def resolve_variable(text: str, flag: str) -> str:
        name = namespace.make_node(text).key.name
        if any(find_references(node, name) for node in fixed):
            raise UsageError(
                f"{flag}: {quote_text(text)} is in the absorbed effects or the offset, which "
                "have no coefficients; write it as a regressor"
            )
        for node in (node for node in cohort_terms if find_references(node, name)):
            raise UsageError(
                f"{flag} does not follow {quote_text(text)} through {node.display_name}; use "
                "--estimate"
            )
        if not any(is_regressor(formula, name) for formula in formulas):
            raise UsageError(
                f"{flag}: no regressor has {quote_text(text)}, other than through a lag or a "
                "group function; name a variable of the formula, or use --estimate"
            )
        return name

    settings: dict[str, str] = {}
    for text, value in (pair for each in at for pair in _iter_settings(each)):
        if settings.setdefault(resolve_variable(text, "--at"), value) != value:
            raise UsageError(f"--at gives {quote_text(text)} two values; run once for each")
    variables = dict.fromkeys(resolve_variable(name, "--margins") for name in names)
    return MarginRequest(tuple(variables), settings, namespace)
