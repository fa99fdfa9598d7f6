"""Workloads of least squares, through each input and output."""

import sys

from benchmarks.commands import (
    Command,
    DataFile,
    make_fixest_command,
    make_gretl_command,
    make_polars_reg_command,
    make_python_command,
    make_r_command,
    make_regress_command,
)
from benchmarks.workloads import Baseline, Workload, make_workload


def join_terms(first: int, last: int) -> str:
    return " + ".join(f"x{number}" for number in range(first, last + 1))


THREE_TERMS, FIVE_TERMS, EIGHT_TERMS, TEN_TERMS = (
    f"y ~ {join_terms(1, count)}" for count in (3, 5, 8, 10)
)
TWO_EFFECTS = f"{TEN_TERMS} | firm + year"
THREE_EFFECTS = f"{THREE_TERMS} | worker + firm + year"
WITH_DUMMIES = "y ~ x1 + x2 + state + industry"
REPORT_FORMATS = ("json", "csv", "markdown", "latex", "html")

SMALL, MEDIUM, LARGE = DataFile("small.csv"), DataFile("medium.csv"), DataFile("large.csv")
WORKERS, DUMMIES, MESSY = DataFile("workers.csv"), DataFile("dummies.csv"), DataFile("messy.eu.csv")
SERIES, GROUPS, TICKERS = DataFile("series.csv"), DataFile("groups.csv"), DataFile("tickers.csv")
SURVEY = DataFile("survey.csv")

DATA_TABLE_GROUPS = make_r_command(
    "data.table", "data_table_groups.R", GROUPS, packages=("data.table",)
)
PLAIN_MEDIUM = make_regress_command("ols", TEN_TERMS, MEDIUM, label="plain fit")
PLAIN_LARGE = make_regress_command("ols", TEN_TERMS, LARGE, label="plain fit")
ROLLING = make_regress_command(
    "ols", THREE_TERMS, SERIES, "--window", "250", "-o", "out.csv", label="one series"
)


def make_sur_command(equation_count: int) -> Command:
    stem = f"system{equation_count}"
    return make_regress_command(
        "sur", "--formulas", DataFile(f"{stem}.formulas"), DataFile(f"{stem}.csv")
    )


def make_large_workload(
    name: str, description: str, formula: str, covariance: str, *options: str
) -> Workload:
    peers = [
        make(formula, LARGE, covariance) for make in (make_fixest_command, make_polars_reg_command)
    ]
    if covariance == "iid":
        peers.append(make_python_command("polars-ols", "polars_ols_fit.py", formula, LARGE))
    return make_workload(
        f"large-{name}",
        f"5M rows x 10, {description}",
        make_regress_command("ols", formula, LARGE, *options),
        *(Baseline(peer, min_speedup=2.5, max_memory_ratio=1) for peer in peers),
    )


def make_memory_workload(name: str, *arguments: str) -> Workload:
    def make_command(file: str) -> Command:
        return make_regress_command(*arguments, DataFile(file), "--memory", "100M", label="2M rows")

    baseline = Baseline(make_command("memory2m.csv"), max_time_ratio=12, max_memory_ratio=1.3)
    return make_workload(
        f"memory-{name}", f"20M rows in 100M, {name}", make_command("memory20m.csv"), baseline
    )


def make_relative_workload(
    name: str, description: str, *arguments: str, max_time_ratio: float | None = None
) -> Workload:
    baseline = Baseline(PLAIN_MEDIUM, max_time_ratio=max_time_ratio)
    return make_workload(
        name, f"1M rows, {description}", make_regress_command(*arguments), baseline
    )


START_UP = [
    make_workload(
        "help",
        "`--help`",
        make_regress_command("--help"),
        Baseline(
            Command("import click", (sys.executable, "-c", "import click")), max_time_ratio=1.5
        ),
    ),
    make_workload(
        "small",
        "3,000 rows x 3, HC1",
        make_regress_command("ols", THREE_TERMS, SMALL, "--cov", "hc1"),
        Baseline(
            make_python_command("statsmodels", "statsmodels_ols.py", THREE_TERMS, SMALL),
            min_speedup=3,
        ),
        Baseline(make_fixest_command(THREE_TERMS, SMALL, "hetero"), min_speedup=1),
        Baseline(make_r_command("R's lm (classical)", "lm.R", THREE_TERMS, SMALL), min_speedup=1),
        Baseline(make_polars_reg_command(THREE_TERMS, SMALL, "hetero"), min_speedup=1),
        Baseline(
            make_python_command("polars-ols", "polars_ols_fit.py", THREE_TERMS, SMALL),
            min_speedup=1,
        ),
    ),
]

SINGLE_FITS = [
    make_large_workload("classical", "classical", TEN_TERMS, "iid"),
    make_large_workload("hc1", "HC1", TEN_TERMS, "hetero", "--cov", "hc1"),
    make_large_workload("cluster", "100,000 clusters", TEN_TERMS, "~firm", "--cluster", "firm"),
    make_large_workload(
        "effects", "two effects, clustered", TWO_EFFECTS, "~firm", "--cluster", "firm"
    ),
    make_workload(
        "three-effects",
        "1M rows x 3, three poorly connected effects",
        make_regress_command("ols", THREE_EFFECTS, WORKERS),
        Baseline(make_fixest_command(THREE_EFFECTS, WORKERS), min_speedup=4, max_memory_ratio=1),
    ),
    make_workload(
        "dummies",
        "1M rows x 2, and 78 dummies",
        make_regress_command("ols", WITH_DUMMIES, DUMMIES),
        Baseline(make_fixest_command(WITH_DUMMIES, DUMMIES), min_speedup=4, max_memory_ratio=0.25),
    ),
    make_workload(
        "ar1",
        "500,000 rows x 3, AR(1) errors",
        make_regress_command("gls", THREE_TERMS, SERIES, "--errors", "ar1"),
        Baseline(make_python_command("statsmodels", "statsmodels_ar1.py", SERIES), min_speedup=4),
    ),
    make_workload(
        "messy",
        "3M rows x 10, semicolons, quoted text, NAs, decimal commas",
        make_regress_command("ols", TEN_TERMS, MESSY),
        Baseline(make_fixest_command(TEN_TERMS, MESSY)),
    ),
    make_workload(
        "survey",
        "3M rows x 5, quoted text, gaps, weights, text clusters",
        make_regress_command("wls", FIVE_TERMS, SURVEY, "--weights", "w", "--cluster", "site"),
        Baseline(make_fixest_command(FIVE_TERMS, SURVEY, "~site", "~w"), min_speedup=2.5),
    ),
]

MANY_FITS = [
    make_workload(
        "sur-100",
        "SUR, 100 equations x 2,520 rows",
        make_sur_command(100),
        Baseline(
            make_python_command("linearmodels", "linearmodels_sur.py", "system100.csv"),
            min_speedup=4,
        ),
        Baseline(make_gretl_command(100), min_speedup=1),
    ),
    make_workload(
        "sur-500",
        "SUR, 500 equations x 2,520 rows",
        make_sur_command(500),
        Baseline(make_gretl_command(500), min_speedup=5),
    ),
    make_workload(
        "rolling",
        "500,000 rows x 3, window 250",
        ROLLING,
        Baseline(
            make_python_command("statsmodels", "statsmodels_rolling.py", SERIES), min_speedup=40
        ),
        Baseline(make_python_command("polars-ols", "polars_ols_rolling.py", SERIES), min_speedup=1),
    ),
    make_workload(
        "groups",
        "5,000 interleaved groups of 400 rows",
        make_regress_command("ols", THREE_TERMS, GROUPS, "--by", "group", "-o", "out.csv"),
        Baseline(
            make_python_command("statsmodels", "statsmodels_groups.py", GROUPS), min_speedup=8
        ),
        Baseline(DATA_TABLE_GROUPS, min_speedup=1),
        Baseline(make_python_command("polars-ols", "polars_ols_groups.py", GROUPS), min_speedup=1),
    ),
    make_workload(
        "groups-json",
        "the same groups, each with its whole summary as JSON",
        make_regress_command("ols", THREE_TERMS, GROUPS, "--by", "group", "-o", "out.json"),
        Baseline(DATA_TABLE_GROUPS, min_speedup=0.6),
    ),
    make_workload(
        "tickers",
        "3,000 tickers x 2,520 days, window 250, decay; ratio per window",
        make_regress_command(
            *("wls", THREE_TERMS, TICKERS, "--by", "ticker", "--time", "date"),
            *("--halflife", "60", "--window", "250", "-o", "out.csv"),
        ),
        Baseline(ROLLING, max_time_ratio=1.5, work_ratio=3_000 * (2_520 - 249) / (500_000 - 249)),
    ),
]

MEMORY = [
    make_memory_workload("plain", "ols", EIGHT_TERMS),
    make_memory_workload("weighted", "wls", EIGHT_TERMS, "--weights", "w"),
    make_memory_workload("robust", "ols", EIGHT_TERMS, "--cov", "hc1"),
    make_memory_workload("iv", "iv", f"y ~ {join_terms(3, 8)} + [y2 ~ x1 + x2]"),
    make_memory_workload("logit", "logit", f"y > 1 ~ {join_terms(1, 8)}"),
    make_memory_workload("system", "sur", f"y ~ {join_terms(1, 5)}", f"y2 ~ {join_terms(4, 8)}"),
]

INPUTS = [
    make_workload(
        "input-pipe",
        "1M rows, a pipe",
        make_regress_command("ols", TEN_TERMS, stdin_file=MEDIUM),
        Baseline(PLAIN_MEDIUM),
    ),
    make_relative_workload("input-gzip", "gzip", "ols", TEN_TERMS, DataFile("medium.csv.gz")),
    make_relative_workload("input-zstd", "zstd", "ols", TEN_TERMS, DataFile("medium.csv.zst")),
    make_relative_workload(
        "input-parquet", "Parquet", "ols", TEN_TERMS, DataFile("medium.parquet")
    ),
    make_relative_workload("input-jsonl", "JSON Lines", "ols", TEN_TERMS, DataFile("medium.jsonl")),
    make_relative_workload("input-stata", "Stata", "ols", TEN_TERMS, DataFile("medium.dta")),
]

OUTPUTS = [
    *(
        make_relative_workload(
            f"format-{output_format}",
            output_format,
            "ols",
            TEN_TERMS,
            MEDIUM,
            "-f",
            output_format,
            max_time_ratio=3,
        )
        for output_format in REPORT_FORMATS
    ),
    *(
        make_relative_workload(
            f"rows-{output_format}",
            f"`--show rows` as {output_format}",
            *("ols", TEN_TERMS, MEDIUM, "--show", "rows", "-f", output_format),
            max_time_ratio=2.5,
        )
        for output_format in ("table", *REPORT_FORMATS)
    ),
    make_workload(
        "predict",
        "5M rows, `predict`",
        make_regress_command("predict", "model.json", LARGE),
        Baseline(PLAIN_LARGE, max_time_ratio=2.5),
        setup=make_regress_command("ols", TEN_TERMS, MEDIUM, "-o", "model.json"),
    ),
    make_workload(
        "plot",
        "5M rows, `--plot`",
        make_regress_command("ols", TEN_TERMS, LARGE, "--plot", "out.png"),
        Baseline(PLAIN_LARGE),
    ),
]

TRANSFORMED = "y ~ x1 * x2 + I(x3**2) + log(w) + center(x4) + bs(x5, df=4) + region:x6"

SHAPES = [
    make_workload(
        "shape-wide",
        "15,000 rows, 11 of 1,000 columns; as many cells as 1M rows",
        make_regress_command("ols", TEN_TERMS, DataFile("wide.csv")),
        Baseline(PLAIN_MEDIUM),
    ),
    make_relative_workload(
        "shape-text", "four times the bytes, in text", "ols", TEN_TERMS, DataFile("text.csv")
    ),
    make_relative_workload(
        "shape-missing", "a tenth of cells missing", "ols", TEN_TERMS, DataFile("missing.csv")
    ),
    make_relative_workload(
        "shape-transforms", "interactions and transforms", "ols", TRANSFORMED, MEDIUM
    ),
    make_relative_workload(
        "shape-ids", "text cluster ids", "ols", TEN_TERMS, DataFile("ids.csv"), "--cluster", "firm"
    ),
]

METHODS = [
    make_relative_workload("method-wls", "weights", "wls", TEN_TERMS, MEDIUM, "--weights", "w"),
    make_relative_workload("method-hetero", "heteroskedastic GLS", "gls", TEN_TERMS, MEDIUM),
    make_relative_workload(
        "method-iv", "2SLS", "iv", f"y ~ {join_terms(4, 10)} + [x1 ~ x2 + x3]", MEDIUM
    ),
    make_relative_workload(
        "method-compare",
        "three models compared",
        "compare",
        THREE_TERMS,
        EIGHT_TERMS,
        TEN_TERMS,
        MEDIUM,
    ),
]

WORKLOADS = [*START_UP, *SINGLE_FITS, *MANY_FITS, *MEMORY, *INPUTS, *OUTPUTS, *SHAPES, *METHODS]
