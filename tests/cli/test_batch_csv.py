import csv
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from maskwright.cli import prompting
from maskwright.cli.main import main

SCHEMA = {"type": "object", "properties": {"name": {}, "n": {}, "error": {}}}
ANSWERS = {
    "a": '{"name": "Zoë, \\"Z\\"\\r\\nsecond line", "n": 3.00000000000000000001}',
    "=1+1": '{"name": "=HYPERLINK(\\"x\\")", "n": -5, "error": [null]}',
    "c\nd": '{"name": "\\u0000"}',
}


class Lookup:
    """Writes the answer that `ANSWERS` has for its prompt."""

    max_length = None

    def __init__(self, vocab):
        self.vocab, self.asked = vocab, set()

    def logits(self, sequences):
        rows = np.full((len(sequences), self.vocab.size), -30.0)
        for row, sequence in zip(rows, sequences, strict=True):
            prompt, _, written = bytes(sequence).partition(b"?")
            self.asked.add(prompt.decode())
            row[[*ANSWERS[prompt.decode()].encode()[len(written) :], 256][0]] = 0
        return rows


@pytest.fixture
def batch(byte_vocab, tmp_path, monkeypatch, capsys):
    """Returns the status and stderr. The model is `batch.model`."""
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_text("\n".join(json.dumps({"name": key, "@id": 1.5}) for key in ANSWERS))
    Path("schema.json").write_text(json.dumps(SCHEMA))

    def run(*arguments):
        run.model = Lookup(byte_vocab)
        monkeypatch.setattr(prompting, "load_model", lambda args: run.model)
        files = ["--input", "in.jsonl", "--output", "out.csv", "--json-schema", "schema.json"]
        return main(["batch", *files, "--no-instruction", *arguments, "{name}?"]), capsys.readouterr().err

    return run


def table(name="out.csv", **dialect):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def test_the_table_has_the_input_and_a_column_for_each_field_and_runs_no_formula(batch):
    assert batch()[0] == 0
    rows = table()
    assert list(rows[0])[:8] == ["row", "name", "'@id", "value.name", "n", "value.error", "error", "value"]
    assert [list(row.values())[:7] for row in rows] == [
        ["1", "a", "1.5", 'Zoë, "Z"\r\nsecond line', "3.00000000000000000001", "", ""],
        ["2", "'=1+1", "1.5", '\'=HYPERLINK("x")', "-5", "[null]", ""],
        ["3", "c\nd", "1.5", "\\u0000", "", "", ""],
    ]
    assert [json.loads(row["value"]) for row in rows] == list(map(json.loads, ANSWERS.values()))
    assert json.loads(rows[1]["fields"])["/n"]["probability"] == pytest.approx(1)
    assert batch("--output", "out.tsv")[0] == 0
    assert table("out.tsv", delimiter="\t") == rows


def test_a_file_that_is_cut_anywhere_is_finished_with_no_lost_or_doubled_row(batch):
    batch()
    whole = Path("out.csv").read_bytes()
    ends = [whole.index(b"\r\n2,"), whole.index(b"\r\n3,"), len(whole) - 2]
    header, letter, inner_line = whole.index(b"\r\n") + 2, whole.index("ë".encode()), whole.index(b"second")
    for length in (header, header + 1, letter + 1, inner_line, *range(ends[0] - 1, ends[0] + 5), ends[2] - 1):
        Path("out.csv").write_bytes(whole[:length])
        assert batch()[0] == 0
        assert Path("out.csv").read_bytes() == whole
        assert len(batch.model.asked) == sum(length < end for end in ends)


def test_failed_rows_are_retried_and_those_of_a_killed_run_are_kept(batch):
    batch("--output", "whole.csv")
    whole = Path("whole.csv").read_bytes()
    assert batch("--max-tokens", "30")[0] == 1
    assert [(row["cut"], row["value"] != "") for row in table()] == [("true", False)] * 2 + [("false", True)]
    Path("out.csv.retried").write_bytes(whole[whole.index(b"\r\n1,") + 2 : whole.index(b"HYPER")])
    assert batch()[0] == 0
    assert batch.model.asked == {"=1+1"}
    assert [row["value"] for row in table()] == [row["value"] for row in table("whole.csv")]
    assert not os.path.exists("out.csv.retried")


def test_a_table_that_was_saved_again_in_another_order_and_less_a_row_goes_on(batch):
    batch()
    rows = table()
    writer = csv.DictWriter(text := io.StringIO(), rows[0], quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows([rows[2] | {"cut": "FALSE"}, rows[0]])
    Path("out.csv").write_bytes(text.getvalue().encode())
    assert (batch()[0], batch.model.asked) == (0, {"=1+1"})
    assert [row["value"] for row in table()] == [row["value"] for row in rows]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"name,age\n1,2\n", "line 1: these are not the columns"),
        (lambda data: b"42", "line 1: these are not the columns"),
        (lambda data: data.replace(b"\n1,a,", b"\n1,b,"), "line 2: row 1 of the input has changed"),
        (lambda data: data.replace(b"\n1,a,", b'\n1,"a,'), "stray quote"),
        (lambda data: data[:-3] + b"x\r\n", "another model, prompt or constraint"),
        (lambda data: data.decode().encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_is_not_this_jobs_is_left_alone(batch, change, message):
    batch()
    Path("out.csv").write_bytes(changed := change(Path("out.csv").read_bytes()))
    status, messages = batch()
    assert (status, Path("out.csv").read_bytes()) == (2, changed)
    assert message in messages


def test_json_lines_that_an_earlier_release_wrote_into_a_csv_file_go_on(batch):
    batch("--output", "out.jsonl")
    lines = Path("out.jsonl").read_bytes().splitlines(keepends=True)
    Path("out.csv").write_bytes(lines[0])
    assert "holds JSON Lines" in batch()[1]
    assert (len(batch.model.asked), Path("out.csv").read_bytes()) == (2, b"".join(lines))


MODELS = """
import pydantic

class Person(pydantic.BaseModel):
    name: str
    n: float = 7

    @pydantic.field_validator("name")
    def shout(cls, name):
        assert not name.startswith("=")
        return name[:3].upper()
"""


@pytest.mark.parametrize("name", ["people:Person", "./people.py:Person"])
def test_a_class_gives_the_columns_and_its_validators_run(batch, name, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("people.py").write_text(MODELS)
    try:
        assert batch("--json-schema", name, "--on-violation", "abort")[0] == 1
        assert [(row["value.name"], row["n"]) for row in table()] == [
            ("ZOË", "3.0"),
            ("", ""),
            ("\\u0000", "7.0"),
        ]
        assert "not a subclass" in batch("--json-schema", "people:pydantic")[1]
        assert "cannot import people:Pet: AttributeError" in batch("--json-schema", "people:Pet")[1]
    finally:
        del sys.modules["people"]
