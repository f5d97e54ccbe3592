"""A guarded app on a fake clock, driven straight through ASGI."""

import asyncio
import json
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from maskwright import metrics
from maskwright.guard import GuardMiddleware


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def error(self):
        return json.loads(self.body)["error"]


class Host:
    """The app answers 200, or the status in the request's `x-status` header, once `gate` is open."""

    def __init__(self, **settings):
        self.clock = Clock()
        self.reports = []
        self.received = []
        self.gate = asyncio.Event()
        self.gate.set()
        settings.setdefault("on_report", self.reports.append)
        settings.setdefault("clock", self.clock)
        self.guard = GuardMiddleware(self.app, **settings)

    async def app(self, scope, receive, send):
        headers = dict(scope["headers"])
        self.received.append((headers, (await receive())["body"]))
        await self.gate.wait()
        await send(
            {"type": "http.response.start", "status": int(headers.get(b"x-status", 200)), "headers": []}
        )
        await send({"type": "http.response.body", "body": b"{}"})

    async def post(
        self, body, key="alice", *, status=200, path="/v1/chat/completions", peer="203.0.113.1", headers=()
    ):
        """`body` is a dict, bytes, or a list of chunks."""
        chunks = [json.dumps(body).encode()] if isinstance(body, dict) else body
        chunks = [chunks] if isinstance(chunks, bytes) else list(chunks)
        headers = [
            *headers,
            ("x-status", str(status)),
            *([("authorization", f"Bearer {key}")] if key else []),
        ]
        scope = {
            "type": "http",
            "method": "POST",
            "path": path,
            "client": (peer, 50000),
            "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers],
        }
        sent = []

        async def receive():
            return {"type": "http.request", "body": chunks.pop(0), "more_body": bool(chunks)}

        async def send(message):
            sent.append(message)

        await self.guard(scope, receive, send)
        return Reply(sent[0]["status"], dict(sent[0]["headers"]), sent[1]["body"])

    async def flood(self, numbers, key="alice", *, pause=0, **options):
        """Send the schema of each number in turn, and return the statuses."""
        statuses = []
        for number in numbers:
            statuses.append((await self.post(chat(schema(number)), key, **options)).status)
            self.clock.advance(pause)
        return statuses

    async def health_check(self):
        await self.post(b"", None, path="/health")


def schema(number):
    return {"type": "object", "properties": {f"field_{number}": {"type": "string"}}}


def chat(json_schema):
    return {
        "model": "m",
        "messages": [{"role": "user", "content": "a private prompt"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": json_schema}},
    }


def named(report):
    return {entry["client"]: entry["unique_constraints"] for entry in report["clients"]}


def metric(name, **labels):
    families = text_string_to_metric_families(metrics.render().decode())
    samples = [sample for family in families for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == name and sample.labels == labels)


async def until(condition):
    for _ in range(2000):
        if condition():
            return
        await asyncio.sleep(0.01)
    raise AssertionError("the condition never held")
