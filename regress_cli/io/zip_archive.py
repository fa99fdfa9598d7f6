"""Zip archives: selecting the one table in an archive, and reading it with its CRC verified."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO
from zipfile import ZipFile, ZipInfo

from regress_cli.errors import DataError, RegressError, UsageError, format_list, quote_text

_WORKBOOK_MEMBERS = frozenset({"xl/workbook.xml", "xl/workbook.bin", "content.xml"})
_HIDDEN_PATH = re.compile(r"(^|/)(__MACOSX/|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$)")
_DOCUMENTATION_NAME = re.compile(
    r"(?i)^(read.?me|licen[cs]e|copying|citation|codebook|metadata)(?![a-z])"
    r"|\.(md|pdf|docx?|rtf|html?|xml|png|jpe?g|do|r|py|sas|sps|log)$"
)
_ENCRYPTED_FLAG = 0x1


class ZipArchive:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        with self._translate_errors():
            self._zip = ZipFile(file)
        self.is_workbook = not _WORKBOOK_MEMBERS.isdisjoint(self._zip.namelist())

    def open_member(self, member_option: str | None) -> str:
        """Open --member, or else the only table, for `read`. Return the member's name."""
        member = self._select_member(member_option)
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise DataError(f"{self._name} is encrypted; unzip it with its password first")
        with self._translate_errors():
            self._member_file = self._zip.open(member)
        return member.filename

    def read(self, size: int) -> bytes:
        with self._translate_errors():
            return self._member_file.read(size)

    def verify_remainder(self) -> None:
        """Read to the end of the member, where zipfile compares the CRC."""
        while self.read(2**20):
            pass

    def _select_member(self, member_option: str | None) -> ZipInfo:
        files = [
            member
            for member in self._zip.infolist()
            if not member.is_dir() and not _HIDDEN_PATH.search(member.filename)
        ]
        if not files:
            raise DataError(f"{self._name} is a zip archive with no files; fetch it again")
        if member_option:
            matches = [m for m in files if m.filename == member_option] or [
                m for m in files if _get_base_name(m) == member_option
            ]
        else:
            matches = [m for m in files if not _DOCUMENTATION_NAME.search(_get_base_name(m))]
            matches = matches or files
        if not matches:
            raise UsageError(
                f"--member: {self._name} has no file {quote_text(member_option or '')}; "
                f"its files are {format_list(member.filename for member in files)}"
            )
        if len(matches) > 1:
            raise DataError(
                f"{self._name} holds {format_list(member.filename for member in matches)}; "
                "choose one with --member"
            )
        return matches[0]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RegressError, MemoryError:
            raise
        except NotImplementedError as error:  # such as Deflate64
            raise DataError(f"{self._name} cannot be read ({error}); unzip it first") from None
        except Exception as error:  # each compression method has its own exception type
            raise DataError(
                f"{self._name} is a damaged or truncated spreadsheet or zip archive ({error}); "
                "fetch it again"
            ) from None


def _get_base_name(member: ZipInfo) -> str:
    return PurePosixPath(member.filename).name
