import json
import random
import time

import pytest

from maskwright.guard import client_id
from tests.guard.support import Host, chat, named, schema, until

pytestmark = pytest.mark.anyio

ALICE, BOB, CAROL = map(client_id, ["alice", "bob", "carol"])


async def test_the_floor_is_twenty_five_in_ten_minutes():
    host = Host()
    await host.flood(range(24), pause=24)
    assert host.reports == []
    await host.flood([24])
    assert [named(report) for report in host.reports] == [{ALICE: 25}]


async def test_a_slow_trickle_is_no_flood():
    host = Host()
    await host.flood(range(200), pause=25)
    assert host.reports == []


async def test_a_report_is_one_json_line_without_keys_prompts_or_schemas(caplog):
    host = Host(host="gpu-7")
    await host.flood(range(25), "sk-secret")
    [line] = caplog.messages
    assert "\n" not in line
    assert json.loads(line) == host.reports[0]
    assert host.reports[0] | {"time": ""} == {
        "event": "constraint_flood",
        "time": "",
        "host": "gpu-7",
        "mode": "report",
        "window_seconds": 600,
        "floor": 25,
        "clients": [{"client": client_id("sk-secret"), "unique_constraints": 25, "requests_over_limit": 0}],
        "truncated": False,
    }


async def test_clients_of_the_cooldown_are_named_when_it_ends_though_long_gone():
    host = Host()
    await host.flood(range(30))
    await host.flood(range(40), "bob")
    await host.flood(range(24), "carol")
    host.clock.advance(899)
    await host.health_check()
    assert len(host.reports) == 1
    host.clock.advance(1)
    await host.health_check()
    assert named(host.reports[1]) == {BOB: 40, ALICE: 30}
    host.clock.advance(5000)
    await host.flood(range(25), "carol")
    assert [named(report) for report in host.reports[2:]] == [{CAROL: 25}]


async def test_the_held_report_needs_no_further_request():
    host = Host(clock=time.monotonic, report_floor=2, report_cooldown_seconds=0.2)
    await host.flood(range(2))
    await host.flood(range(2), "bob")
    await until(lambda: len(host.reports) == 2)
    assert BOB in named(host.reports[1])


async def test_an_endless_flood_is_reported_every_fifteen_minutes():
    times = []
    host = Host(on_report=lambda report: times.append(host.clock.now))
    await host.flood(range(720), pause=5)
    assert times == [1120, 2020, 2920, 3820]


async def test_a_client_with_many_steady_constraints_is_named_beside_the_next_flood_but_causes_none():
    host = Host()
    await host.flood(list(range(30)) * 10, pause=10)
    assert len(host.reports) == 1
    await host.flood(range(25), "bob")
    assert named(host.reports[1]) == {ALICE: 30, BOB: 25}


async def test_enforcing_does_not_hide_a_flood():
    host = Host(mode="enforce", max_distinct=5)
    await host.flood(range(25))
    assert host.reports[0]["clients"] == [
        {"client": ALICE, "unique_constraints": 25, "requests_over_limit": 20}
    ]


async def test_a_report_says_when_it_could_not_name_everyone():
    host = Host(report_floor=1, max_clients=3)
    for number in range(20):
        await host.flood([0], f"key-{number}")
    host.clock.advance(900)
    await host.health_check()
    assert [(len(report["clients"]), report["truncated"]) for report in host.reports] == [
        (1, False),
        (3, True),
    ]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_failing_callback_is_logged_and_fails_no_request(is_async, caplog):
    def fail(report):
        raise RuntimeError("the pager is down")

    async def fail_later(report):
        fail(report)

    assert await Host(on_report=fail_later if is_async else fail).flood(range(30)) == [200] * 30
    await until(lambda: "the pager is down" in caplog.text)


class TestLookAlikes:
    async def test_an_evaluation_harness_is_reported_once_and_not_blocked(self):
        host = Host()
        assert await host.flood(range(400), pause=2) == [200] * 400
        for _ in range(60):
            host.clock.advance(60)
            await host.health_check()
        assert [list(named(report)) for report in host.reports] == [[ALICE]]

    async def test_an_agent_that_rebuilds_its_tools_has_one_fingerprint(self):
        host = Host(mode="enforce", max_distinct=1)
        shuffle = random.Random(0)

        def shuffled(mapping):
            return dict(shuffle.sample(list(mapping.items()), len(mapping)))

        def tool(name, turn):
            query = shuffled({"type": "string", "description": f"As of turn {turn}", "title": str(turn)})
            parameters = shuffled({"type": "object", "properties": {"query": query}, "required": ["query"]})
            function = shuffled({"name": name, "description": f"Turn {turn}", "parameters": parameters})
            return shuffled({"type": "function", "function": function})

        for turn in range(200):
            tools = [tool(name, turn) for name in shuffle.sample(["read", "write", "find", "run", "ask"], 5)]
            body = json.dumps({"messages": [{"content": str(turn)}], "tools": tools}, indent=turn % 3 or None)
            assert (await host.post(body.encode())).status == 200
            host.clock.advance(1)
        assert host.reports == []

    async def test_a_conformance_suite_can_be_exempt(self):
        host = Host(mode="enforce", max_distinct=30, max_requests=100, exempt=[ALICE])
        assert await host.flood(range(300)) == [200] * 300
        assert (await host.flood(range(31), "bob"))[-1] == 429
        assert [list(named(report)) for report in host.reports] == [[BOB]]

    async def test_a_soak_test_can_have_its_own_limits(self):
        own = {"max_distinct": 250, "max_requests": "none", "report_floor": 250}
        host = Host(mode="enforce", max_distinct=30, max_requests=10, clients={"ip:203.0.113.1": own})
        assert await host.flood(range(1200), None, pause=3) == [200] * 1200
        assert host.reports == []
        assert 429 in await host.flood(range(2000, 2100), None)
        assert [list(named(report)) for report in host.reports] == [["ip:203.0.113.1"]]

    async def test_a_shared_host_with_many_modest_tenants_is_quiet(self):
        host = Host(mode="enforce")
        for turn in range(10):
            for tenant in range(100):
                assert (await host.post(chat(schema(f"{tenant}_{turn}")), f"tenant-{tenant}")).status == 200
            host.clock.advance(30)
        assert host.reports == []
