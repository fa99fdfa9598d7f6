"""The `wls` estimator, and the options for weights."""

from collections.abc import Iterator, Mapping
from typing import Any

from regress_cli.covariance.hac import NeweyWest
from regress_cli.declarations import Feature, Option, make_number_converter
from regress_cli.models.ols import OLS
lazy from regress_cli.models.spec import ModelSpec

# fmt: off
WEIGHT_OPTIONS = (
    Option("weights", "EXPR", "A column or expression, such as 1/variance.", binding="expression"),
    Option("weight_type", "TYPE", "precision (default: inverse variances), frequency (counts of "
           "identical rows) or sampling (inverse probabilities; implies --cov hc1).",
           choices=("precision", "frequency", "sampling")),
)
DECAY_OPTIONS = (
    Option("decay", "L", "A row weighs L times the next newer one.",
           make_number_converter(1e-12, 1, "a number above 0 and up to 1")),
    Option("halflife", "ROWS", "Decay that halves in this many rows.",
           make_number_converter(0.03, 1e300, "a positive number of rows")),
)
# fmt: on


def find_weight_conflicts(spec: ModelSpec) -> Iterator[str]:
    """Error messages for the WEIGHT_OPTIONS."""
    if "weight_type" in spec.options and "weights" not in spec.options:
        yield "--weight-type needs --weights"
    is_frequency = spec.options.get("weight_type") == "frequency"
    is_ordered = spec.sample.time and not spec.allows_repeated_times
    if is_frequency and spec.covariance is NeweyWest and is_ordered:
        yield "frequency weights repeat a time, which --cov hac cannot order; use --cov dk"


class WLS(OLS):
    """Weighted least squares. Give weights, a decay by age, or both. Rows of weight zero are not
    observations. Decay has standard errors of its own, since it says which rows matter and not
    which are precise."""

    name = "wls"
    examples = """
  regress wls 'foodexp ~ income' engel.csv --weights '1/income^2'
  regress wls 'wage ~ educ' wages.csv --weights count --weight-type frequency
  regress wls 'fund ~ stocks + bonds' fund.csv --halflife 15 --window 120
"""
    options = (*WEIGHT_OPTIONS, *DECAY_OPTIONS)

    def get_default_covariance(self, options: Mapping[str, Any]) -> str:
        return "hc1" if options.get("weight_type") == "sampling" else "classical"

    def find_conflicts(self, spec: ModelSpec, features: set[Feature]) -> Iterator[str]:
        options, is_frequency = spec.options, spec.options.get("weight_type") == "frequency"
        if spec.weights is None:
            yield "wls needs --weights, --decay or --halflife"
        if "decay" in options and "halflife" in options:
            yield "--decay and --halflife say the same thing; give one"
        yield from find_weight_conflicts(spec)
        if is_frequency and spec.decay:
            yield "frequency weights do not go with decay: copies of a row have no order of age"
        if spec.decay and spec.has_diagnostics:
            yield "--diagnostics assume that every row counts alike, so they do not go with decay"
