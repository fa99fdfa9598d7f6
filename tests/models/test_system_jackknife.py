"""The jackknife of a system equals refitting it without each group, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support import fit_json, fit_json_lines, get_statistic, run_failing, write_input

FORMULAS = ("y0 ~ x0", "y1 ~ x1 + x3", "y2 ~ x2")
INSTRUMENTED = ("y0 ~ x0 + [y1 ~ x1]", *FORMULAS[1:])
WIDE = tuple(f"y{index} ~ x{index}" for index in range(4))


def simulate_system(row_count, cluster_count=6):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4, row_count))
    y = (x + noise + rng.normal(size=row_count)) * [[1], [3], [10], [1]]
    data = pd.DataFrame(np.vstack([x, y]).T, columns=[f"{c}{i}" for c in "xy" for i in range(4)])
    return data.assign(shop=np.arange(row_count) % cluster_count)


def stack_statistic(result, name):
    return np.concatenate([get_statistic(each, name) for each in result["equations"].values()])


def compute_refit_errors(result, arguments, data, codes):
    count = codes.max() + 1
    copies = pd.concat([data[codes != code].assign(omitted=code) for code in range(count)])
    refits = fit_json_lines(
        "sur", *arguments, write_input(copies), "--by", "omitted", "--cov", "classical"
    )
    estimates = np.array([stack_statistic(refit, "estimate") for refit in refits])
    shifts = estimates - stack_statistic(result, "estimate")
    return np.sqrt((count - 1) / count * np.square(shifts).sum(axis=0))


@pytest.mark.parametrize("formulas", [FORMULAS, INSTRUMENTED])
@pytest.mark.parametrize(
    "options", [(), ("--iterate",), ("--small",), ("--restrict", "[y0]x0 = [y1]x1, [y2]x2 = 9")]
)
def test_few_clusters_default_to_the_jackknife(formulas, options):
    data = simulate_system(125)
    result = fit_json("sur", *formulas, *options, write_input(data), "--cluster", "shop")
    expected = compute_refit_errors(result, (*formulas, *options), data, data.shop)
    assert stack_statistic(result, "std_error") == approx(expected, rel=1e-5)
    assert (result["covariance"]["type"], result["covariance"]["df"]) == ("cr3", 5)
    assert any("--cov cr1" in note for note in result["notes"])


@pytest.mark.parametrize(("row_count", "options"), [(14, ()), (130, ("--cov", "jackknife"))])
def test_row_jackknife_has_at_most_100_groups(row_count, options):
    data = simulate_system(row_count)
    result = fit_json("sur", *WIDE, write_input(data), *options)
    expected = compute_refit_errors(result, WIDE, data, np.arange(row_count) % 100)
    assert stack_statistic(result, "std_error") == approx(expected)
    assert result["covariance"]["type"] == "jackknife"


@pytest.mark.parametrize(
    ("row_count", "arguments", "expected"),
    [
        (15, WIDE, "classical"),
        (14, ("y0, y1, y2, y3 ~ x0",), "classical"),
        (14, (*WIDE, "--stacked"), "classical"),
        (14, (*WIDE, "--cov", "classical"), "classical"),
        (600, (*WIDE, "--cluster", "shop"), "cluster"),
        (600, (*WIDE, "--cluster", "shop", "--cov", "cr3"), "cr3"),
    ],
)
def test_covariance_choice(row_count, arguments, expected):
    file = write_input(simulate_system(row_count, cluster_count=60))
    assert fit_json("sur", *arguments, file)["covariance"]["type"] == expected


@pytest.mark.parametrize("cluster_count", [6, 60])
def test_a_dummy_for_one_cluster_has_no_standard_error(cluster_count):
    data = simulate_system(600, cluster_count)
    file = write_input(data.assign(treated=1 * (data.shop == 0)))
    result = fit_json("sur", "y0 ~ x0 + treated", "y1 ~ x1", file, "--cluster", "shop")
    assert np.flatnonzero(np.isnan(stack_statistic(result, "std_error"))).tolist() == [2]


def test_a_singular_refit_gives_no_standard_errors():
    result = fit_json("sur", *WIDE, write_input(simulate_system(5)))
    assert np.isnan(stack_statistic(result, "std_error")).all()
    assert any("--cov classical" in warning for warning in result["warnings"])


def test_hac_bandwidth_sets_the_degrees_of_freedom():
    arguments = (write_input(simulate_system(100)), "--cov", "hac")
    assert fit_json("sur", *WIDE, *arguments)["covariance"]["df"] == approx(1.5 * 100 / 13)


def test_single_equation_jackknife_equals_refitting():
    data = simulate_system(20)
    result = fit_json("ols", "y0 ~ x0", file := write_input(data), "--cov", "jackknife")
    refits = [np.polyfit(data.x0.drop(row), data.y0.drop(row), 1)[::-1] for row in range(20)]
    shifts = refits - get_statistic(result, "estimate")
    assert get_statistic(result, "std_error") == approx(np.sqrt(0.95 * (shifts**2).sum(axis=0)))
    assert "hc1" in run_failing(2, "iv", "y0 ~ [y1 ~ x1]", file, "--cov", "jackknife")
