"""One table gives one result or one error, whatever its format."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import fit_json, get_statistic, run_failing, run_successfully

from regress_cli.io.subtotals import EDGE_ROWS

FORMULA = "y ~ x + g"
OPTIONS = ("--na", "99.9", "--where", 'dose <= 0.2 and day >= "2020-01-05"')


def generate_table(seed, row_count=60):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "name": [f"unit {row}" for row in range(row_count)],
            "y": random.normal(20, 5, row_count).round(2),
            "x": random.uniform(1, 9, row_count).round(random.integers(4)),
            "dose": random.choice([0.1, 0.2, 0.3], row_count),
            "g": random.choice(["east", "west", "None", "Zürich"], row_count),
            "day": pd.date_range("2020-01-01", periods=row_count),
        }
    )
    for name, value in [("y", np.nan), ("x", 99.9), ("g", None)]:
        table.loc[random.choice(row_count, 3), name] = value
    return table


def save_in_every_format(table):
    """Maps each file's name to the number of header lines in it."""
    narrow = table.astype({"x": "float32", "dose": "float32"})
    table.to_csv("data.csv", index=False)
    table.to_excel("data.xlsx", index=False)
    table.assign(day=table["day"].dt.strftime("%F")).to_json(
        "data.jsonl", orient="records", lines=True
    )
    narrow.to_parquet("data.parquet")
    narrow.to_stata("data.dta", write_index=False, version=118, convert_dates={"day": "td"})
    return {"data.csv": 1, "data.xlsx": 1, "data.jsonl": 0, "data.parquet": 0, "data.dta": 0}


def append_summaries(table, label, statistic, group_size):
    parts = []
    for _, rows in table.groupby(table.index // group_size):
        summary = rows[["y", "x"]].replace(99.9, np.nan).agg(statistic).round(3)
        parts += [rows, rows.tail(1).assign(name=label, g="east", dose=0.1, **summary)]
    return pd.concat(parts, ignore_index=True)


def assert_one_error(table, row, *options):
    causes = set()
    for file, header_lines in save_in_every_format(table).items():
        message = run_failing(3, "ols", FORMULA, file, *options)
        line, cause = re.search(r"(?:line|row) (\d+): (.*)", message).groups()
        assert int(line) == row + 1 + header_lines, message
        causes.add(cause)
    assert len(causes) == 1


@pytest.mark.parametrize("seed", range(4))
def test_one_result(seed):
    table = generate_table(seed)
    used = table.query('dose <= 0.2 and day >= "2020-01-05" and x != 99.9')
    expected = smf.ols(FORMULA, used).fit()
    results = [fit_json("ols", FORMULA, file, *OPTIONS) for file in save_in_every_format(table)]
    for result in results:
        assert result["coefficients"] == results[0]["coefficients"]
        assert result["rows"] == results[0]["rows"]
        assert result["nobs"] == expected.nobs
    estimates = dict(
        zip(results[0]["coefficients"], get_statistic(results[0], "estimate"), strict=True)
    )
    assert estimates == pytest.approx(expected.params.to_dict())


@pytest.mark.parametrize("group_size", [10, 60])
@pytest.mark.parametrize(
    ("seed", "label", "statistic"),
    [(0, "Subtotal", "sum"), (1, 'Sum, "all" units', "sum"), (2, "Average", "mean")],
)
def test_one_error_for_totals(seed, label, statistic, group_size):
    table = append_summaries(generate_table(seed), label, statistic, group_size)
    assert_one_error(table, group_size, *OPTIONS)


def test_one_error_for_similar_labels():
    table = generate_table(0)
    table.loc[17, "g"] = "EAST"
    assert_one_error(table, 17)


def test_one_error_for_a_word_among_numbers():
    table = generate_table(0)
    assert_one_error(table.assign(g=["1.5", "2", "4", *["withheld"] * 57]), 3)


def test_subtotals_are_found_far_from_both_ends():
    size = EDGE_ROWS + 10
    table = append_summaries(generate_table(0, 2 * size), "Total", "sum", size).drop(columns="day")
    table.to_parquet("data.parquet")
    table.to_stata("data.dta", version=118)
    for file in ("data.parquet", "data.dta"):
        assert f"row {size + 1}:" in run_failing(3, "ols", "y ~ x", file, "--na", "99.9")


def test_column_name_is_never_a_regex():
    table = generate_table(0).assign(**{"^x.*$": range(60)})
    table.to_csv("data.csv", index=False)
    table.to_excel("data.xlsx", index=False)
    table.drop(columns="day").to_json("data.jsonl", orient="records", lines=True)
    table.to_parquet("data.parquet")
    for file in ("data.csv", "data.xlsx", "data.jsonl", "data.parquet"):
        header, *rows = run_successfully(
            "ols", "y ~ x", file, "--show", "rows", "-f", "csv"
        ).splitlines()
        index = header.split(",").index("^x.*$")
        assert [row.split(",")[index] for row in rows] == list(map(str, range(60)))
        assert fit_json("ols", 'y ~ Q("^x.*$")', file)["nobs"] == table["y"].count()
