"""`describe`, against pandas and statsmodels on simulated data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.stats.weightstats import DescrStatsW
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import adfuller

import regress_cli as regress
from regress_cli.inference.unit_root import compute_dickey_fuller, compute_mackinnon_p
from tests.support import SAMPLES, fit_csv, run_cli, run_failing, run_successfully, write_input

STATISTICS = ["count", "mean", "sd", "min", "p25", "median", "p75", "max"]


def simulate_frame(row_count=200):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count).round(1))
    return pd.DataFrame(
        {"g": rng.integers(0, 30, row_count), "x": x, "w": rng.integers(0, 4, row_count)}
    )


def test_grouped_statistics_match_pandas():
    frame = simulate_frame()
    table = fit_csv("describe", write_input(frame), "--by", "g", "--columns", "x", "--where", "w>1")
    groups = frame.query("w > 1").groupby("g").x
    np.testing.assert_allclose(table[STATISTICS], groups.describe(), atol=1e-14)
    assert table.distinct.tolist() == groups.nunique().tolist()
    assert (table["count"] + table.missing).tolist() == groups.size().tolist()


def test_frequency_weights_equal_repeated_rows():
    frame = simulate_frame()
    table = regress.describe(frame, columns="x", by="g", weights="w", weight_type="frequency")
    expected = frame.loc[frame.index.repeat(frame.w)].groupby("g").x.describe()
    np.testing.assert_allclose(table[STATISTICS], expected, atol=1e-14)


def test_other_weights_are_scaled_to_the_row_count():
    frame = simulate_frame().dropna().query("w > 0")
    [row] = regress.describe(frame, columns="x", weights="w / 7").itertuples()
    expected = DescrStatsW(frame.x, frame.w / frame.w.mean(), ddof=1)
    assert (row.mean, row.sd) == pytest.approx((expected.mean, expected.std))


@pytest.mark.parametrize(("row_count", "regression"), [(8, "c"), (25, "c"), (300, "c"), (60, "n")])
def test_dickey_fuller_matches_statsmodels(row_count, regression):
    values = np.convolve(np.random.default_rng(1).normal(size=row_count), [1, 0.8], "same").cumsum()
    test = compute_dickey_fuller(values, np.arange(row_count), regression == "c")
    statistic, _, lag_count, *_ = adfuller(values, regression=regression, result_object=False)
    assert (test.statistic, test.lag_count) == pytest.approx((statistic, lag_count))


@pytest.mark.parametrize("variable_count", range(1, 7))
def test_p_values_match_statsmodels(variable_count):
    for statistic in np.linspace(-30, 3, 67):
        expected = mackinnonp(statistic, N=variable_count)
        assert compute_mackinnon_p(statistic, variable_count) == pytest.approx(expected)


def test_each_unit_is_tested_in_time_order():
    walks = np.random.default_rng(2).normal(size=(2, 60)).cumsum(axis=1)
    frame = pd.DataFrame({"unit": np.repeat([1, 2], 60), "t": [*range(60)] * 2, "y": walks.ravel()})
    frame = frame.assign(trend=2 * frame.t).sample(frac=1, random_state=0)
    table = regress.describe(frame, time="t", panel="unit", by="unit").set_index("column")
    expected = [adfuller(walk, result_object=False)[:2] for walk in walks]
    np.testing.assert_allclose(table.loc["y", ["adf", "adf_p_value"]], expected)
    assert table.loc[["t", "trend"], "adf"].isna().all()
    assert regress.describe(frame, time="t", panel="unit").adf.isna().all()


def test_invalid_columns_are_reported():
    path = write_input("x,y,y,g\n1,1,5,North\n2,2,6,north\noops,3,7,South\n4,4,8,\n")
    table = fit_csv("describe", path)
    assert table.column.tolist() == ["x", "y", "y_2", "g"]
    assert table.type.tolist() == ["mixed", "number", "number", "text"]
    assert table["count"].tolist() == [4, 4, 4, 3]
    text = " ".join(run_successfully("describe", path).split())
    assert all(part in text for part in ("line 4", "'oops'", "'north'", "is repeated"))
    assert "'oops'" in run_cli("describe", path, "-f", "json").err
    assert "'oops'" in run_failing(3, "describe", path, "--where", "x > 1")
    run_failing(3, "describe", path, "--strict")


def test_nested_column_is_reported():
    table = regress.describe(pl.DataFrame({"items": [[1], None, [2, 3]], "x": [1, 2, 6]}))
    assert table["count"].tolist() == [2, 3]
    assert "'items'" in table.attrs["warnings"][0]


def test_text_fits_the_page_and_shows_dates():
    text = run_successfully("describe", SAMPLES / "fund.csv", "--time", "date")
    assert max(map(len, text.splitlines())) <= 80
    assert "2021-01-04 to " in text
    assert text.isascii()


def test_totals_row_is_a_warning():
    path = write_input("name,x,y\na,1,10\nb,2,30\nc,4,70\nTotal,7,110\n")
    process = run_cli("describe", path)
    assert process.status == 0
    assert "line 5: this row sums up the others" in process.err
    assert run_cli("describe", path, "--where", "name != 'Total'").err == ""
