"""Workloads of forecasts, calendar windows and many responses."""

from benchmarks.commands import DataFile, make_regress_command
from benchmarks.fit_workloads import THREE_TERMS
from benchmarks.workloads import Baseline, make_workload

DATED = ("ols", THREE_TERMS, DataFile("dated.csv"), "--time", "date", "-o", "out.csv")
ROW_WINDOWS = Baseline(
    make_regress_command(*DATED, "--window", "240", label="row windows"), max_time_ratio=1.3
)
WIDE = ("ols", 'cols("y*") ~ market', DataFile("responses.csv"), "-o", "out.csv")

WORKLOADS = [
    make_workload(
        "window-calendar",
        "500,000 hourly rows, 10-day windows",
        make_regress_command(*DATED, "--window", "10d"),
        ROW_WINDOWS,
    ),
    make_workload(
        "window-forecast",
        "the same rows, with `--forecast`",
        make_regress_command(*DATED, "--window", "240", "--forecast"),
        ROW_WINDOWS,
    ),
    make_workload(
        "window-wide",
        "1,000 responses x 250 rows, window 60",
        make_regress_command(*WIDE, "--window", "60"),
        Baseline(make_regress_command(*WIDE, label="no windows")),
    ),
]
