"""What --cluster names: columns, or combinations of columns written a:b."""

lazy import numpy as np

from regress_cli.declarations import Option
from regress_cli.errors import ModelError, quote_text
lazy from regress_cli.arrays import Array, combine_codes
lazy from regress_cli.covariance.scores import Effect
lazy from regress_cli.data.sample import BlockFunction, ColumnKey, Sample

CLUSTER = Option(
    "cluster",
    "A[,B]",
    "Cluster by these columns; a:b by their combinations.",
    binding="clusters",
    is_repeatable=True,
)


class ClusterTerm:
    """One dimension of clustering."""

    def __init__(self, keys: tuple[ColumnKey, ...]) -> None:
        self.keys, self.name = keys, ":".join(key.name for key in keys)

    def make_reader(self, sample: Sample) -> BlockFunction:
        """Returns a function from a block of `sample` to its rows' cluster codes."""
        if len(self.keys) == 1:
            return lambda block: block[self.keys[0]]
        rows = sample.read_all()
        codes = combine_codes([rows[key] for key in self.keys])[0]
        return lambda block: codes[block.span]


def is_nested(effect: Effect, cluster_codes: Array) -> bool:
    """Whether each level of an effect lies within one cluster."""
    if np.array_equal(effect.codes, cluster_codes):
        return True
    cluster_by_level = np.zeros(effect.level_count, cluster_codes.dtype)
    for rows in (slice(4 * effect.level_count), slice(None)):  # the first rows usually refute it
        cluster_by_level[effect.codes[rows]] = cluster_codes[rows]
        if not np.array_equal(cluster_by_level[effect.codes[rows]], cluster_codes[rows]):
            return False
    return True


def validate_cluster_count(name: str, count: int) -> None:
    if count < 2:
        raise ModelError(
            f"{quote_text(name)} has one cluster in the rows used; clustering needs two or more"
        )
