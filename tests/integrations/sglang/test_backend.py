"""The constraints that SGLang builds by itself, and what stops its start."""

import base64
import json

import pytest

import maskwright as mw

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture
def compile_as(byte_vocab):
    from maskwright.integrations.sglang.backend import Backend, GrammarKey

    def compile_(kind, text):
        source = GrammarKey(text)
        source.arguments = {}
        return Backend(byte_vocab, {})._init_value_dispatch((kind, source), False)

    return compile_


def test_the_constraint_of_every_tool_parser_compiles():
    from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
    from sglang.srt.function_call.function_call_parser import FunctionCallParser

    build = {
        "structural_tag": lambda tag: mw.Grammar.from_structural_tag(tag.model_dump(by_alias=True)),
        "json_schema": mw.Grammar.from_json_schema,
        "full_assistant_ebnf": mw.Grammar.from_grammar,
    }
    refused, compiled = {}, set()
    for name in FunctionCallParser.ToolCallParserEnum:
        for strict in (False, True):
            tools = [Tool(function={"name": "report", "parameters": PARAMETERS, "strict": strict})]
            try:
                parser = FunctionCallParser(tools, name)
            except (ValueError, TypeError):
                continue  # It needs its model's own tokenizer.
            for choice in ("auto", "required", ToolChoice(function={"name": "report"})):
                if constraint := parser.get_structure_constraint(choice):
                    try:
                        build[constraint[0]](constraint[1])
                        compiled.add(name)
                    except mw.GrammarError as error:
                        refused[name] = str(error)
    print(len(compiled), "of", len(FunctionCallParser.ToolCallParserEnum))
    assert refused == {}
    assert len(compiled) > 30


@pytest.mark.parametrize("name", ["InklingAnswerFrame", "MuseAnswerFrame"])
def test_an_answer_is_framed_by_its_reasoning_format(name):
    from sglang.srt.parser import answer_frame

    from maskwright.integrations.sglang.backend import Backend, GrammarKey

    frame = getattr(answer_frame, name)()
    size = max(frame.framing_token_ids()) + 2
    vocab = mw.Vocabulary([*(bytes([byte]) for byte in range(256)), *[None] * (size - 256)], [size - 1])
    backend, source = Backend(vocab, {}), GrammarKey(json.dumps({"const": 42}))
    source.arguments = {}
    framed = backend.compile_framed_grammar(
        backend.dispatch_json(source),
        lambda content: frame.structural_tag(content, in_answer_block=False, max_think_tokens=-1),
    )
    if name == "MuseAnswerFrame":
        opening = [*b" to=user", answer_frame.MUSE_SPECIAL_TOKEN_IDS[answer_frame.MESSAGE]]
    else:
        names = answer_frame.MESSAGE_MODEL, answer_frame.CONTENT_TEXT
        opening = [answer_frame.INKLING_SPECIAL_TOKEN_IDS[each] for each in names]
    assert framed.try_accept_tokens([*opening, *b"42"])
    assert not framed.try_accept_tokens([*opening, *b"43"])
    assert not framed.try_accept_tokens(list(b"42"))


@pytest.mark.parametrize(
    ("said", "level", "is_enforced"),
    [({}, None, True), ({"strict": False}, None, False), ({}, "1", False), ({"strict": True}, "0", True)],
    ids=str,
)
def test_arguments_are_enforced_unless_the_tool_or_the_operator_says_otherwise(
    monkeypatch, said, level, is_enforced
):
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser

    from maskwright.integrations.sglang import tool_calls

    if level is not None:
        monkeypatch.setenv("SGLANG_TOOL_STRICT_LEVEL", level)
    function = {"name": "report", "parameters": PARAMETERS}
    # The Responses route passes on `strict: false` for a tool that did not say.
    converted = Tool(function={**function, "strict": said.get("strict", False)})
    with tool_calls.as_sent_in({"tools": [{"type": "function", **function, **said}]}):
        tools = tool_calls._enforce_arguments(lambda *_: [converted], None, None)
    _, tag = FunctionCallParser(tools, "qwen").get_structure_constraint("required")
    grammar = mw.Grammar.from_structural_tag(tag.model_dump(by_alias=True))
    call = '<tool_call>\n{"name":"report", "arguments":{"city": CITY}}\n</tool_call>'
    assert grammar.matches(call.replace("CITY", '"Oslo"'))
    assert grammar.matches(call.replace("CITY", "7")) != is_enforced
    assert converted.function.parameters == PARAMETERS


def test_a_bad_constraint_says_where(compile_as):
    assert "line 1, column 4" in compile_as("regex", r"(a)\1").error_message


def test_the_scheduler_takes_the_front_ends_grammar_and_a_forged_one_passes_for_no_other(byte_vocab):
    from maskwright.integrations.sglang.backend import Backend, GrammarKey
    from maskwright.integrations.sglang.compiling import COMPILED

    def key_with(saved):
        return GrammarKey.of("a", {COMPILED: base64.b64encode(saved).decode()})

    honest, other = (mw.Grammar.from_regex(pattern).to_bytes() for pattern in "ab")
    assert key_with(honest) == key_with(honest) != key_with(other)
    assert Backend(byte_vocab, {}).dispatch_regex(key_with(other)).load().matches("b")
    # Unlike an `InvalidGrammarObject`, an exception is not cached.
    with pytest.raises(mw.GrammarError, match="checksum"):
        Backend(byte_vocab, {}).dispatch_regex(key_with(other[:-40] + honest[-40:]))


def test_a_seam_that_has_changed_stops_the_start(monkeypatch):
    from maskwright.integrations import sglang

    sglang.register()
    assert sglang.problems() == []
    from sglang.srt.constrained.base_grammar_backend import GRAMMAR_BACKEND_REGISTRY
    from sglang.srt.managers.scheduler import Scheduler

    monkeypatch.setattr(Scheduler, "get_next_batch_to_run", lambda self: None)
    with pytest.raises(ValueError, match=r"cannot run on this SGLang.*get_next_batch_to_run does not take"):
        GRAMMAR_BACKEND_REGISTRY["maskwright"](None, None, 257, None)
