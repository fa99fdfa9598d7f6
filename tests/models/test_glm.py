"""logit, probit and poisson, against statsmodels with dummies in place of effects."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import regress_cli
from regress_cli.solvers.effects import direct
from tests.support import fit_csv, fit_json, get_statistic, run_failing, write_input

FAMILIES = {
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
}


def simulate(family, seed=0, row_count=600, level_count=15):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, row_count))
    y = rng.poisson(np.exp(0.5 * x)) if family == "poisson" else 1 * (0.7 * x > noise)
    g, t = np.arange(row_count) % level_count, rng.integers(4, size=row_count)
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "g": g, "t": t, "n": rng.integers(1, 4, row_count)}
    )


def fit_reference(family, formula, data, cov_type="nonrobust", **options):
    return smf.glm(formula, data, family=FAMILIES[family], **options).fit(
        tol=1e-13, cov_type=cov_type
    )


def assert_slopes_match(actual, expected):
    assert_allclose(get_statistic(actual, "estimate")[-2:], expected.params[-2:], rtol=1e-6)
    assert_allclose(get_statistic(actual, "std_error")[-2:], expected.bse[-2:], rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("effects", ["", "direct", "iterative"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_estimates_and_fit_match_statsmodels(family, effects, is_weighted, monkeypatch):
    monkeypatch.setattr(direct, "MAX_DIRECT_LEVELS", 0 if effects == "iterative" else 1000)
    data, options = simulate(family), ["--cov", "classical"]
    options += ["--uncorrected"] * bool(effects and family != "poisson")
    options += ["--weights", "n", "--weight-type", "frequency"] * is_weighted
    actual = fit_json(family, "y ~ x + z" + " | g + t" * bool(effects), write_input(data), *options)
    rows = data.loc[data.index.repeat(data.n if is_weighted else 1)]
    expected = fit_reference(family, "y ~ x + z" + " + C(g) + C(t)" * bool(effects), rows)
    assert_slopes_match(actual, expected)
    assert_allclose(get_statistic(actual, "p_value")[-1], expected.pvalues["z"], rtol=1e-4)
    statistics = [actual["fit"][name] for name in ("loglik", "deviance", "aic", "pseudo_r2")]
    assert_allclose(
        statistics,
        [expected.llf, expected.deviance, expected.aic, 1 - expected.llf / expected.llnull],
        rtol=1e-6,
    )
    assert actual["covariance"]["df"] is None and not actual["warnings"]


def test_poisson_with_an_offset_is_robust_by_default():
    data = simulate("poisson")
    arguments = ["poisson", "y ~ x + z", write_input(data), "--offset", "log(n)", "--exponentiate"]
    expected = fit_reference("poisson", "y ~ x + z", data, "HC0", offset=np.log(data.n))
    actual = fit_json(*arguments)
    assert_allclose(get_statistic(actual, "std_error"), expected.bse * (600 / 597) ** 0.5, 1e-5)
    assert actual["fit"]["pseudo_r2"] == pytest.approx(1 - expected.llf / expected.llnull)
    assert_allclose(fit_csv(*arguments).estimate, np.exp(expected.params))
    assert_allclose(
        fit_csv(*arguments, "--show", "rows").residual, expected.resid_response, atol=1e-8
    )


def test_few_clusters_get_the_jackknife_by_refitting():
    data = simulate("logit", level_count=6)
    estimates = [
        fit_reference("logit", "y ~ x", data[data.g != g]).params["x"] for g in range(-1, 6)
    ]
    shifts = np.subtract(estimates[1:], estimates[0])
    actual = fit_json("logit", "y ~ x", write_input(data), "--cluster", "g")
    assert actual["coefficients"]["x"]["std_error"] ** 2 == pytest.approx(5 / 6 * shifts @ shifts)
    assert actual["covariance"]["df"] == 5


def test_the_later_of_two_labels_counts_as_one():
    data = simulate("logit")
    actual = fit_json(
        "logit", "y ~ x + z", write_input(data.assign(y=data.y.map({0: "no", 1: "yes"})))
    )
    assert_slopes_match(actual, fit_reference("logit", "y ~ x + z", data))
    assert "The response counts 'yes' as 1, and 'no' as 0." in actual["notes"]


def test_labels_are_those_of_the_rows_used():
    data = simulate("logit")
    path = write_input(data.assign(y=data.y.map({0: "no", 1: "yes"}).mask(data.t == 0, "unsure")))
    actual = fit_json("logit", "y ~ x + z", path, "--where", 'y != "unsure"')
    assert_slopes_match(actual, fit_reference("logit", "y ~ x + z", data[data.t > 0]))
    assert "The response counts 'yes' as 1, and 'no' as 0." in actual["notes"]
    assert "has 'no', 'unsure', 'yes'" in run_failing(3, "logit", "y ~ x", path)
    assert "is 'unsure' in every row" in run_failing(4, "logit", "y ~ x", path, "--where", "t == 0")


def test_numeric_categories_keep_their_values_in_any_stored_order():
    data = simulate("logit")
    result = regress_cli.fit("logit", "y ~ x", data.assign(y=pd.Categorical(data.y, [1, 0])))
    expected = fit_reference("logit", "y ~ x", data).params["x"]
    assert result.coefficients["x"].estimate == pytest.approx(expected)


def test_a_separating_regressor_gives_no_prediction_with_effects():
    data = simulate("poisson")
    data["d"] = 1 * ((data.y == 0) & (data.z > 1))
    result = regress_cli.fit("poisson", "y ~ x + d | g", data)
    assert "omitted 'd' as zero in every row" in result.warnings
    expected = fit_reference("poisson", "y ~ x + C(g)", data[data.d == 0]).fittedvalues
    assert_allclose(result.predict(data).fitted, expected.reindex(data.index), rtol=1e-6)


def test_comparisons_do_not_mix_families_or_offsets():
    path = write_input(simulate("logit"))
    assert not fit_json("compare", "y ~ x", path, "--methods", "ols,logit")["std_error_ratios"]
    models = ["--model", "poisson 'y ~ x'", "--model", "poisson 'y ~ x + z' --offset t"]
    assert not fit_json("compare", path, *models)["tests"]


def count_separated_rows(family, data):
    """By the linear program of Konis (2007), on the dummies."""
    design = np.column_stack(
        [data.x, data.d, pd.get_dummies(data.g), pd.get_dummies(data.t)]
    ).astype(float)
    signed, count = design * np.where(data.y > 0, 1, -1)[:, None], len(data)
    is_interior = (data.y > 0).to_numpy() & (family == "poisson")
    program = optimize.linprog(
        np.r_[np.zeros(design.shape[1]), -np.ones(count)],
        A_ub=np.hstack([-signed, np.eye(count)]),
        b_ub=np.zeros(count),
        A_eq=np.hstack([design, np.zeros((count, count))]) * is_interior[:, None],
        b_eq=np.zeros(count),
        bounds=[(None, None)] * design.shape[1] + [(0, 1)] * count,
    )
    return round(-program.fun)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(8))
def test_separation_by_any_combination_is_found(family, seed):
    data = simulate(family, seed, row_count=160, level_count=8)
    # Neither d nor the effects separate alone.
    is_separated = (data.y == 0) & (data.z > 0.8) & (seed > 0)
    data["d"] = data.g % 3 + data.t - is_separated * data.z ** (seed % 3) + (seed == 0) * data.z
    data.loc[data.g == 7, "y"] *= seed % 2
    options = ["--uncorrected"] * (family != "poisson")
    actual = fit_json(family, "y ~ x + d | g + t", write_input(data), *options)
    assert actual["rows"]["dropped"].get("separated", 0) == count_separated_rows(family, data)
    assert actual["omitted"] == ["d"] * (seed > 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_extreme_outlier_is_not_separated(family):
    data = simulate(family)
    data.loc[0, ["y", "x"]] = 0, -1e9
    actual = fit_json(family, "y ~ x + z", write_input(data), "--cov", "classical")
    assert actual["nobs"] == 600
    assert_slopes_match(actual, fit_reference(family, "y ~ x + z", data[1:]))


@pytest.mark.parametrize(("family", "noise"), [("logit", "logistic"), ("probit", "normal")])
def test_the_correction_removes_the_bias_of_short_panels(family, noise):
    rng = np.random.default_rng(0)
    g = np.arange(40_000) // 8
    effects, x = 0.5 * rng.normal(size=5_000)[g], 0.7 * rng.normal(size=len(g))
    path = write_input({"y": 1 * (x + effects > getattr(rng, noise)(size=len(g))), "x": x, "g": g})
    corrected, plain = (
        fit_json(family, "y ~ x | g", path, *options)["coefficients"]["x"]["estimate"]
        for options in ([], ["--uncorrected"])
    )
    assert abs(corrected - 1) < 0.05 and plain > 1.12


def simulate_panel(family, period_count, slope, tail_df=30, unit_count=1_000):
    rng = np.random.default_rng(0)
    g = np.arange(unit_count * period_count) // period_count
    x, w = rng.standard_t(tail_df, len(g)), rng.choice([1, 5], len(g))
    noise = (rng.logistic if family == "logit" else rng.normal)(size=len(g))
    y = 1 * (slope * x + rng.normal(size=unit_count)[g] > noise)
    return pd.DataFrame({"y": y, "x": x, "g": g, "w": w})


@pytest.mark.parametrize(
    ("family", "distribution"), [("logit", stats.logistic), ("probit", stats.norm)]
)
def test_effects_converge_where_outcomes_are_far_apart(family, distribution):
    data = simulate_panel(family, 6, 1, tail_df=3, unit_count=60)
    data.loc[:5, ["y", "x"]] = [[1, 400], *([0, -index] for index in range(5))]
    actual = fit_json(family, "y ~ x | g", write_input(data), "--uncorrected")
    levels = [(2 * rows.y.values - 1, rows.x.values) for _, rows in data.groupby("g")]

    def compute_level_loss(effect, slope, signs, x):
        return -distribution.logcdf(signs * (effect + slope * x)).sum()

    def compute_profile_loss(slope):
        return sum(
            optimize.minimize_scalar(compute_level_loss, args=(slope, signs, x)).fun
            for signs, x in levels[1:]  # the first level's likelihood is 1 to rounding
            if np.ptp(signs)
        )

    expected = optimize.minimize_scalar(compute_profile_loss, (1, 2), tol=1e-6)
    assert actual["coefficients"]["x"]["estimate"] == pytest.approx(expected.x, rel=1e-5)
    assert actual["nobs"] == sum(len(signs) for signs, _ in levels if np.ptp(signs))


@pytest.mark.parametrize(
    ("family", "distribution"), [("logit", stats.logistic), ("probit", stats.norm)]
)
def test_an_outlier_with_the_opposite_outcome_has_its_full_score(family, distribution):
    data = simulate(family, row_count=20_000)
    data.loc[0, ["y", "x"]] = 0, 80
    actual = fit_json(family, "y ~ 0 + x", write_input(data), "--cov", "hc1")["coefficients"]["x"]
    signed = ((2 * data.y - 1) * data.x).to_numpy()
    expected = optimize.minimize_scalar(lambda b: -distribution.logcdf(b * signed).sum(), (0, 1))
    assert actual["estimate"] == pytest.approx(expected.x, rel=1e-6)
    assert actual["std_error"] > 0


def test_separation_is_found_beside_levels_that_converge_slowly():
    data = simulate_panel("probit", 6, 3, tail_df=3).assign(t=np.arange(6_000) % 6)
    is_separated = (data.y == 0) & (data.index % 29 == 0)
    path = write_input(data.assign(d=data.t % 2 + is_separated, is_separated=is_separated))
    actual = fit_json("probit", "y ~ x + d | g + t", path)
    expected = fit_json("probit", "y ~ x | g + t", path, "--where", "not is_separated")
    assert (actual["omitted"], actual["nobs"]) == (["d"], expected["nobs"])


@pytest.mark.parametrize(("family", "slope"), [("logit", 2.5), ("probit", 1.2)])
def test_the_correction_does_not_overshoot_with_a_heavy_tailed_regressor(family, slope):
    path = write_input(simulate_panel(family, 6, slope, tail_df=3))
    actual = fit_json(family, "y ~ x | g", path)
    assert actual["coefficients"]["x"]["estimate"] == pytest.approx(slope, rel=0.12)
    assert any("caps the variance" in note for note in actual["notes"])


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_the_correction_takes_weights_for_sampling_weights(family):
    path = write_input(simulate_panel(family, 12, 0.7, unit_count=4_000))
    estimate, rescaled = (
        fit_json(family, "y ~ x | g", path, "--weights", weights)["coefficients"]["x"]["estimate"]
        for weights in ("w", "1000 * w")
    )
    assert estimate == pytest.approx(0.7, rel=0.04)
    assert rescaled == pytest.approx(estimate)


def test_a_lagged_response_with_effects_gives_a_warning():
    data = simulate("logit").assign(period=np.arange(600) // 15)
    options = ["--panel", "g", "--time", "period"]
    [warning] = fit_json("logit", "y ~ lag(y) | g", write_input(data), *options)["warnings"]
    assert "a lag of the response" in warning


def test_exponentiated_rows_have_their_own_kind():
    options = ["--exponentiate", "--estimate", "double = 2 * b[x]"]
    table = fit_csv("logit", "y ~ x", write_input(simulate("logit")), *options)
    assert table.kind.tolist() == ["ratio", "ratio", "estimate"]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["logit", "x > 0 ~ x"], 4, "complete separation"),
        (["probit", "x > z ~ x + z"], 4, "complete separation"),
        (["logit", "n ~ x"], 3, "must be 0 or 1"),
        (["poisson", "z ~ x"], 3, "must be 0 or more"),
        (["poisson", "0 * y ~ x"], 4, "0 in every row"),
        (["logit", "y ~ z | g"], 4, "rows a level"),
        (["logit", "y ~ x", "--cluster", "t", "--cov", "cr2"], 2, "cr3"),
    ],
)
def test_models_without_an_estimate_are_refused(arguments, status, expected):
    assert expected in run_failing(
        status, *arguments, write_input(simulate("logit", level_count=200))
    )
