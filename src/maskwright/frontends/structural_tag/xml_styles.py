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
    type_names: Mapping[str, str] | None = None
    """By the kind of a shape. Without them, a parser tells a value's type by the schema and its looks."""
    not_in_keys: str = '"'
    opener_ends_value: bool = False
    """The model's parser also ends a value where the next argument begins."""
    trims_newlines: bool = False
    """The model's parser drops one newline at each end of a value."""

    @property
    def value_ends(self) -> tuple[str, ...]:
        return (self.closer, self.before_key.rstrip('"')) if self.opener_ends_value else (self.closer,)


_JSON_TYPES = {kind: kind for kind in ("string", "number", "null", "array", "object")}
_JSON_TYPES |= {"true": "boolean", "false": "boolean"}
_IS_STRING = {kind: "true" if kind == "string" else "false" for kind in _JSON_TYPES}


def _dsml(element: str) -> XmlStyle:
    return XmlStyle(
        f'<｜DSML｜{element} name="', ('" string="{type}">',), f"</｜DSML｜{element}>", _IS_STRING
    )


XML_STYLES = {
    "qwen_xml": XmlStyle(
        "<parameter=", (">",), "</parameter>", not_in_keys=">", opener_ends_value=True, trims_newlines=True
    ),
    "minimax_xml": XmlStyle('<parameter name="', ('">',), "</parameter>", opener_ends_value=True),
    "deepseek_xml": _dsml("parameter"),
    "deepseek_v4_1_xml": _dsml(" parameter"),
    "glm_xml": XmlStyle("<arg_key>", ("</arg_key>", "<arg_value>"), "</arg_value>", not_in_keys="<"),
    "kimi_k3_xml": XmlStyle(
        '<|open|>argument key="', ('" type="{type}"<|sep|>',), "<|close|>argument<|sep|>", _JSON_TYPES
    ),
}
