"""Ranks of one server must meet a limit at the same step, so each must compile the same table."""

import os
import subprocess
import sys

COMPILE = """
import hashlib, itertools
from importlib import resources
import maskwright as mw

keywords = {"type": "string", "minLength": 1, "maxLength": 9, "pattern": "^a", "format": "hostname"}
orders = itertools.permutations(keywords.items())
python = (resources.files("lark") / "grammars/python.lark").read_text()
for grammar in (
    mw.Grammar.from_json_schema({"properties": {f"k{i}": dict(order) for i, order in enumerate(orders)}}),
    mw.Grammar.from_lark(python, start="file_input"),
):
    print(hashlib.sha256(grammar.to_bytes()).hexdigest())
"""


def test_a_constraint_compiles_to_the_same_bytes_in_every_process():
    printed = {
        subprocess.check_output([sys.executable, "-c", COMPILE], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "5678"
    }
    assert len(printed) == 1
