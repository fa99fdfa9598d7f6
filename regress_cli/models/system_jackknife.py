"""The jackknife of a system, over rows or clusters, and when it is the default.

Each refit estimates the residual covariance again, which the conventional formulas take as known.
"""

import math
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.covariance.cluster_shares import MIN_EFFECTIVE_CLUSTERS, assess_clusters
from regress_cli.covariance.cluster_terms import ClusterTerm, validate_cluster_count
from regress_cli.covariance.jackknife import UNIDENTIFIED, ClusterJackknife
from regress_cli.covariance.row_jackknife import RowJackknife
from regress_cli.covariance.sandwich import (
    MIN_ERROR_RATIO,
    CoefficientCovariance,
    find_unknown_coefficients,
)
from regress_cli.covariance.scores import Meat
from regress_cli.data.sample import Sample
from regress_cli.errors import ModelError, quote_text
from regress_cli.inference.residuals import FitScores
from regress_cli.linalg.qr import compute_norms
from regress_cli.models.frame import FittedSystem
from regress_cli.solvers.system_refits import RowGroup, SystemRefitter

_MAX_GROUPS = 100
_MIN_GROUPS = 20
_MIN_COSTED_SIZE = 400  # below this many coefficients, a refit's cost is mostly fixed overhead


def _get_sample(system: FittedSystem) -> Sample:
    return system.equations[0].solution.problem.sample


def _count_affordable_refits(system: FittedSystem) -> int:
    size = max(len(system.solution.coefficients), _MIN_COSTED_SIZE)
    return max(limits.MAX_SYSTEM_JACKKNIFE_OPERATIONS // size**3, _MIN_GROUPS)


def _create_refitter(system: FittedSystem) -> SystemRefitter:
    options = system.equations[0].frame.options
    is_small, iterates = "small" in options, "iterate" in options
    return SystemRefitter(system.solution, system.constraints, is_small, iterates)


def compute_row_jackknife(system: FittedSystem) -> CoefficientCovariance:
    """Leaves out each row, or each of at most 100 groups of rows."""
    refitter, row_count = _create_refitter(system), _get_sample(system).row_count
    count = min(row_count, _MAX_GROUPS, _count_affordable_refits(system))
    unit = "rows" if count == row_count else "groups of rows"
    meat = Meat(
        np.empty(0),
        count - 1,
        f"from the jackknife over {count} {unit} (factor (G-1)/G, centred on the estimate)",
        replacement=RowJackknife,
        failure_reason=f"it is not identified once one of the {unit} is left out",
    )
    if system.equations[0].frame.spec.is_default_covariance:
        note = (
            f"Standard errors are from the jackknife, because {row_count:,} rows estimate the "
            f"covariance of {len(system.equations):,} equations poorly; --cov classical gives "
            "Stata's, which are then too small."
        )
        meat = replace(meat, notes=(note,))
    groups = refitter.collect_groups(count)
    return _compute_jackknife(system, refitter, groups, meat, "--cov classical")


def compute_cluster_jackknife(system: FittedSystem, term: ClusterTerm) -> CoefficientCovariance:
    """CR3, by refitting the system without each cluster."""
    sample, refitter = _get_sample(system), _create_refitter(system)
    read_codes = term.make_reader(sample)
    codes = sample.map_blocks(lambda block: np.unique(read_codes(block)))
    count = len(np.unique(np.concatenate(list(codes))))
    validate_cluster_count(term.name, count)
    if count > (max_count := _count_affordable_refits(system)):
        raise ModelError(
            f"the jackknife of this system is limited to {max_count:,} clusters, and "
            f"{quote_text(term.name)} has {count:,}; use --cov cr1"
        )
    meat = Meat(
        np.empty(0),
        count - 1,
        f"from the jackknife over {term.name} (CR3: factor (G-1)/G, centred on the estimate)",
        clusters={term.name: count},
        replacement=ClusterJackknife,
        failure_reason=UNIDENTIFIED,
    )
    groups = refitter.collect_groups(read_codes)
    return _compute_jackknife(system, refitter, groups, meat, "--cov cr1")


def choose_cluster_default(
    system: FittedSystem, conventional: CoefficientCovariance
) -> CoefficientCovariance:
    """CR1, unless a coefficient has few effective clusters or depends on a single one."""
    terms, sample = system.equations[0].frame.options["cluster"], _get_sample(system)
    is_free = system.solution.bread.any(axis=1)
    is_identified, min_count = np.ones(len(is_free), bool), math.inf
    for read_codes in (term.make_reader(sample) for term in terms):
        parts = [assess_clusters(FitScores(m.solution), read_codes) for m in system.equations]
        is_identified &= np.concatenate([part.is_identified for part in parts])
        counts: Array = np.concatenate([part.effective_counts for part in parts])
        min_count = np.fmin.reduce(counts[is_identified & is_free], initial=min_count)
    meat = replace(conventional.meat, failure_reason=UNIDENTIFIED * (not is_identified.all()))
    if min_count < MIN_EFFECTIVE_CLUSTERS * (1 - 1e-9):
        reason = (
            f"a coefficient has only {math.floor(10 * min_count + 1e-6) / 10} effective clusters"
        )
        with suppress(ModelError):  # past the limit of size
            if len(terms) == 1:
                jackknife = compute_cluster_jackknife(system, terms[0])
                note = (
                    f"Standard errors are from the cluster jackknife (cr3), because {reason}; "
                    "--cov cr1 gives Stata's."
                )
                return replace(jackknife, meat=replace(jackknife.meat, notes=(note,)))
        warning = f"{reason}, so these standard errors may be much too small"
        meat = replace(meat, warnings=(*meat.warnings, warning))
    root = np.where((is_identified | ~is_free)[:, None], conventional.root, np.nan)
    return replace(conventional, root=root, meat=meat)


def _compute_jackknife(
    system: FittedSystem, refitter: SystemRefitter, groups: list[RowGroup], meat: Meat, remedy: str
) -> CoefficientCovariance:
    bread, count = system.solution.bread, len(groups)
    try:
        shifts, unknown_directions = refitter.compute_shifts(groups)
    except np.linalg.LinAlgError:
        root = np.full((len(bread), 1), np.nan)
        reason = (
            "a refit of the jackknife has a singular residual covariance, or does not converge; "
            f"use fewer equations, or {remedy}, whose errors are too small here"
        )
        meat = replace(meat, failure_reason=reason)
    else:
        root = math.sqrt((count - 1) / count) * refitter.convert_steps(shifts)
        root[compute_norms(root.T) < MIN_ERROR_RATIO * compute_norms(bread.T)] = np.nan
        if unknown_directions.size:
            to_coefficients = refitter.convert_steps(np.eye(len(bread)))
            root[find_unknown_coefficients(to_coefficients, unknown_directions)] = np.nan
    root[~bread.any(axis=1)] = 0  # fixed by a restriction
    meat = replace(meat, max_constraints=count - 1, has_own_df=True)
    assert meat.replacement is not None
    return CoefficientCovariance(meat.replacement.name, root, meat, bread)
