"""Absorbed effects and slopes against regressions on dummies, on simulated data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import LocalSample
from regress_cli.solvers.effects import direct, rank
from regress_cli.solvers.fixed_effects import absorb_effects, build_effect_basis
from regress_cli.solvers.problem import LeastSquaresProblem, Weights
from tests.support import SAMPLES, fit_json, get_statistic, run_failing, write_input

EFFECTS = [
    "firm + shop",
    "region + firm + year",
    "firm + shop + region:year",
    "firm[year]",
    "firm[year] + year",
    "shop[z] + firm[year, z]",
    "firm + region:shop[year]",
    "firm[size] + region[year]",
]


def simulate_panel(seed):
    """Firms and shops are nested in regions, so their graph is disconnected."""
    rng, row_count = np.random.default_rng(seed), 160
    firm = rng.permutation(np.arange(row_count) % 12)
    region = firm % rng.integers(2, 5)
    data = pd.DataFrame({"firm": firm, "region": region, "size": np.sqrt(firm)})
    data["shop"] = 3 * region + rng.integers(3, size=row_count)
    data["year"] = np.where(firm == 0, 2001, rng.integers(2000, 2004, row_count))
    data[["x", "z"]] = rng.normal(size=(row_count, 2))
    data["y"] = data.x + data.z + firm * (data.year - 2000) / 9 + rng.normal(size=row_count)
    return data.assign(w=rng.lognormal(size=row_count))


def build_dummy_basis(data, effects):
    """An orthonormal basis of the dummies and slopes, from their singular value decomposition."""
    parts = []
    for term in effects.split(" + "):
        names, _, slopes = term.rstrip("]").partition("[")
        dummies = pd.get_dummies(data.groupby(names.split(":")).ngroup()).to_numpy(float)
        centered = [data[[name]] - data[name].mean() for name in slopes.split(", ") if name]
        parts += [dummies, *(dummies * slope.to_numpy() for slope in centered)]
    vectors, singular_values, _ = np.linalg.svd(np.hstack(parts), full_matrices=False)
    return vectors[:, singular_values > 1e-8]


def fit_dummies(data, effects, weights=1.0):
    regressors = np.column_stack([data.x, build_dummy_basis(data, effects)])
    return sm.WLS(data.y.to_numpy(), regressors, weights).fit()


def assert_same_fit(actual, expected, tolerance=1e-9):
    assert (actual["nobs"], actual["df_resid"]) == (expected["nobs"], expected["df_resid"])
    for name in ("estimate", "std_error", "p_value"):
        assert get_statistic(actual, name) == pytest.approx(
            get_statistic(expected, name), tolerance
        )
    assert actual["fit"] == pytest.approx(expected["fit"], tolerance)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("effects", EFFECTS)
def test_random_designs_match_dummies(effects, seed, monkeypatch):
    data = simulate_panel(seed)
    command = ["wls", "--weights", "w"] if seed % 2 else ["ols"]
    arguments = [*command, f"y ~ x | {effects}", write_input(data)]
    result = fit_json(*arguments)
    expected = fit_dummies(data, effects, data.w.to_numpy() if seed % 2 else 1.0)
    assert (result["nobs"], result["df_resid"]) == (len(data), expected.df_resid)
    assert get_statistic(result, "estimate") == pytest.approx(expected.params[:1])
    assert get_statistic(result, "std_error") == pytest.approx(expected.bse[:1])
    assert result["fit"]["r2"] == pytest.approx(expected.rsquared)
    hc3_errors = get_statistic(fit_json(*arguments, "--cov", "hc3"), "std_error")
    assert hc3_errors == pytest.approx(expected.HC3_se[:1])

    monkeypatch.setattr(direct, "MAX_DIRECT_LEVELS", 0)
    iterated = fit_json(*arguments)
    assert get_statistic(iterated, "estimate") == pytest.approx(expected.params[:1])
    assert iterated["fit"]["rss"] == pytest.approx(expected.ssr)
    is_exact = effects in ("firm + shop", "region + firm + year", "firm[year]")
    assert any("upper bound" in note for note in iterated["notes"]) != is_exact
    assert iterated["df_resid"] == expected.df_resid or not is_exact
    assert iterated["df_resid"] <= expected.df_resid


@pytest.mark.parametrize(
    "options",
    [
        "--cov classical",
        "--cov hc2",
        "--cluster firm",
        "--cluster region --cov cr1",
        "--cluster year --cov cr1",
        "--cluster firm,year",
        "--cluster firm --cov cr3",
    ],
)
def test_a_nested_effect_changes_no_number(options):
    arguments = [write_input(simulate_panel(0)), *options.split()]
    result = fit_json("ols", "y ~ x | region + firm", *arguments)
    assert_same_fit(result, fit_json("ols", "y ~ x | firm", *arguments))
    assert list(result["effects"]) == ["region", "firm"]


def test_a_model_that_is_estimable_by_rank_is_fitted():
    data = simulate_panel(0)[:16].assign(
        a=np.arange(16) // 2, b=np.arange(16) // 4 * 2 + [0, 1] * 8
    )
    result = fit_json("ols", "y ~ x | a + b", write_input(data))
    assert result["df_resid"] == fit_dummies(data, "a + b").df_resid == 3


@pytest.mark.parametrize("slope", ["year + 1e14", "year * 1e200", "year * 1e-200"])
def test_the_origin_and_units_of_a_slope_do_not_matter(slope):
    path = write_input(simulate_panel(1))
    result = fit_json("ols", f"y ~ x | firm[I({slope})] + year", path)
    assert_same_fit(result, fit_json("ols", "y ~ x | firm[year] + year", path))


def test_a_date_slope_is_elapsed_time():
    data = simulate_panel(1).assign(day=np.arange(160) ** 2 // 50)
    path = write_input(
        data.assign(date=np.datetime64("2020-01-01") + pd.to_timedelta(data.day, unit="D"))
    )
    result = fit_json("ols", "y ~ x | firm[date]", path)
    assert_same_fit(result, fit_json("ols", "y ~ x | firm[day]", path))


def test_rows_with_a_missing_or_undefined_slope_are_dropped():
    data = simulate_panel(2)
    data.loc[:4, "w"], data.loc[5:6, "w"] = np.nan, 0
    result = fit_json("ols", "y ~ x | firm[log(w)] + firm[z]", write_input(data))
    complete = data[7:].assign(log_w=np.log(data.w[7:]))
    assert result["effects"] == {"firm[log(w), z]": 12}
    expected = fit_dummies(complete, "firm[log_w, z]")
    assert get_statistic(result, "std_error") == pytest.approx(expected.bse[:1])


def test_clustered_slopes_match_fixest():
    """fixest 0.14: feols(invest ~ value | firm[year], cluster = ~firm), with a two-row firm."""
    where = "firm != 'General Motors' or year <= 1936"
    options = ["--where", where, "--cluster", "firm", "--cov", "cr1"]
    result = fit_json("ols", "invest ~ value | firm[year]", SAMPLES / "grunfeld.csv", *options)
    assert result["nobs"] == 202
    assert get_statistic(result, "std_error") == pytest.approx([0.0472109801795])


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ("firm[[year]]", "C(firm):x"),
        ("firm[C(year)]", "numeric"),
        ("firm[x:z]", "numeric"),
        ("firm[1]", "numeric"),
        ("firm[]", "expected a column"),
        ("firm[year", "']'"),
        ("region/firm[year]", "on its own"),
    ],
)
def test_invalid_slopes_are_rejected(effects, message):
    assert message in run_failing(2, "ols", f"y ~ x | {effects}", write_input(simulate_panel(0)))


@pytest.mark.parametrize("seed", range(20))
def test_component_count_matches_scipy(seed, monkeypatch):
    monkeypatch.setattr(rank, "_CHUNK_ROWS", 50)
    pairs = np.random.default_rng(seed).integers(200, size=(2, 60 * (seed + 1)))
    codes = [np.unique(values, return_inverse=True)[1] for values in pairs]
    first, second = (Effect(each, each.max() + 1) for each in codes)
    edges = (first.codes, second.codes + first.level_count)
    graph = coo_array(
        (np.ones(len(first.codes)), edges), (first.level_count + second.level_count,) * 2
    )
    assert rank.count_components(first, second) == connected_components(graph, directed=False)[0]


def make_problem(data):
    sample, rows = LocalSample({}, range(len(data)), None), data[["x", "y"]].to_numpy().T
    weights = Weights(lambda block: data.w.to_numpy()[block.span])
    return LeastSquaresProblem(sample, 2, lambda block: rows[:, block.span].copy(), weights)


def make_effect(data, name, *slopes):
    levels, codes = np.unique(data[name], return_inverse=True)
    return Effect(codes, len(levels), tuple(data[slope].to_numpy(float) for slope in slopes))


@pytest.mark.parametrize("max_direct_levels", [0, 1000])
def test_effect_values_reproduce_the_projection(max_direct_levels, monkeypatch):
    monkeypatch.setattr(direct, "MAX_DIRECT_LEVELS", max_direct_levels)
    data = simulate_panel(3)
    effects = [make_effect(data, "shop", "z"), make_effect(data, "firm", "year", "z")]
    absorbed = absorb_effects(make_problem(data), effects).absorbed
    fitted = sum(
        (values[-1][:, effect.codes] * [np.ones(len(data)), *effect.slopes]).sum(axis=0)
        for effect, values in zip(absorbed.effects, absorbed.compute_values(), strict=True)
    )
    expected = sm.WLS(data.y, build_dummy_basis(data, "shop[z] + firm[year, z]"), data.w).fit()
    assert fitted == pytest.approx(expected.fittedvalues.to_numpy(), abs=1e-8)


def test_effect_basis_spans_what_the_effects_add():
    data = simulate_panel(3)
    problem, absorbed = make_problem(data), [make_effect(data, "firm", "year")]
    size, build_basis = build_effect_basis(problem, [make_effect(data, "shop", "year")], absorbed)
    basis = build_basis(problem.sample.read_all())
    full, partial = (
        np.linalg.qr(build_dummy_basis(data, effects) * np.sqrt(data[["w"]].to_numpy()))[0]
        for effects in ("firm[year] + shop[year]", "firm[year]")
    )
    assert size == full.shape[1] - partial.shape[1]
    np.testing.assert_allclose(basis.T @ basis, full @ full.T - partial @ partial.T, atol=1e-9)
