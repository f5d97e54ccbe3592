"""The model families, tools to call in each, and random walks through a grammar's masks."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import maskwright as mw
from maskwright.frontends import markers
from maskwright.frontends.structural_tag.xml_styles import NESTED_STYLES, XML_STYLES
from maskwright.frontends.tools import STYLES

NOTE = {
    "type": "object",
    "properties": {
        "body": {"type": "string"},
        "code": {"type": "string", "minLength": 1, "maxLength": 3},
        "count": {"type": "integer", "minimum": 1, "maximum": 90},
        "either": {"type": ["string", "integer"], "minimum": 10},
        "on": {"type": "boolean"},
        "place": {
            "type": "object",
            "properties": {"lat": {"type": "number"}, "name": {"type": "string"}},
            "required": ["lat"],
            "additionalProperties": False,
        },
        "sizes": {"type": "array", "items": {"type": "integer"}, "maxItems": 3},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "title": {"type": "string"},
        "unit": {"type": "string", "enum": ["c", "f"]},
    },
    "required": ["count", "title"],
    "additionalProperties": False,
}
OPEN = {"type": "object", "properties": {"count": {"type": "integer"}, "place": {"type": "object"}}}
SCHEMAS = {
    "note": NOTE,
    "note_time": {"type": "object", "properties": {}, "additionalProperties": False},
    "jot": OPEN | {"additionalProperties": True},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": schema}}
    for name, schema in SCHEMAS.items()
]
ARGUMENTS = {
    "title": "Café <b>, {now}",
    "on": True,
    "tags": ["x", "y z"],
    "count": 12,
    "place": {"name": "Oslo", "lat": 59.9},
    "body": "Two words.",
    "sizes": [1, 20],
    "unit": "c",
    "code": "ab",
    "either": 15,
}
"""More than eight, in no order that the schema has."""

BROKEN_SCHEMAS = [
    {"type": "object", "properties": {"x": {"type": "integer", "enum": ["one"]}}, "required": ["x"]},
    {"type": "object", "properties": {"x": {"$ref": "#/components/schemas/Person"}}},
    {"type": "object", "properties": {"x": {"type": "string", "pattern": "(a)\\1"}}},
]
"""One that nothing satisfies, one that refers to nothing, and one that cannot be enforced."""


def chat_templates():
    """The real chat templates that come with llama.cpp, by name."""
    if not (folder := os.environ.get("CHAT_TEMPLATES")):
        pytest.skip("CHAT_TEMPLATES does not name a folder of templates; .ci/chat-templates fetches one")
    found = {path.stem: path.read_text() for path in Path(folder).glob("*.jinja")}
    assert found
    return found


def markup_of(name):
    """The fixed texts of a style. Those of the other styles tempt a walk too."""
    style = STYLES[name]
    phrases = [part for layout in style.layouts for part in layout[:6]]
    phrases += [part for message in (*style.preambles, style.answer or ()) for part in message[:2]]
    if xml := XML_STYLES.get(style.arguments):
        phrases += [xml.before_key, *xml.after_key, xml.closer]
    elif nested := NESTED_STYLES.get(style.arguments):
        phrases += [*nested.quotes, *(vars(nested.elements).values() if nested.elements else ())]
    texts = {text for phrase in (*phrases, *style.triggers) for text in re.split("«[^»]*»", phrase)}
    return sorted({piece for text in texts for piece in (text, *markers.pieces(text)) if piece})


def special_tokens_of(name):
    """The marks that a model of the style may have special tokens for."""
    single = [text for text in markup_of(name) if text.count("<") + text.count("[") == 1 and " " not in text]
    return [text for text in single if text[0] + text[-1] in ("<>", "[]")]


class Walker:
    """Writes random replies. Its tokens are bytes and the style's markup, so it tries markup everywhere."""

    def __init__(self, style, *, has_special_tokens):
        special = special_tokens_of(style) if has_special_tokens else []
        words = [*markup_of(style), *NOTE["properties"], *SCHEMAS, "true", "null", "True", "12", "é", "\\n"]
        plain = [bytes([byte]) for byte in range(256)] + [word.encode() for word in words]
        self._tokens = plain + [name.encode() for name in special]
        self._vocab = mw.Vocabulary(
            plain + [None] * (len(special) + 1),
            eos_token_ids=[len(self._tokens)],
            special_tokens={name: len(plain) + index for index, name in enumerate(special)},
        )
        self._weights = np.array([0.02] * 256 + [1.0] * (len(words) + len(special)) + [0.5])
        self._weights[[*b"ab1-.:=<>[]{}(),'\" \n\\"]] = 0.4
        self._weights[[*b" \n\t\r"]] = 0.05

    def walk(self, grammar, rng, tokens=260):
        matcher = mw.Matcher(grammar, self._vocab, max_tokens=tokens)
        bitmask, text = mw.allocate_bitmask(1, self._vocab.size), b""
        while True:
            matcher.fill_bitmask(bitmask, 0)
            allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little")[: self._vocab.size]
            totals = np.cumsum(allowed * self._weights)
            token = int(np.searchsorted(totals, rng.random() * totals[-1], side="right"))
            assert matcher.accept(token)
            if matcher.is_finished:
                return text.decode()
            text += self._tokens[token]


def assert_valid(calls, text):
    """Each call is a name and the JSON text of its arguments."""
    import jsonschema

    for name, arguments in calls:
        assert name in SCHEMAS, text
        assert jsonschema.Draft202012Validator(SCHEMAS[name]).is_valid(json.loads(arguments)), (
            arguments,
            text,
        )
