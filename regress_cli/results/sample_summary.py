"""What a record says of the rows that it was fitted on."""

import hashlib
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array, compute_run_lengths, find_run_starts
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sample import GROUP, ROW, TIME, Block, Sample
from regress_cli.models.frame import ModelFrame
from regress_cli.schema import Number, Provenance, convert_to_number
from regress_cli.solvers.problem import Weights


class SampleSummary(NamedTuple):
    """`sample_id` is the same for fits to the same rows, responses and weights, in any order."""

    sample_id: str
    response_mean: Number
    provenance: Provenance | None


def hash_parts(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]


def summarize_sample(frame: ModelFrame, weights: Weights, sample: Sample) -> SampleSummary:
    [summary] = summarize_groups(frame, weights, sample).values()
    return summary


def summarize_groups(
    frame: ModelFrame, weights: Weights, sample: Sample
) -> dict[int, SampleSummary]:
    """A summary for each --by group that has rows in `sample`."""
    response = frame.design.response

    def summarize_block(block: Block) -> list[Array]:
        assert response is not None
        values, total = response(block) + 0.0, weights.compute_total(block)  # -0 is 0
        hashes = (2 * block[ROW].astype(np.uint64) + np.uint64(1)) * values.view(np.uint64)
        if total is not None:
            hashes ^= total.view(np.uint64)
            values *= total
        hashes ^= hashes >> np.uint64(29)
        starts = find_run_starts(block[GROUP]) if GROUP in block else np.zeros(1, int)
        counts, zeros = compute_run_lengths(starts, block.row_count), np.zeros_like(starts)
        return [
            block[GROUP][starts] if GROUP in block else zeros,
            counts,
            np.add.reduceat(hashes, starts),
            np.add.reduceat(values, starts),
            counts if total is None else np.add.reduceat(total, starts),
            np.minimum.reduceat(block[TIME], starts) if TIME in block else zeros,
            np.maximum.reduceat(block[TIME], starts) if TIME in block else zeros,
        ]

    groups, *parts = map(np.concatenate, zip(*sample.map_blocks(summarize_block), strict=True))
    starts, reducers = find_run_starts(groups), (*[np.add] * 4, np.minimum, np.maximum)
    columns = [
        each.reduceat(part, starts).tolist() for each, part in zip(reducers, parts, strict=True)
    ]
    summaries = {}
    for group, count, digest, total, mass, *ranks in zip(
        groups[starts].tolist(), *columns, strict=True
    ):
        provenance = frame.data.dataset.provenance
        if provenance and frame.data.time_scale:
            first, last = (_format_time(frame.data, rank) for rank in ranks)
            provenance = replace(provenance, first_time=first, last_time=last)
        mean = convert_to_number(total / mass)
        summaries[group] = SampleSummary(hash_parts(count, digest), mean, provenance)
    return summaries


def _format_time(data: IndexedDataset, rank: int) -> str:
    assert data.time_scale is not None
    keys, value = data.sort_keys.time, data.time_scale.axis[rank]
    labels = data.dataset.labels[keys[0]]
    if len(keys) == 2:  # in years
        value = np.datetime64(round((value - 1970) * 12), "M")
    elif labels.periods is not None:
        return str(labels.text[int(np.flatnonzero(labels.periods == value)[0])])
    elif data.time_scale.kind != "date":
        return str(value)
    day = value.astype("datetime64[D]")
    return str(day) if day == value else value.item().isoformat()
