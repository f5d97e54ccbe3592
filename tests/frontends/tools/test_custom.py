import json

import pytest

import maskwright as mw
from maskwright.frontends.tools.custom import enforced_parameters

NESTED = """
start: item ("\\n" item)*
item: WORD | "(" start ")" | "\\"" /[^"]*/ "\\""
WORD: /[a-z\\\\]+/
"""
CALL_WRITERS = {
    "hermes": lambda text: (
        f"<tool_call>{json.dumps({'name': 'run', 'arguments': {'input': text}})}</tool_call>"
    ),
    "qwen_xml": "<function=run>\n<parameter=input>\n{}\n</parameter>\n</function>".format,
    "gemma": '<|tool_call>call:run{{input:<|"|>{}<|"|>}}<tool_call|>'.format,
    "pythonic": "[run(input={!r})]".format,
}


def custom(syntax, definition):
    return {
        "type": "custom",
        "name": "run",
        "format": {"type": "grammar", "syntax": syntax, "definition": definition},
    }


@pytest.mark.parametrize("style", CALL_WRITERS)
@pytest.mark.parametrize(
    ("syntax", "definition", "good", "bad"),
    [
        ("regex", r'\d+\n"x"', ['12\n"x"'], ["12", '12\\n"x"']),
        ("lark", NESTED, ['a\n(b\\\n"c d")', "((a))"], ["(a", "a b", "a\n"]),
        ("lark", 'start: NAME "+" NAME\nNAME: /[a-z]+/\n%ignore " "', ["a + b", "a+b"], ["a b + c"]),
    ],
)
def test_the_grammar_is_enforced_on_the_text_as_read(style, syntax, definition, good, bad):
    grammar = mw.Grammar.from_tools([custom(syntax, definition)], style=style)
    assert [text for text in good + bad if grammar.matches(CALL_WRITERS[style](text))] == good


@pytest.mark.parametrize(("style", "markup"), [("hermes", "</tool_call>"), ("qwen_xml", "</parameter>")])
def test_the_text_cannot_end_the_call(style, markup):
    for tool in (custom("regex", '".*"'), custom("lark", NESTED)):
        grammar = mw.Grammar.from_tools([tool], style=style)
        assert grammar.matches(CALL_WRITERS[style]('"</b>"'))
        assert not grammar.matches(CALL_WRITERS[style](f'"{markup}"'))


def test_the_chat_form_and_a_named_choice():
    form = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "a+"}}
    tools = [{"type": "custom", "custom": {"name": "run", "format": form}}]
    grammar = mw.Grammar.from_tools(tools, tool_choice={"type": "custom", "custom": {"name": "run"}})
    assert grammar.matches(CALL_WRITERS["hermes"]("aa"))
    assert not grammar.matches(CALL_WRITERS["hermes"]("b"))


def test_a_bad_grammar_names_its_tool_unless_lenient():
    tools = [custom("lark", "start: missing")]
    with pytest.raises(mw.GrammarError, match=r"#/0/format.*'run'.*missing"):
        mw.Grammar.from_tools(tools)
    grammar = mw.Grammar.from_tools(tools, lenient=True)
    assert [(item.pointer, item.keyword) for item in grammar.unenforced] == [("/0/format", "definition")]
    assert grammar.matches(CALL_WRITERS["hermes"]("anything"))


@pytest.mark.parametrize(("model", "style"), [("exaone", "hermes"), ("qwen_3_coder", "qwen_xml")])
def test_the_grammar_travels_through_a_hosts_tag(model, style):
    xgrammar = pytest.importorskip("xgrammar")
    parameters = enforced_parameters(custom("lark", NESTED)["format"]) | {"x-tool": "run"}
    tools = [{"type": "function", "function": {"name": "run", "parameters": parameters}}]
    grammar = mw.Grammar.from_structural_tag(xgrammar.get_model_structural_tag(model, tools, reasoning=False))
    end = "\n</tool_call>" if style == "qwen_xml" else ""
    assert grammar.matches(CALL_WRITERS[style]('a\n("b")') + end)
    assert not grammar.matches(CALL_WRITERS[style]('a\n("b"') + end)


def test_in_a_plain_schema_the_grammar_is_enforced_or_refused():
    def compiled(syntax, definition):
        parameters = enforced_parameters(custom(syntax, definition)["format"])
        return mw.Grammar.from_json_schema({"type": "array", "items": parameters})

    grammar = compiled("regex", r"\d+")
    assert grammar.matches('[{"input": "1٣"}]')
    assert not grammar.matches('[{"input": "1a"}]')
    with pytest.raises(mw.GrammarError, match="Lark"):
        compiled("lark", NESTED)
