"""The speculative algorithm with a model. `.ci/sglang --drafts` runs these, and all live tests with it."""

import json
import os

import pytest

from tests.integrations.sglang.test_live import post

PERSON = {
    "type": "object",
    "properties": {"full_name": {"type": "string"}, "home_city": {"type": "string"}},
    "required": ["full_name", "home_city"],
}
PROMPT = "Wilhelmina Featherstonehaugh lives in Ouagadougou. As JSON:\n"


@pytest.fixture
def server(request):
    if "MASKWRIGHT" not in os.environ.get("LIVE_SGLANG_COMMAND", ""):
        pytest.skip("the server has no drafts; run .ci/sglang --drafts")
    return request.getfixturevalue("live_server")


def generate(server, fields=(), **params):
    params = {"temperature": 0, "max_new_tokens": 50, "json_schema": json.dumps(PERSON), **params}
    return post(server, "/generate", {"text": PROMPT, "sampling_params": params, **dict(fields)})


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1, "sampling_seed": 7, "min_p": 0.05}], ids=str)
def test_drafts_change_neither_the_text_nor_its_logprobs(server, fault_switch, sampling):
    def run():
        info = generate(server, {"return_logprob": True}, **sampling)["meta_info"]
        logprobs, tokens, _ = zip(*info["output_token_logprobs"], strict=True)
        return tokens, logprobs, info["spec_verify_ct"]

    before = server.metric("maskwright_draft_tokens_accepted_total")
    tokens, logprobs, steps = run()
    assert server.metric("maskwright_draft_tokens_accepted_total") - before == len(tokens) - 1 - steps > 0
    fault_switch.write_text("maskwright.request.drafts:draft_batch")
    assert run() == (tokens, pytest.approx(logprobs, abs=1e-3), len(tokens) - 1)
