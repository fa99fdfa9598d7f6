"""Compressed input: every stream is read and every checksum verified, or the status is 3."""

import bz2
import gzip
import io
import lzma
from compression import zstd

import numpy as np
import pytest
from support import fit_json, get_statistic, run_failing, write_input

from regress_cli.io.compression import CompressedReader, find_codec
from regress_cli.io.csv import reader

Y, X = np.random.default_rng(2).normal(size=(2, 300))
LINES = [b"y,x\n", *(f"{y},{x}\n".encode() for y, x in zip(Y, X, strict=True))]
PARTS = [b"".join(LINES[:100]), b"".join(LINES[100:200]), b"".join(LINES[200:])]
COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}
parametrize_codecs = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


def assert_all_rows_are_read(content):
    result = fit_json("ols", "y ~ x", write_input(content))
    assert result["nobs"] == 300
    np.testing.assert_allclose(get_statistic(result, "estimate"), np.polyfit(X, Y, 1)[::-1])


def corrupt_byte(data, index):
    corrupted = bytearray(data)
    corrupted[index] ^= 0xFF
    return bytes(corrupted)


@parametrize_codecs
def test_every_stream_is_read(compress):
    assert_all_rows_are_read(b"".join(map(compress, [b"", PARTS[0], b"", *PARTS[1:]])))


@pytest.mark.parametrize("padding", [4, 2**18])
@pytest.mark.parametrize("compress", [lzma.compress, gzip.compress])
def test_padding_between_streams_is_skipped(compress, padding):
    assert_all_rows_are_read(b"".join(compress(part) + bytes(padding) for part in PARTS))


def test_zstd_with_a_long_window():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    assert_all_rows_are_read(compressor.compress(b"".join(PARTS)) + compressor.flush())


@parametrize_codecs
@pytest.mark.parametrize("index", [0, 2, 100, -3])
def test_damaged_second_stream_is_rejected(compress, index):
    first, second, third = map(compress, PARTS)
    assert "damaged" in run_failing(
        3, "ols", "y ~ x", write_input(first + corrupt_byte(second, index) + third)
    )


@parametrize_codecs
@pytest.mark.parametrize("suffix", [b"1,2\n", b"\x1f", b"\0\0\0\0garbage"])
def test_trailing_garbage_is_rejected(compress, suffix):
    assert "damaged" in run_failing(3, "ols", "y ~ x", write_input(compress(PARTS[0]) + suffix))


@parametrize_codecs
@pytest.mark.parametrize("options", [(), ("--encoding", "cp1252")])
def test_checksum_is_verified_after_the_chosen_table(compress, options, monkeypatch):
    monkeypatch.setattr(reader, "FIRST_BLOCK_BYTES", 10_000)
    content = compress(PARTS[0] + b"\nu,v\n" + b"1,2\n" * 200_000)
    assert fit_json("ols", "y ~ x", write_input(content), "--table", 1, *options)["nobs"] == 99
    name = write_input(corrupt_byte(content, -3))
    assert "damaged" in run_failing(3, "ols", "y ~ x", name, "--table", 1, *options)


@parametrize_codecs
@pytest.mark.parametrize("size", [1, 1000, 4096])
def test_read_returns_at_most_the_requested_size(compress, size):
    content = compress(bytes(4096)) + compress(b"a" * 8192)
    reader = CompressedReader("data", io.BytesIO(content).read, find_codec(content))
    pieces = list(iter(lambda: reader.read(size), b""))
    assert max(map(len, pieces)) <= size
    assert b"".join(pieces) == bytes(4096) + b"a" * 8192
