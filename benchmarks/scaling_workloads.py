"""Workloads whose time must grow no faster than the job: each beside a smaller or plainer run."""

from benchmarks.commands import DataFile, make_regress_command
from benchmarks.fit_workloads import THREE_TERMS
from benchmarks.workloads import Baseline, Workload, make_workload

WIDE_FIT = ("ols", THREE_TERMS, DataFile("columns.csv"))


def make_tenfold_workload(
    name: str, description: str, small_stem: str, large_stem: str, *arguments: str
) -> Workload:
    small, large = (
        make_regress_command("ols", *arguments, DataFile(f"{stem}.csv"), label="a tenth")
        for stem in (small_stem, large_stem)
    )
    return make_workload(f"scaling-{name}", description, large, Baseline(small, max_time_ratio=10))


WORKLOADS = [
    make_tenfold_workload(
        "groups",
        "2,000 groups, each with its own levels of a category",
        *("kinds200", "kinds2000", "y ~ x1 + kind", "--by", "group", "-o", "out.csv"),
    ),
    make_tenfold_workload(
        "expanding",
        "50,000 expanding windows, HC1",
        *("series5k", "series50k", THREE_TERMS, "--expanding", "--cov", "hc1", "-o", "out.csv"),
    ),
    make_tenfold_workload(
        "dummies", "1,000 dummies, 100,000 rows", "levels100", "levels1000", "y ~ x1 + kind"
    ),
    make_workload(
        "scaling-columns",
        "`--show rows`, 500 rows x 20,000 columns",
        make_regress_command(*WIDE_FIT, "--show", "rows", "-f", "csv"),
        Baseline(make_regress_command(*WIDE_FIT, label="plain fit"), max_time_ratio=2.5),
    ),
]
