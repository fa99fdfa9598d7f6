"""Command lines for `regress` and its peers, and whether each peer is installed."""

import os
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

REGRESS = Path(sys.executable).with_name("regress")
PEER_DIRECTORY = Path(__file__).resolve().with_name("peers")


class DataFile(str):
    """An argument that names a file which `benchmarks.datasets` can write."""


@dataclass(frozen=True)
class Command:
    label: str
    arguments: tuple[str, ...]
    stdin_file: DataFile | None = None
    probe: tuple[str, ...] = ()  # a command that fails if a library is absent
    is_installed: bool = True

    @property
    def is_peer(self) -> bool:
        return self.arguments[0] != str(REGRESS)

    @property
    def files(self) -> set[str]:
        return {item for item in (*self.arguments, self.stdin_file) if isinstance(item, DataFile)}


def make_regress_command(
    *arguments: str, label: str = "regress", stdin_file: DataFile | None = None
) -> Command:
    """Uses the `regress` of this environment; `stdin_file` is piped to it."""
    return Command(label, (str(REGRESS), *arguments), stdin_file)


def make_python_command(label: str, script: str, *arguments: str) -> Command:
    """`label` is also the library that the script needs."""
    is_installed = find_spec(label.replace("-", "_")) is not None
    command_line = (sys.executable, str(PEER_DIRECTORY / script), *arguments)
    return Command(label, command_line, is_installed=is_installed)


def make_r_command(
    label: str, script: str, *arguments: str, packages: tuple[str, ...] = ()
) -> Command:
    """Runs `script` with Rscript. The command is unavailable unless all `packages` load."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    program = os.path.abspath(rscript or "Rscript")
    probe = (program, "-e", ";".join(f"library({package})" for package in packages))
    return Command(
        label,
        (program, str(PEER_DIRECTORY / script), *arguments),
        probe=probe if packages else (),
        is_installed=rscript is not None,
    )


def make_fixest_command(
    formula: str, file: DataFile, covariance: str = "iid", *weights: str
) -> Command:
    arguments = (formula, file, covariance, *weights)
    return make_r_command("fixest", "fixest.R", *arguments, packages=("fixest", "data.table"))


def make_polars_reg_command(formula: str, file: DataFile, covariance: str = "iid") -> Command:
    """Its compiled wheels are for older Pythons, so POLARS_REG_PYTHON names an interpreter."""
    python = os.environ.get("POLARS_REG_PYTHON", sys.executable)
    arguments = (python, str(PEER_DIRECTORY / "polars_reg_ols.py"), formula, file, covariance)
    return Command("polars-reg", arguments, probe=(python, "-c", "import polars_reg._native"))


def make_gretl_command(equations: int) -> Command:
    arguments = (
        "gretlcli",
        "--batch",
        f"--scriptopt={equations}",
        str(PEER_DIRECTORY / "gretl_sur.inp"),
    )
    return Command("gretl", arguments, is_installed=shutil.which("gretlcli") is not None)
