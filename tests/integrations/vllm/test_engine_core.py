"""Refused tokens, dead ends and reasoning, on vLLM's real scheduler."""

import json
import logging
import random
import re

import pytest

from maskwright import Limits, metrics
from maskwright.integrations.vllm import admitted, common
from maskwright.request.settings import ServingSettings

AGE = {
    "json": {
        "type": "object",
        "properties": {"age": {"type": "integer", "maximum": 130}},
        "required": ["age"],
    }
}
WORDS = {"regex": "[a-z ]{20,60}[.]"}
REQUESTS = [
    ('{"age": 42, "city": "Lund", "tags": [1, 2, 3]}', AGE),
    ('{"age": 999}', AGE),
    ("the quick brown fox jumps over the lazy dog.", WORDS),
    ("THE MODEL WANTS NONE OF THIS", WORDS),
    ("(((((x)))))", {"grammar": 'root ::= "(" root ")" | "x"'}),
    ("free text, with no constraint on it at all", None),
] * 2
# A special token, which no constraint here allows.
ILLEGAL = 1


def recoveries(kind):
    found = re.search(rf'recoveries_total{{kind="{kind}"}} (\d+)', metrics.render().decode())
    return int(found[1]) if found else 0


@pytest.fixture
def log(caplog, monkeypatch):
    # Whether vLLM's logger passes records up depends on its config.
    logger = logging.getLogger("vllm.maskwright")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    return caplog


def once_at(position, token):
    done = set()

    def fault(request_id, history):
        if len(history) != position or request_id in done:
            return None
        done.add(request_id)
        return token

    return fault


def test_twelve_faulty_requests_equal_the_fault_free_ones(engine_with, resampling):
    engine, dice = engine_with(**resampling), random.Random(0)

    def run():
        params = [engine.params(constraint, max_tokens=40) for _, constraint in REQUESTS]
        outputs = [result.outputs[0] for result in engine.run_all([prompt for prompt, _ in REQUESTS], params)]
        return [(output.text, list(output.token_ids), output.finish_reason) for output in outputs]

    def fault(request_id, history):
        constrained = engine.model.requests[request_id].sampling_params.structured_outputs
        return ILLEGAL if constrained and dice.random() < 0.2 else None

    before = recoveries("resample")
    expected = run()
    assert recoveries("resample") == before
    engine.model.fault = fault
    assert run() == expected
    assert recoveries("resample") > before + 12
    assert engine.core.scheduler.kv_cache_manager.usage == 0


@pytest.mark.parametrize("token", [0, 2, 10**6], ids=["special", "early end", "unknown"])
@pytest.mark.parametrize("position", [0, 1, 3])
def test_any_refused_token_is_sampled_again(engine_with, resampling, position, token):
    engine = engine_with(**resampling)
    engine.model.fault = once_at(position, token)
    assert engine.run("12345", {"regex": "[0-9]{5}"}).text == "12345"


def test_a_refused_first_token_keeps_the_prompts_logprobs(engine_with, resampling):
    engine = engine_with(**resampling)
    engine.model.fault = once_at(0, ILLEGAL)
    (result,) = engine.run_all(["12345"], engine.params({"regex": "[0-9]{5}"}, prompt_logprobs=0))
    assert (result.outputs[0].text, len(result.prompt_logprobs)) == ("12345", 5)


def test_a_refused_token_from_a_request_that_was_preempted_meanwhile(engine_with, scripted):
    engine = engine_with(run_ahead=scripted.SERIES >= (0, 27), num_gpu_blocks_override=20)
    dice, text = random.Random(1), "a b c d e f g h i j k l m n o p q r s t u v w x y z " * 2
    engine.model.fault = lambda request_id, history: ILLEGAL if dice.random() < 0.2 else None
    results = engine.run_all([text] * 8, engine.params({"regex": "[a-z ]+"}))
    assert {result.outputs[0].text for result in results} == {text}


def test_a_recovery_is_logged_with_its_rule_and_without_the_output(engine, log):
    engine.model.fault = once_at(6, engine.token("9"))
    assert engine.run('{"age": 42}', AGE).text == '{"age": 42}'
    (message,) = log.messages
    assert re.search("recovers.*/age.*maximum", message)
    assert "42" not in message.partition("recovers")[2]


def test_abort_fails_one_request_and_says_why(engine_with, resampling):
    engine = engine_with(**resampling)
    engine.model.fault = once_at(6, engine.token("9"))
    params = [engine.params(AGE, extra_args={"maskwright_on_violation": "abort"}), engine.params(AGE)]
    aborted, recovered = (result.outputs[0] for result in engine.run_all(['{"age": 42}'] * 2, params))
    assert (aborted.finish_reason, aborted.text, recovered.text) == ("error", '{"age": 42', '{"age": 42}')
    assert re.search("refused.*/age.*maximum", aborted.stop_reason)


def test_a_refused_token_fails_its_request_where_it_cannot_be_taken_back(engine_with, scripted):
    engine = engine_with(run_ahead=True)
    engine.model.fault = once_at(2, ILLEGAL)
    output = engine.run("12345", {"regex": "[0-9]{5}"})
    assert (output.text, output.finish_reason) == (
        ("12", "error") if scripted.SERIES < (0, 27) else ("12345", "stop")
    )


def test_resampling_has_a_limit(engine_with, resampling):
    engine, before = engine_with(**resampling), recoveries("resample")
    engine.model.fault = lambda request_id, history: engine.token("x") if len(history) == 2 else None
    output = engine.run("12345", {"regex": "[0-9]{5}"})
    assert (output.finish_reason, output.text) == ("error", "12")
    assert "9 tokens in a row" in output.stop_reason
    assert recoveries("resample") == before + 8


def test_what_follows_the_end_token_is_no_fault(engine_with):
    engine, before = engine_with(drafts=3), recoveries("resample")
    engine.model.fault = lambda request_id, history: ILLEGAL if 2 in history else None
    assert engine.run("12", {"regex": "[0-9]+"}).text == "12"
    assert recoveries("resample") == before


def test_a_token_that_leads_nowhere_is_taken_back(engine_with, resampling):
    before = recoveries("backtrack")
    output = engine_with(**resampling).run("0012", {"choice": ["0012", "0034"]}, bad_words=["12"])
    assert output.text == "0034"
    assert recoveries("backtrack") == before + 1


def test_a_deeper_dead_end_names_its_cause(engine_with, resampling):
    output = engine_with(**resampling).run("0123", {"choice": ["0123"]}, bad_words=["123"])
    assert output.finish_reason == "error"
    assert "conflicts with `bad_words`" in output.stop_reason


def test_a_client_cannot_cause_backtracking_without_end(engine):
    output = engine.run("12" * 40, {"regex": "(12|34){40}"}, bad_words=["12"])
    assert output.finish_reason == "error"
    assert "more than 32 tokens led to a dead end" in output.stop_reason


def test_a_costly_grammar_fails_alone(engine_with, scheduling, monkeypatch):
    engine = engine_with(**scheduling)
    settings = ServingSettings(common.HOST, limits=Limits(max_output_depth=20))
    monkeypatch.setattr(admitted, "server_settings", lambda: settings)
    params = engine.params({"grammar": 'root ::= "1" root "2" | "0"'}, max_tokens=150)
    deep, shallow = (result.outputs[0] for result in engine.run_all(["1" * 60, "11022"], params))
    assert (deep.finish_reason, shallow.text) == ("error", "11022")
    assert "max_output_depth" in deep.stop_reason


@pytest.fixture
def think(engine_with, scheduling, scripted):
    """Runs a prompt that leaves the model reasoning, and splits its output at the end of that."""
    engine = engine_with(reasoning_parser="scripted", **scheduling)

    def run(wanted, constraint, **sampling):
        prompt = wanted.replace("|", scripted.END_THINK) + scripted.THINK
        output = engine.run(prompt, constraint, skip_special_tokens=False, **sampling)
        return *output.text.split(scripted.END_THINK), output

    run.engine = engine
    return run


@pytest.mark.parametrize("words", range(5))
def test_the_match_starts_where_reasoning_ends(think, words):
    thought, before = "well" + " hmm" * words, recoveries("resample")
    assert think(f'{thought}|{{"age": 42}}', AGE)[:2] == (thought, '{"age": 42}')
    assert re.fullmatch("[0-9]{3}", think(f"{thought}|no digits", {"regex": "[0-9]{3}"})[1])
    assert recoveries("resample") == before


@pytest.mark.usefixtures("resampling")
@pytest.mark.parametrize("position", [2, 3])
def test_a_fault_just_after_reasoning(think, position):
    think.engine.model.fault = once_at(position, ILLEGAL)
    assert think("well|123", {"regex": "[0-9]{3}"})[:2] == ("well", "123")


def test_reasoning_counts_against_the_budget(think):
    _, answer, output = think("well " * 6 + "|" + "7" * 50, {"regex": "[0-9]+;"}, max_tokens=20, budget=True)
    assert re.fullmatch("7+;", answer)
    assert (len(output.token_ids), output.stop_reason) == (20, "closed_by_budget")


def test_reasoning_is_ended_in_time_for_an_answer(think):
    thought, answer, output = think(
        "well " * 50, AGE, max_tokens=20, budget=True, extra_args={"maskwright_answer_room": 0}
    )
    assert thought.startswith("well well")
    assert "age" in json.loads(answer)
    assert output.stop_reason == "closed_by_budget"
    thought, answer, output = think("well " * 50, {"regex": "[0-9]{1,15}"}, max_tokens=40, budget=True)
    assert (thought.split(), output.stop_reason) == (["well"] * 19, "closed_by_budget")


def test_by_default_a_thought_is_as_long_as_the_model_likes(think):
    thought, answer, output = think("well " * 70 + "|42", {"regex": "[0-9]+"}, max_tokens=100)
    assert (thought, answer, output.finish_reason, output.stop_reason) == ("well " * 70, "42", "stop", None)


def test_a_thought_that_is_ended_for_the_answers_room_is_marked(think):
    room = {"maskwright_answer_room": 10}
    _, answer, output = think("well " * 50, {"choice": ["yes"]}, max_tokens=20, extra_args=room)
    assert (answer, output.finish_reason, output.stop_reason) == ("yes", "stop", "thinking_ended_early")


def test_a_prefill_alone_does_not_end_the_thought(think):
    arguments = {"kv_transfer_params": {"do_remote_decode": True}, "maskwright_answer_room": 10}
    assert (
        think("well then", {"choice": ["yes"]}, max_tokens=1, budget=True, extra_args=arguments)[0] == "well"
    )


@pytest.mark.usefixtures("resampling")
def test_a_model_that_stops_while_reasoning_still_answers(think):
    thought, answer, output = think("well then", {"choice": ["yes", "no"]})
    assert (thought, output.finish_reason) == ("well then", "stop")
    assert answer in ("yes", "no")


def test_a_stop_string_in_reasoning_does_not_count(think):
    assert think("a;b|12;34", {"regex": "[0-9;]+"}, stop=[";"])[:2] == ("a;b", "12")
