"""A server gives what the same model gives locally, and is not believed."""

import base64
import io
import json
import re
import threading

import pydantic
import pytest

import maskwright as mw
from tests.decoding.remote.hosts import embedded


class Sum(pydantic.BaseModel):
    answer: int


class Trip(pydantic.BaseModel):
    city: mw.Quote
    day: mw.Quote | None = None


def doubting(prompt):
    if "final answer" in prompt:
        return {'{"answer": 7}': 1}
    if "answer" in prompt:
        return {'{"answer": 5}': 4, '{"answer": 6}': 3, '{"answer": 8}': 3}
    return {"It is 7.": 1}


@pytest.mark.parametrize(("think", "value"), [("auto", 7), (True, 7), (False, 5)])
def test_thinking_is_as_with_a_local_model(serve, talker, think, value):
    local, served = talker(doubting), talker(doubting)
    here, there = (
        mw.generate(each, "3 + 4?", Sum, think=think, trace=True) for each in (local, serve(served))
    )
    assert there.value == here.value == Sum(answer=value)
    assert there.thought == here.thought
    assert served.prompts == local.prompts
    assert there.result.completion_tokens == here.result.completion_tokens
    assert there.fields["/answer"].probability == pytest.approx(here.fields["/answer"].probability, abs=1e-3)


def test_unlikely_free_text_sets_off_no_thought(serve, talker):
    class Note(pydantic.BaseModel):
        text: str

    model = talker({'{"text": "Zoë"}': 4, '{"text": "Al"}': 3, '{"text": "Bo"}': 3})
    answer = mw.generate(serve(model), "Greet Zoë.", Note, trace=True)
    assert (answer.value.text, answer.thought, len(model.prompts)) == ("Zoë", None, 1)
    assert answer.fields["/text"].probability == pytest.approx(0.4, abs=1e-3)
    assert answer.fields["/text"].span == (6, 9)


def test_a_quote_is_mended_or_left_out(serve, talker):
    model = talker('{"city": "oslo", "day": "Not specified"}')
    assert mw.generate(serve(model), "Fly to Oslo.", Trip) == Trip(city="Oslo")


def test_a_required_quote_is_forced_or_else_an_error(servers, talker, host):
    replies = {'{"city": "Bergen"}': 9, '{"city": "Oslo"}': 1}
    assert mw.generate(servers.enter_context(embedded(talker(replies))), "To Oslo", Trip).city == "Oslo"
    with pytest.raises(mw.GenerationError, match="does not satisfy"):
        mw.generate(host(replies).url, "To Oslo", Trip)


@pytest.mark.parametrize("instruction", [None, True, False])
def test_labels_are_scored_as_locally(serve, talker, instruction):
    def replies(prompt):
        if "parcel" not in prompt:
            return {"late": 6, "late_fee": 1, "lost": 2, "other": 1}
        return {"late": 4, "late_fee": 2, "lost": 3, "late fee": 1 if "other" in prompt else 2}

    labels, address = ["late", "late_fee", "lost", "other"], serve(talker(replies))
    here, there = (
        mw.classify(each, "My parcel", labels, instruction=instruction) for each in (talker(replies), address)
    )
    assert there == pytest.approx(here, abs=1e-4)
    assert mw.generate(address, "My parcel", labels, instruction=instruction) == next(iter(here)) != "late"


def test_where_labels_cannot_be_scored_only_classify_fails(host):
    unknown, thinker = host("no", "a gateway"), host("no")
    thinker.before = lambda body: (200, reply_of("\n\nno", reasoning="Hmm."))
    for server, reason in ((unknown, "not vLLM"), (thinker, "thinks before every answer")):
        assert mw.generate(server.url, "Well?", ["yes", "no"]) == "no"
        with pytest.raises(ValueError, match=reason):
            mw.classify(server.url, "Well?", ["yes", "no"])


def reply_of(text, reason="stop", **message):
    return {"choices": [{"message": {"content": text, **message}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (Sum, '{"answer": "7"}'),
        (Sum, '{"answer": 7} or so'),
        ({"type": "integer", "maximum": 5}, "7"),
        (re.compile("[0-9]+"), "7 apples"),
    ],
)
def test_invalid_output_is_never_passed_on(host, constraint, text):
    with pytest.raises(mw.GenerationError, match="does not satisfy") as raised:
        mw.generate(host(text).url, "?", constraint)
    assert raised.value.text == text


def test_another_backend_may_order_keys_in_its_own_way(host):
    schema = {"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
    address = host('{"b": 1, "a": 2}').url
    assert json.loads(mw.generate(address, "?", schema)) == {"a": 2, "b": 1}
    with pytest.raises(mw.GenerationError):
        mw.generate(address, "?", schema, property_order="declared")


def test_what_a_server_does_not_say_is_not_made_up(host):
    server = host('{"answer": 7}')
    assert mw.generate(server.url, "?", Sum, trace=True).fields["/answer"].overrode is None
    refusal = 400, {"error": {"message": "logprobs are not supported with speculative decoding"}}
    server.before = lambda body: refusal if "logprobs" in body else None
    answer = mw.generate(server.url, "?", Sum, trace=True)
    assert (answer.value, answer.fields) == (Sum(answer=7), {})


def test_the_model_is_told_what_a_validator_objects_to(serve, talker):
    threads = set()

    class Even(pydantic.BaseModel):
        answer: int

        @pydantic.field_validator("answer")
        @classmethod
        def is_even(cls, value):
            threads.add(threading.current_thread())
            assert value % 2 == 0, "it must be even"
            return value

    model = talker(
        lambda prompt: {'{"answer": 8}' if "be even" in prompt and "good" in prompt else '{"answer": 7}': 1}
    )
    good, bad = mw.generate_many(serve(model), ["good", "bad"], Even, progress=False)
    assert good.value == Even(answer=8)
    assert [each.action for each in good.result.recoveries] == ["redo"]
    assert re.search("gave up after 4 answers.*must be even", str(bad.error))
    assert threads == {threading.current_thread()}


def test_a_cut_output_is_an_error_even_if_it_matches(serve, talker):
    with pytest.raises(mw.GenerationError, match="cut off after 3 tokens"):
        mw.generate(serve(talker("123456")), "?", re.compile("[0-9]+"), max_tokens=3)


@pytest.mark.parametrize(
    ("constraint", "options", "text"),
    [
        ({"properties": {"a": {"type": "integer"}}}, {"extra_keys": True}, '{"b": 1}'),
        ({"type": "array", "items": {"multipleOf": 0.1}}, {"whitespace": 1}, "[\n 0.3\n]"),
        ({"$ref": "urn:a"}, {"documents": {"urn:a": {"const": 5}}}, "5"),
        (mw.Grammar.from_gbnf('root ::= "a"+'), {}, "aa"),
        (mw.Grammar.from_lark('start: "b"+'), {}, "bb"),
        (mw.Grammar.from_structural_tag({"type": "const_string", "value": "c"}), {}, "c"),
        (None, {"stop": "!"}, "free"),
    ],
)
def test_constraints_and_their_options_reach_the_server(servers, talker, constraint, options, text):
    address = servers.enter_context(embedded(talker(text + "!")))
    assert (
        mw.generate(address, "?", constraint, max_tokens=20, **options, **favouring_the_end(constraint))
        == text
    )


def favouring_the_end(constraint):
    return {"logit_bias": {256: 5}} if constraint else {}


def test_a_budget_closes_the_output_with_a_warning(servers, talker):
    address = servers.enter_context(embedded(talker('["a", "b", "c", "d"]')))
    with pytest.warns(mw.BudgetWarning):
        assert mw.generate(address, "?", list[str], max_tokens=12, budget=True)[0] == "a"


def test_what_does_not_fit_the_context_is_given_up_in_turn(host):
    server = host('{"answer": 7}')
    too_long = 400, {"error": {"message": "This model's maximum context length is 9 tokens."}}
    server.before = lambda body: (
        too_long if "max_tokens" in body or body["messages"][0]["content"] != "?" else None
    )
    assert mw.generate(server.url, "?", Sum) == Sum(answer=7)
    with pytest.raises(ValueError, match="maximum context length"):
        mw.generate(server.url, "A long question", Sum)


@pytest.mark.parametrize(
    ("prompt", "constraint", "options", "message"),
    [
        ("?", Sum, {"sampler": max}, "sampler cannot work on this server"),
        ("?", Sum, {"beams": 2}, "beams cannot work on this server"),
        ("?", Sum, {"device": "cpu"}, "the model is on a server"),
        ("?", mw.Grammar.from_regex("a") + "b", {}, "no field for a grammar of the kind sequence"),
        ("?", mw.Grammar.from_regex("a", search=True), {}, "no field for the option search"),
        ([1, 2], Sum, {}, "not as token ids"),
        (
            [{"role": "user", "content": [{"type": "image", "url": "ftp://a/b"}]}],
            Sum,
            {},
            "no URL is fetched",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_it_is_sent(host, prompt, constraint, options, message):
    server = host("{}")
    with pytest.raises((ValueError, TypeError), match=message):
        mw.generate(server.url, prompt, constraint, **options)
    assert server.chats == []


def test_an_image_is_sent_with_the_pixels_that_a_local_model_gets(host, tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    pillow.new("RGBA", (4, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    pillow.new("RGB", (4, 2), "red").save(tmp_path / "red.jpg")
    parts = [*({"type": "image", "image": tmp_path / name} for name in ("clear.png", "red.jpg")), "Which?"]
    server = host("red")
    assert mw.generate(server.url, [{"role": "user", "content": parts}], ["red", "blue"]) == "red"
    *sent, text = server.chats[0]["messages"][0]["content"]
    clear, red = (base64.b64decode(each["image_url"]["url"].partition(",")[2]) for each in sent)
    assert pillow.open(io.BytesIO(clear)).getpixel((0, 0)) == (255, 255, 255)
    assert (red, text) == ((tmp_path / "red.jpg").read_bytes(), {"type": "text", "text": "Which?"})
