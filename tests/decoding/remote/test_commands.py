"""The command line, with a server's address as `--model`."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from maskwright.cli.main import main


def test_a_killed_batch_resumes_with_no_row_lost_or_doubled(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("\n".join(["n", *"123456789"]))
    server, is_killed, output = host(lambda prompt: {prompt[-1] * 2: 1}), threading.Event(), Path("out.jsonl")

    def hold_the_even_rows(body):
        if body["messages"][0]["content"][-1] in "2468":
            is_killed.wait(120)

    server.before = hold_the_even_rows
    command = f"batch --model {server.url} --input in.csv --output out.jsonl --regex [0-9]+ {{n}}".split()
    with subprocess.Popen([sys.executable, "-m", "maskwright", *command, "--concurrency", "3"]) as process:
        while len(server.chats) < 6 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    is_killed.set()
    assert sorted(json.loads(line)["row"] for line in output.read_text().splitlines()) == [1, 3, 5]

    assert main(command) == 0
    records = sorted(
        (each["row"], each["value"]) for each in map(json.loads, output.read_text().splitlines())
    )
    assert records == [(row, f"{row}{row}") for row in range(1, 10)]
    assert len(server.chats) == 12


def test_generate_and_classify(serve, talker, capsys):
    address = serve(talker(lambda prompt: {"yes": 3 if "Well" in prompt else 1, "no": 1}))
    assert main(["generate", "--model", address, "--regex", "[a-z]+", "Well?"]) == 0
    assert capsys.readouterr().out == "yes"
    assert main(["classify", "--model", address, "--label", "no", "--label", "yes", "Well?"]) == 0
    assert list(json.loads(capsys.readouterr().out)) == ["yes", "no"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("generate --regex [0-9] ?", 1, "does not satisfy the constraint"),
        ("generate --regex a --device cpu ?", 2, "the model is on a server"),
        ("serve", 2, "cannot be another server's address"),
    ],
)
def test_what_goes_wrong(host, capsys, command, status, message):
    assert main([*command.split(), "--model", host("a").url]) == status
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True)
