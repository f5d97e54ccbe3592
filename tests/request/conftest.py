import logging

import pytest

import maskwright as mw
from maskwright.request.admission import Requirements
from maskwright.request.fields import read_parameters
from maskwright.request.policy import Decision, decide
from maskwright.request.settings import Host, ServingSettings


@pytest.fixture
def host():
    return Host("MASKWRIGHT_HOST_", "host_arguments", logging.getLogger("host.maskwright"))


@pytest.fixture
def compile_for(host):
    """The grammar that a host compiles for these `structured_outputs` and plugin arguments."""

    def compile_(fields, arguments=(), settings=None, host_options=None):
        request = read_parameters(fields, dict(arguments), host)
        return decide(request, settings or ServingSettings(host), host_options).compile()

    return compile_


@pytest.fixture
def require(host, byte_vocab):
    """The requirements of a request for a regular expression, with one token for each byte."""

    def make(
        pattern, *, room=50, settings=(), thinking_budget=None, vocab=byte_vocab, end_ids=(256,), **more
    ):
        return Requirements(
            grammar=mw.Grammar.from_regex(pattern) if isinstance(pattern, str) else pattern,
            vocab=vocab,
            decision=Decision(ServingSettings(host, **dict(settings)), thinking_budget),
            room=room,
            end_ids=end_ids,
            **more,
        )

    return make
