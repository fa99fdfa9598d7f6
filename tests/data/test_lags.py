"""Order, periods and lags, against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit_json, fit_json_lines, get_statistic, run_failing, write_input


def simulate_data(row_count, **columns):
    rng = np.random.default_rng(row_count)
    return pd.DataFrame(
        {"y": rng.normal(size=row_count), "x": rng.uniform(1, 9, row_count), **columns}
    )


def save_shuffled(data):
    return write_input(data.sample(frac=1, random_state=0))


def assert_regresses_on(result, y, regressor):
    expected = smf.ols("y ~ r", pd.DataFrame({"y": y, "r": regressor})).fit()
    assert result["nobs"] == expected.nobs
    assert_allclose(get_statistic(result, "estimate"), expected.params)


@pytest.mark.parametrize(
    ("term", "pandas_transform"),
    [
        ("lag(x)", lambda x: x.shift()),
        ("lag(x, k=3)", lambda x: x.shift(3)),
        ("lag(x, -2)", lambda x: x.shift(-2)),
        ("lead(x, 2)", lambda x: x.shift(-2)),
        ("diff(x, 4)", lambda x: x.diff(4)),
        ("diff(diff(x))", lambda x: x.diff().diff()),
        ("diff(log(x))", lambda x: np.log(x).diff()),
        ("lag(diff(log(x)), 2)", lambda x: np.log(x).diff().shift(2)),
        ("exp(diff(lead(x)))", lambda x: np.exp(x.shift(-1) - x)),
        ("I(2 * diff(x) / lag(x))", lambda x: 2 * x.diff() / x.shift()),
        ("I(-diff(x)^2)", lambda x: -(x.diff() ** 2)),
        ("lag(x > 5)", lambda x: (x > 5).where(x.notna()).astype(float).shift()),
        ("diff(x > 5)", lambda x: (x > 5).where(x.notna()).astype(float).diff()),
        ("lag(x) + lag(X, 1)", lambda x: x.shift()),
    ],
)
def test_lags_nest_and_respect_gaps_and_units(term, pandas_transform):
    full = simulate_data(90, unit=np.repeat([*"abc"], 30), year=np.tile(np.arange(1990, 2020), 3))
    full.loc[[7, 40, 41, 60], ["y", "x"]] = np.nan
    result = fit_json(
        "ols", f"y ~ {term}", save_shuffled(full.dropna()), "--panel", "unit", "--time", "year"
    )
    assert_regresses_on(result, full.y, full.groupby("unit").x.transform(pandas_transform))


MONTHS = pd.date_range("1998-01-01", periods=30, freq="MS")
QUARTERS = pd.period_range("1998Q1", periods=30, freq="Q")
CALENDARS = {
    "every fifth year": np.arange(1850, 2000, 5),
    "negative": np.arange(-15, 15),
    "nanoseconds": 1_700_000_000_000_000_001 + np.arange(30),
    "decimal quarters": 1998 + np.arange(30) / 4,
    "decimal months": np.round(1998 + np.arange(30) / 12, 3),
    "month ends": pd.date_range("1998-01-01", periods=30, freq="ME"),
    "last working days": pd.date_range("1998-01-01", periods=30, freq="BME"),
    "first working days": pd.date_range("1998-01-01", periods=30, freq="BMS"),
    "third Fridays": pd.date_range("1998-01-01", periods=30, freq="WOM-3FRI"),
    "quarter ends": pd.date_range("1998-01-01", periods=30, freq="QE"),
    "year ends": pd.date_range("1968-01-01", periods=30, freq="YE"),
    **{
        spelling: MONTHS.strftime(spelling)
        for spelling in ("%Y-%m", "%Y%m", "%YM%m", "%Y.%m", "%b %Y", "%m/%Y", "%Y%m%d", "%d%b%Y")
    },
    **{spelling: QUARTERS.strftime(spelling) for spelling in ("%YQ%q", "%Y-q%q", "Q%q %Y")},
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_lag_across_a_missing_period_is_missing(calendar):
    full = simulate_data(30, t=CALENDARS[calendar])
    full.loc[[5, 17], ["y", "x"]] = np.nan
    result = fit_json("ols", "y ~ lag(x)", save_shuffled(full.dropna()), "--time", "t")
    assert_regresses_on(result, full.y, full.x.shift())


@pytest.mark.parametrize(
    ("name", "years", "parts"),
    [
        ("quarter", QUARTERS.year, QUARTERS.quarter),
        ("quarter", QUARTERS.year, QUARTERS.strftime("Q%q")),
        ("month", MONTHS.year, MONTHS.month),
        ("month", MONTHS.year, MONTHS.strftime("%B")),
        ("month", QUARTERS.year, QUARTERS.month),
    ],
)
def test_time_in_two_columns(name, years, parts):
    full = simulate_data(30, year=years, **{name: parts})
    full.loc[12, ["y", "x"]] = np.nan
    result = fit_json("ols", "y ~ lag(x)", save_shuffled(full.dropna()), "--time", f"year,{name}")
    assert_regresses_on(result, full.y, full.x.shift())


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%y"],
        *["%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%Y-%m-%dT16:00:00Z", "%Y-%m-%d 00:00:00-05:00"],
        *["%m/%d/%Y 4:00 PM", "%Y-%m-%d 09:30:00.250"],
    ],
)
def test_weekends_and_blank_holidays_are_not_gaps(spelling):
    data = simulate_data(40, day=pd.bdate_range("1999-12-10", periods=40).strftime(spelling))
    data.loc[10, ["y", "x"]] = np.nan
    traded = data.dropna()
    result = fit_json("ols", "y ~ lag(x)", save_shuffled(data), "--time", "day")
    assert_regresses_on(result, traded.y, traded.x.shift())


def test_a_day_on_which_other_units_traded_is_a_gap():
    days = pd.bdate_range("2020-01-01", periods=20)
    full = simulate_data(40, unit=np.repeat([*"ab"], 20), day=np.tile(days, 2))
    full.loc[8, ["y", "x"]] = np.nan
    result = fit_json(
        "ols", "y ~ lag(x)", save_shuffled(full.dropna()), "--time", "day", "--panel", "unit"
    )
    assert_regresses_on(result, full.y, full.groupby("unit").x.shift())


def test_each_group_has_its_own_calendar():
    days = [*pd.bdate_range("1998-01-01", periods=30), *MONTHS, *QUARTERS.to_timestamp()]
    full = simulate_data(90, g=np.repeat(["daily", "monthly", "quarterly"], 30), day=days)
    full.loc[[40, 70], ["y", "x"]] = np.nan
    results = fit_json_lines(
        "ols", "y ~ lag(x)", save_shuffled(full.dropna()), "--time", "day", "--by", "g"
    )
    for result, (_, rows) in zip(results, full.groupby("g"), strict=True):
        assert_regresses_on(result, rows.y, rows.x.shift())


def test_without_time_lags_follow_the_file():
    data = simulate_data(40, g=[*"ab"] * 20)
    assert_regresses_on(fit_json("ols", "y ~ lag(x)", write_input(data)), data.y, data.x.shift())
    in_panel = fit_json("ols", "y ~ lag(x)", "data.csv", "--panel", "g")
    assert_regresses_on(in_panel, data.y, data.groupby("g").x.shift())


def test_lags_are_taken_before_where():
    data = simulate_data(30, t=range(30))
    result = fit_json(
        "ols", "y ~ lag(x, 2)", save_shuffled(data), "--time", "t", "--where", "t >= 10"
    )
    assert_regresses_on(result, data.y[10:], data.x.shift(2)[10:])


@pytest.mark.parametrize(
    ("terms", "patsy_terms"),
    [
        ("lag(g)", "last_g"),
        ("lag(center(x)) + center(x)", "I(last_x - x.mean()) + center(x)"),
        ("center(x) + center(lag(x))", "center(x) + center(last_x)"),
        ("bs(x, 4) + lag(bs(x, 4))", "bs(x, 4) + bs(last_x, 4)"),
    ],
)
def test_lags_of_categories_and_stateful_transforms(terms, patsy_terms):
    data = simulate_data(40, g=np.random.default_rng(0).choice([*"abc"], 40))
    data.loc[0, "x"] = 20.0
    expected = smf.ols(
        f"y ~ {patsy_terms}", data.join(data.shift().add_prefix("last_")).dropna()
    ).fit()
    assert_allclose(
        get_statistic(fit_json("ols", f"y ~ {terms}", write_input(data)), "estimate"),
        expected.params,
    )


def test_ambiguous_dates_need_a_format():
    data = simulate_data(30, day=MONTHS.strftime("%d/%m/%Y"))
    arguments = ("ols", "y ~ lag(x)", save_shuffled(data), "--time", "day")
    assert "--date-format %d/%m/%Y" in run_failing(3, *arguments)
    assert_regresses_on(fit_json(*arguments, "--date-format", "%d/%m/%Y"), data.y, data.x.shift())


def test_invalid_date_is_named_in_the_error():
    write_input(simulate_data(3, day=["2020-01-31", "2020-02-31", "2020-03-31"]))
    assert "2020-02-31" in run_failing(3, "ols", "y ~ x", "data.csv", "--time", "day")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ lag(x)"])
def test_a_repeated_time_is_an_error(formula):
    write_input(simulate_data(6, t=[1, 2, 3, 4, 2, 5]))
    message = run_failing(3, "ols", formula, "data.csv", "--time", "t")
    assert "line 6" in message and "line 3" in message and "--panel" in message


def test_totals_row_is_not_parsed_as_a_time():
    write_input("d,y,x\n2020-01-01,1,2\n2020-01-02,2,5\n2020-01-03,4,3\nTotal,7,10\n")
    arguments = ("ols", "y ~ x", "data.csv", "--time", "d")
    assert "line 5" in run_failing(3, *arguments)
    assert fit_json(*arguments, "--where", "d != 'Total'")["nobs"] == 3
