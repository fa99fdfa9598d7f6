"""A real cluster on loopback must give the answer of one machine."""

import gzip
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support import fit_json, get_statistic, run_failing, write_input

from regress_cli.data.sample import ColumnKey
from regress_cli.distributed import cluster as remote_cluster
from regress_cli.distributed import dataset as remote_table
from regress_cli.distributed import parts
from regress_cli.distributed import sample as remote_sample
from regress_cli.io.options import InputOptions

pytestmark = pytest.mark.xdist_group("dask")


def start_cluster(**settings):
    # With no `dashboard_address`, the scheduler still serves HTTP, on port 8787 of every interface.
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        threads_per_worker=1,
        **settings,
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(n_workers=2) as local_cluster:
        yield local_cluster


@pytest.fixture
def dask(cluster, monkeypatch):
    monkeypatch.setattr(remote_table, "PART_BYTES", 20_000)
    return ("--dask", cluster.scheduler_address)


def simulate_data(rows=1500):
    random = np.random.default_rng(5)
    x, z, noise = random.normal(size=(3, rows))
    data = pd.DataFrame({"x": x, "z": z, "w": random.integers(0, 4, rows)})
    data["firm"] = random.integers(60, size=rows)
    data["region"] = np.sort(random.choice(["east", "north", "south"], rows))  # late levels
    data["y"] = 1 + x + np.exp(x / 2) * noise
    data["u"] = z - x + noise + random.normal(size=rows)
    data.loc[::37, "x"] = np.nan
    return data


def assert_results_equal(remote, local):
    assert (remote["nobs"], remote["rows"]) == (local["nobs"], local["rows"])
    assert remote["sample_id"] == local["sample_id"]
    assert [w.replace(f"{Path.cwd()}/", "") for w in remote["warnings"]] == local["warnings"]
    assert remote["fit"] == pytest.approx(local["fit"], rel=1e-9)
    for name, equation in local.get("equations", {"": local}).items():
        other = remote.get("equations", {"": remote})[name]
        assert list(other["coefficients"]) == list(equation["coefficients"])
        for statistic in ("estimate", "std_error"):
            assert get_statistic(other, statistic) == pytest.approx(
                get_statistic(equation, statistic), rel=1e-9
            )


@pytest.mark.parametrize(
    "command",
    [
        ("ols", "y ~ center(x) * region + log(z + 2)"),
        ("ols", "y ~ x + C(w)", "--cov", "hc3", "--where", 'region != "east"'),
        ("wls", "y ~ x + region", "--weights", "w", "--cluster", "firm"),
        ("wls", "y ~ x", "--weights", "w", "--weight-type", "frequency", "--cov", "hc1"),
        ("gls", "y ~ x + z"),
        ("logit", "y > 1 ~ x + region", "--cluster", "firm"),
        ("probit", "y > 1 ~ x + I(y > 4)"),
        ("poisson", "w ~ double + z", "--define", "double = 2 * x", "--offset", "z / 9"),
        ("ols", "y ~ x", "--cluster", "w"),
        ("sur", "y ~ x + region", "u ~ x + z", "--cluster", "firm"),
    ],
    ids=" ".join,
)
def test_result_equals_the_local_result(dask, command):
    file = write_input(simulate_data())
    remote, local = fit_json(*command, file, *dask), fit_json(*command, file)
    assert_results_equal(remote, local)
    if "durbin_watson" in local["diagnostics"]:
        expected = local["diagnostics"]["durbin_watson"]
        assert remote["diagnostics"]["durbin_watson"] == pytest.approx(expected)


def assert_records_close(actual, expected, path="result"):
    """Every field of a JSON record, with numbers equal up to rounding."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected), path
        for key in expected.keys() - {"root"}:  # a factor of the covariance, unique up to rotation
            assert_records_close(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_records_close(*pair, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-7, abs=1e-10), path
    else:
        assert actual == expected, path


INSTRUMENTED = "y ~ region + [u ~ z + w]"
IV_MODEL = f"iv '{INSTRUMENTED}' --where 'x > 0'"
JOIN = ("--join", "firms.csv", "--on")


@pytest.mark.parametrize(
    "command",
    [
        ("iv", INSTRUMENTED),
        ("iv", INSTRUMENTED, "--estimator", "liml", "--weights", "w"),
        ("iv", INSTRUMENTED, "--estimator", "gmm", "--cluster", "firm"),
        ("iv", "y ~ [u ~ z + x]", "--cluster", "w"),
        ("compare", "y ~ x", "y ~ z + region", INSTRUMENTED),
        ("compare", "y ~ x", "u ~ z", "--methods", "ols,gls"),
        ("compare", "--model", "ols 'y ~ C(bin)' --define 'bin = z > 0'", "--model", IV_MODEL),
        ("ols", "y ~ C(bin)", "--define", "bin = floor(z)", "--where", "abs(bin) < 3"),
        ("ols", "y ~ z", "--define", "cell = floor(9 * x)", "--cluster", "cell"),
        ("ols", "y ~ x + size + sector", *JOIN, "firm=id"),
        ("ols", "y ~ x", "--define", "key = firm + 1", "--cluster", "sector", *JOIN, "key=id"),
        ("wls", "y ~ x", "--weights", "w", "--cov", "cr2", "--cluster", "firm"),
        ("logit", "y > 1 ~ x", "--cluster", "w"),  # few clusters, so the jackknife
        ("sur", "y ~ x", "u ~ z", "--cov", "cr3", "--cluster", "w"),
    ],
    ids=" ".join,
)
def test_whole_record_equals_the_local_record(dask, command):
    """The keys of firms.csv have leading zeros, and some are absent from each file."""
    rows = (f"{index:03d},{index % 7},s{index // 9}\n" for index in range(4, 80))
    write_input("id,size,sector\n" + "".join(rows), "firms.csv")
    file = os.path.abspath(write_input(simulate_data()))
    assert_records_close(fit_json(*command, file, *dask), fit_json(*command, file))


def test_new_process_serializes_functions_with_unresolved_lazy_imports(dask):
    command = ("iv", INSTRUMENTED, os.path.abspath(write_input(simulate_data())), "--cov", "hc1")
    arguments = [sys.executable, "-m", "regress_cli", *command, *dask, "--format", "json"]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=60, check=False)
    assert process.returncode == 0, process.stderr
    assert_records_close(json.loads(process.stdout), fit_json(*command))


def test_parts_may_begin_inside_quotes_and_differ_in_column_kinds(dask):
    data = simulate_data()
    data["note"] = "first line\n" + "second; line\n" * 5
    data["late"] = ["None"] * 900 + ["low", "high"] * 300
    data["count"] = [f"{1 + index % 9}.{index % 1000:03d}" for index in range(1499)] + ["1.234,5"]
    text = data.to_csv(index=False, sep=";", decimal=",")
    command = ("ols", "y ~ x + late + count", write_input(f"A title\n{text}\nSource: simulated\n"))
    assert_results_equal(fit_json(*command, *dask), fit_json(*command))


def test_currency_in_any_part_resolves_the_decimal_mark(dask):
    data = simulate_data()
    data["pay"] = [None] * 700 + [f"{1000 + index:,}" for index in range(800)]
    command = ("ols", "pay ~ z", write_input(data))
    assert "line 702: '1,000'" in run_failing(3, *command, *dask)
    data.loc[1499, "pay"] = "$1,799"
    write_input(data)
    expected = np.polyfit(data.z[700:], range(1000, 1800), 1)[::-1]
    assert get_statistic(fit_json(*command, *dask), "estimate") == pytest.approx(expected)


@pytest.mark.parametrize("block_bytes", [1, 700])
def test_part_is_parsed_in_blocks_that_may_split_quotes(monkeypatch, block_bytes):
    monkeypatch.setattr(parts, "BLOCK_BYTES", block_bytes)
    path = write_input("y,note\n" + "".join(f'{index},"a\nb"\n' for index in range(200)))
    key, options = ColumnKey("y"), InputOptions()
    _, [part] = parts.plan_parts([path], options, lambda _: SimpleNamespace(keys=[key]), 2**20)
    report, columns = parts.read_part([key], options, part)
    assert (columns[key].tolist(), report.line_count) == (list(range(200)), 400)


def test_stacks_text_compressed_and_parquet_files(dask):
    files = [
        write_input(simulate_data()),
        write_input(gzip.compress(Path("data.csv").read_bytes()), "more.gz"),
    ]
    pl.read_csv("data.csv").write_parquet("rest.parquet")
    command = ("ols", "y ~ x + region", *files, "rest.parquet")
    assert_results_equal(fit_json(*command, *dask), fit_json(*command))


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        (b"1,oops,a", "oops"),
        (b"1,2,3,4", "4 values"),
        (b"1,2,\xe9", "--encoding"),
        (b"26995,44991,Total", "sums up"),
    ],
)
def test_late_error_reports_its_line_number(dask, last_line, cause):
    rows = b"".join(
        b"%d,%d,%c\n" % (index % 7, index % 11, b"ab"[index % 2]) for index in range(9000)
    )
    message = run_failing(3, "ols", "y ~ x + g", write_input(b"y,x,g\n" + rows + last_line), *dask)
    assert "line 9002" in message and cause in message


@pytest.mark.parametrize("short_rows", [range(4000, 4001), range(4000, 9000), range(4000)], ids=str)
def test_short_rows_across_parts(dask, short_rows):
    """Some parts have only short rows, so only the client can detect the difference."""
    y, x = np.arange(9000) % 7, np.arange(9000) % 11
    lines = (f"{y[i]},{x[i]}" + ("" if i in short_rows else ",a") for i in range(9000))
    command = ("ols", "y ~ x", write_input("y,x,g\n" + "\n".join(lines) + "\n"))
    message = run_failing(3, *command, *dask)
    assert f"line {short_rows[0] + 2}: 2 values" in message
    assert message.replace(f"{Path.cwd()}/", "") == run_failing(3, *command)
    actual = get_statistic(fit_json(*command, "--pad-rows", *dask), "estimate")
    assert actual == pytest.approx(np.polyfit(x, y, 1)[::-1])


def test_survives_a_worker_killed_between_passes(cluster, dask, monkeypatch):
    command = ("ols", "y ~ x + region", write_input(simulate_data()), "--cov", "hc1")
    original_map, passes, killed = remote_sample.RemoteSample.map_blocks, [], []

    def map_and_kill(sample, *arguments):
        passes.append(sample)
        if len(passes) == 3:  # the levels are learned and the R factor is computed
            with Client(cluster.scheduler_address, set_as_default=False) as client:
                busiest_worker = max(client.has_what().items(), key=lambda item: len(item[1]))
                assert busiest_worker[1]
                killed.append(client.run(os.getpid, workers=[busiest_worker[0]])[busiest_worker[0]])
            os.kill(killed[0], signal.SIGKILL)
        return original_map(sample, *arguments)

    monkeypatch.setattr(remote_sample.RemoteSample, "map_blocks", map_and_kill)
    assert_results_equal(fit_json(*command, *dask), fit_json(*command))
    assert killed


def test_losing_the_last_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(remote_cluster, "WORKER_TIMEOUT_SECONDS", 1)
    original_map = remote_sample.RemoteSample.map_blocks
    with start_cluster(n_workers=1) as cluster:
        nanny = cluster.workers[0]

        def stop_worker_and_map(sample, *arguments):
            cluster.sync(nanny.close)  # the nanny would restart a worker that was only killed
            return original_map(sample, *arguments)

        monkeypatch.setattr(remote_sample.RemoteSample, "map_blocks", stop_worker_and_map)
        command = (
            "ols",
            "y ~ x",
            write_input(simulate_data()),
            "--dask",
            cluster.scheduler_address,
        )
        assert "no workers" in run_failing(1, *command)


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        (("ols", "y ~ x | firm"), "absorbed effects"),
        (("ols", "y ~ lag(x)"), "lag"),
        (("ols", "y ~ bs(x, df=4)"), "splines"),
        (("ols", "y ~ x", "--cluster", "firm,region"), "--cluster"),
        (("ols", "y ~ x", "--by", "region"), "--by"),
        (("ols", "y ~ x", "--cov", "hac"), "hac"),
        (("gls", "y ~ x", "--errors", "ar1"), "ar1"),
        (("ols", "y ~ mean(x, by=firm)"), "group functions"),
        (("ols", "y ~ nope"), "nope"),
    ],
)
def test_unsupported_features_are_rejected_by_name(dask, command, expected_text):
    assert expected_text in run_failing(2, *command, write_input(simulate_data(50)), *dask)


def test_unreachable_scheduler_is_an_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # bound but not listening, so connections are refused
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert address in run_failing(
            1, "ols", "y ~ x", write_input(simulate_data(50)), "--dask", address
        )


def test_notation_spans_parts(dask):
    data = simulate_data()
    data["late"] = ["1M", "3M"] * 749 + ["1.5M", "2K"]
    data["rate"] = [f"{value:.2f}%" for value in data["z"]]
    data["mixed"] = ["$1", "$2"] * 749 + ["$3", "€4"]
    path = write_input(data)
    remote, local = (fit_json("ols", "y ~ late + rate", path, *flags) for flags in (dask, ()))
    assert_results_equal(remote, local)
    assert remote["notes"] == local["notes"] and len(local["coefficients"]) == 3
    message = run_failing(3, "ols", "y ~ mixed", path, *dask)
    assert "line 1501: the column 'mixed' mixes two currencies" in message
