"""cols("pattern") expands to the same formula as the columns written out."""

import pytest

from regress_cli.errors import UsageError
from regress_cli.formula.parser import parse_formula
from regress_cli.headers import Headers

HEADERS = Headers(["t", "y2", "y1", "x2", "x1", "x 3", "z1", "z2", "rf"])


def expand_formula(text):
    return [
        (f.response.source, f.format_regressors(), [term[0].source for term in f.instruments])
        for f in parse_formula(text, HEADERS, {"t"})
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('y1 ~ cols("x*")', "y1 ~ x2 + x1 + `x 3`"),
        ('y1 ~ log(cols("x?") + 1):rf', "y1 ~ log(x2 + 1):rf + log(x1 + 1):rf"),
        ('y1 ~ cols("*") - cols("x*") - cols("z*")', "y1 ~ y2 + rf"),
        ('y1 ~ x1 + rf - cols("x*")', "y1 ~ rf"),
        ('y1 ~ [x1 ~ cols("z*")]', "y1 ~ [x1 ~ z1 + z2]"),
        ('cols("*") - rf ~ cols("x*") + z1 + z2', "y2 - rf, y1 - rf ~ x2 + x1 + `x 3` + z1 + z2"),
        ('cols("y*") ~ cols("*")', "y2, y1 ~ ."),
        ('cols("y*") ~ .', "y2, y1 ~ ."),
    ],
)
def test_pattern_equals_listed_columns(text, expected):
    assert expand_formula(text) == expand_formula(expected)


def test_equations_are_named_for_their_columns():
    formulas = parse_formula('100 * diff(cols("y*")) - rf ~ x1', HEADERS)
    assert [formula.name for formula in formulas] == ["y2", "y1"]


@pytest.mark.parametrize(
    "term", ['cols("q*")', 'cols("t")', "cols(x1)", 'I(cols("x*") / cols("z*"))']
)
def test_invalid_pattern_is_a_usage_error(term):
    with pytest.raises(UsageError, match=r"match|pattern"):
        expand_formula(f"y1 ~ {term}")
