"""The styles of tool arguments other than JSON, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from maskwright.frontends.structural_tag.entries import KeySyntax

_ENTITIES = (("&", "&amp;"), ('"', "&quot;"))


def _extra_key(characters: str) -> str:
    """Parsers strip a key, so whitespace of any kind at its ends would pass it off as a declared one."""
    word = rf"[^\x00-\x20\s{characters}]+"
    return f"{word}(?: +{word})*"


def _keys_without(characters: str) -> KeySyntax:
    return KeySyntax(rf"(?!\s)[^{characters}]+(?<!\s)", _extra_key(f"<>{characters}"))


_KEY_WITHOUT_ENTITIES = _extra_key('<>"&')


@dataclass(frozen=True)
class XmlStyle:
    """An argument is `before_key KEY after_key VALUE closer`. A string is bare, other values are JSON."""

    before_key: str
    after_key: tuple[str, ...]
    """Whitespace may stand between these. `{type}` is the value's entry in `type_names`."""
    closer: str
    markup: str
    """A pattern for all that ends a value, or the whole call, in the model's parser. No value holds it."""
    type_names: Mapping[str, str] | None = None
    """By the kind of a shape. Without them, a parser tells a value's type by the schema and its looks."""
    keys: KeySyntax = field(default_factory=lambda: _keys_without('"'))
    trims_newlines: bool = False
    """The model's parser drops one newline at each end of a value."""
    python_booleans: bool = False
    """The template writes `True` and `False`, and the parser reads them."""


_JSON_TYPES = {kind: kind for kind in ("string", "number", "null", "array", "object")}
_JSON_TYPES |= {"true": "boolean", "false": "boolean"}
_IS_STRING = {kind: "true" if kind == "string" else "false" for kind in _JSON_TYPES}


def _dsml(element: str) -> XmlStyle:
    opener, closer = f'<｜DSML｜{element} name="', f"</｜DSML｜{element}>"
    return XmlStyle(opener, ('" string="{type}">',), closer, r"</｜DSML｜|<｜DSML｜\s*parameter", _IS_STRING)


XML_STYLES = {
    "qwen_xml": XmlStyle(
        "<parameter=",
        (">",),
        "</parameter>",
        r"<\s*(?:/\s*parameter\s*>|parameter\s*=)|</function>|<function=",
        keys=_keys_without(">"),
        trims_newlines=True,
        python_booleans=True,
    ),
    "minimax_xml": XmlStyle(
        '<parameter name="',
        ('">',),
        "</parameter>",
        r"<\s*(?:/\s*parameter\s*>|parameter\s+name\s*=)|</invoke>",
    ),
    "deepseek_xml": _dsml("parameter"),
    "deepseek_v4_1_xml": _dsml(" parameter"),
    "glm_xml": XmlStyle(
        "<arg_key>",
        ("</arg_key>", "<arg_value>"),
        "</arg_value>",
        "</arg_value>|</tool_call>",
        keys=_keys_without("<"),
    ),
    "kimi_k3_xml": XmlStyle(
        '<|open|>argument key="',
        ('" type="{type}"<|sep|>',),
        "<|close|>argument<|sep|>",
        r"<\|(?:open|close|sep)\|>",
        _JSON_TYPES | {"integer": "integer"},
        KeySyntax("(?s).+", _KEY_WITHOUT_ENTITIES, _ENTITIES),
    ),
}


@dataclass(frozen=True)
class Elements:
    """An entry is `before_key KEY after_key VALUE closer`, and an item is `before_item VALUE item_closer`."""

    before_key: str
    after_key: str
    closer: str
    """`{key}` is the entry's key."""
    before_item: str
    item_closer: str


@dataclass(frozen=True)
class NestedStyle:
    """A style with its own notation for objects and arrays, at every depth: `elements`, or else brackets."""

    keys: KeySyntax
    markup: str | None
    elements: Elements | None = None
    type_marks: Mapping[str, str] = field(default_factory=dict)
    """What stands before a `string`, an `array`, an `object`, and any other value, which is `json`."""
    quotes: tuple[str, ...] = ("",)
    """Any one of these stands at both ends of a string."""
    is_python: bool = False
    """Strings have escapes, keys in a value have quotes, and the arguments are `(key=value)`."""
    multiline_quotes: tuple[str, ...] = ()
    """In Python, the quotes between which the parser also takes a line feed or a tab without an escape."""
    guesses_types: bool = False
    """The parser goes by the schema and by a value's looks, even for a string in quotes."""
    reads_json: bool = True
    """The parser also reads an array or an object that is written as JSON."""


M3_PREFIX = "]<]minimax[>["
_M3_NO_MARKUP = "(?!/|invoke$|invoke name=|tool_call$)"
_M3_EXTRA_KEY = _M3_NO_MARKUP + _extra_key("<>")
_COHERE_CLOSER = "</cofl:value>"
_PYTHON_KEYWORDS = (
    "False|None|True|and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|"
    "from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield"
)
_PYTHON_KEY = rf"(?!(?:{_PYTHON_KEYWORDS})$)[A-Za-z][A-Za-z0-9_]*"
_LFM_KEY = "[A-Za-z_][A-Za-z0-9_]*"
"""Its parser also reads keywords such as `from`."""

NESTED_STYLES = {
    "gemma": NestedStyle(
        _keys_without(r":,{}\[\]<"),
        r'<\|"\|>|<\|(?:tool_call|channel)>|<(?:tool_call|channel)\|>',
        quotes=('<|"|>',),
        guesses_types=True,
        reads_json=False,
    ),
    "pythonic": NestedStyle(
        KeySyntax(_PYTHON_KEY, _PYTHON_KEY),
        None,
        quotes=('"', "'"),
        is_python=True,
        multiline_quotes=('"""', "'''"),
    ),
    "lfm": NestedStyle(
        KeySyntax(_LFM_KEY, _LFM_KEY),
        r"<\|tool_call_(?:start|end)\|>",
        quotes=('"', "'"),
        is_python=True,
        multiline_quotes=('"', "'"),
    ),
    "cohere_xml": NestedStyle(
        KeySyntax("(?s).+", _KEY_WITHOUT_ENTITIES, (*_ENTITIES, ("<", "&lt;"), (">", "&gt;"))),
        r"</cofl:value>|</?cofl:tool_calls>|<\|[A-Z_]+\|>",
        Elements('<cofl:value name="', '" type="', _COHERE_CLOSER, '<cofl:value type="', _COHERE_CLOSER),
        {"string": 'raw">', "array": 'list">', "object": 'dict">', "json": 'json">'},
    ),
    "minimax_m3_xml": NestedStyle(
        KeySyntax(rf"{_M3_NO_MARKUP}(?=.*\S)[^>]+", _M3_EXTRA_KEY),
        r"\]<\]minimax\[>\[",
        Elements(f"{M3_PREFIX}<", ">", f"{M3_PREFIX}</{{key}}>", f"{M3_PREFIX}<item>", f"{M3_PREFIX}</item>"),
        guesses_types=True,
    ),
}
