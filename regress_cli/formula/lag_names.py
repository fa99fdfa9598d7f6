"""Canonical spellings of the coefficient names that have lags, for matching hypotheses."""

import re
from collections.abc import Iterator

from regress_cli import limits

_SHIFT_CALL = re.compile(r"\b(lag|lead)\(")
_ARGUMENTS = re.compile(r"(.*?)(?:,(?:k=)?(-?\d{1,9})(?::(-?\d{1,9}))?)?", re.DOTALL)


def find_unbracketed(pattern: re.Pattern[str], text: str, start: int) -> int:
    """Return the index of the first match outside the brackets opened from `start` on."""
    depth = 0
    for index in range(start, len(text)):
        if depth == 0 and pattern.match(text, index):
            return index
        depth += (text[index] in "([") - (text[index] in ")]")
    return len(text)


def split_unbracketed(text: str, separator: str) -> Iterator[str]:
    """Yield the stripped parts of `text` between matches of `separator` outside brackets."""
    start = 0
    while start <= len(text):
        end = find_unbracketed(re.compile(separator), text, start)
        yield text[start:end].strip()
        start = end + 1


def iter_canonical_names(name: str) -> Iterator[str]:
    """Yield `name`, which has no spaces, once for each lag of its ranges.

    `lag(x)` becomes `lag(x,1)`, `lead(x,2)` becomes `lag(x,-2)`, and `lag(x,0)` becomes `x`.
    """
    call = _SHIFT_CALL.search(name)
    if call is None or len(_SHIFT_CALL.findall(name)) > limits.MAX_NESTING:
        yield name
        return
    end = find_unbracketed(re.compile(r"\)"), name, call.end())
    arguments = _ARGUMENTS.fullmatch(name, call.end(), end)
    assert arguments is not None
    first = int(arguments[2] or 1)
    last = int(arguments[3] or first)
    if last < first:
        yield name
        return
    for operand in iter_canonical_names(arguments[1]):
        for periods in range(first, last + 1):
            lag = -periods if call[1] == "lead" else periods
            prefix = name[: call.start()] + (f"lag({operand},{lag})" if lag else operand)
            yield from (prefix + suffix for suffix in iter_canonical_names(name[end + 1 :]))
