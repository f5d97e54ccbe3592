import json
import re
import subprocess
import sys

import jsonschema
import pytest

from maskwright.cli.main import main
from maskwright.integrations.transformers import TransformersModel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {"story": {"type": "string", "minLength": 20}, "year": {"type": "integer"}},
    "required": ["story", "year"],
}


@pytest.fixture(scope="module")
def loaded(smol_model):
    return TransformersModel(*smol_model)


@pytest.fixture
def generate(loaded, monkeypatch, capsysbinary):
    """Runs the command in this process, on the model that is already loaded."""
    monkeypatch.setattr(TransformersModel, "from_pretrained", lambda name, **placement: loaded)

    def run(*arguments):
        status = main(["generate", *arguments, "Say something."])
        captured = capsysbinary.readouterr()
        return status, captured.out.decode(), captured.err.decode()

    return run


def test_stdout_holds_valid_json_and_nothing_else(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    arguments = [
        "--json-schema",
        tmp_path / "schema.json",
        "--model",
        MODEL,
        "--budget",
        "--max-tokens",
        "24",
    ]
    command = [sys.executable, "-m", "maskwright", "generate", *arguments, "Tell a long story."]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    jsonschema.validate(json.loads(process.stdout), SCHEMA)
    assert process.stdout == process.stdout.strip()
    assert "closed early" in process.stderr


def test_the_output_is_utf8_with_its_line_ends_unchanged(generate):
    assert generate("--choice", "日本\r\n🦊")[:2] == (0, "日本\r\n🦊")


def test_a_seed_repeats_the_output(generate):
    first, again, other = (generate("--regex", "[0-9]{6}", "--temperature", "2", "--seed", s) for s in "112")
    assert re.fullmatch("[0-9]{6}", first[1])
    assert first[1] == again[1] != other[1]


def test_beams(generate):
    status, text, _ = generate(
        "--choice", "Hello", "--choice", "Xqz", "--beams", "3", "--on-violation", "abort", "--no-instruction"
    )
    assert (status, text) == (0, "Hello")


def test_too_few_tokens(generate):
    arguments = ("--regex", "[0-9]{9}", "--max-tokens", "3")
    status, text, message = generate(*arguments, "--budget")
    assert (status, text) == (2, "")
    assert "10" in message
    for beams in "12":
        status, text, message = generate(*arguments, "--beams", beams)
        assert (status, text) == (1, "")
        assert "--max-tokens" in message


@pytest.mark.parametrize("arguments", [("--regex", "("), ("--regex", "a", "--max-tokens", "0")])
def test_bad_input_is_reported_before_the_model_loads(generate, arguments):
    status, text, message = generate(*arguments)
    assert (status, text) == (2, "")
    assert message.startswith("error: ")
