import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from maskwright.cache.memory import MemoryCache
from maskwright.errors import GrammarError

LIMIT = 1_000_000


class Value:
    def __init__(self, size=10_000):
        self.size = size

    def weigh(self):
        return self.size


def use(cache, key, size=10_000):
    return cache.get(key, lambda: Value(size))[1]


def test_one_offs_never_evict_what_was_used_twice():
    cache = MemoryCache(LIMIT)
    steady = [f"steady {i}" for i in range(60)]
    for key in steady * 2:
        use(cache, key)
    for i in range(20_000):
        use(cache, f"flood {i}", size=1000 * (1 + i % 900))
    assert all(use(cache, key) for key in steady)
    assert cache.stats()["bytes"] <= LIMIT


def test_a_key_that_comes_into_steady_use_during_a_flood_is_kept():
    cache = MemoryCache(LIMIT)
    hits = []
    for turn in range(10):
        hits.append(use(cache, "steady"))
        for i in range(200):  # Twice what the cache holds.
            use(cache, f"flood {turn} {i}")
    assert hits == [False, False] + [True] * 8


def test_steady_keys_outlast_a_flood_that_sends_each_key_twice():
    cache = MemoryCache(LIMIT)
    for _ in range(10):
        use(cache, "steady")
    for turn in range(20):
        for i in range(400):
            use(cache, f"flood {turn} {i // 2}")
        assert [use(cache, "steady") for _ in range(3)] == [True] * 3


def test_keys_that_went_out_of_use_make_way():
    cache = MemoryCache(LIMIT)
    for generation in ("old", "new"):
        for _ in range(40):
            hits = [use(cache, f"{generation} {i}") for i in range(70)]
    assert all(hits)


def test_growth_is_charged_and_evicts():
    cache = MemoryCache(LIMIT)
    values = [cache.get(str(i), Value)[0] for i in range(10)]
    for i, value in enumerate(values):
        value.size = 300_000
        cache.reweigh(str(i))
    assert sum(str(i) in cache._probation for i in range(10)) <= 3
    assert cache.stats()["evictions"] >= 7


def test_a_value_past_the_limit_is_returned_and_evicts_nothing():
    cache = MemoryCache(LIMIT)
    use(cache, "small")
    for _ in range(3):
        assert cache.get("huge", lambda: Value(2 * LIMIT))[0].size == 2 * LIMIT
    assert use(cache, "small")
    assert cache.stats()["entries"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_accounts_balance_under_random_use(seed):
    rng = random.Random(seed)
    cache, limit = MemoryCache(LIMIT), LIMIT
    for _ in range(3000):
        key = str(int(rng.paretovariate(0.4)))
        value, _ = cache.get(key, lambda: Value(int(rng.paretovariate(0.7) * 2000)))
        if rng.random() < 0.2:
            value.size = int(rng.paretovariate(0.7) * 2000)
            cache.reweigh(key)
        if rng.random() < 0.01:
            cache.resize(limit := rng.choice([0, 100, 50_000, LIMIT]))
        held = sum(slot.value.size for slot in [*cache._probation.values(), *cache._protected.values()])
        assert held == cache._bytes <= cache._total_bytes() <= limit


def test_threads_that_miss_together_build_once_and_block_no_other_key():
    cache = MemoryCache(LIMIT)
    started, may_end, builds = threading.Event(), threading.Event(), []

    def build():
        builds.append(1)
        started.set()
        assert may_end.wait(30)
        return Value()

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(cache.get, "key", build) for _ in range(8)]
        assert started.wait(30)
        assert not use(cache, "another")
        may_end.set()
    assert len(builds) == len({id(future.result()[0]) for future in futures}) == 1


def test_an_error_is_shared_by_threads_with_the_same_source_and_is_not_cached():
    cache = MemoryCache(LIMIT)
    everyone, builds = threading.Barrier(6), []

    def ask(number):
        def build():
            builds.append(number)
            threading.Event().wait(0.3)
            raise GrammarError(f"in source {number}")

        everyone.wait(30)
        with pytest.raises(GrammarError, match=str(number)):
            cache.get("key", build, number)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ask, [1, 2] * 3))
    assert sorted(builds) == [1, 2]
    assert [use(cache, "key"), use(cache, "key")] == [False, True]
