import json
import os
import re
import socket
import subprocess
import sys

import httpx
import pytest

from maskwright.cli.main import main


def test_it_serves_on_loopback_with_a_key_and_drains_on_sigterm(smol_model):
    command = [
        sys.executable,
        "-m",
        "maskwright",
        "serve",
        "--model",
        smol_model[0].name_or_path,
        "--port",
        "0",
    ]
    environment = os.environ | {"MASKWRIGHT_API_KEYS": "one, two"}
    body = {"prompt": "Pi is ", "guided_regex": "[0-9]{20}", "stream": True, "on_violation": "resample"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving on"))
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                assert http.post("/completions", json=body).status_code == 401
                with http.stream(
                    "POST", "/completions", json=body, headers={"authorization": "Bearer two"}
                ) as reply:
                    server.terminate()
                    *events, last = [line.removeprefix("data: ") for line in reply.iter_lines() if line]
            assert last == "[DONE]"
            assert re.fullmatch(
                "[0-9]{20}", "".join(json.loads(each)["choices"][0]["text"] for each in events)
            )
            assert server.wait(60) == 0
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--max-batch", "0"], "--max-batch"),
        (["--port", "70000"], "--port"),
        (["--api-key", ""], "empty"),
        (["--guard-config", "missing.toml"], "missing.toml"),
        ([], "cannot listen"),
    ],
)
def test_a_mistake_is_found_before_the_model_loads(capsys, arguments, named):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1]), *arguments]) == 2
    error = capsys.readouterr().err
    assert named in error
    assert "Loading" not in error
