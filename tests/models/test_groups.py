"""--by: one fit for each group, whichever way the groups are computed."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit_json_lines, get_statistic, run_cli, run_failing, write_input

STATISTICS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def simulate_groups(groups):
    rng, row_count = np.random.default_rng(4), len(groups)
    data = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=[*"yxz"])
    data = data.assign(g=groups, w=rng.uniform(0.5, 2, row_count), n=rng.integers(0, 4, row_count))
    return data.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "labels", [[-3, 2, 10, 100], [0.5, 2.25, 10.5], ["A", "b", "c d"], [2**60, 2**60 + 1]]
)
def test_groups_are_sorted(labels):
    data = simulate_groups(labels * 12)
    results = fit_json_lines("ols", "y ~ x", write_input(data), "--by", "g")
    assert [result["group"] for result in results] == [{"g": str(label)} for label in labels]
    for result, label in zip(results, labels, strict=True):
        assert_allclose(
            get_statistic(result, "estimate"), smf.ols("y ~ x", data[data.g == label]).fit().params
        )


def test_each_group_has_its_own_levels_and_center():
    data = simulate_groups([1, 2] * 40).assign(h=[*"ab"] * 40)
    data["n"] += data.g
    results = fit_json_lines("ols", "y ~ C(n) + center(x)", write_input(data), "--by", "h,g")
    for result, (_, rows) in zip(results, data.groupby(["h", "g"]), strict=True):
        expected = smf.ols("y ~ C(n) + center(x)", rows).fit().params
        assert list(result["coefficients"]) == list(expected.index)
        assert_allclose(get_statistic(result, "estimate"), expected)


@pytest.mark.parametrize(
    "term", ["x", "standardize(x)", "bs(x, 4)", "cr(x, 4)", "bs(x, knots=[0])"]
)
def test_a_failed_group_does_not_stop_the_others(term):
    data = simulate_groups(["first"] * 30 + ["one_row"] + ["other"] * 30)
    process = run_cli("ols", f"y ~ {term}", write_input(data), "--by", "g", "-f", "json")
    assert process.status == 5 and "one_row" in process.err
    has_error = ["error" in json.loads(line) for line in process.out.splitlines()]
    assert has_error == [False, True, False]


def test_all_groups_failing_is_an_error():
    assert "all 5 fits" in run_failing(
        4, "ols", "y ~ x", write_input(simulate_groups(range(5))), "--by", "g"
    )


@pytest.mark.parametrize(
    "model",
    [
        ("ols", "y ~ x + z"),
        ("ols", "y ~ 0 + x + z", "--cov", "hc1", "--alpha", 0.2),
        ("ols", "y ~ 1", "--where", "g != 'plain'"),
        ("ols", "y, w ~ x * z", "--cov", "hc3"),
        ("ols", "y ~ lag(x) + log(z + 1.5)", "--cov", "hc2"),
        ("wls", "y ~ x + z", "--weights", "w"),
        ("wls", "y ~ x + z", "--weights", "n", "--weight-type", "sampling"),
        ("wls", "y ~ x + z", "--weights", "n", "--weight-type", "frequency"),
        ("wls", "y ~ x + z", "--weights", "n", "--weight-type", "frequency", "--cov", "hc3"),
        ("wls", "y ~ x + z", "--decay", 0.9, "--weights", "w"),
        ("wls", "y ~ x + z", "--decay", 0.9, "--cov", "hc1"),
    ],
    ids=str,
)
def test_batched_csv_matches_per_group_json(model):
    kinds = [
        "plain",
        "collinear",
        "exact",
        "constant",
        "missing",
        "offset",
        "leverage",
        "huge",
        "tiny",
    ]
    data = simulate_groups(kinds * 25 + ["three"] * 3 + ["four"] * 4)
    for kind, name, values in (
        ("collinear", "z", 2 * data.x),
        ("exact", "y", data.x - data.z),
        ("constant", "y", 3.0),
        ("missing", "y", np.nan),
        ("offset", "x", data.x + 1e9),
        ("leverage", "z", (data.index == 6) * 1.0),
        ("huge", "y", data.y * 1e152),
        ("tiny", "y", data.y * 1e-158),
    ):
        data[name] = data[name].mask(data.g == kind, values)
    as_csv, as_json = (
        run_cli(*model, write_input(data), "--by", "g", "-f", output_format)
        for output_format in ("csv", "json")
    )
    assert as_csv.status == as_json.status == 5
    errors = [{*re.findall("error: .*", process.err)} for process in (as_csv, as_json)]
    assert errors[0] == errors[1]
    expected = pd.DataFrame(
        {"g": result["group"]["g"], "term": term, **statistics}
        for result in map(json.loads, as_json.out.splitlines())
        for term, statistics in result.get("coefficients", {}).items()
    )
    actual = pd.read_csv(io.StringIO(as_csv.out))
    assert actual[["g", "term"]].equals(expected[["g", "term"]])
    assert_allclose(actual[STATISTICS], expected[STATISTICS].astype(float), rtol=1e-7)
