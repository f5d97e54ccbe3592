"""Kinds of fault that users have reported in this and other engines. The cases are model-written."""

import json
from pathlib import Path

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import refusal

LINES = Path(__file__).with_name("reported.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize("case", [json.loads(line) for line in LINES], ids=lambda case: case["name"])
def test_reported_case(case):
    if case.get("refuse"):
        error = refusal(case["constraint"])
        assert error.pointer is not None
        assert error.keyword in json.dumps(case["constraint"])
    else:
        grammar = mw.Grammar.from_json_schema(case["constraint"], **case.get("options", {}))
        assert list(filter(grammar.matches, case["accept"] + case["reject"])) == case["accept"]
