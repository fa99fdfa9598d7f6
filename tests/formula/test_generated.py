"""Generated valid input is compared with numpy and patsy; invalid input raises a RegressError."""

import gc
import pickle
import weakref

import numpy as np
import patsy
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import Labels
from regress_cli.data.dates import NotDatesError
from regress_cli.data.sample import ColumnKey, LocalSample
from regress_cli.errors import RegressError, UnknownColumnError, UsageError
from regress_cli.formula.design_matrix import fit_design
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.expression_parser import parse_expression
from regress_cli.formula.hypotheses import (
    CoefficientIndex,
    UnknownCoefficientError,
    parse_hypothesis,
)
from regress_cli.formula.parser import parse_formula
from regress_cli.headers import Headers
from regress_cli.io.options import InputOptions

ROW_COUNT = 24
NUMBERS = dict(zip("yxzw", np.random.default_rng(0).normal(size=(4, ROW_COUNT)), strict=True))
LEVELS = {"g": np.array([*"abc"]), "h": np.array([*"uv"])}
CODES = {name: np.arange(ROW_COUNT) % len(levels) for name, levels in LEVELS.items()}
DATA = NUMBERS | {name: LEVELS[name][codes] for name, codes in CODES.items()}
LABELS = {ColumnKey(name): Labels(pl.Series(levels)) for name, levels in LEVELS.items()}
HEADERS = Headers(list(DATA))
COEFFICIENTS = ["Intercept", "x", "z", "x:z", "g[T.b]", "I(x ** 2)"]
EQUATIONS = {"": CoefficientIndex(COEFFICIENTS, (), {})}

STORAGE = Storage(2**20)
COLUMNS = {ColumnKey(name): Column(STORAGE, [values]) for name, values in (NUMBERS | CODES).items()}
COLUMNS |= {ColumnKey(name, as_labels=True): COLUMNS[ColumnKey(name)] for name in CODES}
LABELS |= {ColumnKey(name, as_labels=True): LABELS[ColumnKey(name)] for name in CODES}
SAMPLE = LocalSample(COLUMNS, range(ROW_COUNT), STORAGE)


def generate_text(leaves, *templates):
    """Generate text by nesting `templates`, which have at most two operands, around `leaves`."""
    return st.recursive(
        st.sampled_from(leaves),
        lambda parts: st.builds(str.format, st.sampled_from(templates), parts, parts),
        max_leaves=6,
    )


expressions = generate_text(
    [*"xzw"],
    *["{} + {}", "{} - {}", "{} * {}", "{} / {}", "-{}", "({})", "({})**2", "2.5 * {}", "2**-({})"],
    *["{} // 0.5", "{} % 3", "np.sin({})", "np.log(np.abs({}))", "np.maximum({}, {})"],
)
right_sides = generate_text(
    [*"xzgh", "np.exp(w)", "C(h, Sum)", "center(w)"],
    *["{} + {}", "{}:{}", "{}*{}", "({})", "g/({})", "(x + z + {})**2"],
)
linear_forms = generate_text(
    COEFFICIENTS, "{} + {}", "{} - {}", "-{}", "({})", "3*{}", "{}*1e-1", "{}/4", "{} + 2"
)


@settings(max_examples=300)
@given(expressions)
def test_expression_values_match_numpy(text):
    evaluate = Evaluator({}, InputOptions()).compile_numeric(parse_expression(text, HEADERS))
    with np.errstate(all="ignore"):
        assert_allclose(evaluate(SAMPLE.read_all()), eval(text, {"np": np, **NUMBERS}), rtol=1e-12)


@settings(max_examples=100)
@given(st.sampled_from(["", "0 + "]), right_sides)
def test_design_matrix_matches_patsy(prefix, right_side):
    [formula] = parse_formula(f"y ~ {prefix}{right_side}", HEADERS)
    evaluator = Evaluator(LABELS, InputOptions()).fit_transforms(formula.get_factors(), SAMPLE)
    design = fit_design(formula, evaluator, SAMPLE)
    expected = patsy.dmatrix(prefix + right_side, DATA)
    actual = design.build_rows(SAMPLE.read_all())[: design.regressor_count]
    assert list(design.regressor_names) == expected.design_info.column_names
    assert_allclose(actual.T, expected, atol=1e-12)


@settings(max_examples=200)
@given(linear_forms)
def test_hypothesis_matches_patsy(left_side):
    names = [*COEFFICIENTS, "w"]  # w is only on the right, so that the sides never cancel
    text = f"{left_side} = w - 1"
    actual = parse_hypothesis(text, {"": CoefficientIndex(names, (), {})}, is_system=False)
    expected = patsy.DesignInfo(names).linear_constraint(text)
    assert_allclose(actual.matrix, expected.coefs, atol=1e-12)
    assert_allclose(actual.values, expected.constants[:, 0], atol=1e-12)


@given(
    st.sampled_from(["({}", "{})", "{} +", "* {}", "{} $", "{} + unknown", "f({})", "{} + 'a"]),
    expressions,
    right_sides,
    linear_forms,
)
def test_invalid_text_raises_a_regress_error(template, expression, right_side, linear_form):
    with pytest.raises(RegressError):
        parse_expression(template.format(expression), HEADERS)
    with pytest.raises(RegressError):
        parse_formula(f"y ~ {template.format(right_side)}", HEADERS)
    with pytest.raises(RegressError):
        parse_hypothesis(template.format(linear_form), EQUATIONS, is_system=False)


def test_hypothesis_may_sum_a_thousand_coefficients():
    names = [f"x{index}" for index in range(1000)]
    text = f"-({' + '.join(names)}) = 1"
    actual = parse_hypothesis(text, {"": CoefficientIndex(names, (), {})}, is_system=False)
    assert_allclose(actual.matrix, np.full((1, 1000), -1))


@pytest.mark.parametrize("text", ["w = 0", "z^2 = 0", "z^2:x = 0", "log(x) = 0", "x = GDP (US$)"])
def test_absent_term_is_an_unknown_coefficient(text):
    with pytest.raises(UnknownCoefficientError):
        parse_hypothesis(text, EQUATIONS, is_system=False)


def test_caches_do_not_keep_headers_or_evaluators_alive():
    headers, evaluator = Headers(list(DATA)), Evaluator(LABELS, InputOptions())
    [formula] = parse_formula("y ~ x + g", headers)
    first, second = (fit_design(formula, evaluator, SAMPLE).subterms for _ in range(2))
    assert first is second
    references = [weakref.ref(headers), weakref.ref(evaluator)]
    del headers, evaluator, first, second
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    "expected",
    [UsageError("text"), UnknownColumnError("xx", iter("xy")), NotDatesError("day", "2020-02-31")],
)
def test_errors_survive_pickling(expected):
    actual = pickle.loads(pickle.dumps(expected))
    assert (type(actual), str(actual)) == (type(expected), str(expected))
