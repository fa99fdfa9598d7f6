"""Results compared with those that reference/make_reference.R saved from R."""

import json

import pytest
from support import ROOT, fit_json

CASES = json.loads((ROOT / "tests/reference/answers.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_agrees_with_r(case, monkeypatch):
    monkeypatch.chdir(ROOT)
    result = fit_json(*case["args"])
    for path, expected in case["expected"].items():
        actual = result
        for key in path.split(" > "):
            actual = actual[int(key) if isinstance(actual, list) else key]
        assert actual == pytest.approx(expected, rel=case["tolerance"], abs=1e-14), path
