"""What `generate` and `classify` hand to the model, and what they make of its answer."""

import io
import json
import sys
from pathlib import Path

import pytest

import maskwright as mw
from benchmarks.scripted import wishful_model
from maskwright.cli import prompting
from maskwright.cli.main import main
from tests.decoding.test_task import INVOICE, PAIR, Listener

LABELS = ("--choice", "up", "--choice", "down")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def command(model, *arguments, stdin=b""):
        monkeypatch.setattr(prompting, "load_model", lambda args: model)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(arguments), *capsys.readouterr()

    return command


@pytest.fixture
def write(run, byte_vocab):
    def command(schema, wishes, *arguments):
        Path("schema.json").write_text(json.dumps(schema))
        model = wishful_model(byte_vocab, *wishes)
        return run(model, "generate", "--json-schema", "schema.json", "--no-instruction", *arguments, "?")

    return command


@pytest.mark.parametrize("command", ["generate", "classify"])
def test_the_prompt_comes_from_an_argument_stdin_or_a_file(run, byte_vocab, command):
    def heard(*arguments, **stdin):
        model = Listener(byte_vocab)
        assert run(model, command, *LABELS, "--instruction", *arguments, **stdin)[0] == 0
        return model.heard

    Path("prompt.txt").write_bytes("Which\r\nway?\r\n".encode("utf-16"))
    expected = mw.instruction_for(["up", "down"]) + "\n\nRequest: Which\nway?"
    assert (
        heard("Which\nway?")
        == heard("-", stdin=b"Which\nway?\n")
        == heard("--prompt-file", "prompt.txt")
        == expected
    )
    assert heard("--no-instruction", "--system", "Be brief.", "Hi") == "<system>Be brief.<user>Hi"


def test_stdin_is_read_once_and_not_empty(run):
    assert "only once" in run(None, "generate", "--json-schema", "-", "-")[2]
    assert "the prompt is empty" in run(None, "generate", *LABELS, "-", stdin=b"\n")[2]


def test_classify_prints_the_best_label_first(run, byte_vocab):
    status, text, _ = run(wishful_model(byte_vocab, "down"), "classify", "--no-instruction", *LABELS, "?")
    assert status == 0
    assert list(json.loads(text).items()) == [("down", pytest.approx(1)), ("up", pytest.approx(0, abs=1e-6))]


def test_the_defaults_for_writing_apply_and_each_is_a_flag_away(write):
    long = '{"a":%s,"b":2}' % ("1" * 40)
    wishes = ['{"a":1,"b":2,"c":3}', '{"a":1,"b":2}']
    assert write(PAIR, wishes)[1] == wishes[1]
    assert write(PAIR, wishes, "--no-for-writing")[1] == write(PAIR, wishes, "--extra-keys")[1] == wishes[0]
    assert write(PAIR, [long], "--max-digits", "none")[1] == long


LONG = '{"items":["kettle","mug"],"total":57.00}'


def test_an_output_that_does_not_fit_fails_and_its_text_goes_to_stderr(write):
    status, text, message = write(INVOICE, [LONG], "--max-tokens", "23")
    assert (status, text) == (1, "")
    assert "raise --max-tokens" in message
    assert message.endswith(f"not an answer:\n{LONG[:23]}\n")


def test_a_terminal_gets_the_text_as_it_is_written(write, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert write(INVOICE, [LONG])[:2] == (0, LONG)
    status, text, message = write(INVOICE, [LONG], "--max-tokens", "23")
    assert (status, text) == (1, LONG[:23])
    assert "cut off" in message


def test_an_output_that_a_budget_closed_is_a_warning_or_a_failure(write):
    status, text, message = write(INVOICE, [LONG], "--max-tokens", "23", "--budget")
    assert (status, json.loads(text)["items"]) == (0, [])
    assert "warning: the output was closed early" in message
    status, text, message = write(INVOICE, [LONG], "--max-tokens", "23", "--budget", "--fail-if-cut")
    assert (status, text) == (1, "")
    assert "`/items`" in message


def test_the_default_has_room_for_a_long_answer(run, byte_vocab):
    model = Listener(byte_vocab)
    model.max_length = None
    status, text, _ = run(model, "generate", "--regex", "a{600}", "?")
    assert (status, text) == (0, "a" * 600)


@pytest.mark.parametrize(
    "prompt",
    [
        b"\x89PNG\r\n\x1a\n",
        b"data:image/png;base64,iVBORw0KGgo=",
        b'[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}]',
    ],
)
def test_an_image_in_the_prompt_is_an_error(run, prompt):
    status, _, message = run(None, "generate", *LABELS, "-", stdin=prompt)
    assert status == 2
    assert "give it with --image" in message


def test_images_come_between_the_instruction_and_the_text(run, byte_vocab):
    class Viewer(Listener):
        takes_images = True

        def encode_chat(self, messages):
            self.parts = [part.get("image") or part["text"] for part in messages[-1]["content"]]
            return [1]

    Path("a.png").touch()
    model = Viewer(byte_vocab)
    assert run(model, "generate", "--regex", "a", "--no-think", "--image", "a.png", "What?")[0] == 0
    instruction = mw.instruction_for(mw.Grammar.from_regex("a"))
    assert model.parts == [f"{instruction}\n\nRequest: ", "a.png", "What?"]
    assert "b.png: No such file" in run(None, "generate", *LABELS, "--image", "b.png", "?")[2]


def test_the_trace_goes_to_stderr_in_colour_and_the_models_text_stays_text(write, monkeypatch):
    arguments = ({"items": {"maximum": 5}}, ["[\x1b]", "[5]"], "--trace")
    _, text, table = write(*arguments)
    assert text == "[5]"
    assert "! '5'" in table
    assert "\x1b" not in table
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[31m! '5'" in write(*arguments)[2]
