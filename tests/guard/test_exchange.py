"""Constraints that the guard learns of only when the host is about to compile them."""

import json

import pytest

from maskwright.request import compiles
from maskwright.request.fields import find_constraints
from tests.guard.support import Host, chat, metric, named, schema

pytestmark = pytest.mark.anyio


class CompilingHost(Host):
    """Takes its constraint from a field that the guard has never heard of."""

    async def app(self, scope, receive, send):
        status, body = 200, json.loads((await receive())["body"])
        try:
            for _ in range(2):
                await compiles.announce(find_constraints({"structured_outputs": body["novel"]}))
            self.received.append(body)
        except compiles.OverQuota:
            status = 400
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body", "body": b"{}"})

    async def statuses(self, constraints, beside=(), **options):
        return [(await self.post({"novel": each, **dict(beside)}, **options)).status for each in constraints]


def schemas(*numbers):
    return [{"json": schema(number)} for number in numbers]


@pytest.mark.parametrize("beside", [{}, chat(schema("decoy"))], ids=["alone", "beside a decoy"])
async def test_a_constraint_in_a_new_shape_meets_the_quota(beside):
    host, before = CompilingHost(mode="enforce", max_distinct=2), metric("maskwright_guard_requests_total")
    assert await host.statuses(schemas(0, 1, 2, 0, 1), beside) == [200, 200, 429, 200, 200]
    assert len(host.received) == 4
    reply = await host.post({"novel": {"regex": "a"}, **beside})
    assert (reply.error["code"], reply.headers[b"retry-after"]) == ("distinct_quota", b"600")
    assert metric("maskwright_guard_requests_total") == before + 6


async def test_it_counts_on_a_route_that_the_guard_does_not_read():
    host = CompilingHost(mode="enforce", max_distinct=1)
    assert await host.statuses(schemas(0, 1), path="/v3/novel") == [200, 400]


async def test_it_is_reported_unless_its_sender_is_exempt():
    host = CompilingHost(exempt=["203.0.113.9"])
    for peer in ("203.0.113.9", "203.0.113.1"):
        assert await host.statuses(schemas(*range(25)), key=None, peer=peer) == [200] * 25
    assert [named(report) for report in host.reports] == [{"ip:203.0.113.1": 25}]


async def test_a_request_counts_once_for_the_rate():
    host = CompilingHost(mode="enforce", max_requests=3)
    assert await host.statuses(schemas(*range(4)), chat(schema("decoy"))) == [200, 200, 200, 429]


async def test_what_a_host_builds_from_the_same_tools_counts_once():
    def tag(*numbers, description):
        calls = [
            {"begin": f"<{n}>", "schema": schema(n) | {"description": description}, "end": ";"}
            for n in numbers
        ]
        return {
            "structural_tag": json.dumps({"type": "structural_tag", "triggers": ["<"], "structures": calls})
        }

    host = CompilingHost(mode="enforce", max_distinct=1)
    tags = [tag(0, 1, description="first"), tag(1, 0, description="second"), tag(0, 2, description="first")]
    assert await host.statuses(tags, {"tools": [{"type": "function", "name": "f"}]}) == [200, 200, 429]
