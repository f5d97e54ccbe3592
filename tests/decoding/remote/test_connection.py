"""Retries, the bound on requests, keys, and servers that go away."""

import asyncio
import json
import logging
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import maskwright as mw
from maskwright import metrics
from tests.decoding.remote.hosts import embedded, stand_in

KEY = "sk-do-not-show"


def failing(status, message="no"):
    return status, {"error": {"message": message}}


def in_turn(*replies):
    left = list(replies)
    return lambda body: left.pop(0) if left else None


def event(text, reason=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': reason}]})}\n\n"


def test_a_busy_or_failing_server_is_tried_again(host):
    server = host("whole")
    aborted = 200, {"choices": [{"message": {"content": "who"}, "finish_reason": "abort"}]}
    server.before = in_turn(failing(429), failing(500), failing(503), aborted)
    assert mw.generate(server.url, "?", str) == "whole"
    assert len(server.chats) == 5


def test_a_stream_that_breaks_off_starts_again(host):
    server = host("")
    died = event("x") + 'data: {"error": {"message": "the engine died", "code": 500}}\n\n'
    server.before = in_turn(
        (200, event("a") + event("b")), (200, died), (200, event("c") + event("d", "stop"))
    )
    assert list(mw.stream(server.url, "?", str)) == ["a", "ab", "x", "c", "cd", "cd"]


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (500, 6)])
def test_a_row_that_the_server_cannot_take_fails_alone(host, status, tries):
    server = host("fine")
    server.before = lambda body: failing(status) if body["messages"][0]["content"] == "bad" else None
    answers = mw.generate_many(mw.Server(server.url, concurrency=1), ["a", "bad", "c"], str, progress=False)
    assert [each.value for each in answers] == ["fine", None, "fine"]
    assert (answers[1].error.status, len(server.chats)) == (status, 2 + tries)


def test_a_server_that_stays_away_costs_no_finished_row_and_only_one_wait(host):
    server = host("fine")
    server.before = lambda body: None if body["messages"][0]["content"] == "a" else failing(503)
    patient = mw.Server(server.url, concurrency=1, retry_seconds=0.05)
    answers = mw.generate_many(patient, ["a", "b", "c"], str, progress=False)
    assert [each.value or each.error.status for each in answers] == ["fine", 503, 503]
    assert "c" not in [body["messages"][0]["content"] for body in server.chats]


def test_a_batch_survives_a_restart(talker):
    is_under_way, may_go_on = threading.Event(), threading.Event()

    def replies(prompt):
        if prompt.endswith("3"):
            is_under_way.set()
            assert may_go_on.wait(60)
        return {prompt[-1]: 1}

    with ThreadPoolExecutor() as pool:
        with embedded(talker(replies)) as address:
            server = mw.Server(address, concurrency=2, retry_seconds=60)
            batch = pool.submit(mw.generate_many, server, list("0123456789"), str, progress=False)
            assert is_under_way.wait(60)
            threading.Timer(0.5, may_go_on.set).start()
        assert not batch.done()
        with embedded(talker(replies), port=int(address.rpartition(":")[2])):
            assert [each.value for each in batch.result()] == list("0123456789")


def test_all_callers_together_keep_to_the_bound(host):
    server, under_way, most, full = host("ok"), [], [], threading.Barrier(3)

    def before(body):
        under_way.append(1)
        most.append(len(under_way))
        full.wait(60)
        under_way.pop()

    server.before, bounded = before, mw.Server(server.url, concurrency=3)
    with ThreadPoolExecutor() as pool:
        batches = list(
            pool.map(lambda _: mw.generate_many(bounded, ["?"] * 6, str, progress=False), range(2))
        )
    assert {each.value for batch in batches for each in batch} == {"ok"}
    assert max(most) == 3


def test_the_key_is_sent_and_never_shown(host, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    server = host("ok")
    server.before = in_turn(failing(503, KEY), failing(401, f"{KEY} is wrong"))
    with pytest.raises(mw.ServerError, match="OPENAI_API_KEY") as raised:
        mw.generate(server.url, "?", str)
    assert server.keys == [f"Bearer {KEY}"] * 2
    shown = [caplog.text, *traceback.format_exception(raised.value), repr(mw.Server(server.url, api_key=KEY))]
    assert KEY not in "".join(shown)
    with pytest.raises(ValueError, match="no password") as raised:
        mw.generate(server.url.replace("//", f"//me:{KEY}@"), "?", str)
    assert KEY not in str(raised.value)


def test_an_address_where_nothing_listens_is_an_error_for_the_whole_call():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        server = mw.Server(f"http://127.0.0.1:{bound.getsockname()[1]}", retry_seconds=0)
        with pytest.raises(mw.ServerError, match="/v1 does not answer"):
            mw.generate_many(server, ["?"], str, progress=False)


def test_one_of_several_models_is_named_in_the_address(talker):
    with stand_in(talker("ok"), "vllm") as server:
        server.cards.append({"id": "me/tuned", "owned_by": "vllm", "parent": "m"})
        with pytest.raises(mw.ServerError, match="has the models m, me/tuned; end the address with #"):
            mw.generate(server.url, "?", str)
        assert mw.generate(f"{server.url}/v1#me/tuned", "?", str) == "ok"
        assert server.chats[0]["model"] == "me/tuned"


def test_a_reply_of_another_shape_is_a_clear_error(host):
    server = host("ok")
    server.before = lambda body: (200, {"hello": "world"})
    with pytest.raises(mw.ServerError, match="not in OpenAI's format"):
        mw.generate(server.url, "?", str)


def test_cancelling_makes_the_server_stop(talker):
    has_begun = threading.Event()

    def endless(prompt):
        has_begun.set()
        time.sleep(0.02)
        return {"a" * 4000: 1}

    def cancelled():
        lines = metrics.render().splitlines()
        return [line for line in lines if line.startswith(b"maskwright_server_cancelled_total")]

    async def main(address):
        before, call = cancelled(), asyncio.create_task(mw.agenerate(address, "?", str))
        assert await asyncio.to_thread(has_begun.wait, 60)
        call.cancel()
        while cancelled() == before:
            await asyncio.sleep(0.01)

    with embedded(talker(endless)) as address:
        asyncio.run(asyncio.wait_for(main(address), 60))
