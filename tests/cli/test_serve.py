import json
import os
import re
import socket
import subprocess
import sys

import httpx
import pytest

from maskwright.cli.main import main

STALLED_UPLOAD = (
    b"POST /v1/completions HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer one\r\n"
    b"content-type: application/json\r\ncontent-length: 99\r\n\r\n{"
)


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
        "--limit",
        "max_nesting=3",
    ]
    environment = os.environ | {"MASKWRIGHT_API_KEYS": "one, two"}
    body = {"prompt": "Pi is ", "guided_regex": "[0-9]{20}", "stream": True, "on_violation": "resample"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving on"))
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                assert http.post("/completions", json=body).status_code == 401
                deep = {"structured_outputs": {"regex": "((((a))))"}}
                for route, fields in ((url, {"prompt": "Hi"}), (url.replace("/v1", "/playground"), {})):
                    reply = http.post(
                        f"{route}/completions", json=deep | fields, headers={"authorization": "Bearer one"}
                    )
                    assert (reply.status_code, "max_nesting" in reply.text) == (400, True)
                stalled = socket.create_connection((http.base_url.host, http.base_url.port))
                stalled.sendall(STALLED_UPLOAD)
                with http.stream(
                    "POST", "/completions", json=body, headers={"authorization": "Bearer two"}
                ) as reply:
                    server.terminate()
                    *events, last = [line.removeprefix("data: ") for line in reply.iter_lines() if line]
            assert last == "[DONE]"
            assert re.fullmatch(
                "[0-9]{20}", "".join(json.loads(each)["choices"][0]["text"] for each in events)
            )
            with stalled:
                assert server.wait(60) == 0
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--max-batch", "0"], "--max-batch"),
        (["--port", "70000"], "--port"),
        (["--api-key", ""], "empty"),
        (["--limit", "max_mean_wrok=5"], "no limit 'max_mean_wrok'"),
        (["--limit", "max_mean_work=0"], "max_mean_work must be"),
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
