import itertools
import json

import pytest

import maskwright as mw
from maskwright.frontends.tools import STYLES
from tests.frontends.tools.support import BROKEN_SCHEMAS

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
    "pythonic": "[get(city='Oslo')]",
    "harmony": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary "
    'to=functions.get <|constrain|>json<|message|>{"city": "Oslo"}',
    "cohere_xml": '<cofl:tool_calls><cofl:tool_call id="0" name="get"><cofl:value name="city" type="raw">Oslo'
    "</cofl:value></cofl:tool_call></cofl:tool_calls>",
}


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("style", CALLS)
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
            {"tool_choice": "bad"},
            "#/2/function/parameters/.*'bad'",
        ),
        ([tool("never", {"required": ["x"], "properties": {"x": False}})], {}, "'never'"),
        ([tool("never", {"required": ["x"], "properties": {"x": False}})], {"style": "glm_xml"}, "'never'"),
        ([tool("word", {"type": "string"})], {}, "'word'.*object"),
        ([{"name": "other", "input_schema": CITY}], {}, "'other'.*`parameters`"),
        ([tool("a"), tool("a")], {}, "two tools are named 'a'"),
        ([tool('a", "b')], {}, "cannot be written"),
        (TOOLS, {"tool_choice": {"type": "web_search"}}, "provider.*'web_search'"),
        ([tool("a") | {"type": "functoin"}], {}, "'functoin'"),
        (TOOLS, {"max_calls": 0}, "at least 1"),
        ([tool("a-b")], {"style": "pythonic"}, "'a-b' cannot be written"),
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
    as_text = vocab.encode("Sure.[TOOL_CALLS]")
    assert matcher.validate(as_text) < len(as_text)
    tokens = [*vocab.encode("Sure."), vocab.special_tokens["[TOOL_CALLS]"], *vocab.encode("get_time")]
    assert matcher.validate(tokens) == len(tokens)


def test_a_list_of_calls_is_only_for_tokenizers_whose_parser_reads_one():
    tokens = [bytes([byte]) for byte in range(256)] + [None] * 3
    grammar = mw.Grammar.from_tools(TOOLS, style="mistral")
    for special, is_read in (({"[TOOL_CALLS]": 257}, True), ({"[TOOL_CALLS]": 257, "[ARGS]": 258}, False)):
        matcher = mw.Matcher(grammar, mw.Vocabulary(tokens, eos_token_ids=[256], special_tokens=special))
        assert matcher.validate([257, *b"[{"]) == (3 if is_read else 1)


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize(
    ("style", "opening", "one", "separator", "closing"),
    [
        ("hermes", "", TIME, "\n", ""),
        ("pythonic", "[", "get_time()", ", ", "]"),
        (
            "minimax_xml",
            "<minimax:tool_call>\n",
            '<invoke name="get_time">\n</invoke>\n',
            "",
            "</minimax:tool_call>",
        ),
    ],
)
def test_a_cap_on_calls(style, opening, one, separator, closing, choice):
    grammar = mw.Grammar.from_tools(TOOLS, style=style, tool_choice=choice, max_calls=3)
    runs = [opening + separator.join([one] * count) + closing for count in range(1, 6)]
    assert list(map(grammar.matches, runs)) == [True, True, True, False, False]
    assert not grammar.matches(runs[1] * 2)


def test_arguments_come_in_any_order_unless_one_is_asked_for():
    schema = {"properties": dict.fromkeys("abc", True), "required": ["a", "c"]}

    def orders(grammar):
        every = map("".join, itertools.permutations("abc"))
        return " ".join(order for order in every if grammar.matches(call("f", dict.fromkeys(order, 1))))

    def tag(begin, marks):
        content = {"type": "json_schema", "json_schema": schema | marks, "any_order": False}
        return {"type": "tag", "begin": begin, "content": content, "end": "}\n</tool_call>"}

    tools, begin = [tool("f", schema)], '<tool_call>\n{"name": "f", "arguments": '
    legacy = {
        "structures": [{"begin": begin, "schema": schema, "end": "}\n</tool_call>"}],
        "triggers": ["<tool"],
    }
    for make, source in (
        (mw.Grammar.from_tools, tools),
        (mw.Grammar.from_structural_tag, tag(begin, {"x-tool": "f"})),
        (mw.Grammar.from_structural_tag, legacy),
    ):
        assert orders(make(source)) == "abc acb bac bca cab cba"
        assert orders(make(source, property_order="required")) == "abc acb bac"
        assert orders(make(source, property_order="declared")) == "abc"
    assert orders(mw.Grammar.from_tools([tool("f", schema | {"propertyOrdering": list("cba")})])) == "cba"
    assert not mw.Grammar.from_structural_tag(tag("<answer>", {})).matches(
        '<answer>{"c": 1, "a": 1}}\n</tool_call>'
    )


def test_text_that_is_no_call_stays_free():
    llama, pythonic = (mw.Grammar.from_tools(TOOLS, style=style) for style in ("llama", "pythonic"))
    assert llama.matches('{"answer": 42}')
    assert llama.matches('Use {"id": 1, "name": "Ada"} there.')
    assert llama.matches('{"name":"get","parameters":{"city":"Oslo"}}')
    assert not llama.matches(r'{"id": 1, "n\u0061me": "get", "parameters": {}}')
    assert llama.matches('Try {"name": "app"} or {"name": "get"}, and set "arguments": later.')
    assert llama.matches('See {"get": {"parameters": [{"name": "id", "in": "path"}]}}')
    assert not llama.matches('See {"name": "put", "about": {"a": "}"}, "parameters": {}}')
    assert not llama.matches('See {} and {"name": "get", "parameters": {}}')
    assert not llama.matches('{"name": "app"}')
    assert pythonic.matches("Use [input() for _ in range(3)] or [Node(value=i) for i in y].")
    assert not pythonic.matches("Use [Point(x=1), get(city=1)].")
    assert not mw.Grammar.from_tools(TOOLS, style="pythonic", tool_choice="none").matches("So [get_time()]")
    assert pythonic.matches("[1] See [the docs](here), or [f(x) for x in y].")
    assert not pythonic.matches("[ get (city=1)]")
    qwen = mw.Grammar.from_tools(TOOLS, style="qwen_xml")
    assert qwen.matches("So: <function=get_time>\n</function>\n</tool_call>")
    assert not qwen.matches("So: <function=get>\n</function>")


@pytest.mark.parametrize("style", STYLES)
def test_no_style_lets_its_triggers_pass_as_text(style):
    answer = STYLES[style].answer
    before, after = ("<|channel|>final<|message|>", "") if style == "harmony" else ("", "")
    after = "<|close|>response<|sep|>" if answer and not before else after
    grammar = mw.Grammar.from_tools(TOOLS, style=style)
    assert grammar.matches(f"{before}Hello <b>.{after}")
    for trigger in STYLES[style].triggers:
        assert not grammar.matches(f"{before}Hello {trigger}?{after}")


def test_a_string_cannot_end_the_call_early():
    grammar = mw.Grammar.from_tools([tool("say", {"properties": {"text": {"type": "string"}}})])
    assert grammar.matches(call("say", {"text": "</tool>"}))
    assert not grammar.matches(call("say", {"text": "</tool_call>"}))


def test_one_odd_tool_does_not_refuse_the_list():
    inner = [{"type": "function", "name": "get", "parameters": CITY}, {"type": "custom", "name": "say"}]
    tools = [
        {"type": "web_search"},
        tool("get_time", []),
        {"type": "namespace", "name": "maps", "tools": inner},
    ]
    with pytest.warns(mw.GrammarWarning, match="'web_search' are passed over"):
        grammar = mw.Grammar.from_tools(tools)
    assert grammar.matches(TIME + call("maps__get", {"city": "Oslo"}) + call("maps__say", {"input": "Hi"}))
    for wrong in (GET, call("maps__get", {}), call("maps__say", {}), call("web_search", {})):
        assert not grammar.matches(wrong)
    named = mw.Grammar.from_tools(
        tools[1:], tool_choice={"type": "function", "name": "get", "namespace": "maps"}
    )
    assert named.matches(call("maps__get", {"city": "Oslo"}))
    assert not named.matches(TIME)


def test_a_tool_that_the_style_cannot_write_is_passed_over():
    with pytest.warns(mw.GrammarWarning, match="passed over.*'send'"):
        grammar = mw.Grammar.from_tools([*TOOLS, tool("send", {"required": ["from"]})], style="pythonic")
    assert grammar.matches("[get_time()]")
    assert not grammar.matches("[send(from=1)]")


BROKEN_TOOLS = [
    *(tool("bad", schema) for schema in BROKEN_SCHEMAS),
    tool("bad", {"type": "string"}),
    tool("bad", "none"),
    {"name": "bad", "input_schema": CITY},
    {"type": "custom", "name": "bad", "format": {"type": "grammar", "syntax": "lark", "definition": "a: b"}},
    {"type": "custom", "name": "bad", "format": {"type": "grammar", "syntax": "peg", "definition": "a"}},
]


@pytest.mark.parametrize("style", ["hermes", "glm_xml", "pythonic"])
@pytest.mark.parametrize("broken", BROKEN_TOOLS)
def test_a_broken_tool_is_passed_over_unless_no_other_may_be_called(broken, style):
    for choice in ("auto", "required"):
        with pytest.warns(mw.GrammarWarning, match="passed over.*#/0"):
            grammar = mw.Grammar.from_tools([broken, *TOOLS], style=style, tool_choice=choice)
        assert grammar.matches(CALLS[style])
        assert not grammar.matches(CALLS[style].replace("get", "bad"))
    only = {"type": "allowed_tools", "mode": "auto", "tools": [tool("bad")]}
    for tools, choice in (([broken], "auto"), ([broken, *TOOLS], "bad"), ([broken, *TOOLS], only)):
        with pytest.raises(mw.GrammarError, match="#/0"):
            mw.Grammar.from_tools(tools, style=style, tool_choice=choice)


@pytest.mark.parametrize("entry", [3, {"type": "function", "function": {}}, tool('a", "b')])
def test_a_malformed_entry_is_passed_over(entry):
    inner = {"type": "namespace", "name": "maps", "tools": [entry, tool("get", CITY)]}
    with pytest.warns(mw.GrammarWarning, match="passed over.*#/0/tools/0"):
        assert mw.Grammar.from_tools([inner]).matches(call("maps__get", {"city": "Oslo"}))


def test_a_limit_refuses_the_whole_list():
    with pytest.raises(mw.LimitError, match="'long'"):
        mw.Grammar.from_tools([*TOOLS, tool("long", {"properties": {"x": {"minLength": 10**12}}})])


def test_an_optional_key_that_the_style_cannot_write_is_warned_of():
    with pytest.warns(mw.GrammarWarning, match="'mail'.*optional key \"from\""):
        mw.Grammar.from_tools([tool("mail", {"properties": {"from": {}, "to": {}}})], style="pythonic")


@pytest.mark.parametrize("schema", [{"type": "number"}, {"type": "number", "minimum": 0}, {}])
def test_no_number_overflows_the_float_that_a_parser_reads_it_into(schema):
    grammar = mw.Grammar.from_tools([tool("f", {"properties": {"x": schema}})], marks_in_strings=True)
    numbers = ["1e100", "1.5e307", "15e30", "1e-300", "2e308", "112e512", "99e307"]
    assert [n for n in numbers if grammar.matches(call("f", {"x": 0}).replace("0", n))] == numbers[:4]
