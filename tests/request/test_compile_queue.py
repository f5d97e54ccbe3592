"""Large compiles, in real worker processes."""

import asyncio
import os
from dataclasses import asdict
from functools import partial

import pytest

import maskwright as mw
from maskwright import Grammar, cache
from maskwright.cache import compilation, store
from maskwright.request import compile_queue
from maskwright.request.turns import QueueFull, Sender, sent_by
from tests.guard.support import metric, until
from tests.request.workers import LARGE, large_worker_stopped, long_enum

pytestmark = pytest.mark.anyio


def many_cases(count):
    """Short, but each further condition doubles its work."""
    cases = [{"if": {"required": [f"a{n}"]}, "then": {"required": [f"b{n}"]}} for n in range(count)]
    return {"type": "object", "allOf": cases, "maxProperties": 1000}


def compiled(schema, most_waiting=64, **options):
    work = partial(Grammar.from_json_schema, schema, **options)
    return asyncio.ensure_future(compile_queue.run(work, most_waiting))


def compiles():
    return metric("maskwright_compile_seconds_count")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _restore_the_cache():
    before = asdict(cache.settings())
    yield
    cache.configure_cache(**before)


@pytest.mark.parametrize("memory_bytes", [0, "64MB"])
async def test_a_large_source_is_neither_read_nor_compiled_here(monkeypatch, memory_bytes):
    mw.configure_cache(memory_bytes=memory_bytes)
    schema = {"properties": {"a": long_enum(), "b": {"uniqueItems": True, "minimum": 0.5}}}
    with monkeypatch.context() as patch:
        patch.delattr(compilation, "read")
        patch.delattr(store, "compile_recipe")
        grammar = await compiled(schema, lenient=True)
    mw.clear_cache()
    assert grammar.to_bytes() == Grammar.from_json_schema(schema, lenient=True).to_bytes()
    assert grammar.matches('{"a": "value 7"}')
    assert not grammar.matches('{"a": "value"}')
    assert os.getpriority(os.PRIO_PROCESS, LARGE.worker._running[0].pid) > os.getpriority(os.PRIO_PROCESS, 0)


async def test_small_cached_and_medium_constraints_pass_a_large_one():
    cached = long_enum()
    await compiled(cached)
    with large_worker_stopped():
        waiting = [compiled(long_enum()) for _ in range(3)]
        await until(lambda: len(LARGE.lane) == 3)
        assert (await compiled({"const": "small"})).matches('"small"')
        assert (await compiled(cached)).matches('"first"')
        assert (await compiled(long_enum(5000))).matches('"first"')
        assert not any(each.done() for each in waiting)
    assert all(grammar.matches('"first"') for grammar in await asyncio.gather(*waiting))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Grammar.from_json_schema(many_cases(30), limits=mw.Limits(max_compile_work=300_000)),
        # This one is short for Python, and long for the core.
        lambda: Grammar.from_regex("(?=.*a.{40}$)(?=.*b.{40}$).{41}", limits=mw.Limits(max_states=30_000)),
    ],
)
async def test_a_failure_is_shared_and_remembered(make):
    with pytest.raises(mw.LimitError) as expected:
        make()
    before = compiles()
    errors = await asyncio.gather(*(compile_queue.run(make, 0) for _ in range(24)), return_exceptions=True)
    errors += await asyncio.gather(compile_queue.run(make, 0), return_exceptions=True)
    assert {(type(each), each.limit, str(each)) for each in errors} == {
        (mw.LimitError, expected.value.limit, str(expected.value))
    }
    assert compiles() == before + 1


async def test_an_error_names_its_place_in_the_senders_own_text():
    for blank_lines in (40_000, 50_000):
        with pytest.raises(mw.GrammarError) as caught:
            await compile_queue.run(partial(Grammar.from_gbnf, "\n" * blank_lines + "root ::= missing"), 0)
        assert caught.value.line == blank_lines + 1


async def test_a_compile_stops_only_when_its_last_request_has_gone():
    with large_worker_stopped() as process:
        schema = long_enum()
        first, second, queued = compiled(schema), compiled(schema), compiled(long_enum())
        await until(
            lambda: sum(each._waiters for each in compile_queue._SharedCompile._under_way.values()) == 3
        )
        first.cancel()
        await asyncio.sleep(0.1)
        assert process.poll() is None
        second.cancel()
        queued.cancel()
        await until(lambda: process.returncode is not None and not len(LARGE.lane))
    assert metric("maskwright_compiles_queued") == 0
    assert (await compiled(schema)).matches('"first"')


async def test_past_the_queues_length_a_request_is_refused_at_once_and_may_come_again():
    with large_worker_stopped(), sent_by(lambda: Sender("key", "address")):
        waiting = [compiled(long_enum(), 1) for _ in range(2)]
        await until(lambda: len(LARGE.lane) == 2)
        schema = long_enum()
        with pytest.raises(QueueFull):
            await compiled(schema, 1)
    await asyncio.gather(*waiting)
    assert (await compiled(schema, 1)).matches('"first"')


async def test_an_offline_batch_is_never_refused():
    with large_worker_stopped():
        waiting = [compiled(long_enum(), 0) for _ in range(2)]
        await until(lambda: len(LARGE.lane) == 2)
    assert all(grammar.matches('"first"') for grammar in await asyncio.gather(*waiting))


async def test_a_worker_that_dies_fails_one_compile():
    with large_worker_stopped() as process:
        schema = long_enum()
        doomed = compiled(schema)
        await until(lambda: LARGE.lane._is_busy)
        await asyncio.sleep(0.05)
        process.kill()
        with pytest.raises(RuntimeError, match="status -9"):
            await doomed
    assert (await compiled(schema)).matches('"first"')


async def test_a_worker_uses_the_servers_disk_cache(tmp_path):
    mw.configure_cache(directory=tmp_path, min_free_bytes=0, memory_bytes=0)
    schema = long_enum(5000)
    for _ in range(2):
        await compiled(schema)
    assert [mw.cache_stats()["disk"][name] for name in ("misses", "hits")] == [1, 1]


async def test_a_trial_does_not_make_a_lenient_compile_drop_more():
    schema = many_cases(7)
    grammar = await compiled(schema, lenient=True)
    assert grammar.unenforced == ()
    assert not grammar.matches('{"a6": 1}')
