"""Concurrent callers of one model. A gate holds the first pass until all of them have arrived."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import maskwright as mw
from maskwright.decoding import runners, sharing
from tests.decoding.talkers import END, Talker, saying


class Echo(Talker):
    """It says its question's last letter twenty times, and fails on `!`."""

    def __init__(self, vocab, callers=1):
        super().__init__(vocab, lambda prompt: {prompt[-1] * 20: 1})
        self.passes, self.callers = [], callers

    def logits(self, sequences):
        deadline = time.monotonic() + 60
        while not self.passes and self.waiting() < self.callers and time.monotonic() < deadline:
            time.sleep(0.005)
        self.passes.append({chr(each[each.index(END) - 1]) for each in sequences})
        if "!" in self.passes[-1] and len(self.passes) > 3:
            raise MemoryError("too large")
        return super().logits(sequences)

    def waiting(self):
        (runner,) = (each for each in runners._local_runners._runners.values() if each._model is self)
        return sum(seat.is_waiting for seat in runner._shared._seats)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(sharing, "PATIENCE", 60)


def test_threads_coroutines_and_batches_share_passes(byte_vocab, patient):
    model, validated_on = Echo(byte_vocab, callers=4), []

    def on_a_thread():
        text = mw.generate(
            model, "a", str, validator=lambda _: validated_on.append(threading.current_thread())
        )
        assert validated_on == [threading.current_thread()]
        return text

    async def main():
        return await asyncio.gather(
            asyncio.to_thread(on_a_thread),
            asyncio.to_thread(lambda: [each.value for each in mw.generate_many(model, ["b", "c"], str)]),
            mw.agenerate(model, "d", str),
            mw.agenerate(model, "e", str),
        )

    assert asyncio.run(main()) == ["a" * 20, ["b" * 20, "c" * 20], "d" * 20, "e" * 20]
    assert len(model.passes) == 22  # One more than for a single caller, since the first to arrive starts.


def test_a_pass_that_fails_for_one_caller_fails_no_other(byte_vocab, patient):
    model = Echo(byte_vocab, callers=3)
    with ThreadPoolExecutor() as pool:
        first, bad, last = (pool.submit(mw.generate, model, each, str) for each in "a!b")
    assert (first.result(), type(bad.exception()), last.result()) == ("a" * 20, MemoryError, "b" * 20)


def test_those_past_the_bound_on_memory_wait(byte_vocab, patient, monkeypatch):
    monkeypatch.setattr(sharing, "BATCH_TOKENS", 150)
    model = Echo(byte_vocab, callers=4)
    with ThreadPoolExecutor() as pool:
        texts = list(pool.map(lambda letter: mw.generate(model, letter * 100, str), "abcd"))
    assert texts == [letter * 20 for letter in "abcd"]
    assert max(map(len, model.passes)) == 2


def test_a_stream_that_is_not_read_holds_up_no_one_and_stays_in_the_cache(byte_vocab):
    model = Echo(byte_vocab)
    paused = mw.stream(model, "a", str)
    assert next(paused) == "a"
    assert mw.generate(model, "b", str) == "b" * 20
    assert model.passes[1] == {"a", "b"}
    assert list(paused)[-1] == "a" * 20


def test_a_validator_may_call_the_same_model(byte_vocab):
    model = Echo(byte_vocab)
    assert (
        mw.generate(model, "a", str, validator=lambda _: mw.generate(model, "b", str) == "b" * 20) == "a" * 20
    )


def test_a_named_model_is_loaded_once_unless_its_files_change(byte_vocab, monkeypatch, tmp_path):
    loaded = []
    monkeypatch.setattr(runners, "_local_runners", runners._LocalRunners())
    monkeypatch.setattr(runners, "model_of", lambda name, _: loaded.append(name) or saying(byte_vocab, "ok"))
    (tmp_path / "weights").write_text("old")
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: mw.generate(tmp_path, "?", str), range(4))) == {"ok"}
    mw.classify(tmp_path, "?", ["ok", "no"])
    assert loaded == [tmp_path]
    os.utime(tmp_path / "weights", (1, 1))
    for name in (tmp_path, "some/other", "some/other"):
        mw.generate(name, "?", str)
    assert loaded == [tmp_path, tmp_path, "some/other"]
    assert len(runners._local_runners._runners) == 1
