"""The known error covariance of `gls --sigma`: a matrix or a list of variances."""

import io

import numpy as np

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.errors import DataError
from regress_cli.io.csv.fields import BOM
from regress_cli.io.sources import Source, Stream

_SYMMETRY_TOLERANCE = 1e-6  # on the correlation scale; allows for values printed to 7 digits


def read_sigma(path: str, row_count: int) -> Array:
    """Read variances of shape (row_count,), or a symmetric (row_count, row_count) matrix."""
    stream = Source(path).open()
    try:
        sigma = (
            _read_npy(stream) if stream.peek(6) == b"\x93NUMPY" else _read_text(stream, row_count)
        )
    except (ValueError, EOFError) as error:
        raise DataError(
            f"{stream.name}: --sigma takes numbers only, with no header ({error})"
        ) from None
    if sigma.shape not in ((row_count,), (row_count, row_count), (row_count, 1), (1, row_count)):
        shape = " by ".join(map(str, sigma.shape))
        raise DataError(
            f"{stream.name} holds {shape} values, but the data have {row_count:,} rows; "
            f"--sigma needs {row_count} variances or a {row_count} by {row_count} matrix"
        )
    sigma = sigma.ravel() if sigma.size == row_count else sigma
    if sigma.ndim == 2:
        scale = np.sqrt(np.abs(np.diag(sigma)))
        for row in range(row_count):
            is_asymmetric = (
                np.abs(sigma[row] - sigma[:, row]) > _SYMMETRY_TOLERANCE * scale[row] * scale
            )
            if is_asymmetric.any():
                raise DataError(
                    f"{stream.name} is not symmetric: row {row + 1} and column {row + 1} differ at "
                    f"position {is_asymmetric.argmax() + 1}; give the whole covariance matrix"
                )
    return sigma


def _create_size_error(name: str) -> DataError:
    return DataError(
        f"{name}: a full --sigma is limited to {limits.MAX_SIGMA_ROWS:,} rows; "
        "give variances only, or a structure such as --errors ar1"
    )


def _read_npy(stream: Stream) -> Array:
    head = io.BytesIO(stream.peek(2**14))
    version = np.lib.format.read_magic(head)
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(head)
    if len(shape) > 1 and min(shape) > limits.MAX_SIGMA_ROWS:
        raise _create_size_error(stream.name)
    if dtype.kind not in "iuf":
        raise ValueError(f"it holds {dtype}")
    # Transposing a covariance changes nothing, so the storage order does not matter.
    values = np.frombuffer(stream.read_all(), dtype, offset=head.tell())
    return values.reshape(shape).astype(float)


def _read_text(stream: Stream, row_count: int) -> Array:
    first, _, rest = stream.peek(2**20).lstrip().partition(b"\n")
    delimiter = next((mark for mark in ";\t," if mark.encode() in first), None)
    is_matrix = len(first.split(delimiter.encode() if delimiter else None)) > 1 and rest.strip()
    if is_matrix and row_count > limits.MAX_SIGMA_ROWS:
        raise _create_size_error(stream.name)
    text = stream.read_all().removeprefix(BOM)
    lines = (text if delimiter == "," else text.replace(b",", b".")).splitlines()
    if not any(line.strip() for line in lines):
        raise ValueError("it is empty")
    return np.loadtxt(lines, delimiter=delimiter, quotechar='"', ndmin=1)
