import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import maskwright as mw
from maskwright import Grammar, cache
from maskwright.cache.store import store


def figure(name, which="grammars"):
    return mw.cache_stats()[which][name]


def walk(grammar, vocab, text):
    matcher, bitmask = mw.Matcher(grammar, vocab), mw.allocate_bitmask(1, vocab.size)
    for token in vocab.encode(text):
        matcher.fill_bitmask(bitmask, 0)
        assert matcher.accept(token)
    return matcher


def test_a_flood_stays_within_the_limit_and_spares_a_schema_in_steady_use(byte_vocab):
    mw.configure_cache(memory_bytes="2MB")
    for _ in range(2):
        steady = Grammar.from_json_schema({"type": "integer"})._compilation.program
    evictions = figure("evictions")
    for i in range(1500):
        walk(Grammar.from_json_schema({"const": f"n{i}"}), byte_vocab, f'"n{i}"')
    assert 2**20 < figure("bytes") <= 2**21
    assert figure("evictions") > evictions
    assert Grammar.from_json_schema({"type": "integer"})._compilation.program is steady


def test_native_growth_is_charged_as_soon_as_a_grammar_is_let_go(byte_vocab):
    grammar = Grammar.from_regex("[ab]{3000}")
    at_first = store().memory._bytes
    walk(grammar, byte_vocab, "ab" * 1500)
    grown = grammar._compilation.program.memory_bytes
    del grammar
    assert store().memory._bytes > grown > at_first


def test_an_evicted_grammar_keeps_working(byte_vocab):
    matcher = walk(Grammar.from_regex("ab+c"), byte_vocab, "ab")
    mw.configure_cache(memory_bytes=0)
    assert figure("entries") == figure("bytes") == 0
    assert matcher.accept_bytes(b"bc")
    assert Grammar.from_regex("ab+c")._compilation.program is not matcher.grammar._compilation.program


def test_concurrent_requests_compile_once():
    schema = {"properties": {f"p{i}": {"maxLength": i} for i in range(400)}}
    misses, interval = figure("misses"), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            grammars = list(pool.map(Grammar.from_json_schema, [schema] * 8))
    finally:
        sys.setswitchinterval(interval)
    assert figure("misses") == misses + 1
    assert len({id(grammar._compilation.program) for grammar in grammars}) == 1


def test_a_hit_does_not_lift_a_stricter_limit():
    Grammar.from_regex("a{1000}")
    with pytest.raises(mw.LimitError, match="max_repeat"):
        Grammar.from_regex("a{1000}", limits=mw.Limits(max_repeat=10))


def test_the_mask_cache_is_counted_and_resized(smol_vocab):
    walk(Grammar.from_regex("[^q]*q"), smol_vocab, "hello q")
    held = smol_vocab._native.stats()["cache_bytes"]
    assert figure("bytes", "masks") >= held > 0
    mw.configure_cache(mask_bytes=0)
    assert smol_vocab._native.stats()["cache_bytes"] == 0


def test_clearing_drops_the_masks_too_and_they_are_cached_again(smol_vocab):
    walk(Grammar.from_regex("[^z]*z"), smol_vocab, "hello z")
    mw.clear_cache()
    assert figure("bytes") == figure("bytes", "masks") == 0
    walk(Grammar.from_regex("[^z]*z"), smol_vocab, "hello z")
    assert figure("bytes", "masks") > 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_while_the_lock_is_held_can_compile():
    with store().memory._lock:
        child = os.fork()
        if not child:
            try:
                signal.alarm(20)
                os._exit(0 if Grammar.from_choice(["forked"]).matches("forked") else 1)
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_nothing_goes_to_disk_unless_asked(monkeypatch):
    monkeypatch.delenv("MASKWRIGHT_CACHE_DIR", raising=False)
    assert cache.CacheSettings.from_environment().directory is None
    assert "disk" not in mw.cache_stats()
