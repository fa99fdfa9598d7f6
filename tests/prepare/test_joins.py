"""--join, --frequency and --source-column, against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import regress_cli as regress
from tests.support import (
    fit_csv,
    fit_json,
    fit_json_lines,
    get_statistic,
    run_failing,
    run_successfully,
    write_input,
)

DAYS, MONTHS = (
    pd.bdate_range("2019-01-01", "2021-12-31"),
    pd.period_range("2019", "2021-12", freq="M"),
)


def simulate(seed, **keys):
    frame = pd.DataFrame(keys)
    values = np.random.default_rng(seed).uniform(1, 2, size=(len(frame), 2))
    return frame.assign(**dict(zip("yx" if seed == 0 else "zw", values.T, strict=True)))


def assert_matches(actual, formula, data):
    expected = smf.ols(formula, data).fit()
    assert actual["nobs"] == expected.nobs
    assert_allclose(get_statistic(actual, "estimate"), expected.params, rtol=1e-8)


@pytest.mark.parametrize(
    "spell",
    [
        lambda months: months.strftime("%Y%m"),
        lambda months: months.strftime("%Y-%m"),
        lambda months: months.to_timestamp().strftime("%Y-%m-%d"),
        lambda months: months.to_timestamp(how="end").strftime("%Y%m%d"),
        lambda months: (months.to_timestamp() + pd.offsets.BMonthEnd()).strftime("%m/%d/%Y"),
    ],
)
@pytest.mark.parametrize("header", ["date", "DATE", "period", ""])
def test_a_day_matches_its_month_however_that_is_spelled(spell, header):
    daily, monthly = simulate(0, date=DAYS), simulate(1, month=MONTHS[2:])
    write_input(monthly.assign(month=spell(MONTHS[2:])).rename(columns={"month": header}), "m.csv")
    actual = fit_json("ols", "y ~ x + z", write_input(daily), "--time", "date", "--join", "m.csv")
    assert_matches(actual, "y ~ x + z", daily.assign(month=DAYS.to_period("M")).merge(monthly))
    assert actual["rows"]["dropped"] == {"unmatched": (DAYS < "2019-03").sum()}
    assert any("'2019-01-01', '2019-02-01'" in note for note in actual["notes"])


def test_irregular_events_match_only_their_own_day():
    daily, events = simulate(0, date=DAYS), simulate(1, date=DAYS[5::27])
    arguments = [write_input(daily), "--join", write_input(events, "e.csv"), "--on", "date"]
    assert_matches(fit_json("ols", "y ~ z", *arguments), "y ~ z", daily.merge(events))


@pytest.mark.parametrize("seed", range(5))
def test_several_keys_match_by_value_in_any_order(seed):
    rng = np.random.default_rng(seed)
    main = simulate(0, firm=rng.integers(20, size=300), year=rng.integers(2000, 2005, size=300))
    other = simulate(1, firm=np.arange(100) // 5, year=2000 + np.arange(100) % 5)
    other = other.sample(70, random_state=seed).assign(kind=rng.choice(list("abc"), 70))
    write_input(other.astype({"firm": float}).rename(columns={"firm": "id"}), "other.csv")
    options = ["--join", "other.csv", "--on", "firm=id,year", "--memory", "0"]
    actual = fit_json("ols", "y ~ kind + z", write_input(main), *options)
    assert_matches(actual, "y ~ kind + z", main.merge(other))
    assert fit_json("ols", "y ~ x", "data.csv", *options)["nobs"] == 300


def test_a_join_may_use_the_columns_of_an_earlier_one_or_a_definition():
    main, sectors = simulate(0, date=DAYS), simulate(1, era=["a", "b", "c"])
    eras = pd.DataFrame({"yr": [2019, 2020, 2021], "era": ["c", "a", "b"]})
    write_input(eras, "eras.csv"), write_input(sectors, "sectors.csv")
    joins = ["--join", "eras.csv --on when=yr", "--join", "sectors.csv --on era"]
    actual = fit_json("ols", "y ~ z", write_input(main), "--define", "when = year(date)", *joins)
    assert_matches(actual, "y ~ z", main.assign(yr=DAYS.year).merge(eras).merge(sectors))


@pytest.mark.parametrize(("period", "code"), [("week", "W"), ("month", "M"), ("quarter", "Q")])
@pytest.mark.parametrize("method", ["last", "first", "mean", "sum"])
def test_each_file_is_collapsed_within_units_before_joins_and_lags(period, code, method):
    main = simulate(0, firm=np.repeat(["a", "b"], len(DAYS)), date=np.tile(DAYS, 2))
    main.loc[::7, "x"], other = np.nan, simulate(1, date=DAYS)
    options = ["--panel", "firm", "--time", "date", "--frequency", period]
    options += ["--aggregate", f"{method},y=sum", "--join", "other.csv --aggregate mean"]
    write_input(other, "other.csv")
    actual = fit_json(
        "ols", "y ~ lag(x) + z", write_input(main.sample(frac=1, random_state=0)), *options
    )
    main, other = (each.assign(date=each.date.dt.to_period(code)) for each in (main, other))
    expected = main.groupby(["firm", "date"], as_index=False).agg({"y": "sum", "x": method})
    expected["x"] = expected.groupby("firm").x.shift()
    assert_matches(actual, "y ~ x + z", expected.merge(other.groupby("date").z.mean(), on="date"))


def test_year_and_month_columns_are_collapsed_and_joined_to_dates():
    main = simulate(0, year=MONTHS.year, month=MONTHS.month)
    other = simulate(1, date=pd.date_range("2019", periods=12, freq="QS"))
    options = ["--time", "year,month", "--frequency", "quarter", "--aggregate", "sum"]
    actual = fit_json(
        "ols", "y ~ z", write_input(main), *options, "--join", write_input(other, "q.csv")
    )
    assert_matches(actual, "y ~ z", other.assign(y=main.y.to_numpy().reshape(-1, 3).sum(axis=1)))


def test_rows_and_predictions_follow_the_prepared_data():
    main, other = simulate(0, date=DAYS), simulate(1, date=MONTHS)
    options = [write_input(main), "--frequency", "month", "--aggregate", "last"]
    options += ["--join", write_input(other, "other.csv")]
    model = ["ols", "r ~ lag(x) + z", "--time", "date", "--define", "r = pct_change(y)", *options]
    rows = fit_csv(*model, "--show", "rows")
    assert list(rows.date) == list(MONTHS.astype(str))
    assert_allclose(rows.r, main.groupby(DAYS.to_period("M")).y.last().pct_change())
    assert_allclose(rows.z, other.z)
    run_successfully(*model, "-o", "model.json")
    assert_allclose(fit_csv("predict", "model.json", *options).fitted, rows.fitted)


def test_python_joins_a_frame():
    main, other = simulate(0, key=range(30)), simulate(1, key=range(5, 40))
    actual = regress.fit("ols", "y ~ z", main, join=other, on="key")
    assert_allclose(actual.to_frame().estimate, smf.ols("y ~ z", main.merge(other)).fit().params)


def test_the_source_column_groups_by_file():
    data = simulate(0, key=range(30))
    files = [write_input(data[:12], "z.csv"), write_input(data[12:], "a.csv.gz")]
    first, second = fit_json_lines(
        "ols", "y ~ x", *files, "--source-column", "file", "--by", "file"
    )
    assert (first["group"], second["group"]) == ({"file": "a"}, {"file": "z"})
    assert_matches(second, "y ~ x", data[:12])


@pytest.mark.parametrize(
    ("other", "options", "status", "expected"),
    [
        ({"date": ["2019-01", "2019-01"], "z": [1, 2]}, "--time date", 3, "line 3: the key"),
        ({"date": ["1990-01", "1990-02"], "z": [1, 2]}, "--time date", 3, "no row matches"),
        ({"date": DAYS, "z": 1}, "--time date", 3, "--frequency month"),
        ({"date": MONTHS, "y": 1, "z": 1}, "--time date", 2, "'data.y' or 'other.y'"),
        ({"date": MONTHS, "z": 1}, "", 2, "--on"),
        ({"when": MONTHS, "z": 1}, "--on date", 2, "LEFT=RIGHT"),
        ({"date": MONTHS, "z": 1}, "--time date --aggregate last", 2, "--frequency"),
        ({"date": MONTHS, "z": 1}, "--time date --frequency year --aggregate sum,q=last", 2, "'q'"),
        ({"date": MONTHS, "z": 1}, "--time date -o other.csv", 2, "is an input"),
    ],
)
def test_a_join_that_would_mislead_is_refused(other, options, status, expected):
    files = [write_input(simulate(0, date=MONTHS)), "--join", write_input(other, "other.csv")]
    assert expected in run_failing(status, "ols", "y ~ z", *files, *options.split())


def test_collapsing_a_long_file_needs_its_unit():
    path = write_input(simulate(0, firm=np.repeat(["a", "b"], len(DAYS)), date=np.tile(DAYS, 2)))
    options = ["--time", "date", "--frequency", "month", "--aggregate", "last"]
    assert "--panel" in run_failing(3, "ols", "y ~ x", path, *options)


@pytest.mark.parametrize("own_option", ["--where 'firm == 2'", "--by firm"])
def test_a_model_column_cannot_select_from_pooled_rows(own_option):
    data = simulate(0, firm=np.repeat([1, 2, 3], len(DAYS)), date=np.tile(DAYS, 3))
    arguments = ["compare", write_input(data), "--model", f"ols 'y ~ x' {own_option}"]
    arguments += ["--time", "date", "--frequency", "month", "--aggregate", "mean"]
    assert "--panel outside --model" in run_failing(3, *arguments)
    models = fit_json(*arguments, "--panel", "firm")["models"]
    own = data[data.firm == 2]
    means = own.groupby(pd.to_datetime(own.date).dt.to_period("M"))[["y", "x"]].mean()
    expected = smf.ols("y ~ x", means).fit().params
    assert_allclose(get_statistic(models[len(models) // 2], "estimate"), expected)


def join_keys(main_keys, joined_keys):
    """The index in `joined_keys` that each of `main_keys` matches, or -1."""
    main = write_input({"key": main_keys, "y": np.arange(len(main_keys)) ** 2}, "main.csv")
    other = write_input({"key": joined_keys, "z": range(len(joined_keys))}, "other.csv")
    options = ["--join", other, "--on", "key", "--define", "index = z + 0", "--show", "rows"]
    return fit_csv("ols", "y ~ 1", main, *options)["index"].fillna(-1).tolist()


@pytest.mark.parametrize(
    ("main_keys", "joined_keys", "expected"),
    [
        (["100000", "100001", "250000"], ["100001", "1e+05", "2.5e+05"], [1, 0, 2]),
        (["120000", "12E04", "7"], ["12E04", "7"], [-1, 0, 1]),
        (["2020-01-15", "2020-02-15", "2021-03-15"], ["2020.0", "2021.0"], [0, 0, 1]),
        (["2020", "2021", "2022"], ["2020-05-30", "2021-05-29", "2022-06-11"], [0, 1, 2]),
        (["2020-01-15", "2020-04-15", "2020-08-15"], ["2020H1", "2020H2"], [0, 0, 1]),
        (["2020-02-15", "2020-04-15", "2020-08-15"], ["2020Q1", "2020Q3"], [0, -1, 1]),
        (
            ["2020-01-15", "2020-02-28", "2020-04-01"],
            ["2020-01-31", "2020-02-29", "2020-03-31", "2020-04-13"],
            [0, 1, 3],
        ),
        (
            ["2021-11-07 05:00Z", "2021-11-07 06:00Z", "2021-11-07 07:00Z"],
            ["2021-11-07 01:00-04:00", "2021-11-07 01:00-05:00", "2021-11-07 03:00-05:00"],
            [0, 1, -1],
        ),
    ],
)
def test_keys_match_by_value(main_keys, joined_keys, expected):
    assert join_keys(main_keys, joined_keys) == expected


def test_unnamed_years_are_the_default_key():
    main, years = simulate(0, date=DAYS), simulate(1, year=[2019, 2020, 2021])
    text = years.rename(columns={"year": ""}).to_csv(index=False) + "\nCopyright 2022\n"
    other = write_input(text, "other.csv")
    actual = fit_json("ols", "y ~ z", write_input(main), "--time", "date", "--join", other)
    assert_matches(actual, "y ~ z", main.assign(year=DAYS.year).merge(years))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "America/New_York"])
@pytest.mark.parametrize("hour", [0, 8, 22])
def test_calendar_periods_follow_the_local_clock(zone, hour):
    times = (DAYS + pd.Timedelta(hours=hour)).tz_localize(zone)
    main, daily = simulate(0, date=times), simulate(1, date=DAYS)
    arguments = [write_input(main), "--time", "date", "--join", write_input(daily, "other.csv")]
    expected = main.assign(z=daily.z, weekday=DAYS.day_of_week + 1)
    assert_matches(
        fit_json("ols", "y ~ z + weekday(date)", *arguments), "y ~ z + weekday", expected
    )
    actual = fit_json("ols", "y ~ z", *arguments, "--frequency", "month", "--aggregate", "sum")
    assert_matches(actual, "y ~ z", expected[["y", "z"]].groupby(DAYS.to_period("M")).sum())
    windows = fit_csv("ols", "y ~ x", *arguments, "--window", "28d", "--step", "month")
    assert set(windows.nobs) == {20}
    assert windows.date.str[:10].tolist() == [
        f"{day:%Y-%m-%d}" for day in pd.date_range(DAYS[0], DAYS[-1], freq="BME")
    ]


def test_frequency_orders_the_hour_that_a_clock_change_repeats():
    times = pd.date_range("2021-10-01", "2021-12-31", freq="30min", tz="America/New_York")
    data = simulate(0, date=times)
    options = ["--time", "date", "--frequency", "week", "--aggregate", "last,x=first"]
    weeks = data.groupby(times.tz_localize(None).to_period("W")).agg({"y": "last", "x": "first"})
    assert_matches(fit_json("ols", "y ~ x", write_input(data), *options), "y ~ x", weeks)


@pytest.mark.parametrize("method", ["last", "mean", "sum"])
@pytest.mark.parametrize("condition", ["id == 2", "name == 'b' and x > 0"])
def test_where_selects_one_series_before_frequency(condition, method):
    data = simulate(0, date=DAYS.repeat(3), id=[1, 2, 3] * len(DAYS), name=[*"abc"] * len(DAYS))
    options = ["--time", "date", "--frequency", "month", "--aggregate", method]
    actual = fit_json("ols", "y ~ lag(x)", write_input(data), *options, "--where", condition)
    expected = data[data.id == 2][["y", "x"]].groupby(DAYS.to_period("M")).agg(method)
    assert_matches(actual, "y ~ x.shift()", expected)


def test_horizon_continues_collapsed_rows():
    data = simulate(0, date=DAYS)
    path, options = write_input(data), ["--frequency", "month", "--aggregate", "last"]
    run_successfully("ols", "y ~ lag(y)", path, "--time", "date", *options, "-o", "model.json")
    actual = fit_csv("predict", "model.json", path, *options, "--horizon", 1).iloc[-1]
    months = data.groupby(DAYS.to_period("M")).last()
    intercept, slope = smf.ols("y ~ y.shift()", months).fit().params
    assert actual.date == "2022-01"
    assert actual.fitted == pytest.approx(intercept + slope * months.y.iloc[-1])


def test_calendar_categories_have_integer_levels():
    actual = fit_json("ols", "y ~ C(quarter(date))", write_input(simulate(0, date=DAYS)))
    assert list(actual["coefficients"])[1:] == [f"C(quarter(date))[T.{q}]" for q in (2, 3, 4)]


def test_python_predicts_collapsed_rows():
    data, options = simulate(0, date=DAYS), {"frequency": "month", "aggregate": "mean"}
    actual = regress.fit("ols", "y ~ x", data, time="date", **options).predict(data, **options)
    expected = smf.ols("y ~ x", data.groupby(DAYS.to_period("M")).mean()).fit()
    assert_allclose(actual.fitted, expected.fittedvalues)


def test_joined_frames_are_named_by_position():
    main, first, second = (simulate(seed, date=DAYS) for seed in range(3))
    actual = regress.fit("ols", "y ~ join1.z + join2.z", main, time="date", join=[first, second])
    expected = smf.ols("y ~ a + b", main.assign(a=first.z, b=second.z)).fit()
    assert_allclose(actual.to_frame().estimate, expected.params)


@pytest.mark.parametrize("hour", [0, 16])
def test_horizon_continues_times_with_a_zone(hour):
    path = write_input(simulate(0, date=(DAYS + pd.Timedelta(hours=hour)).tz_localize("CET")))
    run_successfully("ols", "y ~ lag(y)", path, "--time", "date", "-o", "model.json")
    actual = fit_csv("predict", "model.json", path, "--horizon", 1).iloc[-1]
    assert actual.date == f"2022-01-03 {hour:02}:00:00+01:00"


def test_calendar_function_as_a_column_suggests_a_definition():
    arguments = ["ols", "y ~ x", write_input(simulate(0, date=DAYS))]
    definition = run_failing(2, *arguments, "--by", "year(date)").split("'")[-2]
    assert len(fit_json_lines(*arguments, "--define", definition, "--by", "period")) == 3


@pytest.mark.parametrize("method", ["first", "mean", "sum"])
@pytest.mark.parametrize(
    ("time", "condition"),
    [("date", "date >= '2020'"), ("code", "code >= 20200101"), ("year,month", "year >= 2020")],
)
def test_frequency_does_not_aggregate_the_keys(time, condition, method):
    dates = MONTHS.to_timestamp()
    data = simulate(
        0, date=dates, code=dates.strftime("%Y%m%d"), year=dates.year, month=dates.month
    )
    options = ["--time", time, "--frequency", "quarter", "--aggregate", method, "--panel", "id"]
    path = write_input(data.assign(id=2))
    actual = fit_json("ols", "y ~ x", path, *options, "--where", f"{condition} and id < 3")
    expected = data[["y", "x"]].groupby(dates.to_period("Q")).agg(method)
    assert_matches(actual, "y ~ x", expected[4:])


def test_describe_takes_a_frequency():
    data, options = simulate(0, date=DAYS), ["--frequency", "year", "--aggregate", "mean"]
    actual = fit_csv("describe", write_input(data), "--time", "date", *options).set_index("column")
    assert actual.loc["y", "max"] == pytest.approx(data.y.groupby(DAYS.year).mean().max())


def test_aggregate_refuses_a_definition():
    options = ["--time", "date", "--frequency", "month", "--aggregate", "last,r=sum"]
    arguments = ["ols", "r ~ x", write_input(simulate(0, date=DAYS)), "--define", "r = diff(y)"]
    assert "after --frequency" in run_failing(2, *arguments, *options)


@pytest.mark.parametrize(
    ("rule", "methods"),
    [
        ("mean,main.y=last", ["last", "mean"]),
        ("mean,other.y=last", ["mean", "last"]),
        ("mean,other.y=first,y=last", ["last", "first"]),
    ],
)
def test_aggregate_takes_the_column_of_one_file(rule, methods):
    main, other = simulate(0, date=DAYS), simulate(1, date=DAYS)
    path = write_input(other.rename(columns={"z": "y"}), "other.csv")
    options = ["--time", "date", "--frequency", "month", "--aggregate", rule, "--join", path]
    actual = fit_json("ols", "main.y ~ other.y", write_input(main, "main.csv"), *options)
    groups = main.assign(z=other.z).groupby(DAYS.to_period("M"))
    assert_matches(actual, "y ~ z", groups.agg(dict(zip("yz", methods, strict=True))))


def test_frequency_keeps_defined_units_apart():
    data = simulate(0, date=DAYS.repeat(2), id=[1, 2] * len(DAYS))
    options = [write_input(data), "--time", "date", "--frequency", "month", "--aggregate", "mean"]
    actual = fit_json("ols", "y ~ x", *options, "--define", "unit = 10 * id", "--panel", "unit")
    expected = data.groupby(["id", data.date.dt.to_period("M")])[["y", "x"]].mean()
    assert_matches(actual, "y ~ x", expected)
    assert "--panel" in fit_json("ols", "y ~ x", *options, "--where", "id < 2")["warnings"][0]
