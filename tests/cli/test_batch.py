import json
import multiprocessing
import os
import signal
from itertools import count
from pathlib import Path

import pytest

from maskwright.cli import prompting
from maskwright.cli.main import main
from tests.decoding.test_batches import Echo

NUMBERS = ["12", "3.00000000000000000001", "7", "1" * 70]
RELEASED = Path(__file__).with_name("batch-0.1.0.jsonl").read_text()
"""Written by that release with `--max-tokens 4`. Never regenerate it."""


@pytest.fixture
def batch(byte_vocab, tmp_path, monkeypatch, capsys):
    """Returns the status, the lines of the output file, and stderr. The model is `batch.model`."""
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("\n".join(["n", *NUMBERS]))
    Path("schema.json").write_text('{"type": "number"}')

    def run(*arguments, template="{n}=", model=Echo):
        run.model = model(byte_vocab)
        monkeypatch.setattr(prompting, "load_model", lambda args: run.model)
        files = ["--input", "in.csv", "--output", "out.jsonl", "--json-schema", "schema.json"]
        status = main(["batch", *files, "--no-instruction", *arguments, template])
        return status, Path("out.jsonl").read_text().splitlines(keepends=True), capsys.readouterr().err

    return run


def by_row(lines):
    """It also checks that no row is there twice."""
    records = {record["row"]: record for record in (json.loads(line, parse_float=str) for line in lines)}
    assert len(records) == len(lines)
    return records


def values(lines):
    return [record["value"] for _, record in sorted(by_row(lines).items())]


def test_each_row_gets_a_line_as_it_finishes(batch):
    status, lines, messages = batch()
    records = [json.loads(line, parse_float=str) for line in lines]
    assert [record["row"] for record in records] == [4, 3, 1, 2]
    assert [record["value"] for record in records] == [None, 7, 12, NUMBERS[1]]
    assert "context" in records[0]["error"]
    assert records[1]["input"] == {"n": "7"}
    assert status == 1
    assert "With an error: 1. Cut short: 0." in messages


def test_a_row_that_does_not_fit_fails_and_a_rerun_with_more_room_replaces_it(batch):
    Path("in.csv").write_text("\n".join(["n", *NUMBERS[:3]]))
    status, lines, messages = batch("--max-tokens", "4")
    record = by_row(lines)[2]
    assert (status, record["value"], record["partial_text"], record["cut"]) == (1, None, "3.00", True)
    assert "raise --max-tokens" in record["error"]
    assert "With an error: 1. Cut short: 1" in messages
    status, lines, _ = batch()
    assert (status, values(lines)) == (0, [12, NUMBERS[1], 7])
    assert max(map(len, batch.model.passes)) == 1
    assert sorted(os.listdir()) == ["in.csv", "out.jsonl", "schema.json"]


def test_each_closed_row_is_marked_and_is_retried_only_with_more_room(batch):
    Path("in.csv").write_text("n\n12345\n1\n67890")
    status, lines, messages = batch("--budget", "--max-tokens", "4")
    assert (status, values(lines)) == (0, [123, 1, 678])
    assert [number for number, record in by_row(lines).items() if record["cut"]] == [1, 3]
    assert "Cut short: 2" in messages
    assert batch("--budget", "--max-tokens", "4")[1] == lines
    assert batch.model.passes == []
    assert values(batch("--budget", "--max-tokens", "5")[1]) == [1234, 1, 6789]


@pytest.mark.parametrize("empty", ['""', '" \\n"', "null", "NaN"])
def test_a_row_with_nothing_for_the_prompt_gets_an_error(batch, empty):
    Path("in.jsonl").write_text(f'{{"id": 1, "m": "", "n": {empty}}}\n{{"id": 2, "m": "", "n": 0}}')
    status, lines, _ = batch("--input", "in.jsonl", template="{m}{n}=")
    assert (status, values(lines)) == (1, [None, 0])
    assert "is empty" in by_row(lines)[1]["error"]
    assert batch("--input", "in.jsonl", template="{m}{n}=")[1] == lines


def test_a_row_with_an_image_gets_an_error(batch):
    cells = [
        [{"type": "image", "image": "cat.png"}],
        "data:image/png;base64,AA==",
        {"type": "image", "id": 1},
    ]
    Path("in.jsonl").write_text("\n".join(json.dumps({"n": cell}) for cell in cells))
    records = by_row(batch("--input", "in.jsonl", template="1={n}")[1])
    assert ["holds an image" in str(records[number]["error"]) for number in (1, 2, 3)] == [True, True, False]


@pytest.mark.parametrize("earlier", ["", RELEASED * 2], ids=["new file", "rewritten file"])
def test_a_second_run_on_the_same_file_is_refused(batch, earlier):
    second = []

    class StartsAnotherRun(Echo):
        def logits(self, sequences):
            if not self.passes:
                second.extend(batch())
            return super().logits(sequences)

    Path("out.jsonl").write_text(earlier)
    assert values(batch(model=StartsAnotherRun)[1]) == [12, NUMBERS[1], 7, None]
    assert second[0] == 2
    assert "another run is writing to out.jsonl" in second[2]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_that_is_killed_at_any_step_of_writing_loses_nothing(batch, monkeypatch):
    Path("in.csv").write_text("n\n1\n22222\n333333333")
    _, before, _ = batch("--max-tokens", "3")
    Path("in.csv").write_text("n\n1\n22222\n333333333\n4444444")

    def run_until(last_step):
        steps = count()

        def fatal(function):
            def call(*arguments, **keywords):
                result = function(*arguments, **keywords)
                if next(steps) == last_step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return result

            return call

        for owner, name in [(os, "chmod"), (os, "fsync"), (os, "replace"), (Echo, "logits")]:
            monkeypatch.setattr(owner, name, fatal(getattr(owner, name)))
        batch()

    rows_left = []
    for step in count():
        Path("out.jsonl").write_text("".join(before))
        process = multiprocessing.get_context("fork").Process(target=run_until, args=[step])
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        assert by_row(Path("out.jsonl").read_text().splitlines()).keys() >= {1, 2, 3}
        assert values(batch()[1]) == [1, 22222, 333333333, 4444444]
        assert sorted(os.listdir()) == ["in.csv", "out.jsonl", "schema.json"]
        rows_left.append(max(map(len, batch.model.passes), default=0))
    assert rows_left == sorted(rows_left, reverse=True)
    assert set(rows_left) == {3, 2, 1, 0}


def test_a_rewritten_file_keeps_its_permissions_and_its_link(batch):
    Path("real.jsonl").write_text(RELEASED)
    Path("real.jsonl").chmod(0o600)
    Path("out.jsonl").symlink_to("real.jsonl")
    lines = batch()[1]
    assert Path("real.jsonl").read_text() == "".join(lines) != RELEASED
    assert Path("real.jsonl").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("copies", [1, 2])
def test_the_output_of_the_first_release_is_resumed(batch, copies):
    Path("out.jsonl").write_text(RELEASED * copies)
    _, lines, _ = batch()
    assert values(lines) == [12, NUMBERS[1], 7, None]
    finished = [line for line in RELEASED.splitlines(keepends=True) if '"error": null, "cut": false' in line]
    assert len(finished) == 2
    assert set(finished) < set(lines)


@pytest.mark.parametrize(
    ("flags", "job"),
    [
        ("--json-schema s.yaml", "274a3c68983a"),
        ("--json-schema s.yaml --no-for-writing", "23fde6862c9c"),
        (
            "--json-schema s.yaml --max-digits none --extra-keys --property-order declared --whitespace 2",
            "2418a3e26348",
        ),
        ("--json-schema schema.json --document urn:a=s.yaml", "f235e0580922"),
        ("--regex [0-9] --system Hi", "05ea44923258"),
        ("--choice 1 --choice 2 --model other", "6f354431984b"),
        ("--gbnf g.gbnf", "f84739d38df1"),
        ("--lark g.lark", "f8aed47c27b3"),
        ("--lark g.lark --no-longest-match", "fd6c9822e8e4"),
        ("--structural-tag tag.json", "b976278af148"),
        ("--tools tools.json", "1844a640eeb6"),
        ("--tools tools.json --tool-choice f --no-parallel", "addaf7204289"),
    ],
)
def test_a_job_has_the_name_that_the_first_release_gave_it(batch, flags, job, capsys, monkeypatch):
    files = {
        "s.yaml": "name: n\nschema: {type: number, maximum: 1.50, title: é}",
        "g.gbnf": 'root ::= "1"',
        "g.lark": 'start: "1"',
        "tag.json": '{"type": "structural_tag", "format": {"type": "const_string", "value": "1"}}',
        "tools.json": '[{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]',
        "in.csv": "id,n\n1,",
    }
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")
    monkeypatch.delattr(prompting, "load_model")  # The empty row needs no model.
    main(["batch", "--input", "in.csv", *flags.split(), "{n}="])
    assert json.loads(capsys.readouterr().out)["job"] == job


@pytest.mark.parametrize("kept_of_third", [0, 3, 20, -1])
def test_a_rerun_goes_on_where_the_last_one_stopped(batch, kept_of_third):
    _, lines, _ = batch()
    Path("out.jsonl").write_text("".join(lines[:2]) + lines[2][:kept_of_third])
    assert batch()[1] == lines
    assert max(map(len, batch.model.passes)) == (1 if kept_of_third == -1 else 2)
    assert batch()[1] == lines
    assert batch.model.passes == []


def test_another_jobs_output_is_left_alone(batch):
    _, lines, _ = batch()
    status, after, message = batch(template=" {n}=")
    assert (status, after) == (2, lines)
    assert "another model, prompt or constraint" in message
    Path("in.csv").write_text("n\n1\n2\n3\n4\n")
    status, after, message = batch()
    assert (status, after) == (2, lines)
    assert "row 4 of the input has changed" in message
    Path("out.jsonl").write_text("my notes")
    status, after, message = batch()
    assert (status, after) == (2, ["my notes"])
    assert "line 1: this was not written by" in message
