"""--define, and the return, calendar and group functions, against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support import (
    fit_csv,
    fit_json,
    get_statistic,
    run_failing,
    run_successfully,
    write_input,
)

ORDER = ["--time", "date", "--panel", "firm"]


@pytest.fixture
def data():
    rng, dates = np.random.default_rng(0), pd.date_range("2019-01-31", periods=30, freq="ME")
    frame = pd.DataFrame({"firm": np.repeat(list("abcd"), 30), "date": np.tile(dates, 4)})
    frame = frame.assign(y=rng.normal(size=120), x=rng.integers(1, 30, size=120).astype(float))
    frame.loc[[3, 30, 77], "x"] = np.nan
    write_input(frame)
    return frame


def winsorize(values):
    return values.clip(*values.quantile([0.1, 0.9]))


EXPRESSIONS = {
    "pct_change(x, 2)": lambda d: d.x / d.groupby("firm").x.shift(2) - 1,
    "ffill(x)": lambda d: d.groupby("firm").x.ffill(),
    "trend()": lambda d: d.groupby("firm").cumcount(),
    "year(date) + quarter(date) / 10": lambda d: d.date.dt.year + d.date.dt.quarter / 10,
    "10 * month(date) + weekday(date)": lambda d: 10 * d.date.dt.month + d.date.dt.day_of_week + 1,
    **{
        f"{name}(x, by=firm)": lambda d, name=name: d.groupby("firm").x.transform(
            name.replace("sd", "std")
        )
        for name in ("mean", "sd", "min", "max", "sum", "count", "rank")
    },
    "x - mean(x)": lambda d: d.x - d.x.mean(),
    "winsorize(x, 0.1, by=firm)": lambda d: d.groupby("firm").x.transform(winsorize),
    "mean(x, by=[firm, year(date)])": lambda d: d.groupby([d.firm, d.date.dt.year]).x.transform(
        "mean"
    ),
    "lag(mean(lag(x), by=date))": lambda d: (
        d.groupby("date").x.transform("mean").groupby(d.firm).shift(2)
    ),
    "center(y)": lambda d: d.y - d.y.mean(),
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_function_matches_pandas_in_any_row_order(data, expression):
    shuffled = data.sample(frac=1, random_state=1)
    options = [write_input(shuffled), "--define", f"new = {expression}", *ORDER, "--show", "rows"]
    actual = fit_csv("ols", "y ~ 1", *options)
    assert_allclose(actual.new, EXPRESSIONS[expression](data)[shuffled.index], atol=1e-12)


def test_group_functions_use_the_rows_kept_except_inside_where(data):
    options = ["--define", "excess = x - mean(x, by=firm)", "--where", "excess > 0"]
    actual = fit_json("ols", "y ~ excess", "data.csv", *options)
    kept = data[data.x > data.groupby("firm").x.transform("mean")]
    expected = smf.ols(
        "y ~ e", kept.assign(e=kept.x - kept.groupby("firm").x.transform("mean"))
    ).fit()
    assert_allclose(get_statistic(actual, "estimate"), expected.params)


@pytest.mark.parametrize(
    "arguments",
    [
        "y~x|late",
        "y~x+late",
        "y~x*C(period)",
        "y~x --cluster period --cov cr1",
        "y~x --by late",
        "y~x --where late",
        "y~lag(late) --time date --panel unit",
        "y~x|unit[t] --time date --panel firm",
    ],
)
def test_a_definition_acts_as_a_column_of_the_file(data, arguments):
    definitions = ["period = year(date)", "late = period > 2019", "unit = firm"]
    definitions += ["t = trend()"] * ("[t]" in arguments)
    options = [each for text in definitions for each in ("--define", text)]
    years = data.date.dt.year
    columns = data.assign(period=years, late=years > 2019, unit=data.firm, t=data.index % 30)
    expected = fit_csv("ols", *arguments.split(), write_input(columns, "columns.csv"))
    pd.testing.assert_frame_equal(
        fit_csv("ols", *arguments.split(), "data.csv", *options), expected
    )


def test_predict_keeps_what_the_fit_learned(data):
    definitions = ["--define", "size = mean(x, by=firm)", "--define", "growth = 2 * y"]
    formula = "growth ~ size + winsorize(x, 0.1) + trend()"
    run_successfully("ols", formula, "data.csv", *definitions, *ORDER, "-o", "model.json")
    new = pd.DataFrame({"firm": ["b", "new"], "date": "2021-09-30", "x": [99.0, 7.0]})
    means, high = data.groupby("firm").x.mean(), data.x.quantile(0.9)
    columns = data.assign(m=data.firm.map(means), w=winsorize(data.x), t=data.index % 30)
    expected = smf.ols("I(2 * y) ~ m + w + t", columns).fit()
    expected = expected.predict(new.assign(m=[means["b"], 7], w=[high, 7], t=32))
    assert_allclose(fit_csv("predict", "model.json", write_input(new, "new.csv")).fitted, expected)


@pytest.mark.parametrize("term", ["rank(x, by=date)", "ffill(x)", "trend()", "pct_change(x)"])
def test_later_rows_change_no_window(data, term):
    arguments = ["ols", f"y ~ {term}", *ORDER, "--window", "12"]
    earlier = fit_csv(*arguments, write_input(data[data.date < "2021"], "earlier.csv"))
    actual = fit_csv(*arguments, "data.csv")
    pd.testing.assert_frame_equal(actual[actual.date < "2021"].reset_index(drop=True), earlier)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["y ~ mean(x, by=firm)", *ORDER, "--window", "9"], "later rows"),
        (["y ~ x", "--where", "x > mean(x)", *ORDER, "--window", "9"], "later rows"),
        (["y ~ min(x, 0)"], "minimum(a, b)"),
        (["y ~ winsorize(x, 5)"], "below 0.5"),
        (["y ~ month(firm)"], "firm"),
        (["y ~ x", "--define", "x = 2 * y"], "already"),
        (["y ~ a", "--define", "a = b", "--define", "b = x"], "before it is defined"),
        (["y ~ x", "--define", "x == 2"], "NAME = EXPRESSION"),
        (["y ~ x", "--define", "a = lag(x) > 3", "--by", "a", *ORDER], "cannot decide --by"),
    ],
)
def test_invalid_definitions_are_refused(data, arguments, expected):
    assert expected in run_failing(
        3 if "month(" in arguments[0] else 2, "ols", *arguments, "data.csv"
    )
