import json

import pytest

import maskwright as mw
from maskwright.frontends.tools import STYLES

CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 4}}, "required": ["city"]}


def tool(name, parameters=None):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def call(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


TOOLS = [tool("get", CITY), tool("get_time")]
GET, TIME = call("get", {"city": "Oslo"}), call("get_time", {})
TEXTS = {"text": "Hello <b>", "get": GET, "time": TIME, "both": f"{GET}\n{TIME}", "lead": f"Sure. {GET}"}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool("get_time")]}}


@pytest.mark.parametrize(
    ("options", "accepted"),
    [
        ({}, "text get time both lead"),
        ({"parallel": False}, "text get time lead"),
        ({"tool_choice": "required"}, "get time both"),
        ({"tool_choice": "required", "parallel": False}, "get time"),
        ({"tool_choice": "none"}, "text"),
        ({"tool_choice": {"type": "function", "function": {"name": "get"}}}, "get"),
        ({"tool_choice": {"type": "function", "name": "get"}}, "get"),
        ({"tool_choice": "get"}, "get"),
        ({"tool_choice": ALLOWED}, "time"),
    ],
)
def test_tool_choice(options, accepted):
    grammar = mw.Grammar.from_tools(TOOLS, **options)
    assert [name for name, text in TEXTS.items() if grammar.matches(text)] == accepted.split()
    for text in (call("get", {}), call("got", {}), call("get_time", {"a": 1}), GET[:-1], "<tool_call>"):
        assert not grammar.matches(text)


CALLS = {
    "hermes": '<tool_call>{"name": "get", "arguments": {"city": "Oslo"}}</tool_call>',
    "llama": '{"name": "get", "parameters": {"city": "Oslo"}}',
    "mistral": '[TOOL_CALLS]get[ARGS]{"city": "Oslo"}',
    "qwen_xml": "<tool_call>\n<function=get>\n<parameter=city>\nOslo\n</parameter>\n"
    "</function>\n</tool_call>",
    "glm_xml": "<tool_call>get<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>",
    "minimax_xml": '<minimax:tool_call>\n<invoke name="get">\n<parameter name="city">Oslo</parameter>\n'
    "</invoke>\n</minimax:tool_call>",
    "deepseek": '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get<｜tool▁sep｜>{"city": "Oslo"}'
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek_xml": '<｜DSML｜function_calls>\n<｜DSML｜invoke name="get">\n<｜DSML｜parameter name="city" '
    'string="true">Oslo</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    "deepseek_v4_1_xml": '<｜DSML｜ calls>\n<｜DSML｜ invoke name="get">\n<｜DSML｜ parameter name="city" '
    'string="true">Oslo</｜DSML｜ parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>',
}


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("style", STYLES)
def test_styles(style, choice):
    grammar = mw.Grammar.from_tools(TOOLS, style=style, tool_choice=choice)
    assert grammar.matches(CALLS[style])
    assert not grammar.matches(CALLS[style].replace("Oslo", "Paris"))
    assert not grammar.matches(CALLS[style].replace("get", "put"))


def test_other_shapes_of_a_tool():
    flat = {"name": "get", "parameters": {key: CITY[key] for key in ("properties", "required")}}
    for tools in ([flat], [flat | {"type": "function"}], json.dumps([flat])):
        grammar = mw.Grammar.from_tools(tools)
        assert grammar.matches(GET)
        assert not grammar.matches(call("get", 5))


def test_json_options_and_what_lenient_drops():
    tools = [tool("get", CITY), tool("odd", {"properties": {"x": {"pattern": "(a)\\1"}}})]
    grammar = mw.Grammar.from_tools(tools, extra_keys=False, lenient=True)
    assert grammar.matches(GET)
    assert not grammar.matches(call("get", {"city": "Oslo", "more": 1}))
    assert [item.pointer for item in grammar.unenforced] == ["/1/function/parameters/properties/x"]


@pytest.mark.parametrize(
    ("tools", "options", "words"),
    [
        (
            [*TOOLS, tool("bad", {"properties": {"x": {"$ref": "#/no"}}})],
            {},
            "#/2/function/parameters/.*'bad'",
        ),
        ([tool("never", {"required": ["x"], "properties": {"x": False}})], {}, "'never'"),
        ([tool("never", {"required": ["x"], "properties": {"x": False}})], {"style": "glm_xml"}, "'never'"),
        ([tool("word", {"type": "string"})], {}, "'word'.*object"),
        ([{"name": "other", "input_schema": CITY}], {}, "'other'.*`parameters`"),
        ([tool("a"), tool("a")], {}, "two tools are named 'a'"),
        ([tool('a", "b')], {}, "cannot be written"),
        ([{"type": "web_search"}], {}, "'web_search'"),
        ([{"type": "function", "function": {}}], {}, "`name`.*missing"),
        ([3], {}, "#/0.*object"),
        (TOOLS[0], {}, "list"),
        ([], {"tool_choice": "required"}, "no tool"),
        (TOOLS, {"tool_choice": "get_tim"}, "did you mean 'get_time'"),
        (TOOLS, {"style": "hermez"}, "did you mean 'hermes'"),
    ],
)
def test_errors(tools, options, words):
    with pytest.raises(mw.GrammarError, match=words):
        mw.Grammar.from_tools(tools, **options)


def test_special_tokens_of_a_real_tokenizer(mistral_files):
    vocab = mw.Vocabulary.from_pretrained(mistral_files / "tekken_240911.json")
    matcher = mw.Matcher(mw.Grammar.from_tools(TOOLS, style="mistral"), vocab)
    spelled = vocab.encode("Sure.[TOOL_CALLS]")
    assert matcher.validate(spelled) < len(spelled)
    tokens = [*vocab.encode("Sure."), vocab.special_tokens["[TOOL_CALLS]"], *vocab.encode("get_time")]
    assert matcher.validate(tokens) == len(tokens)
