"""Runs the programs and files in examples/, but for the one that needs a server."""

import json
import os
import re
import runpy
from pathlib import Path
from unittest import mock

import pytest

from maskwright.cli.main import main
from tests.decoding.remote.hosts import ServedTalker, embedded

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("extract", r"1 Order\(customer='Ada', .*quantity=3, city='Oslo'\)\n([234] Order\(.*\)\n){3}"),
        ("classify", r"positive \(0\.\d\d\): I loved it\.\n(\w+ \(0\.\d\d\): .*\n){2}"),
        ("query", r"SELECT .* FROM people WHERE age > 60.*\n\[.*\]\n"),
    ],
)
def test_a_program(name, output, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "HuggingFaceTB/SmolLM2-135M-Instruct"])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.fullmatch(output, capsys.readouterr().out)


@pytest.mark.parametrize(
    "arguments",
    ["--json-schema review.schema.json review.json", "--lark query.lark --texts query.texts.yaml"],
)
def test_a_constraint_passes_its_check_with_no_warning(arguments, monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES)
    assert main(["check", *arguments.split()]) == 0
    assert capsys.readouterr().err == ""


def test_the_web_app_streams_a_typed_object(byte_vocab):
    from fastapi.testclient import TestClient

    city = {"name": "Paris", "country": "France", "is_capital": True}
    with embedded(ServedTalker(byte_vocab, lambda prompt: {json.dumps(city): 1})) as address:
        with mock.patch.dict(os.environ, MODEL=address):
            app = runpy.run_path(str(EXAMPLES / "web_app.py"))["app"]
        reply = TestClient(app).post("/city", json={"text": "Describe Paris."})
    *partials, last = map(json.loads, reply.iter_lines())
    assert last == {"city": city}
    assert any(each["partial"].keys() < city.keys() for each in partials)
