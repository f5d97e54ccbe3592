"""The guard's cost beside a bare FastAPI route, its quota under a flood, and its memory.

    python -m benchmarks.guard [--maskbench FOLDER] [--redis-url URL] [--flood N]

Requests are ASGI calls in this process, so no network or HTTP parser pads either side of the ratio.
Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import itertools
import json
import logging
import secrets
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

from fastapi import FastAPI, Request

from maskwright.guard import GuardMiddleware

PATH = "/v1/chat/completions"
ROUNDS = 9
_serial = itertools.count()


def order_schema():
    """A schema as pydantic writes it, of about MaskBench's median size."""

    def record(title, **fields):
        properties = {
            name: {"description": f"The {name} of the {title}.", "title": name.title(), **field}
            for name, field in fields.items()
        }
        return {"properties": properties, "required": list(fields), "title": title, "type": "object"}

    text, number = {"type": "string"}, {"type": "integer", "minimum": 0}
    lines = {"type": "array", "items": {"$ref": "#/$defs/Line"}}
    note = {"anyOf": [text, {"type": "null"}], "default": None}
    status = {"enum": ["open", "paid", "shipped"], "type": "string"}
    order = record("Order", id=number, customer=text, email=text, status=status, lines=lines, note=note)
    return {"$defs": {"Line": record("Line", sku=text, quantity=number, price={"type": "number"})}, **order}


def unseen(schema):
    return {**schema, "maxProperties": 1000 + next(_serial)}


def chat(schema):
    messages = [{"role": "user", "content": "Fill in the form from the letter below. " * 10}]
    response_format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return json.dumps({"model": "m", "messages": messages, "response_format": response_format}).encode()


def chat_with_tools():
    parameters = order_schema()["$defs"]["Line"]
    functions = [
        {"name": name, "description": name, "parameters": parameters} for name in ("add", "drop", "find")
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    return json.dumps(
        {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "tools": tools}
    ).encode()


def bare_route():
    app = FastAPI()

    @app.post(PATH)
    async def complete(request: Request):
        return {"model": (await request.json())["model"]}

    return app


async def empty_app(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b""})


async def post(app, body, key="a-key"):
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"authorization", f"Bearer {key}".encode()),
    ]
    scope = {"type": "http", "method": "POST", "path": PATH, "query_string": b"", "headers": headers}
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    await app(scope, receive, send)
    return sent[0]["status"]


async def median_microseconds(app, bodies):
    times = []
    for body in bodies:
        start = time.perf_counter()
        status = await post(app, body)
        times.append(time.perf_counter() - start)
        if status != 200:
            raise RuntimeError(f"a timed request got {status}")
    return statistics.median(times) * 1e6


async def cost(title, make_bodies):
    """The guard runs around an app that does nothing, and takes turns with the route."""
    guard = GuardMiddleware(empty_app, mode="enforce", max_distinct=10**6, max_requests=10**6)
    route = bare_route()
    rounds = []
    for _ in range(ROUNDS):
        bodies = make_bodies()
        rounds.append([await median_microseconds(app, bodies) for app in (guard, route)])
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    size = statistics.median(map(len, bodies))
    print(
        f"{title:<28}{size:>7,.0f} B  guard {ours:6.1f} µs  route {theirs:6.1f} µs  ratio {ours / theirs:.2f}"
    )
    return ours < theirs


async def quota(title, replicas, **settings):
    guards = [
        GuardMiddleware(bare_route(), mode="enforce", max_distinct=30, **settings) for _ in range(replicas)
    ]
    turns = itertools.cycle(guards)
    flood = [post(next(turns), chat(unseen(order_schema())), "flood") for _ in range(50)]
    steady = [
        post(next(turns), body, "steady") for body in [chat(unseen(order_schema())) for _ in range(3)] * 50
    ]
    statuses = await asyncio.gather(*flood, *steady)
    for guard in guards:
        await guard.aclose()
    refused = statuses[:50].count(429), statuses[50:].count(429)
    print(f"{title:<28}50 new schemas: {refused[0]} refused; 3 schemas 50 times each: {refused[1]} refused")
    return refused == (20, 0)


async def memory(clients, count):
    guard = GuardMiddleware(empty_app)
    tracemalloc.start()
    sizes = []
    for number in range(1, count + 1):
        await post(guard, b'{"structured_outputs": {"regex": "%d"}}' % number, f"key-{number % clients}")
        if number % (count // 4) == 0:
            sizes.append(f"{tracemalloc.get_traced_memory()[0] / 2**20:.0f}")
    tracemalloc.stop()
    print(
        f"{f'Memory, {clients:,} keys':<28}{', '.join(sizes)} MB after each quarter of {count:,} constraints"
    )


async def run(arguments):
    schema = order_schema()
    met = [
        await cost("A known schema", lambda: [chat(schema)] * 500),
        await cost("A new schema each time", lambda: [chat(unseen(schema)) for _ in range(500)]),
        await cost("Three tools", lambda: [chat_with_tools()] * 500),
    ]
    if arguments.maskbench:
        files = sorted(arguments.maskbench.rglob("*.json"))[::20]
        corpus = [json.loads(file.read_bytes())["schema"] for file in files]
        corpus = [each for each in corpus if isinstance(each, dict)]
        met.append(await cost("MaskBench, known", lambda: [chat(each) for each in corpus]))
        met.append(await cost("MaskBench, new each time", lambda: [chat(unseen(each)) for each in corpus]))
    met.append(await quota("Quota of 30", 1))
    if arguments.redis_url:
        shared = {"redis_url": arguments.redis_url, "redis_prefix": f"benchmark-{secrets.token_hex(4)}"}
        met.append(await quota("The same over 3 replicas", 3, **shared))
    if arguments.flood:
        for clients in (1, 1000, arguments.flood):
            await memory(clients, arguments.flood)
    return all(met)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--maskbench", type=Path, help="also time every twentieth schema in this folder")
    parser.add_argument("--redis-url", help="also run the quota through this Redis")
    parser.add_argument(
        "--flood", type=int, default=0, metavar="N", help="also trace memory over N constraints"
    )
    logging.getLogger("maskwright.guard").setLevel(logging.ERROR)
    sys.exit(0 if asyncio.run(run(parser.parse_args())) else 1)


if __name__ == "__main__":
    main()
