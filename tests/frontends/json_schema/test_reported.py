"""Kinds of fault that users have reported in other engines. The cases are model-written."""

import json
from pathlib import Path

import pytest

from tests.frontends.json_schema.support import check, refusal

LINES = Path(__file__).with_name("reported.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize("case", [json.loads(line) for line in LINES], ids=lambda case: case["name"])
def test_reported_case(case):
    if case.get("refuse"):
        error = refusal(case["constraint"])
        assert error.pointer is not None
        assert error.keyword in json.dumps(case["constraint"])
    else:
        check(case["constraint"], case["accept"], case["reject"])
