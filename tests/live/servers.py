"""The server under test, behind the official OpenAI client.

`LIVE_VLLM_COMMAND` starts vLLM with `{port}` for its port, or `LIVE_VLLM_URL` is one that runs; and likewise
for `SGLANG` and `MASKWRIGHT`. With none set, it is `maskwright serve`. The tests expect SmolLM2's tokenizer.
"""

import json
import os
import re
import shlex
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import openai

from benchmarks.hosts import HOSTS
from benchmarks.servers import serve
from maskwright.integrations.vllm.versions import NEWEST, series_of

ASK = [{"role": "user", "content": "What is the weather in Paris? Answer in JSON."}]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OWN_COMMAND = f"{shlex.quote(sys.executable)} -m maskwright serve --model {MODEL} --port {{port}}"
FLAGS = {
    "vllm": """--enable-auto-tool-choice --tool-call-parser hermes
        --middleware maskwright.guard.GuardMiddleware
        --scheduler-cls tests.integrations.vllm.faults.EitherFaulty""",
    # With this parser a request reasons only if it asks to.
    "sglang": """--tool-call-parser qwen --enable-metrics
        --reasoning-parser deepseek-v3 --enable-strict-thinking""",
    "maskwright": "",
}


class Server:
    def __init__(self, name, url, folder=None):
        self.name, self.host, self.url = name, HOSTS[name], url
        self.folder = folder
        """Has `server.log`, and may get the file `faults`. `None` for a server that we did not start."""
        key = os.environ.get(f"{name.upper()}_API_KEY", "none")
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
        self.model = self.client.models.list().data[0].id

    def chat(self, constraint=None, *, messages=ASK, extra=(), arguments=None, **options):
        """`constraint` is the `structured_outputs`, and `arguments` are ours among those for plugins."""
        body = {**dict(extra), **({"structured_outputs": constraint} if constraint else {})}
        if arguments:
            body[self.host.arguments_field] = {
                f"maskwright_{name}": value for name, value in arguments.items()
            }
        options = {"max_tokens": 60, "temperature": 0, **options}
        return self.client.chat.completions.create(
            model=self.model, messages=messages, extra_body=body, **options
        )

    def text(self, *arguments, **options):
        reply = self.chat(*arguments, **options)
        if options.get("stream"):
            return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
        return reply.choices[0].message.content

    def is_vllm_before(self, series):
        if self.name != "vllm":
            return False
        with urllib.request.urlopen(f"{self.url}/version") as reply:
            return (series_of(json.load(reply)["version"]) or NEWEST) < series

    def metric(self, name):
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", reply.read().decode(), re.MULTILINE)))


def _variable(host, name):
    return os.environ.get(f"LIVE_{host.upper()}_{name}")


def chosen_host():
    return next((host for host in HOSTS if _variable(host, "URL") or _variable(host, "COMMAND")), None)


@contextmanager
def server_under_test(folder):
    name = chosen_host() or "maskwright"
    if url := _variable(name, "URL"):
        yield Server(name, url.rstrip("/").removesuffix("/v1"))
        return
    path = [str(Path(__file__).parents[2]), str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"FAULT_SWITCH": str(folder / "faults"), "PYTHONPATH": os.pathsep.join(path)}
    env["MASKWRIGHT_GUARD_REPORT_COOLDOWN_SECONDS"] = "1"
    if name == "sglang":
        env["MASKWRIGHT_SGLANG_GUARD"] = "on"
        _install_plugin(folder, "sglang.srt.plugins", "tests.integrations.sglang.faults:register")
    command = _variable(name, "COMMAND") or OWN_COMMAND
    arguments = [*HOSTS[name].choose("maskwright"), *FLAGS[name].split()]
    with serve(command, *arguments, log=folder / "server.log", env=env) as (url, _):
        yield Server(name, url, folder)


def _install_plugin(folder, group, function):
    package = folder / "faults-0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: faults\nVersion: 0\n")
    (package / "entry_points.txt").write_text(f"[{group}]\nfaults = {function}\n")
