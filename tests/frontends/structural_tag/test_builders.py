"""Tags from the builders that vLLM's tool parsers call, judged beside xgrammar."""

import random
import re

import pytest

import maskwright as mw
from maskwright.frontends.structural_tag.xml_styles import XML_STYLES
from tests.frontends.tools.support import BROKEN_SCHEMAS, Walker

xgrammar = pytest.importorskip("xgrammar")

MODELS = (
    "llama kimi kimi_k3 deepseek_r1 deepseek_v3_1 deepseek_v3_2 deepseek_v4 deepseek_v4_1 qwen_3 qwen_3_5 "
    "qwen_3_coder mimo glm_4_7 minimax harmony exaone"
)
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"enum": [1, 2]}, "hot": {"type": "boolean"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in ("go", "go_on")
]
CHOICES = {"auto": "auto", "required": "required", "named": {"type": "function", "function": {"name": "go"}}}


def strings_in(data):
    if isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from strings_in(item)
    elif isinstance(data, str) and data:
        yield data


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("model", MODELS.split())
def test_xgrammar_builders(model, choice):
    built = xgrammar.get_model_structural_tag(model, TOOLS, CHOICES[choice], reasoning=choice == "required")
    assert_each_accepts_what_the_other_writes(built, random.Random(model + choice))


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("model", ["hermes", "longcat", "minimax", "plamo3", "kimi_k3", "hy_v4", "glm_4_7"])
def test_builders_of_vllm_itself(model, strict):
    registry = pytest.importorskip("vllm.tool_parsers.structural_tag_registry")
    functions = [tool["function"] | {"strict": strict} for tool in TOOLS]
    tools = [registry.ChatCompletionToolsParam(type="function", function=function) for function in functions]
    built = registry.get_model_structural_tag(model, tools, "required", reasoning=False)
    assert_each_accepts_what_the_other_writes(built, random.Random(model), shown=b"go")


@pytest.mark.parametrize(
    ("model", "written_call"),
    [
        ("llama", '{"type": "function", "name": "go", "parameters": {"days": DAYS, "city": "Oslo"}}'),
        ("llama", '{"name": "go", "parameters": {"days": DAYS, "city": "Oslo"}}'),
        (
            "qwen_3_coder",
            "<function=go>\n<parameter=days>\nDAYS\n</parameter>\n<parameter=city>\nOslo\n</parameter>\n"
            "</function>\n</tool_call>",
        ),
    ],
)
def test_a_hosts_tag_checks_the_calls_that_its_trigger_misses(model, written_call):
    grammar = mw.Grammar.from_structural_tag(xgrammar.get_model_structural_tag(model, TOOLS, reasoning=False))
    assert grammar.matches(written_call.replace("DAYS", "1"))
    assert not grammar.matches(written_call.replace("DAYS", "3"))
    assert not grammar.matches(written_call.replace("DAYS", "3").replace(": ", ":"))
    assert grammar.matches('The "name" of a <function> is free.')


def test_a_hosts_tag_for_llama_lets_prose_show_json_with_a_name():
    grammar = mw.Grammar.from_structural_tag(
        xgrammar.get_model_structural_tag("llama", TOOLS, reasoning=False)
    )
    assert grammar.matches('It needs this:\n{\n  "name": "garden-app"\n}')
    assert not grammar.matches('{\n  "name": "garden-app"\n}')


def test_a_hosts_tag_takes_a_call_without_arguments_as_qwen_writes_it():
    built = xgrammar.get_model_structural_tag(
        "qwen_3_coder", [{"function": {"name": "now"}}], reasoning=False
    )
    assert mw.Grammar.from_structural_tag(built).matches(
        "<tool_call>\n<function=now>\n</function>\n</tool_call>"
    )


@pytest.mark.parametrize(
    ("model", "style"), [("gemma_4", "gemma"), ("cohere", "cohere_xml"), ("minimax_m3", "minimax_m3_xml")]
)
def test_the_tags_for_nested_styles_take_our_calls_and_explain_a_fault(model, style, byte_vocab):
    tag = mw.Grammar.from_structural_tag(xgrammar.get_model_structural_tag(model, TOOLS, reasoning=False))
    calls = mw.Grammar.from_tools(TOOLS, style=style, tool_choice="go", whitespace="compact")
    text = Walker(style, has_special_tokens=False).walk(calls, random.Random(model))
    assert tag.matches(text)
    violation = mw.Matcher(tag, byte_vocab).explain(text.replace("city", "town"))
    assert "go" in violation.message


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("model", [*MODELS.split(), "gemma_4", "cohere", "minimax_m3"])
def test_a_hosts_tag_passes_over_a_broken_tool(model, choice):
    def compiled(tools):
        built = xgrammar.get_model_structural_tag(model, tools, choice, reasoning=False)
        return mw.Grammar.from_structural_tag(built)

    sound = compiled(TOOLS)
    for schema in BROKEN_SCHEMAS:
        broken = {"type": "function", "function": {"name": "bad", "parameters": schema}}
        with pytest.warns(mw.GrammarWarning, match="passed over") as caught:
            grammar = compiled([broken, *TOOLS])
        assert len(caught) == 1
        assert all(map(grammar.matches, sound.sample(3, seed=0)))
        assert all(map(sound.matches, grammar.sample(3, seed=0)))
        with pytest.raises(mw.GrammarError):
            compiled([broken])


@pytest.mark.parametrize("kind", ["or", "tags_with_separator"])
def test_where_tools_are_marked_no_other_schema_is_taken_for_one(kind):
    def compiled(*schemas):
        tags = [
            {
                "type": "tag",
                "begin": f"<{i}>",
                "content": {"type": "json_schema", "json_schema": s},
                "end": "",
            }
            for i, s in enumerate(schemas)
        ]
        fields = {"elements": tags} if kind == "or" else {"tags": tags, "separator": ";"}
        return mw.Grammar.from_structural_tag({"type": kind, **fields})

    pair = {"type": "object", "properties": {"a": {}, "b": {}}, "required": ["a", "b"]}
    good, bad = pair | {"x-tool": "go"}, BROKEN_SCHEMAS[0] | {"x-tool": "bad"}
    with pytest.warns(mw.GrammarWarning, match="passed over.*the tool 'bad'"):
        grammar = compiled(bad, good, pair)
    assert grammar.matches('<1>{"b": 1, "a": 1}')
    assert not grammar.matches('<2>{"b": 1, "a": 1}')
    for schemas in ((bad,), (BROKEN_SCHEMAS[0], good)):
        with pytest.raises(mw.GrammarError, match="/0/content"):
            compiled(*schemas)


def test_a_grammar_that_xgrammar_printed():
    schema = {"properties": {"id": {"type": "string", "pattern": "^[0-9]+$"}}, "required": ["id"]}
    printed = str(xgrammar.Grammar.from_json_schema({"type": "object", **schema}))
    grammar = mw.Grammar.from_structural_tag({"type": "grammar", "grammar": printed})
    assert grammar.matches('{"id": "12"}')
    assert not grammar.matches('{"id": "a"}')


def assert_each_accepts_what_the_other_writes(built, rng, shown=b"city"):
    closers = ["</parameter>", "</arg_value>", "</｜DSML｜parameter>", "</｜DSML｜ parameter>", '"', "{", "}"]
    words = {text for text in strings_in(built.model_dump()) if not text.replace("_", "").isalnum()}
    words = sorted(words | {*closers, "<|close|>argument<|sep|>", "city", "days", "hot", "x", "1"})
    tokens = [bytes([byte]) for byte in range(256)] + [word.encode() for word in words] + [None]
    end = len(tokens) - 1
    info = xgrammar.TokenizerInfo([token or b"" for token in tokens], stop_token_ids=[end])
    peer = xgrammar.GrammarCompiler(info, max_threads=1).compile_structural_tag(built)
    grammar = mw.Grammar.from_structural_tag(built, property_order="declared")
    vocab = mw.Vocabulary(tokens, eos_token_ids=[end])
    engines = [lambda: mw.Matcher(grammar, vocab).accept, lambda: xgrammar.GrammarMatcher(peer).accept_token]

    for writer, judge in (engines, engines[::-1]):
        calls = 0
        for _ in range(6):
            write, check, text = writer(), judge(), b""
            for _ in range(400):
                order = [end] * (len(text) > 100) + rng.sample(range(256, end), len(words))
                if text[-6:].isspace():  # Only we bound a gap, so do not linger in one.
                    order = [token for token in order if not (tokens[token] or b"").isspace()]
                token = next(
                    token
                    for token in [*order, end, *rng.sample(range(33, 127), 94), *range(256)]
                    if write(token)
                )
                text += tokens[token] or b""
                if not check(token):
                    # We refuse a value that holds markup, since a parser would end it there.
                    assert judge is engines[0], text
                    written = (tokens[token] or b"").decode()
                    if re.match("<(｜DSML｜ ?)?invoke", written):  # The parser reads a call with no section.
                        break
                    (style,) = [
                        XML_STYLES[name] for name in XML_STYLES.keys() & strings_in(built.model_dump())
                    ]
                    assert written != style.closer, text
                    assert re.search(style.markup, written), text
                    break
                if token == end:
                    break
            calls += shown in text
        assert calls
