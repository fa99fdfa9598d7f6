"""Workloads of event studies."""

from benchmarks.commands import DataFile, make_r_command, make_regress_command
from benchmarks.workloads import Baseline, make_workload

ADOPTION = DataFile("adoption.csv")
SUNAB = "y ~ x + sunab(cohort, year) | unit + year"

WORKLOADS = [
    make_workload(
        "sunab",
        "`sunab`, 50,000 units x 20 years, 4 cohorts",
        make_regress_command("ols", SUNAB, ADOPTION, "--cluster", "unit"),
        Baseline(
            make_r_command(
                "fixest", "fixest.R", SUNAB, ADOPTION, "~unit", packages=("fixest", "data.table")
            ),
            min_speedup=5,
            max_memory_ratio=0.25,
        ),
    ),
]
