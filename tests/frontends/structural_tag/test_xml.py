import itertools
import json
import random
import re

import jsonschema
import pytest

import maskwright as mw

TEMPLATES = {
    "qwen_xml": "<parameter={key}>\n{value}\n</parameter>\n",
    "minimax_xml": '<parameter name="{key}">{value}</parameter>\n',
    "deepseek_xml": '<｜DSML｜parameter name="{key}" string="{is_string}">{value}</｜DSML｜parameter>\n',
    "deepseek_v4_1_xml": '<｜DSML｜ parameter name="{key}" string="{is_string}">'
    "{value}</｜DSML｜ parameter>\n",
    "glm_xml": "<arg_key>{key}</arg_key><arg_value>{value}</arg_value>",
    "kimi_k3_xml": '<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>',
}
TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "code": {"type": "string", "pattern": "^[a-z\\n]*$", "minLength": 2, "maxLength": 3},
        "unit": {"enum": ["c", "f"]},
        "count": {"type": "integer", "minimum": 1, "maximum": 9},
        "either": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "integer", "minimum": 10}]},
        "tree": {"$ref": "#/$defs/tree"},
    },
    "required": ["text", "count"],
    "additionalProperties": {"type": "boolean"},
    "$defs": {"tree": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/tree"}]}}},
}
GOOD = {
    "text": 'a <b> "é"\n',
    "code": "ab",
    "unit": "c",
    "count": 3,
    "either": 12,
    "tree": [["x"]],
    "x-y": True,
}


def compiled(schema, style="glm_xml", **fields):
    return mw.Grammar.from_structural_tag(
        {"type": "json_schema", "json_schema": schema, "style": style, **fields}
    )


def render(pairs, style="glm_xml"):
    return "".join(
        TEMPLATES[style].format(
            key=key,
            value=value if isinstance(value, str) else json.dumps(value),
            is_string=json.dumps(isinstance(value, str)),
            type=TYPES.get(type(value), "null"),
        )
        for key, value in (pairs.items() if isinstance(pairs, dict) else pairs)
    )


def read(text, style):
    """The arguments as a server's parser reads them: a value ends at the first closer."""
    pattern = re.escape(TEMPLATES[style].replace("\n", "")).replace(r"</arg_key>", r"</arg_key>\s*")
    pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.*?)", pattern)
    arguments = {}
    for found in re.finditer(pattern, text, re.DOTALL):
        key, value, marks = found["key"], found["value"], found.groupdict()
        if style == "qwen_xml":
            value = value.removeprefix("\n").removesuffix("\n")
        is_string = key in ("text", "code", "unit") or (
            key == "either" and not re.fullmatch(r"\s*-?[0-9]+\s*", value)
        )
        if "type" in marks or "is_string" in marks:
            is_string = marks.get("type") == "string" or marks.get("is_string") == "true"
        arguments[key] = value if is_string else int(value) if key == "either" else json.loads(value)
    return arguments


@pytest.mark.parametrize("style", TEMPLATES)
def test_enforces_the_schema(style):
    grammar = compiled(SCHEMA, style)
    closer = TEMPLATES[style].partition("{value}")[2].strip()
    assert grammar.matches(render(GOOD, style))
    assert grammar.matches(render(GOOD | {"either": "no", "text": ""}, style))
    assert grammar.matches(render({"text": "", "count": 1}, style))
    wrong = [("code", "a"), ("code", "abcd"), ("code", "A1"), ("unit", "k"), ("unit", " c"), ("count", 10)]
    wrong += [("either", 5), ("tree", [1]), ("x-y", 1), ("text", closer), ("tree", [closer])]
    for key, value in wrong:
        assert not grammar.matches(render(GOOD | {key: value}, style)), (key, value)
    assert not grammar.matches(render({"text": ""}, style))
    assert not grammar.matches(render([("text", ""), ("count", 1), ("count", True)], style))


@pytest.mark.parametrize("style", TEMPLATES)
def test_random_walks_are_valid_as_a_parser_reads_them(style):
    rng = random.Random(style)
    pieces = {piece for piece in re.split(r"\{\w+\}|\n", TEMPLATES[style]) if piece}
    words = sorted({*pieces, *SCHEMA["properties"], "true", "false", "string", "array", "12", *'\n5"[]c'})
    tokens = [bytes([byte]) for byte in range(256)] + [word.encode() for word in words] + [None]
    vocab = mw.Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])
    grammar = compiled(SCHEMA, style)
    seen, markup = set(), {256 + words.index(piece) for piece in pieces}
    for _ in range(20):
        matcher, text = mw.Matcher(grammar, vocab, max_tokens=120), b""
        while not matcher.is_finished:
            long = [token for token in range(256, len(tokens)) if matcher.validate([token])]
            token = rng.choice(long or [token for token in range(256) if matcher.validate([token])])
            if (marks := [each for each in long if each in markup]) and rng.random() < 0.6:
                token = rng.choice(marks)
            assert matcher.accept(token)
            text += tokens[token] or b""
        arguments = read(text.decode(), style)
        jsonschema.validate(arguments, SCHEMA)
        seen |= set(arguments)
    assert len(seen & set(SCHEMA["properties"])) >= 5


@pytest.mark.parametrize(
    ("style", "markup"),
    [
        (
            "qwen_xml",
            ["<parameter=unit>k", "< parameter =unit>k", "</ parameter\n>", "</function>", "<function=f>"],
        ),
        (
            "minimax_xml",
            ['<parameter name="unit">k', "< parameter  name =unit>k", "< /parameter>", "</invoke>"],
        ),
        ("deepseek_xml", ['<｜DSML｜parameter name="unit">k', "</｜DSML｜invoke>"]),
        ("glm_xml", ["</tool_call>"]),
        ("kimi_k3_xml", ["<|close|>call<|sep|>"]),
    ],
)
def test_a_value_holds_nothing_that_a_parser_takes_for_markup(style, markup):
    grammar = compiled(SCHEMA, style)
    assert grammar.matches(render(GOOD | {"text": "a < b </div> <parameters>"}, style))
    for text in markup:
        assert not grammar.matches(render(GOOD | {"text": f"a{text}b"}, style)), text
        assert not grammar.matches(render(GOOD | {"tree": [text]}, style)), text
        with pytest.raises(mw.GrammarError):
            compiled({"properties": {"a": {"const": text}}, "required": ["a"]}, style)


@pytest.mark.parametrize("style", ["qwen_xml", "glm_xml", "minimax_xml"])
def test_an_extra_key_may_hold_what_is_no_markup_in_the_style(style):
    assert compiled(SCHEMA, style).matches(render(GOOD | {"R&D": True}, style))


@pytest.mark.parametrize("key", ["\xa0count", "count\u2003", " count"])
def test_an_extra_key_cannot_be_stripped_to_a_declared_one(key):
    assert not compiled(SCHEMA).matches(render(GOOD | {key: True}))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "^x"}, ["x1"], ["1", "null", "[]"]),
        ({"enum": ["1", "a", 2]}, ["a", "2"], ["1"]),
        ({"type": ["string", "integer"], "minimum": 10}, ["10", "5 m"], ["5", "٥"]),
        ({"type": ["string", "array"]}, ["a", "1 m", "[1]"], ["1", "null", "true", "{}"]),
        (
            {"type": ["string", "integer"], "minimum": 10},
            ["2.14.1", "2.5", "1e3", "1__0", "0047", "+4722", "10.0.0.1"],
            ["007", "+5", "-11", "0_1", " 5"],
        ),
        ({"type": ["string", "number"], "minimum": 10}, ["2.14.1", "1e", ".", "20.5"], ["2.5", ".5", "1."]),
        (
            {"type": ["string", "array"], "items": {"type": "string"}},
            ["[A-Z]+_KEY", "[0-9]", "{src,lib}/*.c", "{{ name }}", "[1] Intro", "007", "True", '["a"]'],
            ["[1]", '[["a"]]', '{"a": [1, {"b": null}]}', ' [ "a" , 1 ]', "-1.5e3"],
        ),
        ({"type": ["string", "object"], "minLength": 3}, ["abc", "{}"], ['"a"']),
        ({"type": ["string", "integer", "null"]}, ["1.5", "null", "true", "{}"], []),
    ],
)
def test_bare_text_is_valid_whichever_type_a_parser_gives_it(schema, good, bad):
    grammar = compiled({"properties": {"a": schema}})
    assert [text for text in good + bad if grammar.matches(render({"a": text}))] == good


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"required": ["b"]},
        {"minProperties": 2},
        {"maxProperties": 1},
        {"maxProperties": 0},
        {"minProperties": 2, "maxProperties": 2, "required": ["c"]},
        {"dependentRequired": {"a": ["c"]}},
        {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"propertyNames": {"enum": ["a", "x"]}},
        {"patternProperties": {"^x": False}},
    ],
    ids=json.dumps,
)
def test_which_keys_are_present(rule):
    schema = {"type": "object", "properties": {key: {"type": "integer"} for key in "abc"}, **rule}
    grammar, validator = compiled(schema), jsonschema.Draft202012Validator(schema)
    for keys in itertools.chain(*(itertools.combinations("abcx", n) for n in range(5))):
        data = dict.fromkeys(keys, 1)
        assert grammar.matches(render(data)) == validator.is_valid(data), keys


def test_a_repeated_extra_key_does_not_count_twice():
    assert not compiled({"properties": {"a": {}}, "minProperties": 2}).matches(render([("x", 1), ("x", 1)]))


@pytest.mark.parametrize("size", [3, 12])
def test_any_order(size):
    names = "abcdefghijkl"[:size]
    schema = {"properties": {key: {} for key in names}, "required": ["a", "b"], "additionalProperties": False}
    backwards = render(dict.fromkeys(names[::-1], 1))
    assert not compiled(schema).matches(backwards)
    grammar = compiled(schema, any_order=True)
    assert grammar.matches(backwards)
    assert not grammar.matches(render({"c": 1, "a": 1}))
    assert not grammar.matches(render([("a", 1), ("b", 1), ("a", 1)]))
    assert not grammar.matches(render([("c", 1), ("a", 1), ("b", 1), ("c", 1)]))


def test_by_default_only_required_keys_keep_their_order():
    grammar = compiled({"properties": dict.fromkeys("abcd", True), "required": ["b", "c"]})
    orders = ["dbac", "bcda", "cb", "acbd"]
    assert [order for order in orders if grammar.matches(render(dict.fromkeys(order, 1)))] == orders[:2]


def test_any_arguments_and_the_older_format():
    grammar = mw.Grammar.from_structural_tag({"type": "qwen_xml_parameter", "json_schema": True})
    assert grammar.matches("")
    assert grammar.matches(render({"a": "x", "b": [1]}, "qwen_xml"))
    assert not grammar.matches("<parameter=a>x")


@pytest.mark.parametrize("schema", [{"type": "string"}, {"required": ["a<b"]}])
def test_what_xml_cannot_write_is_an_error(schema):
    with pytest.raises(mw.GrammarError, match="this style's arguments"):
        compiled(schema)


@pytest.mark.parametrize(
    ("keywords", "valid", "invalid"),
    [
        ({}, ['say "hi"\n', ""], ["a</v>b"]),
        ({"enum": ["on", "off"]}, ["on"], ['"on"', "of"]),
        ({"maxLength": 2, "pattern": "^[0-9]+$"}, ["12"], ["123", "a"]),
    ],
)
def test_a_string_schema_is_one_bare_value_as_sglang_asks_for_kimi_k3(keywords, valid, invalid):
    content = {"type": "json_schema", "style": "qwen_xml", "json_schema": {"type": "string", **keywords}}
    tag = {"type": "tag", "begin": "<v>", "content": content, "end": "</v>"}
    grammar = mw.Grammar.from_structural_tag({"type": "structural_tag", "format": tag})
    assert [text for text in valid + invalid if grammar.matches(f"<v>{text}</v>")] == valid
