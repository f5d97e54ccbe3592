"""Steps and tokens per second on a live server: without drafts, with ours, and with the host's own methods.

    python -m benchmarks.live_drafts QUESTIONS ONE_SCHEMA 'vllm serve MODEL --port {port}'
    python -m benchmarks.live_drafts QUESTIONS ONE_SCHEMA 'sglang serve MODEL --port {port}' --host sglang

Each line of the two files has a `prompt` and a `schema`. The first gives questions whose schemas all differ,
and the second those that share its commonest schema. Requests are greedy and go one at a time, to a server
that starts with nothing learnt. Steps are the host's own count, prefills included.

--speed keeps the server without drafts running. After each constrained request, it writes as many tokens
for the same prompt without a constraint. Both are timed in the server's CPU time.
"""

import argparse
import json
import re
import sys
import tempfile
import urllib.request
import zlib
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import openai

from benchmarks import report
from benchmarks.hosts import HOSTS
from benchmarks.servers import serve
from benchmarks.throughput import cpu_seconds

MAX_TOKENS = 80
TOPICS = ["a lighthouse", "how bread is made", "the planet Mars", "learning to swim", "a city in winter"]
FREE_TEXT = [(f"Write a paragraph about {topic}.", "regex", r"[A-Za-z0-9 ,.;:'!?\n-]+") for topic in TOPICS]


def _on_vllm(**config):
    return ["--speculative-config", json.dumps(config)]


METHODS = {
    "vllm": {
        "none": [],
        "maskwright": _on_vllm(method="maskwright"),
        "ngram": _on_vllm(method="ngram", num_speculative_tokens=8, prompt_lookup_min=1, prompt_lookup_max=6),
        "suffix": _on_vllm(method="suffix", num_speculative_tokens=8),
    },
    "sglang": {
        "none": [],
        "maskwright": ["--speculative-algorithm", "MASKWRIGHT"],
        "ngram": ["--speculative-algorithm", "NGRAM"],
    },
}


class Reply(NamedTuple):
    text: str
    tokens: int
    steps: int
    seconds: float
    seconds_after_first: float


class Server:
    def __init__(self, stack, args, method):
        self._name, self._drafts = args.host, method != "none"
        flags = [*HOSTS[args.host].choose("maskwright"), *METHODS[args.host][method]]
        flags += ["--enable-metrics"] * (args.host == "sglang")
        log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "server.log")
        self._url, self._pid = stack.enter_context(serve(args.command, *flags, log=log, timeout=1200))
        self._api = openai.OpenAI(base_url=f"{self._url}/v1", api_key="none", max_retries=0, timeout=1200)
        self._model = self._api.models.list().data[0].id

    def ask(self, prompt, kind=None, source=None, max_tokens=MAX_TOKENS):
        counted = self._count()
        text, start, first = "", cpu_seconds(self._pid), None
        for chunk in self._api.chat.completions.create(
            model=self._model,
            messages=[{"role": "user", "content": prompt}],
            max_tokens=max_tokens,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=HOSTS[self._name].constrain(kind, source) if kind else {"ignore_eos": True},
        ):
            first = first or cpu_seconds(self._pid)
            text += "".join(choice.delta.content or "" for choice in chunk.choices)
            usage = chunk.usage
        end, steps = cpu_seconds(self._pid), self._count() - counted
        if self._name == "sglang":
            # It counts only the steps that follow a prefill, and only with drafts.
            steps = steps + 1 if self._drafts else usage.completion_tokens
        return Reply(text, usage.completion_tokens, steps, end - start, end - first)

    def _count(self):
        name = (
            "vllm:iteration_tokens_total_count" if self._name == "vllm" else "sglang:spec_verify_calls_total"
        )
        with urllib.request.urlopen(f"{self._url}/metrics") as reply:
            return int(
                sum(map(float, re.findall(rf"^{name}\S* (\S+)$", reply.read().decode(), re.MULTILINE)))
            )


def read_workloads(args):
    def read(path):
        lines = map(json.loads, Path(path).read_bytes().splitlines())
        return [(line["prompt"], "json", line["schema"]) for line in lines]

    different = {json.dumps(question[2]): question for question in read(args.questions)}
    others = read(args.one_schema)
    ((commonest, _),) = Counter(json.dumps(question[2]) for question in others).most_common(1)
    return {
        "all different": list(different.values())[: args.first],
        "one repeated": [question for question in others if json.dumps(question[2]) == commonest][
            : args.first
        ],
    }


def rates(replies):
    """Tokens per second after the first token, and over whole requests."""
    tokens = sum(reply.tokens for reply in replies)
    after_first = (tokens - len(replies)) / sum(reply.seconds_after_first for reply in replies)
    return after_first, tokens / sum(reply.seconds for reply in replies)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions")
    parser.add_argument("one_schema")
    parser.add_argument("command", help="starts the server on loopback, with {port} for its port")
    parser.add_argument("--host", choices=METHODS, default="vllm")
    parser.add_argument("--methods", nargs="+", help="all of the host's by default")
    parser.add_argument("--first", type=int, default=10, help="requests for each figure")
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    workloads = read_workloads(args) | ({"free text": FREE_TEXT[: args.first]} if args.speed else {})
    workloads = {name: workloads[name] for name in args.only or workloads}
    steps, speeds = [], []
    with ExitStack() as whole_run:
        plain = Server(whole_run, args, "none") if args.speed else None
        for method in args.methods or METHODS[args.host]:
            with ExitStack() as stack:
                server = plain if plain and method == "none" else Server(stack, args, method)
                is_timed = plain and method == "maskwright"
                for name, questions in workloads.items():
                    replies, twins = [], []
                    for question in questions:
                        replies.append(server.ask(*question))
                        print(method, replies[-1], file=sys.stderr, flush=True)
                        if is_timed:
                            twins.append(plain.ask(question[0], max_tokens=replies[-1].tokens))
                            print("unconstrained", twins[-1], file=sys.stderr, flush=True)
                    texts = zlib.crc32(json.dumps([reply.text for reply in replies]).encode())
                    totals = sum(reply.tokens for reply in replies), sum(reply.steps for reply in replies)
                    steps.append([f"{name}: {method}", *totals, totals[1] / totals[0], f"{texts:08x}"])
                    if is_timed:
                        ours, free = rates(replies), rates(twins)
                        speeds.append([name, ours[0], free[0], ours[0] / free[0], ours[1] / free[1]])
    report.print_table("Steps", ["", "Tokens", "Steps", "Ratio", "Checksum of the texts"], sorted(steps))
    if speeds:
        header = ["", "With drafts", "Unconstrained", "Ratio", "With prefills"]
        report.print_table("Tokens per second of CPU, after the first", header, speeds)


if __name__ == "__main__":
    main()
