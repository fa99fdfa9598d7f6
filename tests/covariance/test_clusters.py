"""Cluster covariances against their definitions, computed with n by n matrices or by refitting."""

import itertools

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.support import (
    fit_csv,
    fit_json,
    get_statistic,
    run_failing,
    run_successfully,
    write_input,
)


def simulate_panel(seed, cluster_count=8, period_count=6):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(cluster_count * period_count), period_count)
    x, z, q1, q2, noise = rng.normal(size=(5, len(g))) + rng.normal(size=(5, cluster_count))[:, g]
    data = pd.DataFrame({"g": g, "t": t, "x": x, "z": z, "q1": q1, "q2": q2})
    data = data.assign(
        w=1e4 * rng.uniform(1, 9, len(g)), p=q1 + q2 + noise + rng.normal(size=len(g))
    )
    return data.assign(y=0.3 * x + noise).sample(frac=0.9, random_state=seed)


def compute_cr2(data, formula, weights, contrasts):
    """The contrasts' covariance and Hotelling's df. Pustejovsky and Tipton (2018), (5) and (13)."""
    y, design = (np.asarray(each) for each in patsy.dmatrices(formula, data))
    solver = np.linalg.solve(design.T * weights @ design, design.T * weights)
    annihilator, vectors = np.eye(len(y)) - design @ solver, []
    for rows in data.groupby("g").indices.values():
        values, rotation = np.linalg.eigh(annihilator[rows] @ annihilator[rows].T)
        root = rotation * np.where(values > 1e-9, values, np.inf) ** -0.5 @ rotation.T
        vectors.append(solver[contrasts][:, rows] @ root @ annihilator[rows])
    vectors = np.array(vectors)
    scores = vectors @ y[:, 0]
    vectors = np.linalg.inv(np.linalg.cholesky((vectors @ vectors.mT).sum(axis=0))) @ vectors
    pairs = np.einsum("gsn,htn->ghst", vectors, vectors)
    total = (pairs * pairs.mT).sum() + np.square(np.einsum("ghss->gh", pairs)).sum()
    return scores.T @ scores, len(contrasts) * (len(contrasts) + 1) / total


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("effects", ["", "g", "t", "g + t"])
def test_cr2_matches_its_definition(seed, is_weighted, effects):
    data = simulate_panel(seed, cluster_count=8 + 7 * seed)
    command = ["wls", "--weights", "w"] if is_weighted else ["ols"]
    formula = "y ~ x + z" + f" | {effects}" * bool(effects)
    options = ["--cluster", "g", "--cov", "cr2", "--test", "x = 0, z = 0"]
    actual = fit_json(*command, formula, write_input(data), *options)
    dummies = "y ~ x + z" + "".join(f" + C({name})" for name in effects.replace("+", "").split())
    weights = data.w.to_numpy() if is_weighted else 1
    _, df = compute_cr2(data, dummies, weights, [-2])
    covariance, joint_df = compute_cr2(data, dummies, weights, [-2, -1])
    x, estimates = actual["coefficients"]["x"], get_statistic(actual, "estimate")[-2:]
    assert_allclose([x["std_error"] ** 2, x["df"]], [covariance[0, 0], df], rtol=1e-7)
    assert x["p_value"] == pytest.approx(2 * stats.t.sf(abs(x["statistic"]), df))
    statistic = estimates @ np.linalg.solve(covariance, estimates) * (joint_df - 1) / (2 * joint_df)
    expected = stats.f.sf(statistic, 2, joint_df - 1)
    assert_allclose([actual["tests"][0]["p_value"], actual["fit"]["f_p_value"]], expected, 1e-6)


def test_cr2_with_frequency_weights_is_that_of_the_expanded_file():
    data = simulate_panel(0).assign(n=lambda data: (data.w // 2e4 + 1).astype(int))
    options = ["y ~ x | t", "--cluster", "g"]
    actual = fit_json(
        "wls", *options, write_input(data), "--weights", "n", "--weight-type", "frequency"
    )
    expanded = data.loc[data.index.repeat(data.n)].reset_index(drop=True)
    covariance, df = compute_cr2(expanded, "y ~ x + C(t)", 1, [-1])
    assert_allclose(get_statistic(actual, "std_error") ** 2, covariance[0])
    assert_allclose(get_statistic(actual, "df"), df)


@pytest.mark.parametrize("effects", ["", " | g", " | t"])
def test_the_default_for_iv_with_few_clusters_is_the_jackknife(effects):
    data = simulate_panel(1)

    def estimate_slope(rows):
        dummies = effects and f" + C({effects[-1]})"
        regressors = np.asarray(patsy.dmatrix(f"x + p{dummies}", rows))
        instruments = np.asarray(patsy.dmatrix(f"x + q1 + q2{dummies}", rows))
        fitted = instruments @ np.linalg.lstsq(instruments, regressors)[0]
        return np.linalg.lstsq(fitted, rows.y)[0][-1]

    shifts = np.array([estimate_slope(data[data.g != g]) for g in range(8)]) - estimate_slope(data)
    actual = fit_json("iv", f"y ~ x + [p ~ q1 + q2]{effects}", write_input(data), "--cluster", "g")
    assert actual["covariance"]["type"] == "cr3"
    assert actual["coefficients"]["p"]["std_error"] ** 2 == pytest.approx(7 / 8 * shifts @ shifts)


@pytest.mark.parametrize("seed", range(12))
def test_the_default_changes_at_ten_effective_clusters(seed):
    data = simulate_panel(seed, cluster_count=12 + seed)
    design = np.column_stack([np.ones(len(data)), data.x])
    shares = pd.DataFrame(np.square(np.linalg.pinv(design)).T).groupby(data.g.to_numpy()).sum()
    count = (shares.sum() ** 2 / (shares**2).sum()).min()
    actual = fit_json("ols", "y ~ x", write_input(data), "--cluster", "g")
    assert actual["covariance"]["type"] == ("cr2" if count < 10 else "cluster")


@pytest.mark.parametrize("treated", ["g == 0", "g != 0"])
def test_a_coefficient_that_rests_on_one_cluster_has_no_error_by_default(treated):
    data = simulate_panel(2, cluster_count=80)
    data["d"] = 1 * data.eval(f"{treated} and t > 2")
    arguments = ["ols", "y ~ x + d | g + t", write_input(data), "--cluster", "g"]
    actual, conventional = fit_json(*arguments), fit_json(*arguments, "--cov", "cr1")
    assert actual["coefficients"]["d"]["std_error"] is None
    assert actual["coefficients"]["x"] == conventional["coefficients"]["x"]
    assert conventional["coefficients"]["d"]["std_error"] > 0


@pytest.mark.parametrize(
    ("effects", "options"),
    [
        ("", "--cluster t"),
        ("", "--cluster t --cov cr1"),
        (" | g", "--cluster t"),
        ("", "--cov dk --time t --panel g"),
        (" | g", "--cov dk --time t --panel g --lags 2"),
    ],
)
def test_period_dummies_whose_scores_cancel_have_no_errors(effects, options):
    path = write_input(simulate_panel(3, 20, 15).eval("z = z + 2000"))
    actual = fit_json("ols", f"y ~ C(t) + x + z{effects}", path, *options.split())
    known = [name for name, each in actual["coefficients"].items() if each["std_error"]]
    assert known == ["x", "z"]


def test_a_combination_clusters_by_its_cells():
    data = simulate_panel(4, 30).assign(late=lambda data: data.t > 2)
    path = write_input(data.assign(cell=2 * data.g + data.late))
    actual = fit_json("ols", "y ~ x", path, "--cluster", "g:late")
    assert actual["covariance"]["clusters"] == {"g:late": 60}
    assert (
        actual["coefficients"]
        == fit_json("ols", "y ~ x", path, "--cluster", "cell")["coefficients"]
    )


def test_multiway_clusters_keep_the_conventional_formula_with_a_warning():
    actual = fit_json("ols", "y ~ x", write_input(simulate_panel(5, 30)), "--cluster", "g,t")
    assert actual["covariance"]["type"] == "cluster"
    assert any("effective clusters" in warning for warning in actual["warnings"])


def test_predict_uses_the_degrees_of_freedom_of_the_coefficients():
    data = simulate_panel(6)
    run_successfully("ols", "y ~ 0 + x", write_input(data), "--cluster", "g", "-o", "model.json")
    actual = fit_csv("predict", "model.json", write_input({"x": [1]}, "new.csv"))
    covariance, df = compute_cr2(data, "y ~ 0 + x", 1, [0])
    margin = stats.t.isf(0.025, df) * covariance.item() ** 0.5
    assert (actual.conf_high - actual.fitted).item() == pytest.approx(margin)


def refit_bootstrap(data, formula, value):
    """The p-value of x = `value`, refitting under every vector of signs."""
    y, design = (np.asarray(each) for each in patsy.dmatrices(formula, data))
    y, solver, groups = y[:, 0] - value * design[:, -1], np.linalg.pinv(design), data.g.to_numpy()
    fitted = design[:, :-1] @ np.linalg.lstsq(design[:, :-1], y)[0]
    signs = np.array(list(itertools.product([1, -1], repeat=groups.max() + 1)))
    responses = fitted + signs[:, groups] * (y - fitted)
    scores = (responses - responses @ (design @ solver)) * solver[-1]
    errors = np.linalg.norm(scores @ np.eye(groups.max() + 1)[groups], axis=1)
    statistics = np.abs(responses @ solver[-1]) / errors
    return (statistics > statistics[0] * (1 + 1e-9)).mean()


@pytest.mark.parametrize(("effects", "dummies"), [("", ""), (" | g + t", " + C(g) + C(t)")])
def test_the_bootstrap_matches_refitting(effects, dummies):
    data, options = simulate_panel(7, 10), ["--cluster", "g", "--bootstrap", "9999"]
    actual = fit_json(
        "ols", f"y ~ z + x{effects}", write_input(data), *options, "--test", "x = 0.2"
    )
    bootstrap, formula = actual["coefficients"]["x"]["bootstrap"], f"y ~ z + x{dummies}"
    assert bootstrap["p_value"] == refit_bootstrap(data, formula, 0)
    assert actual["tests"][0]["bootstrap"]["p_value"] == refit_bootstrap(data, formula, 0.2)
    for bound, step in ((bootstrap["conf_low"], -1e-5), (bootstrap["conf_high"], 1e-5)):
        assert refit_bootstrap(data, formula, bound - step) > 0.05
        assert refit_bootstrap(data, formula, bound + step) <= 0.05


def test_the_bootstrap_by_rows_is_seeded_and_near_the_robust_interval():
    arguments = ["ols", "y ~ x", write_input(simulate_panel(8, 100)), "--cov", "hc1"]
    first, again, other = (
        fit_json(*arguments, "--bootstrap", "1999", *seed)["coefficients"]["x"]
        for seed in ([], ["--threads", "1"], ["--seed", "1"])
    )
    assert first == again != other
    assert abs(first["bootstrap"]["conf_low"] - first["conf_low"]) < 0.2 * first["std_error"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--seed 1", "--bootstrap"), ("--bootstrap 99 --cluster g,t", "one --cluster")],
)
def test_bootstrap_options_that_do_not_combine_are_refused(options, expected):
    path = write_input(simulate_panel(0))
    assert expected in run_failing(2, "ols", "y ~ x", path, *options.split())
