import gc
import tracemalloc

import pytest

from tests.guard.support import Host, metric

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("status", [401, 403, 404, 400, 422, 503])
async def test_made_up_keys_cannot_push_a_served_client_out(status):
    host = Host(mode="enforce", max_distinct=2, max_clients=5)
    await host.flood(range(2))
    for number in range(200):
        await host.flood([number], f"made-up-{number}", status=status)
    assert await host.flood([2, 0]) == [429, 200]
    assert metric("maskwright_guard_clients") <= 5


async def test_the_least_recently_seen_client_is_forgotten_first():
    host = Host(mode="enforce", max_distinct=1, max_clients=2)
    before = metric("maskwright_guard_evictions_total")
    for key in ["alice", "bob", "alice", "carol"]:
        await host.flood([0], key)
    assert metric("maskwright_guard_evictions_total") == before + 1
    assert await host.flood([1], "alice") == [429]
    assert await host.flood([1], "bob") == [200]


async def test_idle_clients_are_dropped_without_an_eviction():
    host = Host()
    before = metric("maskwright_guard_evictions_total")
    for number in range(20):
        await host.flood([0], f"key-{number}")
    host.clock.advance(600)
    await host.flood([0])
    assert metric("maskwright_guard_clients") == 1
    assert metric("maskwright_guard_evictions_total") == before


async def test_one_flood_does_not_fill_the_memory():
    host = Host(mode="enforce", max_distinct=2, max_entries=300)
    await host.flood(range(2), "bob")
    await host.flood(range(1000))
    assert await host.flood([2], "bob") == [429]


@pytest.mark.parametrize(
    ("keys", "status"), [(1, 200), (40, 200), (10**6, 200), (10**6, 400), (10**6, 401)], ids=str
)
async def test_what_is_kept_stops_growing(keys, status, monkeypatch):
    monkeypatch.setattr("maskwright.guard.keys._MAX_CACHED_KEYS", 10)
    host = Host(max_clients=50, max_entries=400, max_requests=20)

    async def kept_after(numbers):
        for number in numbers:
            await host.flood([number], f"key-{number % keys}", status=status)
        host.received.clear()
        gc.collect()
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/maskwright/*")])
        return len(snapshot.traces)

    tracemalloc.start()
    try:
        early, late = await kept_after(range(450)), await kept_after(range(450, 900))
    finally:
        tracemalloc.stop()
    assert late - early < 150
