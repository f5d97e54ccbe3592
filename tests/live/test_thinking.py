"""The field `think`, the instruction and quotes, which every server treats alike."""

import json

import openai
import pytest

SCHEMA = {"type": "object", "properties": {"n": {"enum": [4, 5]}}, "required": ["n"]}
SUM = [{"role": "user", "content": "What is 2 plus 2?"}]
LIMITED = {"think": True, "thinking_token_budget": 6}


def reasoning_of(message):
    return getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or ""


def test_the_thought_is_the_free_reply_and_comes_back_as_reasoning(server):
    free = server.chat(messages=SUM, max_tokens=6)
    reply = server.chat({"json": SCHEMA}, messages=SUM, extra=LIMITED)
    (choice,) = reply.choices
    assert reasoning_of(choice.message) == free.choices[0].message.content
    assert json.loads(choice.message.content)["n"] in (4, 5)
    assert choice.finish_reason == "stop"
    assert "thinking_ended_early" in choice.model_extra.values()
    assert reply.usage.completion_tokens > free.usage.completion_tokens + 3

    options = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(server.chat({"json": SCHEMA}, messages=SUM, extra=LIMITED, **options))
    deltas = [each.delta for chunk in chunks for each in chunk.choices]
    assert "".join(map(reasoning_of, deltas)) == reasoning_of(choice.message)
    assert "".join(delta.content or "" for delta in deltas) == choice.message.content
    assert chunks[-1].usage.completion_tokens == reply.usage.completion_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_a_thought_that_fills_max_tokens_is_cut_off(server, stream):
    reply = server.chat({"json": SCHEMA}, messages=SUM, extra={"think": True}, max_tokens=3, stream=stream)
    choices = [each for chunk in reply for each in chunk.choices] if stream else reply.choices
    parts = [each.delta if stream else each.message for each in choices]
    assert choices[-1].finish_reason == "length"
    assert any(map(reasoning_of, parts))
    assert not any(part.content for part in parts)


def test_thinking_that_cannot_be_done_is_refused(server):
    with pytest.raises(openai.BadRequestError, match="think"):
        server.chat({"json": SCHEMA}, extra={"think": "hard"})
    with pytest.raises(openai.BadRequestError, match="think"):
        server.client.completions.create(model=server.model, prompt="Hi", extra_body={"think": True})


def test_a_chat_gets_the_instruction_unless_it_describes_the_fields(server):
    def added(text):
        messages = [{"role": "user", "content": text}]
        told, plain = (
            server.chat({"json": SCHEMA}, messages=messages, arguments=arguments, max_tokens=1).usage
            for arguments in (None, {"instruction": False})
        )
        return told.prompt_tokens - plain.prompt_tokens

    assert added("What is 2 plus 2?") > 15
    assert added('What is 2 plus 2? Reply as {"n": ...}') == 0


def test_a_quote_stands_in_the_users_text(server):
    text = "Name a colour: zq"
    quote = {"type": "string", "x-quote": True, "minLength": 2}
    assert json.loads(server.text({"json": quote}, messages=[{"role": "user", "content": text}])) in text
