"""The styles with their own notation for arrays and objects. Their parsers are in tests/frontends/tools."""

import pytest

import maskwright as mw

M3 = "]<]minimax[>["
TREE = {
    "type": "object",
    "properties": {"v": {"type": "integer"}, "kids": {"type": "array", "items": {"$ref": "#"}}},
}
WORDS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
NUMBERS = {"type": "array", "items": {"type": "number"}, "uniqueItems": True}


def one(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


def m3(text):
    return text.replace("<", M3 + "<")


@pytest.mark.parametrize(
    ("style", "schema", "good", "bad"),
    [
        ("gemma", TREE, ["{kids:[{v:1},{kids:[]}], v: 2}", "{}"], ["{kids:[{v:true}]}", "{v:1,v:1}"]),
        ("gemma", one(NUMBERS), ["{a:[1,2.5]}", "{a:[]}"], ["{a:[1,1]}", "{a:[1,1.0]}"]),
        (
            "gemma",
            one({"type": "object"}),
            ['{a:{x y:<|"|>}<|"|>,z:[null]}}'],
            ["{a:{x:1,x:2}}", '{a:{x:"y"}}'],
        ),
        (
            "gemma",
            one({"type": ["string", "integer"], "minimum": 9}),
            ["{a:10}", '{a:<|"|>x<|"|>}'],
            ['{a:<|"|>1<|"|>}'],
        ),
        ("pythonic", TREE, ["(v=1, kids=[{'v': 2}, {\"kids\": []}])"], ["(kids=[{v: 2}])", "(v=1, v=1)"]),
        (
            "pythonic",
            one({"maxLength": 2, "type": "string"}),
            [r"(a='\'\n')", '(a="🌵\\\\")'],
            ["(a='\n')", "(a='abc')"],
        ),
        ("pythonic", one({"pattern": "^a\\nb$", "type": "string"}), [r'(a="a\nb")'], [r'(a="a\\nb")']),
        ("pythonic", one({"type": "string"}), [r'(a="\d+ it\'s \u00e9")'], [r'(a="\ud83d")', r'(a="\x")']),
        ("lfm", {"required": ["from", "_id"]}, ["(from='a', _id=1)"], ["(from='<|tool_call_end|>', _id=1)"]),
        ("minimax_m3_xml", {"type": "object"}, [m3("<src/a b.c>1</src/a b.c>")], [m3("<invoke>1</invoke>")]),
        (
            "pythonic",
            one({"type": "string"}),
            ['(a="""if x:\n\tprint("it works")\n""")', "(a='''''')"],
            ['(a="\n")', '(a="""a"""b""")', '(a="""5" nail""")'],
        ),
        ("lfm", one({"type": "string"}), ["(a='x\ny')"], ["(a='''x''')"]),
        ("lfm", one({"type": "object"}), ["(a={'<b>': 1})"], ["(a={'<|tool_call_end|>': 1})"]),
        ("pythonic", one(WORDS), ["(a=['x', 'y'])"], ["(a=['x', \"x\"])"]),
        (
            "pythonic",
            one({"items": {"type": "object"}, "uniqueItems": True}),
            ['(a=[{"k": 1}, {}])'],
            ["(a=[{}, { }])"],
        ),
        ("minimax_m3_xml", TREE, [m3("<kids><item><v>1</v></item></kids><x>y</x>")], [m3("<v>1</kids>")]),
        (
            "minimax_m3_xml",
            one({"type": "object"}),
            [m3('<a>{"k": 1}</a>'), m3("<a>{}</a>")],
            [m3("<a><k>1</j></a>"), m3("<a></a>")],
        ),
        (
            "cohere_xml",
            {"type": "object", "properties": {'a"&': {"type": "null"}}, "required": ['a"&']},
            ['<cofl:value name="a&quot;&amp;" type="json">null</cofl:value>'],
            ['<cofl:value name="a"&" type="json">null</cofl:value>'],
        ),
    ],
)
def test_values_at_every_depth(style, schema, good, bad):
    grammar = mw.Grammar.from_structural_tag({"type": "json_schema", "json_schema": schema, "style": style})
    assert [text for text in good + bad if grammar.matches(text)] == good


def test_no_distinct_array_is_forced_to_end_after_one_item(byte_vocab):
    def compiled(style, **options):
        schema = one({"type": "array", "items": {"type": "object"}, "uniqueItems": True})
        tag = {"type": "json_schema", "json_schema": schema, "style": style}
        return mw.Grammar.from_structural_tag(tag, **options)

    assert compiled("pythonic").matches('(a=[{"k": 1}, {"k": 2}])')
    assert not mw.Matcher(compiled("pythonic"), byte_vocab).accept_bytes(b"(a=[{'k")
    with pytest.raises(mw.GrammarError, match="uniqueItems"):
        compiled("gemma")
    assert compiled("gemma", lenient=True).matches("{a:[{k:1},{k:2}]}")
