"""The jackknife over rows. Systems refit for it, in models/system_jackknife.py."""

from collections.abc import Mapping
from typing import Any

from regress_cli.covariance.hc import HC3
from regress_cli.declarations import Feature
from regress_cli.errors import UsageError
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.scores import DegreesOfFreedom


class RowJackknife(HC3):
    """For one least-squares equation, it is HC3 times (n-1)/n. MacKinnon and White (1985)."""

    name = "jackknife"
    help = "leaves out each row"
    supports = frozenset(Feature)

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        if degrees.source and not degrees.source.is_least_squares:
            raise UsageError("--cov jackknife needs least squares or sur; use --cov hc1")
        super().__init__(options, degrees, size)

    @classmethod
    def get_factor(cls, nobs: Array | float, parameter_count: Array | float) -> Array | float:
        return (nobs - 1) / nobs

    @classmethod
    def describe_convention(cls) -> str:
        return "from the jackknife over rows (factor (n-1)/n, centred on the estimate)"
