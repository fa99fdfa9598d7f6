"""Arbitrary text never crashes or runs as code. test_generated.py checks the values."""

import builtins
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import run_cli, run_failing, run_successfully, write_input

from regress_cli.formula.functions import CALLABLE

fuzz = settings(max_examples=40, suppress_health_check=list(HealthCheck))

COLUMNS = ["x", "z", "g", "k", "flag", "day", "`a b`", "one", "blank"]
LITERALS = [
    *["0", "1", "2", "4", "-1", "0.5", "1e999", "9" * 30, "True", "None", "Sum", "Poly", "[]"],
    *["'a'", "''", "'2020-01-05'", "'center'", "[0, 1]", "['a', 'b']", "[[1], [2]]"],
]
KEYWORDS = ["df", "knots", "degree", "levels", "ddof", "k", "constraints", "lower_bound"]
OPERATORS = ["+", "-", "*", "/", "^", ":", "%", "==", "<", ">=", "&", "|", "in", "not in"]
SPECIAL_FUNCTIONS = [
    "C",
    "bs",
    "cr",
    "cc",
    "standardize",
    "lag",
    "diff",
    "isna",
    "Treatment",
    "Poly",
]


def generate_compound(parts):
    argument = parts | st.builds("{}={}".format, st.sampled_from(KEYWORDS), parts)
    function = st.sampled_from(SPECIAL_FUNCTIONS) | st.sampled_from(sorted(CALLABLE))
    return st.one_of(
        st.builds("{} {} {}".format, parts, st.sampled_from(OPERATORS), parts),
        st.builds("({})".format, parts),
        st.builds(
            lambda name, first, rest: f"{name}({', '.join([first, *rest])})",
            function,
            st.sampled_from(COLUMNS) | parts,
            st.lists(argument, max_size=2),
        ),
    )


grammatical = st.recursive(
    st.sampled_from(COLUMNS) | st.sampled_from(LITERALS), generate_compound, max_leaves=5
)
fragments = st.sampled_from(
    [*COLUMNS, *LITERALS, *OPERATORS, *"()[],~.=`'\" ", "C(", "I(", "g[T.b]"]
)
texts = grammatical | st.lists(fragments, max_size=8).map("".join) | st.text(max_size=12)


@pytest.fixture(autouse=True)
def data(use_temporary_directory):
    rng = np.random.default_rng(3)
    numbers = {name: rng.normal(size=28) for name in ("y", "x", "z", "a b")}
    days = [f"2020-01-{day:02}" for day in range(1, 29)]
    labels = {"g": ["a", "b"] * 14, "k": [1, 2, 3, 5] * 7, "flag": numbers["z"] > 0, "day": days}
    write_input({**numbers, **labels, "one": 1, "blank": np.nan})


def assert_result_or_user_error(*arguments):
    result = run_cli(*arguments, "data.csv", "-f", "json")
    assert result.status in (0, 2, 3, 4), result.err
    assert bool(result.out) == (result.status == 0)


@fuzz
@given(st.just("y") | texts, texts)
def test_arbitrary_formula_does_not_crash(response, terms):
    assert_result_or_user_error("ols", f"{response} ~ {terms}")


@fuzz
@given(grammatical)
def test_arbitrary_term_does_not_crash(term):
    assert_result_or_user_error("ols", f"y ~ I({term})")
    assert_result_or_user_error("ols", f"y ~ {term}")


@fuzz
@given(st.sampled_from(["--where", "--weights"]), texts)
def test_arbitrary_expression_does_not_crash(option, text):
    assert_result_or_user_error("wls", "y ~ x", "--weights=k", f"{option}={text}")


@fuzz
@given(st.sampled_from(["--test", "--restrict"]), texts)
def test_arbitrary_hypothesis_does_not_crash(option, text):
    assert_result_or_user_error("ols", "y ~ x*z + g + `a b`", f"{option}={text}")


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "__import__('pathlib').Path('ran').touch()",
        "np.save('ran', x)",
        "x.tofile('ran')",
        "eval(\"open('ran', 'w')\")",
        "I([open('ran', 'w') for a in x])",
        "C(g, open('ran', 'w'))",
        "bs(x, df=open('ran', 'w'))",
        "Q(\"open('ran', 'w')\")",
        "I(x.__class__)",
    ],
)
def test_python_code_is_rejected(code):
    run_failing(2, "ols", f"y ~ {code}", "data.csv")
    run_failing(2, "ols", "y ~ x", "data.csv", "--where", code)
    run_failing(2, "ols", "y ~ x", "data.csv", "--test", code)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_a_formula_never_reaches_eval(monkeypatch):
    arguments = ("ols", "y ~ bs(x, df=4) + C(g, Sum):np.log(k)", "data.csv", "-f", "csv")
    expected = run_successfully(*arguments)  # modules, which Python runs with exec, are now loaded
    with monkeypatch.context() as patched:
        for name in ("eval", "exec", "compile"):
            patched.delattr(builtins, name)
        actual = run_successfully(*arguments)
    assert actual == expected
