"""--where, and the counts of the rows that a model drops."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit_json, get_statistic, run_cli, run_failing, write_input

DAYS = pd.date_range("2010-12-10", periods=60)


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"yxz"])
    frame = frame.assign(g=["north", "east", "it's"] * 20, k=[1, 2, 10, 20] * 15, flag=frame.x > 0)
    frame["id"] = 2**60 + frame.index % 2
    frame["day"], frame["us"] = DAYS, DAYS.strftime("%m/%d/%Y")
    frame["packed"], frame["month"] = DAYS.strftime("%Y%m%d"), DAYS.strftime("%Y-%m")
    frame["tokyo"] = DAYS.strftime("%Y-%m-%d 08:00:00+09:00")
    frame.loc[:4, "z"], frame.loc[5:9, "g"] = np.nan, None
    write_input(frame)
    return frame


@pytest.mark.parametrize(
    ("condition", "pandas_query"),
    [
        ("x > 0 & k < 10", "x > 0 and k < 10"),
        ("x > 0 || k == 1 && y < 0", "x > 0 or (k == 1 and y < 0)"),
        ("-1 < x <= 1", "-1 < x <= 1"),
        ("abs(x) < k / 10", "abs(x) < k / 10"),
        ("z > 0", "z > 0"),
        ("not z > 0", "z <= 0"),
        ("z != 0", "z == z"),
        ("z > 0 or k > 1", "z > 0 or k > 1"),
        ("isna(z) or isna(g)", "index < 10"),
        ("g == 'north'", "g == 'north'"),
        ("“north” != g", "g != 'north' and g == g"),
        ('g in ["it\'s", "east"]', "g != 'north' and g == g"),
        ("g < 'f'", "g == 'east'"),
        ("k not in (1, 20)", "k == 2 or k == 10"),
        ("k == '10'", "k == 10"),
        ("k > '2'", "k > 2"),
        ("flag", "flag"),
        ("!flag", "~flag"),
        ("flag == true", "flag"),
        (f"id == {2**60 + 1}", "index % 2 == 1"),
        (f"id in [{2**60 + 1}, 7]", "index % 2 == 1"),
        ('day >= "2011-01-01"', "index >= 22"),
        ('day != "2011-1-1"', "index != 22"),
        ("day >= 20110101", "index >= 22"),
        ("day >= 2011", "index >= 22"),
        ('"2011-01-01" <= us < "2011-02-01"', "22 <= index < 53"),
        ('packed >= "2011-01-01"', "index >= 22"),
        ("packed >= 20110101", "index >= 22"),
        ('month >= "2011-01"', "index >= 22"),
        ('month < "2011Q1"', "index < 22"),
        ('day <= "2011-01"', "index < 53"),
        ('day == "2010Q4"', "index < 22"),
        ('tokyo >= "2011-01-01"', "index >= 22"),
        ('tokyo <= "2011-01-01"', "index <= 22"),
        ('tokyo > "2011-01-01 07:30"', "index >= 22"),
        ('tokyo > "2011-01-01T00:00:00Z"', "index > 22"),
        ("day > month", "index != 22 and index != 53"),
        ("us == day and x > 0", "x > 0"),
        ("lag(x) > 0", "x.shift() > 0"),
    ],
)
def test_where_matches_pandas_query(data, condition, pandas_query):
    kept = data.query(pandas_query, engine="python")
    result = fit_json("ols", "y ~ x", "data.csv", "--where", condition)
    assert result["rows"] == {"read": 60, "used": len(kept), "dropped": {"where": 60 - len(kept)}}
    assert_allclose(get_statistic(result, "estimate"), smf.ols("y ~ x", kept).fit().params)


@pytest.mark.parametrize(
    ("status", "condition", "remedy"),
    [
        (2, "day >= 2011-01-01", '"2011-01-01"'),
        (2, "day >= 11", "write dates as"),
        (2, "day >= 1/15/2011", "quotes"),
        (2, "packed >= 2011/01/15", "quotes"),
        (2, 'us >= "01/02/2011"', "year first"),
        (2, "k = 1", "=="),
        (2, "k + 1", "condition"),
        (3, "g + 1 > 0", "holds text"),
        (4, "k > 100", "--where"),
    ],
)
def test_invalid_conditions_are_rejected(data, status, condition, remedy):
    assert remedy in run_failing(status, "ols", "y ~ x", "data.csv", "--where", condition)


def test_unmatched_label_gives_a_warning(data):
    result = run_cli("ols", "y ~ x", "data.csv", "--where", "g != 'North'")
    assert result.status == 0 and "did you mean 'north'" in result.err


def test_each_dropped_row_counts_under_its_first_cause(data):
    data = data.assign(p=np.exp(data.x), w=1.0, firm=data.index // 10)
    data.loc[10:11, "y"] = np.inf
    data.loc[11:14, "p"] = [-1, -1, 0, -2]
    data.loc[14:18, "w"] = 0
    data.loc[20, "firm"] = 99
    options = ("--weights", "w", "--cluster", "g", "--where", "day < '2011-02-01'")
    result = fit_json("wls", "y ~ z + log(p) | firm", write_input(data), *options)
    dropped = {"where": 7, "missing": 10, "infinite": 2, "undefined": 3, "zero_weight": 4}
    assert result["rows"] == {"read": 60, "used": 32, "dropped": dropped | {"singleton": 2}}
    assert any("3 rows" in warning and "log(p)" in warning for warning in result["warnings"])


def test_levels_and_means_use_the_filtered_rows(data):
    data.loc[data.k == 1, "y"] = np.nan
    expected = smf.ols("y ~ C(k) + center(x)", data.dropna(subset="y")).fit().params
    result = fit_json("ols", "y ~ C(k) + center(x)", write_input(data))
    assert list(result["coefficients"]) == list(expected.index)
    assert_allclose(get_statistic(result, "estimate"), expected)


def test_isna_keeps_rows_with_missing_values(data):
    result = fit_json("ols", "y ~ isna(z) + where(isna(z), 0, z)", "data.csv")
    expected = smf.ols("y ~ z.isna() + z.fillna(0)", data).fit()
    assert result["nobs"] == 60
    assert_allclose(get_statistic(result, "estimate"), expected.params)
