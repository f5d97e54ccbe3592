import asyncio
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
import redis

from maskwright.guard import GuardMiddleware, SettingsError, client_id
from maskwright.guard.shared import RETRY_SECONDS, SharedQuotas
from tests.guard.support import Host, chat, metric, named, schema, until

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed"),
]


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        self.url = f"redis://:secret@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--requirepass", "secret"]
        self.process = subprocess.Popen(["redis-server", *options], cwd=self.folder, stdout=subprocess.PIPE)
        assert any(b"Ready to accept" in line for line in self.process.stdout), "redis-server did not start"

    def stop(self):
        self.client.connection_pool.disconnect()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture
async def replicas(server):
    made = []

    def make(count=2, **settings):
        settings = {"mode": "enforce", "redis_url": server.url, "redis_timeout_seconds": 20, **settings}
        made.extend(Host(**settings) for _ in range(count))
        return made[-count:]

    yield make
    for host in made:
        await host.guard.aclose()


async def test_replicas_share_one_quota_even_in_a_burst(replicas):
    hosts = replicas(max_distinct=30)
    replies = await asyncio.gather(*(hosts[n % 2].post(chat(schema(n))) for n in range(50)))
    assert sorted(reply.status for reply in replies) == [200] * 30 + [429] * 20
    for number, reply in enumerate(replies):
        assert await hosts[(number + 1) % 2].flood([number]) == [reply.status]
        assert reply.status == 200 or 500 < int(reply.headers[b"retry-after"]) <= 600
    assert await hosts[0].flood([0, 1, 2] * 5, "bob") == [200] * 15


async def test_replicas_share_one_rate_limit(replicas):
    first, second = replicas(max_requests=3, max_distinct=None)
    assert await first.flood([0, 0]) + await second.flood([0, 0]) == [200, 200, 200, 429]
    assert (await first.post(chat(schema(0)))).error["code"] == "rate_limit"


async def test_the_shared_window_slides(replicas, server):
    first, second = replicas(max_distinct=2)
    await first.flood([0, 1])
    [key] = server.client.keys("*:distinct")

    def age(seconds):
        for member in server.client.zrange(key, 0, -1):
            server.client.zincrby(key, -1000 * seconds, member)

    age(400)
    assert await second.flood([0]) == [200]
    assert 100 < int((await second.post(chat(schema(2)))).headers[b"retry-after"]) <= 200
    age(200)
    assert await second.flood([2, 1, 0]) == [200, 429, 200]


async def test_unauthorised_requests_leave_nothing_in_redis(replicas, server):
    [host] = replicas(1, max_distinct=30, max_requests=100)
    await asyncio.gather(*(host.post(chat(schema(n % 3)), f"key-{n % 5}", status=401) for n in range(60)))
    assert server.client.keys() == []


async def test_an_unauthorised_request_frees_no_place_that_a_served_one_took(replicas):
    first, second = replicas(max_distinct=1)
    first.gate.clear()
    unauthorised = asyncio.create_task(first.post(chat(schema(0)), None, status=401))
    await until(lambda: first.received)
    assert await second.flood([0], None) == [200]
    first.gate.set()
    await unauthorised
    assert await first.flood([1], None) == [429]


async def test_redis_holds_only_hashes_and_they_expire(replicas, server):
    [host] = replicas(1, max_requests=100)
    await host.flood(range(25), "sk-secret")
    keys = server.client.keys()
    assert len(keys) == 3
    assert all(0 < server.client.ttl(key) <= 900 for key in keys)
    assert not any(word in key + server.client.dump(key) for key in keys for word in (b"secret", b"field_"))


async def test_without_redis_local_counts_go_on_and_the_guard_says_so_once(replicas, server, caplog):
    first, second = replicas(max_distinct=3)
    await first.flood([0, 1])
    server.stop()
    assert await first.flood([2, 3, 0]) == [200, 429, 200]
    first.clock.advance(RETRY_SECONDS)
    assert await first.flood([3]) == [429]
    assert caplog.text.count("falling back to local counts") == 1
    assert "secret" not in caplog.text
    assert metric("maskwright_guard_redis_fallback") == 1

    server.start()
    first.clock.advance(RETRY_SECONDS)
    assert await first.flood([0, 1], "bob") + await second.flood([2, 3], "bob") == [200, 200, 200, 429]
    assert "Redis is back" in caplog.text
    assert metric("maskwright_guard_redis_fallback") == 0


async def test_a_frozen_redis_holds_up_no_other_request(replicas, server):
    [host] = replicas(1, max_distinct=1, redis_timeout_seconds=0.3)
    server.process.send_signal(signal.SIGSTOP)
    waiting = asyncio.create_task(host.flood([0, 1]))
    await asyncio.sleep(0)
    assert (await host.post({"messages": []})).status == 200
    assert not waiting.done()
    assert await waiting == [200, 429]


async def test_a_busy_event_loop_is_not_taken_for_a_dead_redis(replicas, caplog):
    hosts = replicas(max_distinct=30, redis_timeout_seconds=1)
    burst = asyncio.gather(*(hosts[n % 2].post(chat(schema(n))) for n in range(200)))
    for _ in range(3):
        await asyncio.sleep(0)
    time.sleep(1.1)
    assert sum(reply.status == 200 for reply in await burst) == 30
    assert "falling back" not in caplog.text


async def test_a_full_redis_fails_no_request(replicas, server):
    [host] = replicas(1, max_distinct=1)
    server.client.config_set("maxmemory", 1)
    assert await host.flood([0, 1]) == [200, 429]


async def test_processes_of_one_host_share_the_cooldown_and_lose_no_client(replicas, server):
    first, second = replicas(host="gpu-1")
    [elsewhere] = replicas(1, host="gpu-2")
    await first.flood(range(25))
    await second.flood(range(25), "bob")
    await elsewhere.flood(range(25), "carol")
    assert [len(host.reports) for host in (first, second, elsewhere)] == [1, 0, 1]
    server.client.delete("maskwright:report:gpu-1")
    second.clock.advance(900)
    await second.health_check()
    assert [named(report) for report in second.reports] == [{client_id("bob"): 25}]


def test_one_guard_serves_one_event_loop_after_another(server):
    host = Host(mode="enforce", max_distinct=1, redis_url=server.url)
    assert [asyncio.run(host.post(chat(schema(number)))).status for number in (0, 1)] == [200, 429]
    assert metric("maskwright_guard_redis_fallback") == 0


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    with pytest.raises(SettingsError, match=r"pip install 'maskwright\[redis\]'"):
        GuardMiddleware(None, redis_url="redis://127.0.0.1:1")


async def test_a_won_claim_is_reported_even_if_a_lost_one_is_answered_first(replicas, monkeypatch):
    (host,) = replicas(1, report_floor=1)
    claim, won, go_on = SharedQuotas.claim_report, asyncio.Event(), asyncio.Event()

    async def slow_to_win(self):
        if not (wait := await claim(self)):
            won.set()
            await go_on.wait()
        return wait

    monkeypatch.setattr(SharedQuotas, "claim_report", slow_to_win)
    winner = asyncio.create_task(host.flood([0]))
    await won.wait()
    await host.health_check()
    go_on.set()
    await winner
    assert [named(report) for report in host.reports] == [{client_id("alice"): 1}]
