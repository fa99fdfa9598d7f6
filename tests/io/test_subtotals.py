"""Rows inside a table that are not observations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import (
    SAMPLES,
    fit_json,
    fit_json_lines,
    get_statistic,
    read_sample,
    run_failing,
    write_input,
)

from regress_cli.io.subtotals import split_candidate_lines

FORMULA = "invest ~ value + capital"


def add_subtotals(label, first=False):
    parts = []
    for _, rows in read_sample("grunfeld").groupby("firm", sort=False):
        total = rows[["invest", "value", "capital"]].sum().to_frame().T.assign(firm=label)
        parts += [total, rows] if first else [rows, total]
    return write_input(pd.concat(parts))


@pytest.mark.parametrize("label", ["Total", "SUBTOTAL", "Total for the firm"])
@pytest.mark.parametrize(("first", "line"), [(False, 22), (True, 2)])
def test_subtotals_are_rejected_unless_filtered(label, first, line):
    file = add_subtotals(label, first)
    assert f"line {line}: " in run_failing(3, "ols", FORMULA, file)
    result = fit_json("ols", FORMULA, file, "--where", f'firm != "{label}"')
    expected = smf.ols(FORMULA, read_sample("grunfeld")).fit().params
    assert get_statistic(result, "estimate") == pytest.approx(expected.to_numpy())


def test_totals_may_be_a_group_of_their_own():
    results = fit_json_lines("ols", FORMULA, add_subtotals("Total"), "--by", "firm")
    assert {r["group"]["firm"]: r["nobs"] for r in results}["Total"] == 11


def test_firm_called_total_is_a_firm():
    data = read_sample("grunfeld").replace({"IBM": "Total"}).sort_values("year", kind="stable")
    assert fit_json("ols", FORMULA, write_input(data))["nobs"] == 220


def count_rows(data, *options, formula="y ~ x"):
    return fit_json("ols", formula, write_input(data), *options)["nobs"]


def test_keep_totals_disables_the_check():
    assert fit_json("ols", FORMULA, add_subtotals("Total"), "--keep-totals")["nobs"] == 231


def test_each_subtotal_may_have_its_own_label_and_a_grand_total_may_follow():
    rows = []
    for index, region in enumerate(["North", "South", "East"]):
        rows += [
            ("a", 3 + index, 2),
            ("b", 4, 5 + index),
            (f"{region} total", 7 + index, 7 + index),
        ]
    data = pd.DataFrame([*rows, ("All", 24, 24)], columns=["name", "y", "x"])
    assert "line 4" in run_failing(3, "ols", "y ~ x", write_input(data))
    assert "line 11" in run_failing(
        3, "ols", "y ~ x", write_input(data), "--where", "y < 7 or y > 9"
    )
    assert count_rows(data, "--where", "y < 7") == 6


def test_total_of_rounded_rows():
    exact = np.random.default_rng(1).uniform(1, 9, (40, 2)).round(0) + 0.04
    data = pd.DataFrame(np.vstack([exact, exact.sum(axis=0)]).round(1), columns=["y", "x"])
    assert "line 42" in run_failing(3, "ols", "y ~ x", write_input(data))


def test_label_on_every_row_does_not_hide_a_total():
    data = pd.read_csv(add_subtotals("Subtotal")).assign(series="Investment, total")
    assert "line 22" in run_failing(3, "ols", FORMULA, write_input(data))


def test_one_summed_column_confirms_a_label_but_is_not_enough_without_it():
    data = {"name": list("abcde"), "y": [11.5, 20.25, 9, 30, 70.75], "x": [3, 1, 4, 2, 2.2]}
    assert count_rows(data) == 5
    assert "line 6" in run_failing(
        3, "ols", "y ~ x", write_input(data | {"name": [*"abcd", "Sum"]})
    )


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("length", [6, 16, 40])
def test_doubling_series_is_not_a_total(length, step):
    sizes = 2 ** np.arange(length)[::step]
    assert count_rows({"x": sizes, "y": 8 * sizes + 1}, formula="log(y) ~ log(x)") == length


@pytest.mark.parametrize("firm_count", [3, 5, 6])
@pytest.mark.parametrize("year_count", [1, 30])
def test_firm_called_total_may_have_rank_3(firm_count, year_count):
    firms = ["Alfa", "Beta", "Total", "Delta", "Eta", "Zeta"][:firm_count]
    data = pd.DataFrame(
        [(firm, rank, year) for year in range(year_count) for rank, firm in enumerate(firms, 1)],
        columns=["firm", "x", "year"],
    )
    data["y"] = np.random.default_rng(2).uniform(4, 9, len(data)).round(1)
    assert count_rows(data, formula="y ~ x + year") == len(data)


def test_titles_that_contain_total_or_mean_are_not_totals():
    random = np.random.default_rng(3)
    titles = [f"{random.choice(['All', 'Mean', 'Total', *'abcdefg'])} {row}" for row in range(3000)]
    data = {"title": titles, "y": random.integers(1, 100, 3000), "x": random.integers(1, 9, 3000)}
    assert count_rows(data) == 3000


def test_second_table_may_be_headed_by_years():
    text = (SAMPLES / "grunfeld.csv").read_text() + "\n2019,2020\n3,4\n"
    assert "line 223: a second table" in run_failing(3, "ols", "invest ~ value", write_input(text))


def test_rows_of_years_below_a_blank_line_stay_rows():
    text = "y,x\n2001,2002\n1990,1995\n2004,2003\n\n2010,2011\n1999,2005\n"
    assert fit_json("ols", "y ~ x", write_input(text))["nobs"] == 5


@pytest.mark.parametrize("suffix", [b"", "é".encode(), b"\xff"])
@pytest.mark.parametrize("change_case", [str.lower, str.upper, str.title])
def test_the_block_filter_passes_every_total_label(change_case, suffix):
    labels = "total totals totale subtotal grandtotal totaal sum sums suma summa summe somme "
    labels += "gesamt insgesamt mean means average averages avg all overall"
    for label in labels.split():
        text = b"1,2\n" + change_case(label).encode() + suffix + b",3\n"
        assert split_candidate_lines(text).is_not_null().to_list() == [False, True, False]


def test_subtotals_are_found_after_sorting():
    values = np.random.default_rng(4).uniform(10, 90, (2, 2, 8)).round(2)
    y, x = np.concatenate((values, values.sum(axis=1, keepdims=True)), axis=1).reshape(2, -1)
    path = write_input({"sex": np.repeat(["F", "M", "Total"], 8), "y": y, "x": x})
    assert "line 18" in run_failing(3, "ols", "y ~ x", path)
    assert fit_json("ols", "y ~ x", path, "--where", 'sex != "Total"')["nobs"] == 16


def test_a_firm_called_total_may_share_its_years_with_another():
    y = np.random.default_rng(4).normal(size=20)
    path = write_input(
        {"firm": np.repeat(["BP", "Total"], 10), "y": y, "year": [*range(2000, 2010)] * 2}
    )
    assert fit_json("ols", "y ~ year", path)["nobs"] == 20


def test_the_error_counts_other_statistics_below_a_mean():
    data = read_sample("engel")[["foodexp", "income"]]
    table = pd.concat([data, data.agg(["mean", "median", "std"])]).reset_index(names="name")
    assert "the last 2 rows" in run_failing(3, "ols", "foodexp ~ income", write_input(table))
