"""Spellings of time, frequencies and the order of rows, against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import (
    fit_csv,
    fit_json,
    fit_json_lines,
    get_statistic,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

WEEKDAYS = pd.bdate_range("2021-01-04", periods=30)
QUARTERS = pd.period_range("2001Q1", periods=30, freq="Q")


def simulate_data(times, **columns):
    rng = np.random.default_rng(len(times))
    y, x = rng.normal(size=(2, len(times)))
    return pd.DataFrame({"y": y, "x": x, "t": times, **columns})


def save_shuffled(data):
    return write_input(data.dropna().sample(frac=1, random_state=0))


def convert_to_serials(dates):
    return (dates - pd.Timestamp("1899-12-30")).days


def assert_matches_ols(actual, y, regressor):
    expected = smf.ols("y ~ r", pd.DataFrame({"y": y, "r": regressor})).fit()
    assert actual["nobs"] == expected.nobs
    assert_allclose(get_statistic(actual, "estimate"), expected.params)


def fit_lag(data, *options):
    return fit_json("ols", "y ~ lag(x)", save_shuffled(data), "--time", "t", *options)


def shift_date(dates, index, days):
    return dates.delete(index).insert(index, dates[index] + pd.Timedelta(days=days))


FRIDAYS = pd.date_range("2020-01-03", periods=30, freq="7D")
MONTH_STARTS = pd.date_range("2019-01-01", periods=30, freq="MS")
MONTH_ENDS = pd.date_range("2019-01-01", periods=30, freq="ME")
CALENDARS = {
    "quarter codes": QUARTERS.strftime("%Y%q"),
    "decimal quarter codes": QUARTERS.strftime("%Y.%q"),
    "half-year codes": [f"{2001 + i // 2}{1 + i % 2}" for i in range(30)],
    "half-years": [f"{2001 + i // 2}H{1 + i % 2}" for i in range(30)],
    "serial month starts": convert_to_serials(MONTH_STARTS),
    "serial month ends": convert_to_serials(MONTH_ENDS),
    "serial last weekdays": convert_to_serials(pd.date_range("2019-01-01", periods=30, freq="BME")),
    "weeks": FRIDAYS,
    "weeks with a holiday": shift_date(FRIDAYS, 10, -1),
    "Sundays with a holiday": shift_date(FRIDAYS + pd.Timedelta(days=2), 10, 1),
    "a partial last week": shift_date(FRIDAYS, 29, -4),
    "fortnights": pd.date_range("2020-01-03", periods=30, freq="14D"),
    "four weeks": pd.date_range("2020-01-03", periods=30, freq="28D"),
    "a partial last month": shift_date(MONTH_ENDS, 29, -19),
    "a last month twice": shift_date(MONTH_STARTS, 29, -12),
    "a late last month": shift_date(MONTH_STARTS, 29, 27),
    "a partial first month": shift_date(MONTH_STARTS, 0, 18),
    "an odd month": shift_date(MONTH_ENDS, 10, -15),
    "a partial last quarter": shift_date(pd.date_range("2010", periods=30, freq="QE"), 29, -61),
    "52-53 week years": pd.date_range(
        "1990", periods=30, freq=pd.offsets.FY5253(startingMonth=12, weekday=5)
    ),
    "local midnights": MONTH_STARTS.tz_localize("Europe/London"),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_only_a_missing_period_stops_a_lag(calendar):
    data = simulate_data(CALENDARS[calendar])
    data.loc[[5, 17, 18], ["y", "x"]] = np.nan
    assert_matches_ols(fit_lag(data), data.y, data.x.shift())


def test_serial_weekdays_keep_mondays_with_a_note():
    data = simulate_data(convert_to_serials(WEEKDAYS))
    actual = fit_lag(data)
    assert_matches_ols(actual, data.y, data.x.shift())
    assert any("44200 is 2021-01-04" in note for note in actual["notes"])


def test_a_counter_is_not_read_as_serials_unless_forced():
    data = simulate_data(convert_to_serials(WEEKDAYS[:10]))
    assert fit_lag(data)["nobs"] == 8
    assert_matches_ols(fit_lag(data, "--date-format", "excel"), data.y, data.x.shift())


@pytest.mark.parametrize("date_format", ["%y-%m-%d", "%d-%m-%y", "%y/%m/%d"])
def test_two_digit_years_that_fit_several_orders_need_a_format(date_format):
    data = simulate_data(WEEKDAYS.strftime(date_format))
    message = run_failing(3, "ols", "y ~ lag(x)", write_input(data), "--time", "t")
    assert f"--date-format {date_format}" in message
    assert_matches_ols(fit_lag(data, "--date-format", date_format), data.y, data.x.shift())


def test_two_digit_years_that_fit_one_order_are_read():
    data = simulate_data(pd.bdate_range("1998-01-05", periods=30).strftime("%y-%m-%d"))
    assert_matches_ols(fit_lag(data), data.y, data.x.shift())


@pytest.mark.parametrize("lag", [1, 3, 12])
def test_long_break_in_daily_data_is_a_gap(lag):
    data = simulate_data(pd.bdate_range("2020-01-01", periods=70))
    data.loc[30:39, ["y", "x"]] = np.nan
    actual = fit_json("ols", f"y ~ lag(x, {lag})", save_shuffled(data), "--time", "t")
    assert_matches_ols(actual, data.y, data.x.shift(lag))


def test_a_week_of_holidays_is_not_a_gap():
    data = simulate_data(WEEKDAYS.delete(range(10, 15)))
    assert_matches_ols(fit_lag(data), data.y, data.x.shift())


def test_irregular_dates_are_consecutive():
    spacings = np.random.default_rng(0).integers(5, 60, 30)
    data = simulate_data(pd.Timestamp("2020-01-01") + pd.to_timedelta(spacings.cumsum(), "D"))
    assert_matches_ols(fit_lag(data), data.y, data.x.shift())


@pytest.mark.parametrize("extra_date", ["2019-01-12", "2020-03-15"])
def test_extra_date_in_monthly_data_is_dropped(extra_date):
    data = simulate_data(MONTH_STARTS)
    with_extra = pd.concat([data, simulate_data([pd.Timestamp(extra_date)])])
    actual = fit_lag(with_extra)
    assert_matches_ols(actual, data.y, data.x.shift())
    assert "same period" in actual["warnings"][0]
    serial = fit_json("ols", "y ~ x", "data.csv", "--time", "t", "--cov", "hac")
    assert serial["rows"]["dropped"] == {"extra_date": 1}


@pytest.mark.parametrize(
    "offsets", [("YE-DEC", "YE-JUN", "YE-MAR"), ("QE-DEC", "QE-JAN", "QE-FEB")]
)
def test_fiscal_periods_may_end_in_different_months(offsets):
    dates = np.concatenate([pd.date_range("2000", periods=10, freq=offset) for offset in offsets])
    data = simulate_data(dates, firm=np.repeat([*"abc"], 10))
    data.loc[14, ["y", "x"]] = np.nan
    assert_matches_ols(fit_lag(data, "--panel", "firm"), data.y, data.groupby("firm").x.shift())


ORDERED_MODELS = [
    ("ols", "y ~ lag(x)"),
    ("ols", "y ~ x", "--cov", "hac"),
    ("ols", "y ~ x", "--window", 9, "--last"),
    ("wls", "y ~ x", "--halflife", 5),
    ("gls", "y ~ x", "--errors", "ar1"),
]


@pytest.mark.parametrize("model", ORDERED_MODELS)
def test_newest_first_rows_need_time(model):
    data = simulate_data(WEEKDAYS)
    expected = fit_csv(*model, write_input(data, "oldest_first.csv"))
    message = run_failing(3, *model, write_input(data[::-1]))
    assert "line 3" in message and "--time t" in message
    actual = fit_csv(*model, "data.csv", "--time", "t")
    assert_allclose(actual.iloc[:, 1:], expected.iloc[:, 1:])


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Year", range(1990, 2020)),
        ("year", [f"FY{year}" for year in range(1990, 2020)]),
        ("t", WEEKDAYS.strftime("%m/%d/%Y")),
        ("t", WEEKDAYS.strftime("%Y%m%d")),
        ("t", convert_to_serials(WEEKDAYS)),
        ("t", QUARTERS),
        ("Date", WEEKDAYS.strftime("%y%m%d")),
        ("t", MONTH_STARTS.strftime("%d/%m/%Y")),
        ("t", MONTH_STARTS.strftime("%b %Y")),
    ],
)
def test_the_order_check_reads_every_spelling(name, times):
    data = simulate_data(times).rename(columns={"t": name})
    assert_matches_ols(fit_json("ols", "y ~ lag(x)", write_input(data)), data.y, data.x.shift())
    data = data[::-1]
    assert f"--time {name}" in run_failing(3, "ols", "y ~ lag(x)", write_input(data))
    actual = fit_json("ols", "y ~ lag(x)", "data.csv", "--file-order")
    assert_matches_ols(actual, data.y, data.x.shift())


def test_repeated_dates_warn_that_lags_cross_units():
    data = simulate_data(np.repeat(WEEKDAYS, 2), firm=[*"ab"] * 30)
    model = ("ols", "y ~ lag(x)", write_input(data))
    [warning] = fit_json(*model)["warnings"]
    assert "line 3" in warning and "--panel" in warning
    assert not fit_json(*model, "--file-order")["warnings"]
    actual = fit_json(*model, "--panel", "firm")
    assert not actual["warnings"]
    assert_matches_ols(actual, data.y, data.groupby("firm").x.shift())


@pytest.mark.parametrize(("unit_count", "warning_count"), [(1, 0), (2, 1)])
def test_a_year_may_repeat_once_for_each_quarter(unit_count, warning_count):
    data = simulate_data(np.repeat(range(2000, 2010), 4 * unit_count))
    data = data.rename(columns={"t": "year"}).assign(quarter=data.index // unit_count % 4 + 1)
    assert len(fit_json("ols", "y ~ lag(x)", write_input(data))["warnings"]) == warning_count


def spell_periods(start, frequency, spelling):
    periods = pd.period_range(start, periods=40, freq=frequency)
    return [spelling(each) if callable(spelling) else each.strftime(spelling) for each in periods]


@pytest.mark.parametrize(
    ("start", "frequency", "spelling"),
    [
        *(("2019-01", "M", each) for each in ("%b-%y", "%y-%b", "%b %y", "%m.%Y", "%Y:%m")),
        *(("1998-01", "M", each) for each in ("%b-%y", "%b, %Y", "%Y年%m月")),
        *(("2019-12-10", "D", each) for each in ("%A, %B %dth, %Y", "%Y-%b-%d", "%d%b%y")),
        *(("2019-12-10", "D", each) for each in ("%d%m%Y", "%m%d%Y", "%d%b%Y:16:00:00")),
        *(("2019-12-10", "D", each) for each in ("%Y年%m月%d日", "%Y%m%d 16:00", "%Y%m%d1600")),
        *(("2001Q1", "Q", each) for each in ("%Y:%q", "%Y:0%q", "%Y-%q", "%qQ%Y", "%Y.Q%q")),
        ("2020-09-07", "W", str),
        ("2020-09-07", "W", lambda week: f"{week.start_time:%G-W%V}"),
        ("2019-01", "M", lambda month: int(month.start_time.timestamp())),
        ("2019-01", "M", lambda month: 1000 * int(month.start_time.timestamp())),
    ],
)
def test_date_spellings_give_order_and_gaps(start, frequency, spelling):
    data = simulate_data(spell_periods(start, frequency, spelling))
    lagged = data.x.mask(data.index == 20).shift().drop(20)
    model = ("ols", "y ~ lag(x)", write_input(data.drop(20)[::-1]))
    assert "--time t" in run_failing(3, *model)
    if frequency == "D":  # one absent day is not a gap
        lagged = data.x.drop(20).shift()
    assert_matches_ols(fit_json(*model, "--time", "t"), data.y.drop(20), lagged)


@pytest.mark.parametrize("spelling", ["FY{0}", "{0}/{2:02}", "{0}-{2:02}", "{0}-{1}"])
def test_fiscal_years_are_counted(spelling):
    data = simulate_data([spelling.format(y, y + 1, (y + 1) % 100) for y in range(1980, 2020)])
    actual = fit_json("ols", "y ~ lag(x)", write_input(data.drop(20)[::-1]), "--time", "t")
    assert_matches_ols(actual, data.y.drop(20), data.x.mask(data.index == 20).shift().drop(20))


def test_excel_serials_may_have_a_time_of_day():
    data = simulate_data(np.asarray(convert_to_serials(WEEKDAYS)) + 0.6667)
    actual = fit_json("ols", "y ~ lag(x)", write_input(data[::-1]), "--time", "t")
    assert_matches_ols(actual, data.y, data.x.shift())


def test_a_stacked_file_without_the_dates_names_file_order():
    data = simulate_data(WEEKDAYS)
    paths = write_input(data[:15], "a.csv"), write_input(data[15:].drop(columns="t"), "b.csv")
    assert "--file-order" in run_failing(3, "ols", "y ~ lag(x)", *paths)
    actual = fit_json("ols", "y ~ lag(x)", *paths, "--file-order")
    assert_matches_ols(actual, data.y, data.x.shift())


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-01", periods=30, freq="SMS"),
        pd.date_range("1926-01-31", "2017-12-31", freq="QE").strftime("%m/%d/%y"),
        MONTH_STARTS.strftime("%d-%b-%Y").str.replace("Sep", "Sept"),
    ],
)
def test_consecutive_dates_lose_only_the_first_lag(times):
    data = simulate_data(times)
    actual = fit_json("ols", "y ~ lag(x)", write_input(data), "--time", "t")
    assert_matches_ols(actual, data.y, data.x.shift())


def test_days_of_the_month_are_not_years():
    data = simulate_data(spell_periods("2021-01-01", "D", "%b-%d"))
    run_failing(3, "ols", "y ~ lag(x)", write_input(data), "--time", "t")


@pytest.mark.parametrize(
    ("spelling", "date_format"),
    [("%d/%m/%Y 16:00", "%d/%m/%Y"), (lambda month: f"1{month.month:02}{month.year}", "%d%m%Y")],
)
def test_the_remedy_for_ambiguous_dates_works(spelling, date_format):
    data = simulate_data(spell_periods("2019-01", "M", spelling))
    data["t"] = data.t.str.replace(r"^\d\d/", "01/", regex=True)
    model = ("ols", "y ~ lag(x)", write_input(data[::-1]), "--time", "t")
    assert f"--date-format {date_format}" in run_failing(3, *model)
    assert_matches_ols(fit_json(*model, "--date-format", date_format), data.y, data.x.shift())


def test_a_four_digit_year_format_rejects_two_digits():
    path = write_input(simulate_data(WEEKDAYS.strftime("%d/%m/%y")))
    run_failing(3, "ols", "y ~ lag(x)", path, "--time", "t", "--date-format", "%d/%m/%Y")


def test_order_is_checked_within_units_for_ordered_models():
    data = simulate_data(np.tile(WEEKDAYS, 2), firm=np.repeat([*"ab"], 30))
    assert "line 32" in run_failing(3, "ols", "y ~ lag(x)", write_input(data))
    assert fit_json("ols", "y ~ lag(x)", "data.csv", "--panel", "firm")["nobs"] == 58
    assert len(fit_json_lines("ols", "y ~ lag(x)", "data.csv", "--by", "firm")) == 2
    assert fit_json("ols", "y ~ x", "data.csv", "--diagnostics")["nobs"] == 60
    assert (
        fit_json("ols", "y ~ x", "data.csv", "--cov", "hac", "--where", "firm == 'b'")["nobs"] == 30
    )


def test_panel_lags_cross_single_period_groups():
    data = simulate_data(np.tile(range(2000, 2004), 20), firm=np.repeat(range(20), 4))
    data = data.rename(columns={"t": "year"})
    model = ("ols", "y ~ lag(x)", save_shuffled(data), "--by", "year")
    assert "--time year" in run_failing(3, *model)
    options = ("--time", "year", "--panel", "firm", "--where", "year > 2000")
    lagged = data.groupby("firm").x.shift()
    for actual, year in zip(fit_json_lines(*model, *options), (2001, 2002, 2003), strict=True):
        assert_matches_ols(actual, data.y[data.year == year], lagged[data.year == year])
    rows = fit_csv(*model, *options, "--show", "rows").dropna()
    assert len(rows) == 60
    assert_allclose(rows.fitted + rows.residual, rows.y)


def test_where_picks_one_series_of_a_long_file():
    quarterly = simulate_data(MONTH_STARTS[::3], series="gdp")
    data = pd.concat([simulate_data(MONTH_STARTS, series="cpi"), quarterly])
    actual = fit_lag(data, "--where", "series == 'gdp'")
    assert_matches_ols(actual, quarterly.y, quarterly.x.shift())
    assert "repeated" in run_failing(
        3, "ols", "y ~ lag(x)", "data.csv", "--time", "t", "--where", "x < 9"
    )


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y%m%d", "%Y%m", "%b %Y", "serial"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [('>= "2020"', 18), ('<= "2020"', 24), ('== "2020"', 12), ('> "2020"', 6), ('< "202003"', 14)],
)
def test_year_or_month_literal_covers_the_whole_period(spelling, condition, expected):
    times = (
        convert_to_serials(MONTH_ENDS) if spelling == "serial" else MONTH_ENDS.strftime(spelling)
    )
    assert (
        fit_json("ols", "y ~ x", write_input(simulate_data(times)), "--where", f"t {condition}")[
            "nobs"
        ]
        == expected
    )


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%b %Y"])
def test_groups_of_dates_sort_as_dates(spelling):
    expected = list(MONTH_ENDS.strftime(spelling))
    actual = fit_csv("ols", "y ~ 1", save_shuffled(simulate_data(expected * 3)), "--by", "t")
    assert list(actual.t) == expected


@pytest.mark.parametrize(
    "times", [MONTH_ENDS, FRIDAYS, np.arange(1850, 2000, 5), 1998 + np.arange(30) / 4]
)
def test_predict_keeps_the_period_of_the_fit(times):
    data = simulate_data(times)
    run_successfully("ols", "y ~ lag(x)", write_input(data), "--time", "t", "-o", "model.json")
    assert fit_csv("predict", "model.json", write_input(data[::4])).fitted.isna().all()
    expected = smf.ols("y ~ x.shift()", data).fit().fittedvalues
    assert_allclose(fit_csv("predict", "model.json", write_input(data[4:6])).fitted[1], expected[5])


def test_predict_rejects_a_higher_frequency():
    run_successfully(
        "ols",
        "y ~ lag(x)",
        write_input(simulate_data(MONTH_ENDS)),
        "--time",
        "t",
        "-o",
        "model.json",
    )
    assert "one row for each period" in run_failing(
        3, "predict", "model.json", write_input(simulate_data(FRIDAYS))
    )


def test_predict_checks_the_order_of_new_rows():
    data = simulate_data(WEEKDAYS)
    run_successfully("ols", "y ~ lag(x)", write_input(data), "-o", "model.json")
    assert "sort the rows by t" in run_failing(3, "predict", "model.json", write_input(data[::-1]))
    assert run_cli("predict", "model.json", "data.csv", "--file-order").status == 0
