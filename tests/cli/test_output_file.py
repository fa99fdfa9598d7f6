"""What -o and --plot do to the file that they replace."""

import os
import stat
from pathlib import Path

import pytest
from support import SAMPLES, run_failing, run_successfully, write_input

FIT = ("ols", "foodexp ~ income", SAMPLES / "engel.csv")
each_output = pytest.mark.parametrize(("option", "name"), [("-o", "a.csv"), ("--plot", "a.svg")])


@each_output
def test_syncs_the_file_before_the_rename_and_the_directory_after(monkeypatch, option, name):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((stat_file(file), os.listdir())))
    run_successfully(*FIT, option, name)
    (file, names_before), (directory, names_after) = synced
    assert file.st_size == os.path.getsize(name) and name not in names_before
    assert os.path.samestat(directory, os.stat(".")) and names_after == [name]


def stat_file(file):
    return os.fstat(file if isinstance(file, int) else file.fileno())


@each_output
def test_keeps_the_owner_group_and_mode(option, name):
    write_input("old", name)
    owner = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=-1))
    os.chown(name, *owner)
    os.chmod(name, 0o664)
    before = os.stat(name)
    run_successfully(*FIT, option, name)
    after = os.stat(name)
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert stat.S_IMODE(after.st_mode) == 0o664
    assert Path(name).read_text() != "old"


def test_overwrites_in_place_if_the_owner_cannot_be_set(monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", deny_chown)
    before = os.stat(write_input("old" * 1000, "a.csv"))
    run_successfully(*FIT, "-o", "a.csv")
    assert os.path.samestat(before, os.stat("a.csv"))
    assert Path("a.csv").read_text() == run_successfully(*FIT, "-f", "csv")
    assert os.listdir() == ["a.csv"]


@each_output
def test_refuses_a_read_only_file_before_reading_the_data(option, name):
    os.chmod(write_input("old", name), 0o444)
    assert "read-only" in run_failing(
        1, "ols", "y ~ absent", write_input("y,x\n1,2\n"), option, name
    )
    assert Path(name).read_text() == "old"


def test_replaces_the_target_of_a_symlink():
    os.symlink(write_input("old", "target.csv"), "link.csv")
    run_successfully(*FIT, "-o", "link.csv")
    assert os.path.islink("link.csv")
    assert Path("target.csv").read_text().startswith("term,")
