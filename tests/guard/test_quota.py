import asyncio

import pytest

from maskwright.guard import client_id
from tests.guard.support import Host, chat, metric, named, schema, until

pytestmark = pytest.mark.anyio


async def test_fifty_new_schemas_against_a_quota_of_thirty():
    host = Host(mode="enforce", max_distinct=30)
    assert await host.flood(range(50)) == [200] * 30 + [429] * 20
    assert await host.flood([0, 1, 2] * 50, "bob") == [200] * 150
    assert await host.flood(range(30)) == [200] * 30
    assert len(host.received) == 210


async def test_a_burst_cannot_outrun_the_quota():
    host = Host(mode="enforce", max_distinct=30)
    host.gate.clear()
    requests = [asyncio.create_task(host.post(chat(schema(number)))) for number in range(50)]
    await until(lambda: sum(request.done() for request in requests) == 20)
    host.gate.set()
    assert sorted(reply.status for reply in await asyncio.gather(*requests)) == [200] * 30 + [429] * 20
    assert named(host.reports[0]) == {client_id("alice"): 25}


async def test_the_window_slides_and_retry_after_is_exact():
    host = Host(mode="enforce", max_distinct=2)
    await host.flood([0, 1], pause=100)
    refused = await host.post(chat(schema(2)))
    assert refused.headers[b"retry-after"] == b"400"
    assert refused.error | {"message": ""} == {
        "message": "",
        "type": "rate_limit_error",
        "param": None,
        "code": "distinct_quota",
    }
    host.clock.advance(399)
    assert await host.flood([2]) == [429]
    host.clock.advance(1)
    assert await host.flood([2, 3]) == [200, 429]


async def test_a_constraint_in_steady_use_never_loses_its_place():
    host = Host(mode="enforce", max_distinct=2)
    for number in range(1, 40):
        assert await host.flood([0]) == [200]
        await host.flood([number], pause=100)


async def test_a_request_with_two_constraints_takes_both_places_or_neither():
    host = Host(mode="enforce", max_distinct=2)
    await host.flood([0])
    tools = [{"type": "function", "function": {"name": "f"}}]
    assert (await host.post({**chat(schema(1)), "tools": tools})).status == 429
    assert (await host.post({**chat(schema(0)), "tools": tools})).status == 200
    assert await host.flood([1]) == [429]


async def test_the_rate_limit_counts_only_structured_requests():
    host = Host(mode="enforce", max_requests=3)
    for _ in range(10):
        assert (await host.post({"messages": []})).status == 200
    assert await host.flood([0] * 4, pause=10) == [200, 200, 200, 429]
    refused = await host.post(chat(schema(0)))
    assert (refused.error["code"], refused.headers[b"retry-after"]) == ("rate_limit", b"20")
    assert (await host.post({"messages": []})).status == 200
    host.clock.advance(20)
    assert await host.flood([0, 0]) == [200, 429]


async def test_one_limit_s_refusal_spends_nothing_of_the_other():
    host = Host(mode="enforce", max_distinct=2, max_requests=3)
    assert await host.flood([0, 1, 2, 3, 4, 0]) == [200, 200, 429, 429, 429, 200]


async def test_report_mode_refuses_nothing_and_foretells_enforce_mode():
    before = metric("maskwright_guard_over_limit_total", reason="distinct_quota")
    refused_before = metric("maskwright_refusals_total", reason="distinct_quota")
    assert await Host(max_distinct=30).flood(range(50)) == [200] * 50
    assert metric("maskwright_guard_over_limit_total", reason="distinct_quota") == before + 20
    assert metric("maskwright_refusals_total", reason="distinct_quota") == refused_before
    await Host(mode="enforce", max_distinct=30).flood(range(50))
    assert metric("maskwright_refusals_total", reason="distinct_quota") == refused_before + 20


@pytest.mark.parametrize("status", [401, 403, 404, 307, 429, 503])
async def test_requests_that_the_app_turns_away_spend_nothing(status):
    host = Host(mode="enforce", max_distinct=3, max_requests=5)
    assert await host.flood(range(100), None, status=status) == [status] * 100
    assert await host.flood(range(100, 104), None) == [200, 200, 200, 429]
    assert host.reports == []


async def test_overlapping_unauthorised_requests_neither_spend_nor_free_a_place():
    host = Host(mode="enforce", max_distinct=2)
    host.gate.clear()
    plan = [(0, 401), (0, 401), (1, 401), (1, 200), (1, 401)]
    requests = [asyncio.create_task(host.post(chat(schema(n)), None, status=status)) for n, status in plan]
    await until(lambda: len(host.received) == len(plan))
    host.gate.set()
    await asyncio.gather(*requests)
    assert await host.flood([2, 0, 1], None) == [200, 429, 200]


async def test_an_unauthorised_request_does_not_prolong_a_place():
    host = Host(mode="enforce", max_distinct=1)
    await host.flood([0], None, pause=500)
    await host.flood([0], None, pause=100, status=401)
    assert await host.flood([1], None) == [200]


@pytest.mark.parametrize("status", [400, 500])
async def test_constraints_that_fail_in_the_app_still_count(status):
    host = Host(mode="enforce", max_distinct=3)
    assert await host.flood(range(4), status=status) == [status] * 3 + [429]


async def test_hanging_up_still_counts():
    host = Host(mode="enforce", max_distinct=1)
    host.gate.clear()
    request = asyncio.create_task(host.post(chat(schema(0))))
    await until(lambda: host.received)
    request.cancel()
    with pytest.raises(asyncio.CancelledError):
        await request
    assert await host.flood([1]) == [429]
