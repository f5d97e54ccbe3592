"""Soaks `maskwright serve` with honest, bad, abandoned and flooding requests, all at once.

    python -m benchmarks.soak [--seconds 120]

It starts its own server on loopback, judges every 200 with `jsonschema` or `re`, and at the end stops the
server with SIGTERM. It fails on any 5xx but 503, any invalid 200, any bad request that is served,
and any kind of honest request that never is.
"""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import jsonschema

from benchmarks.report import print_table

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "minLength": 1}, "age": {"type": "integer", "maximum": 130}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "add_person", "parameters": PERSON}}
CHAT = {"messages": [{"role": "user", "content": "Invent a person."}], "max_tokens": 24, "budget": True}
HONEST = [
    ({"response_format": {"type": "json_schema", "json_schema": {"name": "p", "schema": PERSON}}}, PERSON),
    ({"response_format": {"type": "json_object"}}, {"type": "object"}),
    ({"guided_regex": "[A-Z][a-z]+ (東京|😀) [0-9]{2}", "n": 2}, "[A-Z][a-z]+ (東京|😀) [0-9]{2}"),
    ({"guided_choice": ["Ada", "Alan", "Grace"], "beams": 2, "n": 2}, "Ada|Alan|Grace"),
    ({"structured_outputs": {"grammar": 'root ::= "[" [a-z]+ ("," [a-z]+)* "]"'}}, r"\[[a-z]+(,[a-z]+)*\]"),
    ({"guided_regex": "[a-z]{1,6}(;x)?", "stop": ";x"}, "[a-z]{1,6}"),
    ({"tools": [TOOL], "tool_choice": "required", "max_tokens": 48}, PERSON),
    ({"max_tokens": 4}, "(?s).*"),
]
BAD = [
    {"guided_regex": "(a"},
    {"guided_regex": "((a{1000}){1000}){1000}"},
    {"guided_regex": "(" * 50_000},
    {"guided_grammar": "root ::= missing"},
    {"guided_json": {"type": "array", "minItems": 10**12}},
    {"guided_json": '{"items":' * 5000 + "{}" + "}" * 5000},
    {"guided_json": {"type": "integer", "minimum": 2, "maximum": 1}},
    {"guided_json": PERSON, "max_tokens": 2},
    {"guided_choice": ["a"], "guided_regex": "b"},
    {"tools": [{"type": "function", "function": {}}], "tool_choice": "required"},
    {"echo": True},
    {"messages": [{"role": "user", "content": "\ud800"}]},
    {"messages": "hello"},
    {"model": "another"},
    {"n": 10**9},
]
NONSENSE = [None, True, -1, 10**40, 1e308, "", "\ud800", [], [[]], {}, {"type": {}}]
FIELDS = [
    "temperature",
    "stop",
    "seed",
    "top_k",
    "logit_bias",
    "stream_options",
    "tool_choice",
    "tools",
    "user",
]


def outputs(text, streamed):
    """Each choice's content, or the arguments of each of its calls."""
    if not streamed:
        parts = [(choice["index"], choice["message"]) for choice in json.loads(text)["choices"]]
    else:
        *events, last = [event.removeprefix("data: ") for event in text.strip().split("\n\n")]
        if last != "[DONE]":
            raise ValueError("the stream was cut off")
        parts = [(each["index"], each["delta"]) for event in events for each in json.loads(event)["choices"]]
    contents = {}
    for index, part in parts:
        contents[index] = contents.get(index, "") + (part.get("content") or "")
    calls = [call["function"]["arguments"] for _, part in parts for call in part.get("tool_calls", ())]
    return calls or list(contents.values())


def is_valid(text, streamed, wanted):
    try:
        found = outputs(text, streamed)
        if isinstance(wanted, str):
            return bool(found) and all(re.fullmatch(wanted, each) for each in found)
        validator = jsonschema.Draft202012Validator(wanted)
        return bool(found) and all(validator.is_valid(json.loads(each)) for each in found)
    except (ValueError, KeyError):
        return False


def make_request(kind, rng, served):
    """The fields, and what a 200 must satisfy; `None` if there must be no 200."""
    if kind == "bad":
        return rng.choice(BAD), None
    if kind == "odd":
        return {"guided_choice": ["a"], rng.choice(FIELDS): rng.choice(NONSENSE)}, "a"
    if kind == "flood":
        schema = {"enum": [rng.randrange(10**9)]}
        return {"guided_json": schema}, schema
    if kind == "abandoned":
        return {"guided_regex": "[0-9]{500}", "max_tokens": 600}, "[0-9]{500}"
    # The kind served least goes next, so that even a short soak covers them all.
    return min(HONEST, key=lambda request: (served[repr(request[0])], rng.random()))


async def run_client(http, kind, seed, deadline, tally, served, faults):
    rng = random.Random(seed)
    while time.monotonic() < deadline:
        # The flood takes a new key now and then, or the guard would keep nearly all of it from the engine.
        key = f"{kind} {time.monotonic() // 10}" if kind == "flood" else kind
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        fields, wanted = make_request(kind, rng, served)
        body = CHAT | {"stream": rng.random() < 0.5, "seed": rng.randrange(2**32)} | fields
        sending = http.post("/v1/chat/completions", content=json.dumps(body), headers=headers)
        try:
            reply = await asyncio.wait_for(sending, rng.uniform(0.01, 2) if kind == "abandoned" else None)
        except asyncio.TimeoutError:
            tally[kind, "hung up"] += 1
            continue
        except httpx.TransportError as error:
            faults.append(f"{kind}: {error!r}")
            return
        status = reply.status_code
        tally[kind, str(status)] += 1
        if status == 200:
            served[repr(fields)] += kind == "honest"
            is_fault = wanted is None or not is_valid(reply.text, body["stream"], wanted)
        else:
            is_fault = status not in {"bad": (400, 404, 429, 503), "odd": (400, 429, 503)}.get(kind, (503,))
            is_fault = is_fault and (kind, status) != ("flood", 429)
        if is_fault:
            faults.append(f"{kind} {json.dumps(fields)[:200]}: {status} {reply.text[-400:]!a}")
        await asyncio.sleep(rng.uniform(0, 0.2 if status == 200 else 0.6))


async def soak(url, seconds, seed):
    tally, served, faults = Counter(), Counter(), []
    kinds = ["honest"] * 6 + ["bad", "bad", "odd", "abandoned"] + ["flood"] * 4
    deadline = time.monotonic() + seconds
    # A connection that idles may be closed just as it is reused, which is no fault of either side.
    limits = httpx.Limits(keepalive_expiry=1)
    async with httpx.AsyncClient(base_url=url, timeout=300, limits=limits, trust_env=False) as http:
        await asyncio.gather(
            *(
                run_client(http, kind, f"{seed} {i}", deadline, tally, served, faults)
                for i, kind in enumerate(kinds)
            )
        )
        for _ in range(300):
            if "\nmaskwright_server_requests 0.0\n" in (await http.get("/metrics")).text:
                break
            await asyncio.sleep(0.1)
        else:
            faults.append("requests still hold places after every client has left")
    faults += [
        f"never served: {json.dumps(fields)[:200]}" for fields, _ in HONEST if not served[repr(fields)]
    ]
    return tally, faults


def wait_for_url(server, log):
    for _ in range(6000):
        if found := re.search(r"Serving on (http://127\.0\.0\.1:\d+)", log.read_text()):
            return found[1]
        if server.poll() is not None:
            break
        time.sleep(0.1)
    raise SystemExit(f"the server did not start:\n{log.read_text()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    command = [sys.executable, "-m", "maskwright", "serve", "--model", args.model, "--port", "0"]
    command += ["--max-batch", "6", "--max-queue", "5"]
    guard = {"MASKWRIGHT_GUARD_MODE": "enforce", "MASKWRIGHT_GUARD_MAX_DISTINCT": "30"}
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        with subprocess.Popen(command, env=os.environ | guard, stdout=file, stderr=file) as server:
            try:
                tally, faults = asyncio.run(soak(wait_for_url(server, log), args.seconds, args.seed))
                server.terminate()
                if server.wait(120):
                    faults.append(f"the server ended with status {server.returncode}")
            finally:
                server.kill()
        if "Traceback" in (text := log.read_text()):
            faults.append(f"the server logged an exception:\n{text[text.index('Traceback') :][:4000]}")
    outcomes = sorted({outcome for _, outcome in tally})
    rows = [[kind, *(tally[kind, each] for each in outcomes)] for kind in sorted({kind for kind, _ in tally})]
    print_table("Replies to each kind of client", ["", *outcomes], rows)
    print(f"\nFaults: {len(faults)}", *faults[:20], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
