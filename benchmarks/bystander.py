"""What one client's large constraints, or its long prompt, cost another client of the same server.

    python -m benchmarks.bystander
    python -m benchmarks.bystander --host vllm --command "vllm serve MODEL --host 127.0.0.1 --port {port}"

It starts the server on loopback. A bystander streams one short reply after another, with a small constraint.
It does so alone, and then beside each flood for `--seconds`:

- `failing`: 24 clients send one schema that is past `max_compile_work`, and hang up. A new wave with a new
  schema comes every three seconds.
- `enums`: 32 clients each send a new enum of 50,000 values, and another as soon as they have their answer.
- `prompt`: one client sends a new prompt of `--prompt-tokens`, and another as soon as it has its answer.

No client sends a key, so the server cannot tell the bystander from the flood.
"""

import argparse
import http.client
import itertools
import json
import operator
import selectors
import shlex
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.hosts import HOSTS
from benchmarks.report import print_table
from benchmarks.servers import serve

OWN_COMMAND = f"{shlex.quote(sys.executable)} -m maskwright serve --port {{port}}"
DIGITS = 12
WAVE_SECONDS = 3
# Stands for a number that is new in each request, so that a flood need not build its large body again.
NEW = "<new>"


class Client:
    def __init__(self, url, host):
        self.port, self.host, self.numbers = urlsplit(url).port, host, itertools.count(1000)
        with closing(self.connect()) as connection:
            connection.request("GET", "/v1/models")
            self.model = json.load(connection.getresponse())["data"][0]["id"]

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def body(self, prompt, kind=None, source=None, **fields):
        fields |= self.host.constrain(kind, source) if kind else {}
        # Unlike the others, our own server would add to the prompt, and hold tokens back for a rewind.
        fields[self.host.arguments_field] = {
            "maskwright_instruction": False,
            "maskwright_on_violation": "resample",
        }
        return json.dumps({"model": self.model, "prompt": prompt, "max_tokens": 1, **fields}).encode()

    def renewed(self, body):
        return body.replace(NEW.encode(), b"%d" % next(self.numbers))

    def send(self, body):
        connection = self.connect()
        connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
        return connection

    def stream(self):
        """The time to the first token, and the times between the others."""
        body = self.body("Pi is 3.", "regex", f"[0-9]{{{DIGITS}}}", max_tokens=DIGITS, stream=True)
        times = [time.monotonic()]
        with closing(self.send(body)) as connection:
            for line in connection.getresponse():
                if line.startswith(b"data: {"):
                    # Each digit is a token, and a server that has fallen behind may send several at once.
                    times += [time.monotonic()] * len(json.loads(line[6:])["choices"][0]["text"])
        if len(times) != DIGITS + 1:
            raise RuntimeError("the bystander's request failed")
        first, *others = (later - earlier for earlier, later in itertools.pairwise(times))
        return first, others


def failing(client, is_over, args):
    cases = [{"if": {"required": [f"a{n}"]}, "then": {"required": [f"b{n}"]}} for n in range(40)]
    body = client.body("Hello", "json", {"type": "object", "allOf": cases, "required": [NEW]})
    hung_up = 0
    while not is_over.is_set():
        wave = client.renewed(body)
        connections = [client.send(wave) for _ in range(24)]
        is_over.wait(WAVE_SECONDS / 2)
        for connection in connections:
            connection.close()
        hung_up += len(connections)
        is_over.wait(WAVE_SECONDS / 2)
    return Counter({"hung up": hung_up})


def enums(client, is_over, args):
    values = [NEW, *(f"value {number * 7919}" for number in range(49_999))]
    return keep_sending(client, client.body("Hello", "json", {"enum": values}), 32, is_over)


def prompt(client, is_over, args):
    return keep_sending(client, client.body(NEW + " word" * args.prompt_tokens), 1, is_over)


def keep_sending(client, body, count, is_over):
    """Counts the statuses. What is unanswered at the end is hung up on."""
    statuses = Counter()
    with selectors.DefaultSelector() as selector:
        while not is_over.is_set():
            while len(selector.get_map()) < count:
                connection = client.send(client.renewed(body))
                selector.register(connection.sock, selectors.EVENT_READ, connection)
            for key, _ in selector.select(0.1):
                selector.unregister(key.fileobj)
                with closing(key.data):
                    statuses[key.data.getresponse().status] += 1
        for key in selector.get_map().values():
            key.data.close()
    return statuses


FLOODS = {flood.__name__: flood for flood in (failing, enums, prompt)}


def watch(client, seconds):
    """The mean and the longest time to the first token, and the same per token."""
    firsts, others, deadline = [], [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        first, rest = client.stream()
        firsts.append(first)
        others += rest
    return statistics.mean(firsts), max(firsts), statistics.mean(others), max(others)


def watch_beside(flood, client, args):
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood, client, is_over, args)
        try:
            time.sleep(0.2)  # The first request then meets the flood's opening burst.
            figures = watch(client, args.seconds)
        finally:
            is_over.set()
    client.stream()  # This waits out whatever the flood has left behind.
    return figures, flooding.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--host", choices=HOSTS, default="maskwright")
    parser.add_argument("--command", default=OWN_COMMAND, help="starts the server, with {port} for its port")
    parser.add_argument("--floods", nargs="+", choices=FLOODS, default=["failing", "enums"])
    parser.add_argument("--seconds", type=float, default=20, help="beside each flood (%(default)s)")
    parser.add_argument("--prompt-tokens", type=int, default=2000, help="for `prompt` (%(default)s)")
    args = parser.parse_args()
    host, rows = HOSTS[args.host], []
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(args.command, *host.choose("maskwright"), log=Path(folder, "log")) as (url, _),
    ):
        client = Client(url, host)
        client.stream()
        for name in args.floods:
            alone = watch(client, args.seconds / 2)
            beside, statuses = watch_beside(FLOODS[name], client, args)
            answers = ", ".join(f"{status}: {count}" for status, count in statuses.items())
            rows.append(["Alone, ms", *(1000 * each for each in alone), None])
            rows.append([f"Beside {name} ÷ alone", *map(operator.truediv, beside, alone), answers])
    header = ["", "First token, mean", "longest", "Per token, mean", "longest", "The flood's answers"]
    print_table("The bystander's times", header, rows)


if __name__ == "__main__":
    main()
