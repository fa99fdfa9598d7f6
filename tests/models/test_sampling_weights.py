"""Sampling weights have a mean of one over the rows of each fit."""

import numpy as np
import pytest
import statsmodels.api as sm
from reference.simulated import approx, fit_command, simulate_panel
from support import fit_csv, fit_json_lines, write_input

DATA = simulate_panel().assign(one=1.0).eval("w = w * 10.0 ** unit")
COMMAND = ("wls", "y ~ x", "data.csv", "--weights", "w", "--weight-type", "sampling")


@pytest.fixture(autouse=True)
def save_data(use_temporary_directory):
    write_input(DATA)


def compute_sigma(rows):
    return np.sqrt(sm.WLS(rows.y, rows[["one", "x"]], rows.w / rows.w.mean()).fit().scale)


@pytest.mark.parametrize("options", [(), ("--test", "x = 0")], ids=["batched", "separate"])
def test_each_group_has_its_own_mean(options):
    results = fit_json_lines(*COMMAND, "--by", "unit", "--where", "time > 0", *options)
    expected = [compute_sigma(rows) for _, rows in DATA[DATA.time > 0].groupby("unit")]
    assert [result["fit"]["sigma"] for result in results] == approx(expected)


def test_each_window_has_its_own_mean():
    table = fit_csv(*COMMAND, "--window", 30, "--min-rows", 20, "--file-order")
    expected = [compute_sigma(DATA[max(stop - 30, 0) : stop]) for stop in range(20, len(DATA) + 1)]
    assert table.sigma.values == approx(expected)


def test_sample_id_does_not_depend_on_the_sort_order():
    command = "wls 'y ~ x' --weights w --weight-type sampling"
    result = fit_command(command)
    assert result["fit"]["sigma"] == approx(compute_sigma(DATA))
    assert fit_command(f"{command} --panel unit --time z")["sample_id"] == result["sample_id"]
