"""Workloads of a whole study: preparing data, further models, and tables."""

from benchmarks.commands import DataFile, make_r_command, make_regress_command
from benchmarks.fit_workloads import (
    FIVE_TERMS,
    LARGE,
    MEDIUM,
    PLAIN_LARGE,
    PLAIN_MEDIUM,
    TEN_TERMS,
    THREE_TERMS,
)
from benchmarks.workloads import Baseline, make_workload

RETURNS, FACTORS = DataFile("returns.csv"), DataFile("factors.csv")
FIXEST = ("fixest", "data.table")
OUTCOMES = DataFile("outcomes.csv")
COUNT_MODEL, BINARY_MODEL = "y ~ x1 + x2 + x3 | a + b", "binary ~ x1 + x2 + x3"
CLUSTERED = ("ols", TEN_TERMS, LARGE, "--cluster", "firm")
FEW_CLUSTERS = ("ols", TEN_TERMS, MEDIUM, "--cluster", "year")
SIX_MODELS = (
    f"ols '{THREE_TERMS}'",
    f"ols '{TEN_TERMS}' --cov hc1",
    f"ols '{TEN_TERMS} | year' --cluster firm",
    f"ols '{TEN_TERMS} | firm + year' --cluster firm",
    f"wls '{TEN_TERMS}' --weights w --where 'year > 2005'",
    "iv 'y ~ x4 + x5 + [x1 ~ x2 + x3]' --cov hc1",
)

WORKLOADS = [
    make_workload(
        "join",
        "3M firm-months joined to 600 months of factors",
        make_regress_command(
            "ols", "y ~ f1 + f2 + f3", RETURNS, "--join", FACTORS, "--on", "month"
        ),
        Baseline(
            make_r_command("fixest", "fixest_join.R", RETURNS, FACTORS, packages=FIXEST),
            min_speedup=2,
        ),
    ),
    make_workload(
        "fmb",
        "Fama-MacBeth, 600 months x 5,000 firms x 5 regressors",
        make_regress_command("fmb", FIVE_TERMS, RETURNS, "--time", "month"),
        Baseline(
            make_r_command("data.table", "data_table_fmb.R", RETURNS, packages=("data.table",)),
            max_time_ratio=1.1,
        ),
    ),
    make_workload(
        "describe",
        "`describe`, 5M rows x 15",
        make_regress_command("describe", LARGE),
        Baseline(PLAIN_LARGE, max_time_ratio=2),
    ),
    make_workload(
        "six-models",
        "six `--model` columns, 1M rows",
        make_regress_command("compare", MEDIUM, *(f"--model={model}" for model in SIX_MODELS)),
        Baseline(PLAIN_MEDIUM, max_time_ratio=2.5),
    ),
    make_workload(
        "cluster-default",
        "choosing the formula, 5M rows in 100,000 clusters",
        make_regress_command(*CLUSTERED),
        Baseline(
            make_regress_command(*CLUSTERED, "--cov", "cr1", label="cr1"), max_time_ratio=1.05
        ),
    ),
    make_workload(
        "cluster-bootstrap",
        "9,999 wild bootstrap draws, 1M rows in 30 clusters",
        make_regress_command(*FEW_CLUSTERS, "--bootstrap", "9999"),
        Baseline(make_regress_command(*FEW_CLUSTERS, label="no bootstrap"), max_time_ratio=1.35),
        Baseline(PLAIN_MEDIUM),
    ),
    make_workload(
        "poisson",
        "Poisson, 2M rows x 3, effects of 5,000 and 500 levels, clustered",
        make_regress_command("poisson", COUNT_MODEL, OUTCOMES, "--cluster", "a"),
        Baseline(
            make_r_command(
                "fixest", "fixest_glm.R", COUNT_MODEL, OUTCOMES, "poisson", "~a", packages=FIXEST
            ),
            min_speedup=2,
            max_memory_ratio=0.5,
        ),
    ),
    make_workload(
        "logit",
        "Logit, 2M rows x 3",
        make_regress_command("logit", BINARY_MODEL, OUTCOMES),
        Baseline(
            make_r_command(
                "fixest", "fixest_glm.R", BINARY_MODEL, OUTCOMES, "logit", "iid", packages=FIXEST
            ),
            min_speedup=2,
        ),
    ),
]
