import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import openai
import pytest
import uvicorn

from maskwright.integrations.transformers import TransformersModel
from maskwright.server.app import create_app


class WatchedModel(TransformersModel):
    """The real model. It records each pass's sequences, and runs only while `gate` is set."""

    def __init__(self, *args):
        super().__init__(*args)
        self.passes = []
        self.gate = threading.Event()
        self.fault = None

    def logits(self, sequences):
        self.passes.append(sequences)
        assert self.gate.wait(60)
        if self.fault:
            raise self.fault
        return super().logits(sequences)


@pytest.fixture(scope="session")
def watched_model(smol_model):
    return WatchedModel(*smol_model)


@pytest.fixture
def model(watched_model):
    watched_model.passes.clear()
    watched_model.fault = None
    watched_model.gate.set()
    return watched_model


@contextmanager
def serving(model, **settings):
    defaults = {"max_batch": 4, "max_queue": 4, "max_tokens": 48}
    server = uvicorn.Server(uvicorn.Config(create_app(model, "smol", **defaults | settings), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                transport = openai.DefaultHttpxClient(trust_env=False)
                with openai.OpenAI(
                    base_url=f"{url}/v1", api_key="k", max_retries=0, http_client=transport
                ) as client:
                    yield SimpleNamespace(client=client, http=http, address=listener.getsockname())
        finally:
            if isinstance(model, WatchedModel):
                model.gate.set()
            server.should_exit = True
            thread.join()


@pytest.fixture
def start_server(model):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(serving(model, **settings))


@pytest.fixture(scope="module")
def module_server(watched_model):
    with serving(watched_model) as running:
        yield running


@pytest.fixture
def server(module_server, model):
    return module_server


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait
