"""A real process: under cron, on a full disk, when stopped, and at a terminal."""

import json
import os
import pty
import resource
import select
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import REGRESS, ROOT, SAMPLES, write_input

ENGEL = SAMPLES / "engel.csv"
FIT = [REGRESS, "ols", "foodexp ~ income"]
SYSTEM = [REGRESS, "sur", "oil_a ~ energy", "car_a ~ auto", SAMPLES / "stocks.csv"]
TIMEOUT_SECONDS = 60
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
IMPORT_PATH = {"PYTHONPATH": str(ROOT)}  # this checkout, whichever one is installed


def reset_signals():
    """pytest may itself run in the background or under nohup, where some are ignored."""
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)


def limit_memory(option, megabytes, command):
    return ["/bin/sh", "-c", f'ulimit {option} {megabytes * 1024} && exec "$@"', "sh", *command]


def wait_for_partial_file(process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not list(Path().glob(".*.partial")):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def start_unattended(command, **settings):
    """No terminal and no HOME; temporary files land in the test's directory."""
    defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "preexec_fn": reset_signals}
    settings = defaults | settings
    # Under a limit on file size, Python would cache half a module for every later run to load.
    environment = {"LC_ALL": "C", "TMPDIR": os.getcwd(), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.Popen(
        command, env=environment | IMPORT_PATH, stderr=subprocess.PIPE, **settings
    )


def collect_result(process):
    out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, out, err


def run_with_closed_pipe(command):
    reader, writer = os.pipe()
    os.close(reader)
    process = start_unattended(command, stdout=writer)
    os.close(writer)
    return collect_result(process)


def test_unicode_and_plots_work_without_home_or_locale():
    data = write_input("größe,y\n1,2\n2,5\n3,5\n4,9\n")
    status, out, err = collect_result(
        start_unattended([REGRESS, "ols", "y ~ größe", data, "--plot", "a.png", "-q"])
    )
    assert (status, err) == (0, b"")
    assert "größe" in out.decode()
    assert sorted(os.listdir()) == ["a.png", data]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_a_failure():
    with open("/dev/full", "wb") as full:
        status, _, err = collect_result(start_unattended([*FIT, ENGEL], stdout=full))
    assert (status, err.count(b"\n")) == (1, 1)
    assert b"No space left" in err


@pytest.mark.parametrize("options", [["--show", "rows"], ["--plot", "a.png"]])
def test_a_full_disk_leaves_the_old_file(options):
    write_input("old", "out.csv")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    status, _, err = collect_result(
        start_unattended([*FIT, ENGEL, "-o", "out.csv", *options], preexec_fn=limit_file_size)
    )
    assert (status, err.count(b"\n")) == (1, 1), err
    assert os.listdir() == ["out.csv"]
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("signal_number", STOP_SIGNALS)
@pytest.mark.parametrize("is_limited", [False, True])
def test_a_signal_while_writing_leaves_the_old_file(signal_number, is_limited):
    write_input("old", "out.csv")
    # The new table keeps its temporary name while the figure blocks on a FIFO with no reader.
    os.mkfifo("a.png")
    command = [*FIT, ENGEL, "-o", "out.csv", "--plot", "a.png"]
    process = start_unattended(limit_memory("-v", 8000, command) if is_limited else command)
    wait_for_partial_file(process)
    process.send_signal(signal_number)
    assert collect_result(process) == (-signal_number, b"", b"")
    assert sorted(os.listdir()) == ["a.png", "out.csv"]
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("options", [[], ["--show", "rows"]])
def test_a_closed_pipe_ends_the_run_quietly(options):
    assert run_with_closed_pipe([*FIT, ENGEL, *options]) == (0, None, b"")


def test_ctrl_c_stops_a_shell_loop():
    os.mkfifo("input.csv")
    loop = ["/bin/bash", "-c", 'for i in 1 2; do "$@"; echo continued; done', "bash"]
    process = start_unattended([*loop, *FIT, "input.csv"], process_group=0)
    with open("input.csv", "wb"):  # returns once regress has opened it
        os.killpg(process.pid, signal.SIGINT)
        assert collect_result(process) == (-signal.SIGINT, b"", b"")


@pytest.mark.parametrize("signal_number", STOP_SIGNALS)
def test_a_signal_ignored_at_start_stays_ignored(signal_number):
    os.mkfifo("input.csv")
    process = start_unattended(
        [*FIT, "input.csv", "-q"], preexec_fn=lambda: signal.signal(signal_number, signal.SIG_IGN)
    )
    with open("input.csv", "wb") as fifo:
        fifo.write(ENGEL.read_bytes())
    while process.poll() is None:  # throughout the run, since polars checks only during a query
        process.send_signal(signal_number)
        time.sleep(0.001)
    status, out, err = collect_result(process)
    assert (status, err) == (0, b"")
    assert b"0.4852" in out


@pytest.mark.parametrize(
    "options", [[], ["-f", "csv"], ["--show", "rows"], ["--window", "3"], ["--plot", "a.svg"]]
)
def test_failed_groups_are_reported_after_the_pipe_closes(options):
    data = write_input("g,y,x\na,1,1\na,3,2\na,2,4\na,5,5\na,,6\nb,1,1\n")
    status, _, err = run_with_closed_pipe([REGRESS, "ols", "y ~ x", data, "--by", "g", *options])
    assert status == 5
    assert b"error: g = b" in err


def test_warnings_are_reported_after_the_pipe_closes():
    command = [REGRESS, "ols", "y ~ x + I(2 * x)", write_input("y,x\n1,1\n3,2\n2,4\n5,5\n")]
    status, _, err = run_with_closed_pipe(command)
    assert status == 0
    assert b"warning: " in err and b"I(2 * x)" in err


@pytest.mark.parametrize("target", ["/dev/stdout", "/dev/fd/1"])
def test_a_symlink_to_standard_output_appends(target):
    os.symlink(target, "inner")
    os.symlink("inner", "out.csv")
    with open(write_input("old\n", "log"), "ab") as log:
        process = start_unattended([*FIT, ENGEL, "-q", "-o", "out.csv"], stdout=log)
        assert collect_result(process) == (0, None, b"")
    assert Path("log").read_text().startswith("old\nterm,estimate")


def test_output_can_go_to_standard_error():
    status, out, err = collect_result(start_unattended([*FIT, ENGEL, "-o", "/dev/stderr"]))
    assert (status, out) == (0, b"")
    assert b"0.4852" in err


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.csv"
    x, noise = np.random.default_rng(0).normal(size=(2, 1_000_000))
    pl.DataFrame({"x": x, "y": 2 * x + noise}).write_csv(path, float_precision=4)
    return path


@pytest.mark.parametrize(
    ("option", "megabytes", "statuses"),
    [
        ("-v", 100, {4}),
        *(("-v", megabytes, {0, 4}) for megabytes in (200, 300, 400, 500, 700)),
        *(("-d", megabytes, {0, 4}) for megabytes in (100, 200, 300)),
        ("-v", 3000, {0}),
    ],
)
def test_a_memory_limit_gives_the_result_or_one_line(large_file, option, megabytes, statuses):
    command = [REGRESS, "ols", "y ~ x", large_file, "--threads", "2", "-o", "out.json"]
    status, _, err = collect_result(start_unattended(limit_memory(option, megabytes, command)))
    assert status in statuses, err
    if status == 0:
        assert err == b""
        assert json.loads(Path("out.json").read_text())["nobs"] == 1_000_000
    else:
        assert err.startswith(b"regress: error: out of memory") and err.count(b"\n") == 1
        assert os.listdir() == []


def test_a_memory_limit_does_not_hide_other_errors():
    command = limit_memory("-v", 8000, [REGRESS, "ols", "foodexp ~ absent", ENGEL])
    status, _, err = collect_result(start_unattended(command))
    assert (status, err.count(b"\n")) == (2, 1)
    assert b"no column 'absent'" in err


def test_a_corrupt_parquet_file_gives_one_line():
    pl.DataFrame({"y": [1.0, 3, None, 5] * 9, "x": list("abcabd") * 6}).write_parquet(
        "data.parquet", compression="uncompressed"
    )
    content = bytearray(Path("data.parquet").read_bytes())
    offset = find_panic_offset(content)
    content[offset] = 0
    command = [REGRESS, "ols", "y ~ x", write_input(bytes(content), "data.parquet")]
    status, _, err = collect_result(start_unattended(command))
    assert (status, err.count(b"\n")) == (3, 1), err


def find_panic_offset(content):
    """The first byte that, set to 0, makes polars panic, rather than raise an ordinary error."""
    for offset in range(4, len(content)):
        corrupt = content.copy()
        corrupt[offset] = 0
        try:
            pl.read_parquet(bytes(corrupt))
        except pl.exceptions.PanicException:
            return offset
        except pl.exceptions.PolarsError, OSError:
            continue
    pytest.skip("this version of polars does not panic on a corrupt byte")


@pytest.fixture
def terminal():
    """Starts a command with a terminal on each stream that is not given."""
    master, slave = pty.openpty()

    def start(command, environment=None, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave) | streams
        settings = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | (environment or {})
        return subprocess.Popen(command, env=settings | IMPORT_PATH, **streams)

    def read_until(expected):
        output = b""
        while expected not in output and select.select([master], [], [], TIMEOUT_SECONDS)[0]:
            output += os.read(master, 65536)
        assert expected in output
        return output

    yield start, read_until
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize(("environment", "is_colored"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_correlations_are_colored_on_a_terminal(terminal, environment, is_colored):
    start, read_until = terminal
    process = start([*SYSTEM, "-q"], environment)
    assert (b"\x1b[" in read_until(b"Notes:")) == is_colored
    assert process.wait(TIMEOUT_SECONDS) == 0


def test_csv_escapes_control_characters_on_a_terminal(terminal):
    start, read_until = terminal
    data = write_input({"note": ["\x1b[2J", "a", "last"], "x": np.arange(3), "y": [1, 3, 2]})
    process = start([REGRESS, "ols", "y ~ x", data, "--show", "rows", "-q"])
    assert b"\x1b" not in read_until(b"last")
    assert process.wait(TIMEOUT_SECONDS) == 0


@pytest.mark.parametrize("options", [[], ["--show", "rows"], ["-o", "/dev/stdout"]])
def test_json_escapes_control_characters_on_a_terminal(terminal, options):
    start, read_until = terminal
    labels = ["a", "b\x9b2J\x7f\u202e", "last"] * 3
    data = write_input({"g": labels, "y": np.arange(9) ** 2})
    process = start([REGRESS, "ols", "y ~ g", data, "-f", "json", "-q", *options])
    output = read_until(b"last")
    assert output.isascii() and rb"b\u009b2J\u007f\u202e" in output
    assert process.wait(TIMEOUT_SECONDS) == 0


def test_a_terminal_on_standard_input_is_a_usage_error(terminal):
    start, read_until = terminal
    assert start(FIT).wait(TIMEOUT_SECONDS) == 2
    read_until(b"name a file")


def test_progress_goes_to_standard_error_only(terminal):
    start, read_until = terminal
    process = start([*FIT, "-f", "csv"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    read_until("━".encode())
    out, _ = process.communicate(ENGEL.read_bytes(), TIMEOUT_SECONDS)
    assert out.startswith(b"term,estimate") and b"\x1b" not in out
