"""Tokens per second and time to first token on a live server, for each structured-output backend.

    python -m benchmarks.throughput CASES.jsonl 'vllm serve MODEL --port {port}'
    python -m benchmarks.throughput --host sglang CASES.jsonl 'sglang serve MODEL --port {port}'

Each backend gets a server of its own, where constrained and unconstrained rounds take turns. An unconstrained
request writes just as many tokens as its constrained twin did, so both rounds run the same batches. On a
busy machine that runs the model on its CPU, --cpu-time counts the server's CPU in place of the clock.

A scheduler that overlaps its steps has launched one more before it sees an end token, with or without a
constraint. But it foresees the limit at which a twin ends; --overlap has the twin run that step too.
"""

import argparse
import json
import operator
import re
import statistics
import sys
import tempfile
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import psutil

from benchmarks.hosts import HOSTS
from benchmarks.servers import serve

FIELDS = {"gbnf": "grammar", "lark": "grammar", "json_schema": "json", "regex": "regex"}
# Examples lead even a small model through both parts of the reply: free text, then JSON.
EXAMPLES = [
    ("The kettle is great.", "The customer is pleased, so I will thank them.", "Thank you, enjoy it!", 0.9),
    (
        "My parcel was late.",
        "The customer is annoyed, so I will apologise.",
        "We are sorry for the delay.",
        -0.6,
    ),
]
THINGS = ["lamp", "chair", "phone", "jacket", "bicycle", "camera", "toaster", "book"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", help="JSON lines with name, kind and constraint")
    parser.add_argument("command", help="starts the server on loopback, with {port} for its port")
    parser.add_argument("--host", choices=("vllm", "sglang"), default="vllm")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--overlap", action="store_true")
    parser.add_argument("--workload", default="reply-gbnf-bounded-whitespace")
    parser.add_argument("--backends", default="maskwright,xgrammar,llguidance")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--max-tokens", type=int, default=52)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--unseen", type=int, default=9, help="new constraints of each kind, for first tokens"
    )
    args = parser.parse_args()
    # The client warns about plain completions, which vLLM still serves.
    warnings.simplefilter("ignore", DeprecationWarning)
    cases = map(json.loads, Path(args.cases).read_bytes().splitlines())
    (constraint,) = [
        {FIELDS[case["kind"]]: case["constraint"]} for case in cases if case["name"] == args.workload
    ]

    clock = "the server's CPU time" if args.cpu_time else "wall time"
    print(f"{args.workload}, {args.streams} streams, medians of {args.rounds} rounds, in {clock}")
    print("First tokens are in ms of wall time.\n")
    host = HOSTS[args.host]
    print("| Backend | Tokens/s | Unconstrained | Kept (range) | First token | New schema | New grammar |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name in args.backends.split(","):
        with (
            tempfile.TemporaryDirectory() as folder,
            serve(args.command, *host.choose(name), log=Path(folder, "server.log")) as (url, pid),
        ):
            client = Client(url, host)
            given = for_llguidance(constraint) if name == "llguidance" else constraint
            try:
                cells = [*throughput(client, given, args, pid), *first_tokens(client, args.unseen)]
            except openai.APIError as error:
                cells = [f"failed: {error.message.splitlines()[0]}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def for_llguidance(constraint):
    r"""The same language without literals such as "\x2d", which llguidance 1.7 cannot read in GBNF."""
    if "grammar" not in constraint:
        return constraint
    literal = re.compile(r'"\\x([2-7][0-9a-fA-F])"')
    return {"grammar": literal.sub(lambda found: json.dumps(chr(int(found[1], 16))), constraint["grammar"])}


class Client:
    def __init__(self, url, host):
        self.host = host
        self._api = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=300)
        self._model = self._api.models.list().data[0].id

    def stream(self, number, max_tokens, constraint=None, **fields):
        """The tokens that the reply took, and the seconds until its first."""
        prompt = "".join(
            f"Customer: {said}\nAgent: {thought} {json.dumps({'myMessage': reply, 'sentiment': score})}\n"
            for said, thought, reply, score in EXAMPLES
        )
        prompt += f"Customer: The {THINGS[number % len(THINGS)]} arrived broken.\nAgent:"
        for kind, source in (constraint or {}).items():
            fields |= self.host.constrain(kind, source)
        start, first = time.perf_counter(), None
        for chunk in self._api.completions.create(
            model=self._model,
            prompt=prompt,
            max_tokens=max_tokens,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=fields,
        ):
            first = first or time.perf_counter() - start
            usage = chunk.usage
        return usage.completion_tokens, first


def cpu_seconds(pid):
    server = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children(recursive=True)))


def throughput(client, constraint, args, pid):
    def now():
        return cpu_seconds(pid) if args.cpu_time else time.perf_counter()

    def timed(limits, **fields):
        start = now()
        with ThreadPoolExecutor(args.streams) as pool:
            counts = list(pool.map(lambda i: client.stream(i, limits[i], **fields)[0], range(args.streams)))
        return counts, now() - start

    def constrained():
        return timed([args.max_tokens] * args.streams, constraint=constraint)

    def twin():
        extra = [args.overlap and count < args.max_tokens for count in counts]
        written, seconds = timed(list(map(operator.add, counts, extra)), ignore_eos=True)
        return list(map(operator.sub, written, extra)), seconds

    counts, _ = constrained()
    print(f"Tokens in each reply: {counts}", file=sys.stderr)
    timed([4] * args.streams)
    bound, free = [], []
    for number in range(args.rounds):
        # Each goes first in turn, so that drift favours neither.
        for is_bound in (number % 2, not number % 2):
            written, seconds = constrained() if is_bound else twin()
            (bound if is_bound else free).append(sum(written) / seconds)
            if written != counts:
                print(f"Round {number + 1} is no twin: {written} tokens, not {counts}", file=sys.stderr)
    shares = [with_masks / without for with_masks, without in zip(bound, free, strict=True)]
    kept = f"{statistics.median(shares):.1%} ({min(shares):.0%} to {max(shares):.0%})"
    return f"{statistics.median(bound):.1f}", f"{statistics.median(free):.1f}", kept


def first_tokens(client, count):
    seconds = [], [], []
    for _ in range(count):
        for times, constraint in zip(seconds, (None, new_schema(), new_grammar()), strict=True):
            times.append(client.stream(0, 1, constraint)[1])
    return [f"{statistics.median(times) * 1e3:.0f}" for times in seconds]


def new_schema():
    values = [
        {"type": "string", "maxLength": 80},
        {"type": "number"},
        {"type": "array", "items": {"type": "string"}},
    ]
    properties = {f"field_{uuid.uuid4().hex[:8]}": values[number % 3] for number in range(12)}
    return {"json": {"type": "object", "properties": properties, "required": list(properties)[::2]}}


def new_grammar():
    tag = uuid.uuid4().hex[:8]
    rules = ["root ::= [^<]* item+", f'item ::= "<{tag}>" gap [^<]* "</{tag}>" gap', r"gap ::= [ \n]{0,21}"]
    return {"grammar": "\n".join(rules)}


if __name__ == "__main__":
    main()
