"""The XML styles of tool arguments, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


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
    not_in_keys: str = '"'
    trims_newlines: bool = False
    """The model's parser drops one newline at each end of a value."""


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
        not_in_keys=">",
        trims_newlines=True,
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
        not_in_keys="<",
    ),
    "kimi_k3_xml": XmlStyle(
        '<|open|>argument key="',
        ('" type="{type}"<|sep|>',),
        "<|close|>argument<|sep|>",
        r"<\|(?:open|close)\|>",
        _JSON_TYPES,
    ),
}
