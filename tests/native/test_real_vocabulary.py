"""On Llama 3's 128,256 tokens, the shortcuts that make a mask agree with trying each token in turn."""

from importlib import resources

import pytest

import maskwright as mw
from benchmarks.grammars import SQL, XML
from tests.reference.masks import allowed

SCHEMA = {
    "properties": {
        "name": {"type": "string", "minLength": 3, "maxLength": 20},
        "day": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "price": {"type": "number", "maximum": 500, "multipleOf": 0.01},
    },
    "required": ["name"],
}
DOCUMENT = (
    '{"name": "Zoë \\"雪\\" Lee", "day": "2024-02-29", "tags": ["red", "re"], "price": 12.5, "nam": null}'
)
OUTPUTS = {
    "json": (lambda: mw.Grammar.from_json_schema(SCHEMA), DOCUMENT),
    "regex": (lambda: mw.Grammar.from_regex(r"(?!Sorry)[\w ,]{10,40}\."), "Sorrel soup, or crème brûlée."),
    "xml": (lambda: mw.Grammar.from_gbnf(XML), '<a href="x">fish &amp; chips<!-- so --></a>'),
    "sql": (lambda: mw.Grammar.from_gbnf(SQL), "SELECT a, f(b) FROM t WHERE a < 3 AND b;"),
    "names before keywords": (
        lambda: mw.Grammar.from_gbnf(
            'root ::= [a-zA-Z_] [a-zA-Z0-9_]* (" "* ("AS" | "é" | "(" root ")") " "* root)?'
        ),
        "price AS totalAS x(sum) yé net",
    ),
    "python": (
        lambda: mw.Grammar.from_lark(
            (resources.files("lark") / "grammars/python.lark").read_text(), start="file_input"
        ),
        "if é:\n    f(a)\n",
    ),
    "reasoning": (
        lambda: mw.Grammar.from_choice(["yes", "no"]).after_reasoning(start_in_prompt=True, max_tokens=9),
        "Well, 2 < 3.</think>yes",
    ),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_llama_masks_are_what_validate_takes(name, llama_vocab):
    make_grammar, text = OUTPUTS[name]
    matcher = mw.Matcher(make_grammar(), llama_vocab)
    singles = [(token,) for token in range(llama_vocab.size)]
    for step, token in enumerate(llama_vocab.encode(text)):
        if step % 3 == 1:
            taken = {i for i, length in enumerate(map(matcher.validate, singles)) if length}
            wrong = allowed(matcher, llama_vocab) ^ taken
            assert not wrong, (step, [llama_vocab.tokens[i] for i in wrong][:9])
        assert matcher.accept(token)
    assert matcher.is_complete
