"""Whatever the masks allow, the model's own parser reads as valid calls. `.ci/vllm` runs these."""

import ast
import importlib.util
import json
import os
import random
import re
from functools import cache

import pytest

import maskwright as mw
from maskwright.frontends.tools import STYLES
from tests.frontends.tools.support import ARGUMENTS, TOOLS, Walker, assert_valid, special_tokens_of

if importlib.util.find_spec("vllm") is None and not os.environ.get("REQUIRE_VLLM"):
    pytest.skip("vLLM is not installed; .ci/vllm runs these tests", allow_module_level=True)

ROUNDS = int(os.environ.get("MASKWRIGHT_PROPERTY_ROUNDS", "1"))
PARSERS = {
    "hermes": "hermes",
    "llama": "llama3_json",
    "mistral": "mistral",
    "mistral_list": "mistral",
    "qwen_xml": "qwen3_coder",
    "glm_xml": "glm47",
    "minimax_xml": "minimax_m2",
    "minimax_m3_xml": "minimax_m3",
    "deepseek": "deepseek_v31",
    "deepseek_r1": "deepseek_v3",
    "deepseek_xml": "deepseek_v32",
    "deepseek_v4_xml": "deepseek_v4",
    "deepseek_v4_1_xml": "deepseek_v41",
    "kimi": "kimi_k2",
    "kimi_k3_xml": "kimi_k3",
    "gemma": "gemma4",
    "pythonic": "pythonic",
    "lfm": "lfm2",
}
"""vLLM's, by style. It reads Harmony and Cohere with their makers' libraries, and no `[CALL_ID]` at all."""
CHECKED = [*PARSERS, "harmony", "cohere_xml"]


@cache
def tokenizer_for(style):
    """A real tokenizer of bytes. A parser asks it for the ids of the style's marks."""
    import tokenizers
    import transformers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({char: i for i, char in enumerate(alphabet)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_tokens(special_tokens_of(style))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner)


def parsed(style, text):
    """The name and the arguments of each call that the parser finds."""
    if style == "harmony":
        import openai_harmony as harmony

        encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
        tokens = encoding.encode(text, allowed_special="all")
        messages = encoding.parse_messages_from_completion_tokens(tokens, harmony.Role.ASSISTANT)
        return [(m.recipient.removeprefix("functions."), m.content[0].text) for m in messages if m.recipient]
    if style == "cohere_xml":
        import cohere_melody as melody

        found = melody.PyFilter(melody.PyFilterOptions().cmd5().start_in_answer()).process_full_text(text)
        return [(call.name, call.arguments) for call in found.tool_calls]
    parser, request = parser_for(style)
    found = parser.extract_tool_calls(text, request).tool_calls
    return [(call.function.name, call.function.arguments) for call in found]


def parser_for(style):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.tool_parsers import ToolParserManager

    request = ChatCompletionRequest(messages=[], model="any", tools=TOOLS, tool_choice="auto")
    return ToolParserManager.get_tool_parser(PARSERS[style])(tokenizer_for(style), request.tools), request


def streamed(style, text):
    """The same as `parsed`, for a text that comes one mark or one character at a time."""
    (parser, request), tokenizer = parser_for(style), tokenizer_for(style)
    marks = sorted(tokenizer.get_added_vocab(), key=len, reverse=True)
    deltas, before, ids = [], "", []
    for piece in re.findall("|".join([*map(re.escape, marks), "(?s:.)"]), text):
        new = tokenizer.encode(piece, add_special_tokens=False)
        deltas.append(
            parser.extract_tool_calls_streaming(before, before + piece, piece, ids, ids + new, new, request)
        )
        before, ids = before + piece, ids + new
    if hasattr(parser, "finish_streaming"):
        deltas.append(parser.finish_streaming())
    calls = {}
    for call in (call for delta in filter(None, deltas) for call in delta.tool_calls or ()):
        name, arguments = calls.get(call.index, ("", ""))
        calls[call.index] = name + (call.function.name or ""), arguments + (call.function.arguments or "")
    return [(name, arguments or "{}") for name, arguments in calls.values()]


def grammar_of(style, **options):
    return mw.Grammar.from_tools(TOOLS, style=style, for_writing=True, **options)


def test_every_style_has_a_parser():
    assert STYLES.keys() - CHECKED == {"mistral_call_id"}


@pytest.mark.parametrize("choice", ["required", "auto", "none"])
@pytest.mark.parametrize("style", CHECKED)
def test_a_random_walk_is_read_as_valid_calls(style, choice):
    # Mistral's parser goes by the tokenizer's special tokens, and so does the style.
    walkers = [Walker(style, has_special_tokens=special or style == "mistral") for special in (False, True)]
    rng = random.Random(style + choice)
    for walker in walkers * ROUNDS * (2 if choice == "none" else 8):
        text = walker.walk(grammar_of(style, tool_choice=choice, max_calls=3), rng)
        calls = parsed(style, text)
        assert_valid(calls, text)
        assert len(calls) in {"required": (1, 2, 3), "auto": (0, 1, 2, 3), "none": (0,)}[choice], text


@pytest.mark.parametrize("style", PARSERS)
def test_a_random_walk_is_streamed_as_valid_calls(style):
    walker, rng = Walker(style, has_special_tokens=True), random.Random(style)
    for choice in ["required", "auto"] * 2 * ROUNDS:
        text = walker.walk(grammar_of(style, tool_choice=choice, max_calls=3), rng, tokens=120)
        calls = streamed(style, text)
        assert_valid(calls, text)
        assert len(calls) == len(parsed(style, text)), text


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize(("style", "quote"), [("pythonic", '"'), ("pythonic", '"""'), ("lfm", "'")])
def test_a_python_string_is_read_as_python_reads_it(style, quote):
    grammar, rng, allowed = grammar_of(style), random.Random(0), 0
    for _ in range(100 * ROUNDS):
        string = quote + "".join(rng.choices([*'a \n""\'()]{,', "\\\\", "\\d", "\\'"], k=5)) + quote
        text = f"[note(title={string}, count=1)]"
        text = f"<|tool_call_start|>{text}<|tool_call_end|>" if style == "lfm" else text
        if grammar.matches(text):
            allowed += 1
            meant = {"title": ast.literal_eval(string.replace("\n", "\\n")), "count": 1}
            assert [json.loads(read(style, text)[0][1]) for read in (parsed, streamed)] == [meant] * 2, text
    assert allowed > 20


RIVALS = [
    {"type": "integer", "minimum": 10},
    {"type": "number", "maximum": 1},
    {"type": "array", "items": {"type": "string"}},
    {"type": "object", "required": ["a"]},
    {"type": "boolean", "enum": [True]},
]
PIECES = [*"[]{},:.-+_e 015", '"a"', '"a":', "true", "null", "12", "[1]", "{}"]


@pytest.mark.parametrize("rival", RIVALS, ids=lambda rival: rival["type"])
def test_a_string_in_a_union_is_masked_only_if_the_parser_would_make_it_invalid(rival):
    import jsonschema
    from vllm.tool_parsers.utils import coerce_to_schema_type

    schema = {"anyOf": [{"type": "string"}, rival]}
    tools = [{"name": "f", "parameters": {"properties": {"a": schema}}}]
    grammar, rng = mw.Grammar.from_tools(tools, style="glm_xml"), random.Random(0)
    for _ in range(3000 * ROUNDS):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 5)))
        value = coerce_to_schema_type(text, ["string", rival["type"]])
        if grammar.matches(f"<tool_call>f<arg_key>a</arg_key><arg_value>{text}</arg_value></tool_call>"):
            assert jsonschema.Draft202012Validator(schema).is_valid(value), text
        elif value == text:
            # JSON in all but the pairing of its brackets, or in a number too large for a float.
            assert re.search(r"[\]}].*[\]}]|[\[{].*[\[{]|e\+?[0-9_]{3}", text), text


def test_no_text_holds_what_takes_a_table_driven_parser_into_a_call():
    checked = 0
    for style in PARSERS:
        engine = getattr(parser_for(style)[0], "_parser_engine", None)
        config = engine and engine.parser_engine_config
        for (state, name), move in config.transitions.items() if config else ():
            if state.name == "CONTENT" and move.next_state.name.startswith("TOOL"):
                texts = config.terminals[name]
                for text in [texts] if isinstance(texts, str) else texts:
                    assert not grammar_of(style, tool_choice="none").matches(f"So {text} it is."), (
                        style,
                        text,
                    )
                    checked += 1
    assert checked > 20


@pytest.mark.parametrize("style", sorted(set(CHECKED) - {"deepseek_v4_1_xml", "pythonic"}))
def test_a_parser_gives_back_what_its_template_wrote(style):
    """So the two judges agree with each other, and the walks above are read with the right parser."""
    from tests.frontends.tools import families

    if style == "cohere_xml":
        import cohere_melody

        call = {"id": "0", "name": "note", "parameters": json.dumps(ARGUMENTS)}
        turn = cohere_melody.render_cmd5(
            {"messages": [{"role": "chatbot", "content": [], "tool_calls": [call]}]}
        )
        text = (
            turn[turn.rindex("<cofl:tool_calls>") : turn.rindex("</cofl:tool_calls>")] + "</cofl:tool_calls>"
        )
    else:
        name = min(set(families.TEMPLATES[style].split()) - families.CANNOT_WRITE_CALLS)
        text = families.written_by(name, [("note", ARGUMENTS)])
    assert grammar_of(style).matches(text)
    assert [(name, json.loads(arguments)) for name, arguments in parsed(style, text)] == [("note", ARGUMENTS)]


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("llama", '{"name":"note","parameters":{"count":"many"}}'),
        ("llama", '{ "parameters": {}, "name": "note"}'),
        ("llama", '{"type": "function", "name": "note", "arguments": {}}'),
        ("llama", '{"name": "note_time", "parameters": {}};{"name":"note", "parameters":{}}'),
        ("llama", '<|python_tag|>{"x": 1, "name": "note", "parameters": {}}'),
        ("qwen_xml", "Well. <function=note>\n</function>"),
        ("deepseek_xml", '<｜DSML｜invoke name="note">\n</｜DSML｜invoke>'),
        ("deepseek_v4_xml", '<｜DSML｜toolcalls>\n<｜DSML｜invoke name="note">\n</｜DSML｜invoke>'),
        ("deepseek_v4_1_xml", '<｜DSML｜ invoke name="note">\n</｜DSML｜ invoke>'),
        ("minimax_xml", "<invoke name=note></invoke>"),
        ("mistral", "[TOOL_CALLS]note{}"),
        ("gemma", "<|tool_call>:note{}<tool_call|>"),
        ("pythonic", "[note(count=0)]"),
        ("pythonic", "[erase()]"),
    ],
)
def test_no_other_form_of_a_call_passes_as_text(style, text):
    with pytest.raises(AssertionError):
        assert_valid(parsed(style, text), text)
    assert not grammar_of(style).matches(text)
    assert not grammar_of(style, tool_choice="none").matches(text)
