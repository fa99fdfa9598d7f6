"""The terms that a comparison shows."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, islice
from operator import or_

from regress_cli import limits
from regress_cli.errors import UsageError, format_list, format_suggestion, quote_text
from regress_cli.formula.lag_names import iter_canonical_names, split_unbracketed
from regress_cli.output.effect_rows import unwrap_factor
from regress_cli.schema import Equation

type TermKey = tuple[str, ...]

_DEFAULT_CONTRAST = re.compile(r"^C\(([^,()]+)\)(?=\[)")


@cache
def compute_term_key(term: str) -> TermKey:
    """Equal for the spellings of one column: `a:b` and `b:a`, `lag(x)` and `lag(x, 1)`, and
    `C(g)[T.a]` and `g[T.a]`.
    """
    factors = []
    for factor in split_unbracketed(term, ":"):
        factor = _DEFAULT_CONTRAST.sub(r"\1", factor)
        is_shifted = factor.startswith(("lag(", "lead(")) and factor.endswith(")")
        factors.append(
            next(iter_canonical_names(factor.replace(", ", ","))) if is_shifted else factor
        )
    return tuple(sorted(factors))


def select_terms(
    equations: Sequence[Equation], keep: Sequence[str], drop: Sequence[str] = ()
) -> list[str]:
    """Returns the terms that match `keep` (all if it is empty), in its order, and not `drop`.

    A factor name matches all of its levels, and * matches any text.
    """
    terms = list(dict.fromkeys(t for e in equations for t in [*e.coefficients, *e.omitted]))
    if not keep and not drop:
        return terms
    kept = _match_patterns("--keep", keep, terms) if keep else terms
    dropped = set(_match_patterns("--drop", drop, terms))
    selected = [term for term in kept if term not in dropped]
    if not any(term in equation.coefficients for equation in equations for term in selected):
        if dropped:
            raise UsageError("--drop leaves no estimate; name fewer terms")
        names = format_list(selected)
        raise UsageError(f"--keep leaves no estimate: {names} was omitted as collinear")
    return selected


def _match_patterns(flag: str, texts: Sequence[str], terms: Sequence[str]) -> list[str]:
    matches = []
    for pattern in (pattern for text in texts for pattern in _split_patterns(text)):
        if not (matched := _match_terms(pattern, terms)):
            suggestion = format_suggestion(pattern, terms)
            raise UsageError(f"{flag}: no model has the term {quote_text(pattern)}{suggestion}")
        keys = set(map(compute_term_key, matched))
        matches += [term for term in terms if compute_term_key(term) in keys]
    return list(dict.fromkeys(matches))


def _match_terms(pattern: str, terms: Sequence[str]) -> list[str]:
    """Precedence: the exact name; levels (`year` covers `C(year)`); other spellings and lag
    ranges; wildcards.
    """
    name, *keys = (re.sub(r"\s|`", "", text) for text in (pattern, *terms))
    factors = [re.sub(r"\[.*?\]", "", key) for key in keys]
    wildcard = re.compile(".*".join(map(re.escape, re.split(r"\*+", name)[:8])))
    is_exact = [name in pair for pair in zip(keys, factors, strict=True)]
    variable = unwrap_factor(name) if name.startswith("i(") else name
    is_level = [
        key != factor and ":" not in factor and variable in (factor, unwrap_factor(factor))
        for key, factor in zip(keys, factors, strict=True)
    ]
    is_match = is_exact if name in keys else map(or_, is_exact, is_level, strict=True)
    expanded = islice(iter_canonical_names(name), limits.MAX_DESIGN_COLUMNS)
    spellings = set(map(compute_term_key, expanded))
    return (
        [*compress(terms, is_match)]
        or [t for t, key in zip(terms, keys, strict=True) if compute_term_key(key) in spellings]
        or [*compress(terms, map(wildcard.fullmatch, keys))]
    )


def _split_patterns(text: str) -> Iterator[str]:
    """Split at the commas that are not inside brackets."""
    depth = start = 0
    for index, character in enumerate(text + ","):
        depth += (character in "([") - (character in ")]")
        if character == "," and (depth <= 0 or index == len(text)):
            yield text[start:index].strip()
            start = index + 1
