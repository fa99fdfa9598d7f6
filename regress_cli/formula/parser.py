"""Parsing a model formula: `name: y ~ x + [p ~ z] | effects`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from regress_cli.errors import UsageError, quote_text
from regress_cli.formula import terms
from regress_cli.formula.equation import Formula as Formula
from regress_cli.formula.nodes import Node
from regress_cli.formula.term_parser import Response, TermParser, Wildcards
from regress_cli.formula.tokenizer import match_header, normalize_text
from regress_cli.headers import Headers

_EQUATION_NAME = re.compile(r"\s*([^`\"'(),:~\s][^`\"'(),:~]*):")


def _collect_names(nodes: Iterable[Node]) -> set[str]:
    return {key.name for node in nodes for key in node.get_keys()}


def _expand_equation(
    text: str, headers: Headers, start: int, reserved: set[str]
) -> tuple[list[Response], Formula]:
    """Parse again for cols() and for `.`, whose columns depend on the rest of the formula."""
    wildcards = Wildcards()
    parser = TermParser(text, headers, start, wildcards)
    responses, template = parser.parse_equation()
    if parser.pattern_count:
        excluded = reserved | set(parser.explicit_names)
        matched = {each.expansion.column for each in responses if each.expansion.column} - excluded
        term_names = _collect_names(template.iter_nodes())
        if (
            matched - term_names
        ):  # otherwise the terms' pattern is the broader: cols("y*") ~ cols("*")
            excluded |= term_names
        kept = (each.node for each in responses if each.expansion.column not in excluded)
        wildcards = Wildcards(excluded, reserved | _collect_names(kept))
        responses, template = TermParser(text, headers, start, wildcards).parse_equation()
    if parser.has_dot:
        other_terms = (*template.effects, *template.instrumented, *template.instruments)
        nodes = chain((each.node for each in responses), *other_terms, *template.effect_slopes)
        used = reserved | _collect_names(nodes)
        unused = [name for name in headers.data_names if name and name not in used]
        wildcards = replace(wildcards, dot_columns=unused)
        _, template = TermParser(text, headers, start, wildcards).parse_equation()
    return responses, template


def parse_formula(text: str, headers: Headers, reserved: Collection[str] = ()) -> list[Formula]:
    """Return one Formula per response. `.` and cols() exclude the `reserved` columns."""
    text = normalize_text(text).strip()
    label = None if match_header(text, 0, headers) else _EQUATION_NAME.match(text)
    start = label.end() if label else 0

    responses, template = _expand_equation(text, headers, start, set(reserved))
    if label and len(responses) > 1:
        raise UsageError(f"{quote_text(text)} has one name for several equations")
    if not template.regressors and (template.effects or not template.intercept):
        raise UsageError(f"{quote_text(text)} has nothing to estimate; add a regressor")
    regressor_keys = {terms.get_term_key(term) for term in template.regressors}
    if any(terms.get_term_key(term) not in regressor_keys for term in template.instrumented):
        raise UsageError("the square brackets of instruments are added to a model with +")
    formulas, template = [], replace(template, has_explicit_name=bool(label))
    for response, default_name in zip(responses, _name_equations(responses), strict=True):
        node = response.node
        if terms.get_term_key((node,)) in regressor_keys:
            raise UsageError(
                f"{node.display_name} is on both sides of {quote_text(text)}; remove it from one"
            )
        name = label.group(1).strip() if label else default_name
        full_text = f"{response.text} ~ {template.text}"
        formulas.append(replace(template, text=full_text, name=name, response=node))
    return formulas


def _name_equations(responses: Sequence[Response]) -> list[str]:
    """Name each of several equations for the one column that no other response uses."""
    column_sets = [each.explicit_columns | {each.expansion.column or ""} for each in responses]
    use_counts = Counter(chain(*column_sets))
    names = []
    for response, columns in zip(responses, column_sets, strict=True):
        node, expansion = response.node, response.expansion
        name = _get_default_name(node)
        own_columns = [column for column in columns if column and use_counts[column] == 1]
        is_column = name.casefold() in map(str.casefold, columns)
        if expansion.lag is not None:
            name = node.display_name
        elif expansion.column:
            name = expansion.column
        elif len(responses) > 1 and len(own_columns) == 1 and not is_column:
            [name] = own_columns
        names.append(name)
    return names


def _get_default_name(response: Node) -> str:
    """The equation of an excess return, `ret - rf`, is named `ret`."""
    left = response.children[:1]
    is_difference = response.is_call("-") and left[0].kind == "column"
    if is_difference and response.display_name.startswith(f"{left[0].display_name} - "):
        return left[0].display_name
    return response.display_name


def parse_regressors(text: str, headers: Headers) -> Formula:
    """Parse a right-hand side alone, as in --variance or a saved result."""
    text = normalize_text(text).strip().removeprefix("~").strip()
    parser = TermParser(text, headers, 0, Wildcards())
    formula = parser.parse_right_side(text)
    if parser.has_dot or formula.effects or formula.instruments:
        raise UsageError(f"{quote_text(text)} must be a plain sum of terms")
    return formula
