"""Time whole processes.

A child's peak memory starts at its parent's, so this process imports nothing large and leaves the
generating of data to a child.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks.commands import Command

PROJECT_DIRECTORY = Path(__file__).resolve().parent.parent
SLOW_PEER_SECONDS = 20  # a peer that takes longer runs only once
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Failure:
    reason: str


type RunResult = Measurement | Failure


@cache
def is_successful(arguments: tuple[str, ...]) -> bool:
    return subprocess.run(arguments, capture_output=True, check=False).returncode == 0


def is_available(command: Command) -> bool:
    return command.is_installed and (not command.probe or is_successful(command.probe))


def ensure_dataset(name: str, scale: float) -> Path:
    path = PROJECT_DIRECTORY / "benchmarks" / "data" / f"scale-{scale:g}" / name
    if not path.exists():
        print(f"generating {name}", file=sys.stderr)
        generate = [sys.executable, "-m", "benchmarks.datasets", str(path), str(scale)]
        subprocess.run(generate, cwd=PROJECT_DIRECTORY, check=True)
    return path


def load_into_page_cache(path: Path) -> None:
    """Otherwise the time of the first command would include the disk read."""
    with path.open("rb") as file:
        while file.read(1 << 16):
            pass


def run_once(command: Command, directory: Path) -> RunResult:
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        errors = stack.enter_context(tempfile.TemporaryFile())
        source = None
        if command.stdin_file:
            cat = subprocess.Popen(
                ["cat", command.stdin_file], stdout=subprocess.PIPE, cwd=directory
            )
            source = stack.enter_context(cat).stdout
        start = time.perf_counter()
        process = subprocess.Popen(
            command.arguments,
            stdin=source or subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            cwd=directory,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            errors.seek(0)
            message = " ".join(errors.read().decode(errors="replace").split())
            return Failure(f"status {process.returncode}: {message[-300:]}")
    return Measurement(seconds, usage.ru_maxrss * MAXRSS_UNIT_BYTES / 1e6)


def compute_median(results: Sequence[RunResult]) -> RunResult:
    if isinstance(results[-1], Failure):
        return results[-1]
    measurements = [result for result in results if isinstance(result, Measurement)]
    return Measurement(
        median(run.seconds for run in measurements), median(run.megabytes for run in measurements)
    )


def is_repeatable(command: Command, last_result: RunResult) -> bool:
    return isinstance(last_result, Measurement) and not (
        command.is_peer and last_result.seconds > SLOW_PEER_SECONDS
    )


def measure_commands(
    commands: Sequence[Command], setup: Command | None, run_count: int, scale: float
) -> list[RunResult]:
    """Returns each command's median. Runs are interleaved, so machine drift affects all alike."""
    with tempfile.TemporaryDirectory(prefix="regress-bench-") as name:
        directory = Path(name)
        files = {file for command in (*commands, setup) if command for file in command.files}
        for file in sorted(files):
            (directory / file).symlink_to(ensure_dataset(file, scale))
            load_into_page_cache(directory / file)
        if setup and isinstance(setup_result := run_once(setup, directory), Failure):
            return [setup_result for _ in commands]

        histories = [[run_once(command, directory)] for command in commands]
        for _ in range(run_count - 1):
            for command, history in zip(commands, histories, strict=True):
                if is_repeatable(command, history[-1]):
                    history.append(run_once(command, directory))
    return [compute_median(history) for history in histories]
