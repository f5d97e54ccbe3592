"""Sharing, refusing and cancelling work, seen from outside the server."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.request.workers import LARGE, large_worker_stopped, long_enum

ENDLESS = {"prompt": "Count:", "guided_regex": "[0-9]{2000}", "max_tokens": 4000}


def figure(server, name):
    return float(re.search(rf"^maskwright_server_{name} (.*)$", server.http.get("/metrics").text, re.M)[1])


def ask(server, prompt):
    body = {"prompt": prompt, "guided_regex": "[0-9]{4}", "temperature": 0}
    return server.http.post("/v1/completions", json=body)


def connect(server, body, key="k"):
    text = json.dumps(body)
    head = "POST /v1/completions HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {key}\r\n"
    connection = socket.create_connection(server.address, timeout=60)
    connection.sendall(f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode())
    return connection


def test_requests_share_passes_up_to_the_batch_and_a_full_queue_is_a_503(start_server, model, wait_until):
    server = start_server(max_batch=3, max_queue=2)
    prompts = [f"After {number} comes " for number in (1000, 2000, 3000, 4000, 5000)]
    model.gate.clear()
    with ThreadPoolExecutor(5) as pool:
        replies = [pool.submit(ask, server, prompt) for prompt in prompts]
        wait_until(lambda: figure(server, "requests") == 5)
        refused = ask(server, "One too many")
        model.gate.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    # A request with a draft has several rows, so requests are told apart by the numbers in their prompts.
    asked = [
        {re.search(r"After \d+", model.tokenizer.decode(row))[0] for row in rows} for rows in model.passes
    ]
    assert max(map(len, asked)) == 3
    for prompt, reply in zip(prompts[::2], replies[::2], strict=True):
        assert reply.result().json()["choices"] == ask(server, prompt).json()["choices"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_cancels_the_work(start_server, model, wait_until, stream):
    server = start_server(max_batch=1, drafts=False)
    cancelled = figure(server, "cancelled_total")
    with connect(server, ENDLESS | {"stream": stream, "on_violation": "resample"}) as running:
        wait_until(lambda: len(model.passes) > 1)
        if stream:
            assert running.recv(100).startswith(b"HTTP/1.1 200")
        with connect(server, ENDLESS | {"prompt": [7]}):
            wait_until(lambda: figure(server, "requests") == 2)
        wait_until(lambda: figure(server, "requests") == 1)
    wait_until(lambda: figure(server, "requests") == 0)
    assert figure(server, "cancelled_total") > cancelled
    assert [[7]] not in model.passes
    model.passes.clear()
    assert ask(server, "Next: ").status_code == 200
    assert {len(sequences) for sequences in model.passes} == {1}


def test_a_fault_of_the_model_fails_only_the_requests_under_way(start_server, model):
    server = start_server()
    model.fault = RuntimeError("a private detail")
    failed = ask(server, "Now: ")
    assert failed.status_code == 500
    assert "private" not in failed.text
    model.fault = None
    assert ask(server, "Now: ").status_code == 200


def test_refused_requests_give_their_places_back(start_server):
    server = start_server(max_batch=1, max_queue=0)
    for fields in ({"guided_regex": "("}, {"top_p": 9}, {"logit_bias": {"999999": 1}}, {"n": 2}):
        assert server.http.post("/v1/completions", json={"prompt": "a", **fields}).status_code == 400
    assert ask(server, "Now: ").status_code == 200


def test_large_compiles_hold_up_no_other_request_and_end_with_their_clients(start_server, wait_until):
    server = start_server(max_batch=1, max_queue=2)

    def send_large(key):
        return connect(server, {"prompt": "a", "guided_json": long_enum(), "max_tokens": 1}, key)

    with large_worker_stopped() as worker, ExitStack() as clients:
        flood = []
        for count in (1, 2, 3):
            flood.append(clients.enter_context(send_large("flooder")))
            wait_until(lambda count=count: len(LARGE.lane) == count)
        assert ask(server, "Now: ").status_code == 200
        other = clients.enter_context(send_large("another"))
        refusal = flood[-1].recv(1000)
        assert refusal.startswith(b"HTTP/1.1 429")
        assert b"retry-after: 1" in refusal
        for connection in flood:
            connection.close()
        assert other.recv(100).startswith(b"HTTP/1.1 200")
        assert worker.returncode == -signal.SIGKILL
