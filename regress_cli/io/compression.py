"""Decompressing gzip, bzip2, xz and zstd: every stream of a file, with every checksum verified.

The standard library's file objects take a damaged later stream for the end of the file, so its
decompressors are driven directly. Each codec is imported only when a file needs it.
"""

import re
from collections.abc import Callable
from typing import Protocol
lazy import bz2
lazy import lzma
lazy import zlib
lazy from compression import zstd

from msgspec import Struct

from regress_cli.errors import DataError

MAGIC_BYTES = 8
_INPUT_BYTES = 2**17


class Decompressor(Protocol):
    """Decompresses one stream."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _GzipDecompressor:
    """Adapts zlib to the interface of the other codecs."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        inflater = self._inflater
        output = inflater.decompress(inflater.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = inflater.eof, inflater.unused_data
        self.needs_input = len(output) < max_length
        return output


def _create_bzip2_decompressor() -> Decompressor:
    return bz2.BZ2Decompressor()


def _create_xz_decompressor() -> Decompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_XZ)


def _create_zstd_decompressor() -> Decompressor:
    window = zstd.DecompressionParameter.window_log_max  # the default refuses `zstd --long=31`
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


class Codec(Struct, frozen=True):
    magic: bytes  # a regular expression
    create_decompressor: Callable[[], Decompressor]
    padding: bytes = b""  # the byte that may follow a stream any number of times


_CODECS = (
    Codec(rb"\x1f\x8b", _GzipDecompressor, padding=b"\0"),
    Codec(rb"BZh[1-9](1AY|\x17rE)", _create_bzip2_decompressor),
    Codec(rb"\xfd7zXZ\x00", _create_xz_decompressor, padding=b"\0"),
    # pzstd starts with a skippable frame.
    Codec(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _create_zstd_decompressor),
)


def find_codec(prefix: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, prefix)), None)


class CompressedReader:
    """Reads the concatenated streams of one file, in memory bounded by the codec's window."""

    def __init__(self, name: str, read: Callable[[int], bytes], codec: Codec) -> None:
        self._name, self._read, self._codec = name, read, codec
        self._decompressor = codec.create_decompressor()
        self._at_end = False

    def read(self, size: int) -> bytes:
        """Read at most `size` bytes. Empty only after the last stream has been verified."""
        while size and not self._at_end:
            data = b""
            if self._decompressor.eof:
                data = self._skip_padding(self._decompressor.unused_data)
                if not data:
                    self._at_end = True
                    break
                self._decompressor = self._codec.create_decompressor()
            elif self._decompressor.needs_input and not (data := self._read(_INPUT_BYTES)):
                raise self._build_error("it ends inside a stream")
            if output := self._decompress(data, size):
                return output
        return b""

    def verify_remainder(self) -> None:
        """Read to the end, since each checksum follows the data that it covers."""
        while self.read(2**20):
            pass

    def _skip_padding(self, data: bytes) -> bytes:
        data = data.lstrip(self._codec.padding)
        while not data and (more := self._read(_INPUT_BYTES)):
            data = more.lstrip(self._codec.padding)
        return data

    def _decompress(self, data: bytes, size: int) -> bytes:
        try:
            return self._decompressor.decompress(data, size)
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own exception type
            raise self._build_error(str(error)) from None

    def _build_error(self, cause: str) -> DataError:
        return DataError(
            f"{self._name} is a damaged or truncated archive ({cause}); fetch it again"
        )
