"""The tokenizer. Text that spells a header is one token, whatever characters it contains."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import NamedTuple

from regress_cli import limits
from regress_cli.errors import UsageError, quote_text
from regress_cli.headers import Headers

_NAME_PATTERN = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
NUMBER_PATTERN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_DATE_PATTERN = r"\d{4}-\d\d?-\d\d?|\d{4}/\d\d/\d\d(?!\d)|\d\d?/\d\d?/\d{4}"
_TOKEN = re.compile(
    rf"(?P<date>{_DATE_PATTERN})|(?P<number>{NUMBER_PATTERN})(?!\w)|(?P<name>{_NAME_PATTERN}|\d\w*)"
    r"|(?P<quoted>`(?:[^`]|``)*`)|(?P<text>\"[^\"]*\"|'[^']*')"
    r"|(?P<sign>\*\*|//|[=!<>]=|&&|\|\||[-+*/%^:~|&!<>=(),\[\].])"
)
_SINGLE_TOKEN = re.compile(f"{_NAME_PATTERN}|[-+]?{NUMBER_PATTERN}")
# Without backticks, such a header would shadow the operators of the formula.
_NEEDS_BACKTICKS = re.compile(r"""[`~]|^[-+*/^:|&!<>=(),\[\].'"\s]*$""")
_SPACE = re.compile(r"\s*")
_NAME_SUFFIX = re.compile(r"[\w.]|\s*\(")
TYPOGRAPHY = str.maketrans("−–∼˜“”‘’\xa0", "--~~\"\"'' ")


class Token(NamedTuple):
    kind: str  # number, name, quoted, text, sign, coefficient or end
    text: str
    position: int
    indices: tuple[int, ...] = ()  # of a coefficient


# Recognizes an operand that the token pattern would split, given the text and a position in it.
type OperandMatcher = Callable[[str, int], Token | None]


def _get_compound_names(headers: Headers) -> dict[str, list[str]]:
    """Headers that are not single tokens, by first character and longest first."""
    if headers.compound_names is None:
        by_initial: dict[str, list[str]] = {}
        for name in sorted(dict.fromkeys(headers.names), key=len, reverse=True):
            if not _SINGLE_TOKEN.fullmatch(name) and not _NEEDS_BACKTICKS.search(name):
                by_initial.setdefault(name[0].casefold(), []).append(name)
        headers.compound_names = by_initial  # assigned when complete, for other threads
    return headers.compound_names


def match_header(text: str, position: int, headers: Headers) -> str | None:
    """Return the longest multi-token header that `text` spells at `position`, as it is typed."""
    for name in _get_compound_names(headers).get(text[position : position + 1].casefold(), ()):
        end = position + len(name)
        if headers.match_name(text[position:end]) == name and not _NAME_SUFFIX.match(text, end):
            return text[position:end]
    return None


def match_header_token(headers: Headers, text: str, position: int) -> Token | None:
    """The OperandMatcher of formulas. A header that also reads as arithmetic is an error."""
    if not (spelling := match_header(text, position, headers)):
        return None
    parts = re.findall(rf"(?<![\w.])({_NAME_PATTERN})(?![\w.]|\s*\()", spelling)
    is_arithmetic = re.search(r"[-+*/:^(]", spelling) and not re.search(r"\w\s+[\w(]", spelling)
    if is_arithmetic and parts and all(headers.match_name(part) for part in parts):
        spaced = re.sub(r"\s*([-+*/^(])\s*", r" \1 ", spelling, count=1)
        arithmetic = f"I({spaced})" if spaced != spelling else f"I(({spelling}))"
        raise UsageError(
            f"{quote_text(spelling)} is a column and also arithmetic on other columns; "
            f"write `{spelling}` for the column or {arithmetic} for the arithmetic"
        )
    return Token("quoted", spelling, position)


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, after checking its length."""
    if len(text) > limits.MAX_FORMULA_CHARACTERS:
        raise UsageError(
            f"a formula or expression is limited to {limits.MAX_FORMULA_CHARACTERS:,} characters; "
            "`y ~ .` stands for every other column"
        )
    return unicodedata.normalize("NFC", text)


def tokenize(text: str, match_operand: OperandMatcher, start: int = 0) -> Iterator[Token]:
    """Yield tokens lazily: header detection tries many lines, and most fail at the first name."""
    translated = text.translate(TYPOGRAPHY)
    position, is_after_operand = start, False
    while (position := _SPACE.match(translated, position).end()) < len(text):  # type: ignore[union-attr]
        if not is_after_operand and (token := match_operand(text, position)):
            yield token
            position, is_after_operand = position + len(token.text), True
            continue
        match = _TOKEN.match(translated, position)
        if match is None and translated[position] == "#" and is_after_operand:
            raise UsageError(
                f"'#' has no meaning here, in {quote_text(text)}; for Stata's a#b write C(a):C(b), "
                "for a##b write C(a)*C(b), and for i.a#c.x write C(a):x; "
                "put an unusual column name in `backticks`"
            )
        if match is None:
            problem = "is never closed" if translated[position] in "`\"'" else "has no meaning here"
            raise UsageError(
                f"{quote_text(text[position])} {problem}, in {quote_text(text)}; "
                "put an unusual column name in `backticks`"
            )
        kind, word = match.lastgroup or "", match.group()
        if kind == "date":
            raise UsageError(f'put the date in quotes, "{word}": unquoted, it is arithmetic')
        if kind in ("quoted", "text"):
            word = text[position + 1 : match.end() - 1]
            word = word.replace("``", "`") if kind == "quoted" else word
        yield Token(kind, word, position)
        position, is_after_operand = match.end(), kind != "sign" or word in ")]"
    yield from repeat(Token("end", "", len(text)))
