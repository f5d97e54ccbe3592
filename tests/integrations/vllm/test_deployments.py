"""docs/operations.md from step 4 on, and other real set-ups, on servers that `LIVE_VLLM_COMMAND` starts.

test_live.py walks the first three steps, on a server with the guard's defaults.
"""

import base64
import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from benchmarks.hosts import HOSTS
from benchmarks.servers import serve
from maskwright.guard import client_id
from tests.live.servers import MODEL
from tests.live.weather import SCHEMA

ROOT = Path(__file__).parents[3]
GUARD = ("--middleware", "maskwright.guard.GuardMiddleware")
CONNECTOR = {
    "kv_connector": "Logging",
    "kv_connector_module_path": "tests.integrations.vllm.connector",
    "kv_role": "kv_both",
}
ASK = [{"role": "user", "content": "What is the weather in Paris?"}]
BUDGET = {"maskwright_budget": True}
QUOTA = 60  # As in the manual's guard.toml.

# Each takes a minute or so to start, so only `.ci/vllm --all` runs them.
needs_its_own_server = pytest.mark.skipif(
    not os.environ.get("ALL_VLLM_TESTS"), reason="ALL_VLLM_TESTS is not set"
)


class Deployment:
    def __init__(self, url, log):
        self.url, self.log = url, log
        # A new connection for each request, so that they spread over the API servers.
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False, headers={"connection": "close"})
        self.model = self.http.get("/v1/models").json()["data"][0]["id"]

    def post(self, route, key, connection="close", **body):
        """Unless `connection` is `keep-alive`, the next request may reach another API server."""
        return self.http.post(
            route,
            json={"model": self.model, **body},
            headers={"authorization": f"Bearer {key}", "connection": connection},
        )

    def chat(self, key, constraint, **body):
        body = {"messages": ASK, "structured_outputs": constraint, "max_tokens": 20, **body}
        return self.post("/v1/chat/completions", key, **body)

    def metric(self, name):
        return sum(
            map(float, re.findall(rf"^{name}\S* (\S+)$", self.http.get("/metrics").text, re.MULTILINE))
        )

    def logs(self, text):
        deadline = time.monotonic() + 30
        while text not in self.log.read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
        return text in self.log.read_text()


@contextlib.contextmanager
def deploy(folder, *flags, backend="maskwright", model=MODEL, **env):
    if not (command := os.environ.get("LIVE_VLLM_COMMAND")):
        pytest.skip("LIVE_VLLM_COMMAND names no vLLM server; see docs/vllm.md")
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = command.replace(MODEL, model)
    arguments = [*HOSTS["vllm"].choose(backend), *flags]
    with serve(command, *arguments, log=folder / "server.log", env=env) as (url, _):
        deployment = Deployment(url, folder / "server.log")
        with contextlib.closing(deployment.http):
            yield deployment


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two API servers that enforce the manual's own guard.toml, and share their quotas through Redis."""
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    folder = tmp_path_factory.mktemp("vllm")
    manual = (ROOT / "docs/operations.md").read_text("utf-8")
    (folder / "guard.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    flags = ["--api-server-count", "2", "--kv-transfer-config", json.dumps(CONNECTOR), *GUARD]
    flags += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    command = ["redis-server", "--port", "0", "--unixsocket", "redis", "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as redis:
        settings = {
            "CONFIG": f"{folder}/guard.toml",
            "REDIS_URL": f"unix://{folder}/redis",
            "MODE": "enforce",
        }
        settings["REDIS_TIMEOUT_SECONDS"] = "20"
        try:
            variables = {f"MASKWRIGHT_GUARD_{name}": value for name, value in settings.items()}
            with deploy(folder, *flags, MASKWRIGHT_VLLM_BUDGET="true", **variables) as deployment:
                deployment.redis = redis
                yield deployment
        finally:
            redis.terminate()


def fill_quota(cluster, key, leaving=0):
    for number in range(QUOTA - leaving):
        assert cluster.chat(key, {"choice": [f"{number}"]}).status_code == 200


def test_two_api_servers_share_one_quota_and_one_page_of_metrics(cluster):
    assert cluster.logs("guard is in enforce mode")
    assert "Quotas are not shared" not in cluster.log.read_text()
    requests, compiles = map(
        cluster.metric, ["maskwright_guard_requests_total", "maskwright_compile_seconds_count"]
    )
    fill_quota(cluster, "flood")
    refusals = [cluster.chat("flood", {"choice": ["new"]}) for _ in range(6)]
    assert {(reply.status_code, reply.json()["error"]["code"]) for reply in refusals} == {
        (429, "distinct_quota")
    }
    assert int(refusals[0].headers["retry-after"]) > 0
    assert cluster.chat("flood", {"choice": ["0"]}).json()["choices"][0]["message"]["content"] == "0"
    for _ in range(4):
        assert cluster.metric("maskwright_guard_requests_total") == requests + QUOTA + 7
    assert cluster.metric("maskwright_compile_seconds_count") >= compiles + QUOTA
    assert cluster.metric("maskwright_guard_over_limit_total") >= 6
    assert cluster.logs(f'"client": "{client_id("flood")}"')
    assert len(set(re.findall(r"(ApiServer_\d).*guard is in enforce mode", cluster.log.read_text()))) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_what_vllm_compiles_counts_though_the_guard_sees_the_same_body(cluster, stream):
    key, names = f"agent-{stream}", ["first", "second", "third"]
    tools = [{"name": name, "strict": True, "input_schema": {"type": "object"}} for name in names]

    def without(name, order=1):
        removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}}
        body = {"tools": tools[::order], "tool_choice": {"type": "any"}, "max_tokens": 1, "stream": stream}
        messages = [*ASK, {"role": "system", "content": [removal]}]
        # Each process lets a body pay for one compile, so these must all reach the same one.
        return cluster.post("/v1/messages", key, "keep-alive", messages=messages, **body).status_code

    if "tool_removal" not in cluster.http.get("/openapi.json").text:
        pytest.skip("this vLLM cannot remove a tool within a conversation")
    fill_quota(cluster, key, leaving=2)
    assert [without("first"), without("first", -1), without("second"), without("third")] == [
        200,
        200,
        200,
        429,
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_the_servers_budget_closes_an_answer_on_anthropics_route(cluster, scripted, stream):
    text = {"type": "json_schema", "schema": {"type": "string", "pattern": "^[a-z ]{4,}$"}}
    body = {"messages": ASK, "max_tokens": 4, "output_config": {"format": text}, "stream": stream}
    before = cluster.metric("maskwright_budget_closures_total")
    reply = cluster.post("/v1/messages", "writer", **body)
    # These releases take any reason in a stream for a stop string, whatever the finish reason.
    is_misread = stream and (0, 29) <= scripted.SERIES < (0, 32)
    assert (
        '"stop_sequence":"closed_by_budget"' if is_misread else '"stop_reason":"max_tokens"'
    ) in reply.text
    assert cluster.metric("maskwright_budget_closures_total") == before + 1


def test_a_prefill_alone_takes_a_schema(cluster):
    transfer = {"do_remote_decode": True, "do_remote_prefill": False}
    reply = cluster.chat("proxy", {"regex": "[0-9]{5}"}, max_tokens=1, kv_transfer_params=transfer)
    assert re.fullmatch("[0-9]", reply.json()["choices"][0]["message"]["content"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("constraint", [{"regex": "("}, {"json": {}, "max_items": "many"}], ids=len)
def test_a_refused_decode_frees_its_remote_prefill(cluster, constraint, stream):
    name = f"prefill-{stream}-{len(constraint)}"
    transfer = {"do_remote_prefill": True, "remote_request_id": name}
    assert cluster.chat("proxy", constraint, stream=stream, kv_transfer_params=transfer).status_code == 400
    assert cluster.logs(f"The connector frees {name}")


def test_the_log_says_when_redis_is_down(cluster):
    cluster.redis.terminate()
    cluster.redis.wait()
    assert cluster.chat("late", {"choice": ["a"]}).status_code == 200
    assert cluster.logs("Redis is unavailable")
    assert cluster.metric("maskwright_guard_redis_fallback") == 1


@needs_its_own_server
def test_a_refused_request_can_be_sent_again_with_its_image(scripted, tmp_path):
    if scripted.SERIES < (0, 35):
        pytest.skip("this vLLM cannot be told that an image was never sent")
    from PIL import Image

    def asking_about(colour):
        Image.new("RGB", (32, 32), colour).save(file := io.BytesIO(), "PNG")
        url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]

    with deploy(tmp_path, "--max-model-len", "4096", model="HuggingFaceTB/SmolVLM-256M-Instruct") as server:
        for colour, stream in (("red", False), ("blue", True)):
            body = {"messages": asking_about(colour)}
            assert server.chat("any", {"regex": "("}, stream=stream, **body).status_code == 400
            assert server.chat("any", {"regex": "a"}, **body).status_code == 200


@needs_its_own_server
def test_the_rust_front_end(tmp_path):
    with deploy(tmp_path, VLLM_USE_RUST_FRONTEND="1") as server:
        assert server.logs("Maskwright runs in the engine core alone")
        (choice,) = server.chat("any", {"regex": r'"[a-z ]{40,}"\.'}, vllm_xargs=BUDGET).json()["choices"]
        assert re.fullmatch(r'"[a-z ]{40,}"\.', choice["message"]["content"])
        assert server.chat("any", {"regex": "("}).status_code >= 400
        assert server.chat("any", {"choice": ["a"]}).status_code == 200


@needs_its_own_server
def test_the_operator_can_leave_arguments_unenforced(scripted, tmp_path):
    if scripted.SERIES < (0, 31):
        pytest.skip("this vLLM has no --tool-strict-level")
    flags = ["--tool-strict-level", "function", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    body = {
        "tools": [{"type": "function", "function": {"name": "report", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "max_tokens": 30,  # Too few for the arguments that the schema requires.
        "vllm_xargs": BUDGET,
    }
    with deploy(tmp_path, *flags, *GUARD, "--api-server-count", "2") as server:
        assert server.logs("Quotas are not shared")
        (choice,) = server.chat("any", None, **body).json()["choices"]
        assert choice["message"]["tool_calls"][0]["function"]["name"] == "report"


@needs_its_own_server
def test_the_guard_counts_compiles_for_another_backend_too(scripted, tmp_path):
    # Off the routes that the guard reads, only vLLM can set the status, and before 0.29 it has no way to.
    refused = 400 if scripted.SERIES < (0, 29) else 429
    settings = {"MASKWRIGHT_GUARD_MODE": "enforce", "MASKWRIGHT_GUARD_MAX_DISTINCT": "1"}
    with deploy(
        tmp_path, *GUARD, backend="xgrammar", MASKWRIGHT_GUARD_PATHS="/nowhere", **settings
    ) as server:
        assert [server.chat("any", {"choice": [word]}).status_code for word in "aba"] == [200, refused, 200]
