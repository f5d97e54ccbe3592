from contextlib import ExitStack

import pytest

from maskwright.decoding.remote import connection, labels
from tests.decoding.remote.hosts import ServedTalker, embedded, stand_in


@pytest.fixture(autouse=True)
def fresh_and_quick(monkeypatch):
    """A later test's server may get the same port."""
    monkeypatch.setattr(connection, "FIRST_DELAY", 0.01)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    connection._connection.cache_clear()
    labels.labels_on.cache_clear()


@pytest.fixture
def talker(byte_vocab):
    """From a reply, a mapping from replies to weights, or a function of the prompt that gives one."""

    def make(replies):
        weights = {replies: 1} if isinstance(replies, str) else replies
        return ServedTalker(byte_vocab, replies if callable(replies) else lambda prompt: weights)

    return make


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def host(servers, talker):
    return lambda replies, owner="vllm": servers.enter_context(stand_in(talker(replies), owner))


@pytest.fixture(params=["maskwright", "vllm", "sglang"])
def serve(request, servers):
    """The address of each kind of server, for a model."""
    if request.param == "maskwright":
        return lambda model: servers.enter_context(embedded(model))
    return lambda model: servers.enter_context(stand_in(model, request.param)).url
