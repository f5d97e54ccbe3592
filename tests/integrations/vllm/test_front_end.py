"""A constraint beside the request's other parameters: valid output, or an error that names the conflict."""

import json
import re

import pytest

STORY = {"type": "object", "properties": {"story": {"type": "string"}, "stars": {"type": "integer"}}}
STORY["required"] = ["story", "stars"]
LONG = json.dumps({"story": "once upon a time " * 30, "stars": 5})


@pytest.mark.parametrize(
    ("constraint", "sampling", "named"),
    [
        ({"regex": "[0-9]{5}"}, {"allowed_token_ids": [104]}, "allowed_token_ids"),
        ({"choice": ["a"]}, {"bad_words": ["a"]}, "bad_words"),
        ({"regex": "12345"}, {"stop_token_ids": [35]}, "stop_token_ids"),
        ({"regex": "12345"}, {"stop_token_ids": [35], "bad_words": ["a"]}, "stop_token_ids"),
        ({"regex": "[0-9]{5}"}, {"ignore_eos": True}, "ignore_eos"),
        ({"regex": "[0-9]{5}"}, {"max_tokens": 4, "budget": True}, "max_tokens"),
        ({"regex": "[0-9]{300}"}, {"max_tokens": None, "budget": True}, "max_tokens"),
    ],
)
def test_a_conflict_is_named_up_front(engine, constraint, sampling, named):
    from vllm.exceptions import VLLMValidationError

    with pytest.raises(VLLMValidationError, match="conflicts") as caught:
        engine.run("x", constraint, **sampling)
    assert caught.value.parameter == named
    assert {name for name in sampling if f"`{name}`" in str(caught.value)} == {named}


def test_allowed_tokens_need_not_list_the_end_token(engine):
    output = engine.run("12345", {"regex": "[0-9]{5}"}, allowed_token_ids=[engine.token("7")])
    assert (output.text, output.finish_reason) == ("77777", "stop")


def test_as_many_allowed_tokens_as_the_worker_takes(engine):
    allowed = [engine.token("7"), *range(2000, 3023)]
    output = engine.run("12345", {"regex": "[0-9]{5}"}, allowed_token_ids=allowed)
    assert (output.text, output.finish_reason) == ("77777", "stop")


def test_a_tokenizer_with_more_tokens_than_the_model_has_logits(engine_with):
    engine = engine_with(vocab_size=49_100)
    last = engine.tokenizer.decode([49_151])
    assert engine.run("12345", {"regex": "[0-9]{5}"}).text == "12345"
    output = engine.run("x", {"choice": [last]})
    assert (output.text, max(output.token_ids) < 49_100) == (last, True)


@pytest.mark.parametrize("parameter", ["stop_token_ids", "allowed_token_ids"])
def test_ids_that_have_logits_but_no_token(engine_with, scripted, parameter):
    if parameter == "allowed_token_ids" and scripted.SERIES < (0, 29):
        pytest.skip("this vLLM refuses them itself")
    engine = engine_with(vocab_size=49_280)
    ids = [49_200, engine.token("7")] if parameter == "allowed_token_ids" else [49_200]
    assert engine.run("777", {"regex": "[0-9]{3}"}, **{parameter: ids}).text == "777"


@pytest.mark.parametrize("transfer", [{"do_remote_decode": True}, {"remote_engine_id": None}], ids=str)
def test_a_prefill_alone_has_no_budget(engine, transfer):
    arguments = {"kv_transfer_params": transfer, "maskwright_budget": True}
    output = engine.run(LONG, {"json": STORY}, max_tokens=1, extra_args=arguments)
    assert (output.text, output.finish_reason, output.stop_reason) == ('{"', "length", None)


def test_the_decode_after_it_has_one(engine):
    arguments = {"kv_transfer_params": {"do_remote_prefill": True}}
    assert (
        engine.run(LONG, {"json": STORY}, max_tokens=20, budget=True, extra_args=arguments).stop_reason
        == "closed_by_budget"
    )


def test_a_stop_token_ends_only_a_whole_match(engine):
    output = engine.run("1323", {"regex": "[0-9]{3,}"}, stop_token_ids=[engine.token("3")])
    assert re.fullmatch("1[0-24-9]2", output.text)


@pytest.mark.parametrize(
    ("prompt", "text", "reason"), [("ab,cd", "ab,cd", None), ("ab,cd,ef,gh", "ab,cd", ",")]
)
def test_a_stop_string_ends_only_a_whole_match(engine_with, scheduling, prompt, text, reason):
    output = engine_with(**scheduling).run(prompt, {"regex": "[a-z]+(,[a-z]+)+"}, stop=[","])
    assert (output.text, output.stop_reason) == (text, reason)


@pytest.mark.parametrize("skip", [True, False])
def test_a_stop_string_fires_after_a_token_reference(engine_with, scheduling, skip):
    constraint = {"grammar": 'root ::= "a;" <|im_start|> [a-z;]+'}
    output = engine_with(**scheduling).run(
        "a;<|im_start|>b;c", constraint, stop=[";"], skip_special_tokens=skip
    )
    assert (output.text, output.stop_reason) == ("a;b" if skip else "a;<|im_start|>b", ";")


def test_each_sample_follows_its_own_text_to_a_stop_string(engine_with, scheduling):
    engine = engine_with(**scheduling)
    params = engine.params({"regex": "(速é,){2}[速é,]+"}, n=3, stop=[","], include_stop_str_in_output=True)
    (result,) = engine.run_all(["速é," * 5], params)
    assert "速é," * 3 in [output.text for output in result.outputs]
    assert all(re.fullmatch("(速é,){2}[速é]*,?", output.text) for output in result.outputs)


def test_a_stop_string_that_the_match_needs_is_ordinary_text(engine):
    wanted = '{"story": "a, b", "stars": 5}'
    assert engine.run(wanted, {"json": STORY}, stop=[","]).text == wanted


@pytest.mark.parametrize("max_tokens", [12, 13, 20, 41])
def test_a_budget_closes_the_output(engine_with, scheduling, max_tokens):
    output = engine_with(**scheduling).run(
        LONG, {"json": STORY}, max_tokens=max_tokens, budget=True, skip_special_tokens=False
    )
    assert list(json.loads(output.text))[:2] == ["story", "stars"]
    assert len(output.token_ids) <= max_tokens
    assert (output.finish_reason, output.stop_reason) == ("length", "closed_by_budget")


def test_the_models_length_closes_the_output(engine_with, scheduling):
    engine = engine_with(**scheduling)
    (result,) = engine.run_all([LONG], engine.params({"json": STORY}, max_tokens=1000, budget=True))
    assert json.loads(result.outputs[0].text)["story"].startswith("once upon a time")
    assert len(result.prompt_token_ids) + len(result.outputs[0].token_ids) <= 256
    assert result.outputs[0].stop_reason == "closed_by_budget"


def test_an_early_end_under_the_budget_hides_the_end_token(engine):
    output = engine.run(
        "123", {"regex": "1[0-9]{20}|x"}, max_tokens=9, budget=True, skip_special_tokens=False
    )
    assert (output.text, output.finish_reason, output.stop_reason) == ("x", "length", "closed_by_budget")


def test_the_end_token_needs_no_room(engine):
    assert engine.run("no", {"choice": ["yes", "no"]}, max_tokens=1, budget=True).text == "no"


@pytest.mark.parametrize("max_tokens", [1, 16])
def test_by_default_an_output_that_does_not_fit_is_cut_off(engine_with, scheduling, max_tokens):
    output = engine_with(**scheduling).run(LONG, {"json": STORY}, max_tokens=max_tokens)
    assert LONG.startswith(output.text)
    assert (len(output.token_ids), output.finish_reason, output.stop_reason) == (max_tokens, "length", None)


def test_the_mark_is_kept_wherever_the_budget_narrows_a_mask(engine_with, scheduling):
    engine, lengths = engine_with(**scheduling), range(1, 10)
    params = [engine.params({"regex": f"3{{{n}}}(1{{40}}|2)45"}, budget=True, max_tokens=30) for n in lengths]
    outputs = [result.outputs[0] for result in engine.run_all(["3" * n + "145" for n in lengths], params)]
    assert [each.text for each in outputs] == ["3" * n + "245" for n in lengths]
    assert {each.stop_reason for each in outputs} == {"closed_by_budget"}


def test_a_stop_string_does_not_lose_the_mark(engine_with, scheduling):
    constraint = {"regex": "(1{20}|2)(;[0-9]{1,2})?"}
    output = engine_with(**scheduling).run("1;1", constraint, max_tokens=9, budget=True, stop=[";"])
    assert (output.text, output.finish_reason, output.stop_reason) == ("2", "length", "closed_by_budget")
