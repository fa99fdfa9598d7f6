"""The file of `gls --sigma`."""

import numpy as np
import pytest
from support import fit_json, get_statistic, run_failing, write_input

from regress_cli import limits

Y, X = np.array([1.5, 4, 6.25, 2, 3, 5.5]), np.arange(6.0)
SIGMA = 0.5 ** np.abs(np.subtract.outer(X, X))


def build_command(sigma):
    return "gls", "y ~ x", write_input({"y": Y, "x": X}), "--sigma", sigma


def format_matrix(matrix, delimiter=",", mark="."):
    return "".join(delimiter.join(str(v).replace(".", mark) for v in row) + "\n" for row in matrix)


@pytest.mark.parametrize("marks", [(",", "."), (";", ","), ("\t", "."), (" ", "."), None])
def test_every_format_gives_the_gls_estimate(marks):
    np.save("sigma.npy", SIGMA)
    name = (
        write_input("\ufeff" + format_matrix(SIGMA, *marks), "sigma.csv") if marks else "sigma.npy"
    )
    design = np.column_stack([np.ones(6), X])
    weighted = np.linalg.solve(SIGMA, design).T
    expected = np.linalg.solve(weighted @ design, weighted @ Y)
    np.testing.assert_allclose(get_statistic(fit_json(*build_command(name)), "estimate"), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("a,b,c,d,e,f\n" + format_matrix(SIGMA), "no header"),
        (format_matrix(SIGMA[:5, :5]), "5 by 5 values, but the data have 6 rows"),
        (format_matrix(np.triu(SIGMA)), "not symmetric"),
    ],
)
def test_errors(text, cause):
    assert cause in run_failing(3, *build_command(write_input(text, "sigma.csv")))


def test_size_limit_does_not_apply_to_variances(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SIGMA_ROWS", 5)
    np.save("sigma.npy", SIGMA)
    for name in ("sigma.npy", write_input(format_matrix(SIGMA), "sigma.csv")):
        assert "limited to 5 rows" in run_failing(3, *build_command(name))
    estimates = get_statistic(
        fit_json(*build_command(write_input("1\n2\n3\n4\n5\n6\n", "sigma.csv"))), "estimate"
    )
    np.testing.assert_allclose(estimates, np.polyfit(X, Y, 1, w=(X + 1) ** -0.5)[::-1])
