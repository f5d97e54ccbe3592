"""How each family of models writes its tool calls, as data. Its chat template and its parser are the truth.

The grammar and the embedded server's reader are both made from these. Each piece of a call is a `Phrase`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from maskwright.frontends.structural_tag import unmarked_calls
from maskwright.frontends.structural_tag.xml_styles import M3_PREFIX

Phrase: TypeAlias = str
"""Fixed text, in which what stands between « and » is part of a regular expression."""

_SPACE = r"«[ \t\n\r]{0,64}»"
_NUMBER = "«[0-9]{1,6}»"


def pattern_of(phrase: Phrase) -> str:
    parts = re.split("[«»]", phrase)
    return "".join(part if index % 2 else re.escape(part) for index, part in enumerate(parts))


def _maybe(phrase: Phrase) -> Phrase:
    return f"«(?:»{phrase}«)?»"


class CallLayout(NamedTuple):
    """A run of calls: `opening CALL separator CALL ... closing`."""

    before_name: Phrase
    after_name: Phrase
    after_arguments: Phrase
    opening: Phrase = ""
    separator: Phrase = _SPACE
    closing: Phrase = ""
    is_slip: bool = False
    """The template never writes it, but models do and the parser reads it. So it is checked, never forced."""
    unless_special: str | None = None
    """The parser does not read it if the vocabulary has this special token."""


class FramedText(NamedTuple):
    """Free text between two marks."""

    opening: Phrase
    closing: Phrase
    is_thought: bool = False


@dataclass(frozen=True)
class Style:
    layouts: tuple[CallLayout, ...]
    triggers: tuple[str, ...]
    """Each text at which a parser starts to read calls, or a message. Free text holds none."""
    arguments: str = "json"
    markup: tuple[str, ...] = ()
    """What would end a call, even inside a string. XML arguments bring their own."""
    unmarked: Unmarked | None = None
    text_after: bool = True
    """The parser still reads the calls if text follows them."""
    names: str = ".+"
    """A pattern for the names that the parser reads back."""
    preambles: tuple[FramedText, ...] = ()
    """Each may stand first, once."""
    answer: FramedText | None = None
    """Where a reply is made of messages, the one that stands in place of calls."""
    call_id: str = "{index:09}"
    """An id that the chat template takes for an earlier call."""


class Unmarked(NamedTuple):
    """Where nothing marks a call, a parser knows it by its looks."""

    first: str
    """The character that calls begin with. A reply that begins so is all calls or all text."""
    looks: str
    """A pattern for every whole text that some parser might find a call in, whatever the tools are."""
    trigger: str | None = None
    """With a listed tool's name for `{name}`, this starts a call anywhere."""


_PYTHON_NAME = r"[A-Za-z][A-Za-z0-9_]*"

_MISTRAL_ID = "«[A-Za-z0-9]{9}»"
_MISTRAL = CallLayout("[TOOL_CALLS]", "[ARGS]", "", separator="")
_MISTRAL_LIST = CallLayout(
    '{"name": "',
    '", "arguments": ',
    _maybe(f', "id": "{_MISTRAL_ID}"') + "}",
    opening="[TOOL_CALLS]« ?»[",
    separator=",« ?»",
    closing="]",
)


def _mistral(*layouts: CallLayout) -> Style:
    return Style(layouts, ("[TOOL_CALLS]",), markup=("[TOOL_CALLS]",), text_after=False, names="[^{]+")


def _deepseek(before_name: Phrase, after_name: Phrase, after_arguments: Phrase) -> Style:
    begin, end, separator = "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>", "<｜tool▁sep｜>"
    layout = CallLayout(
        begin + before_name,
        after_name,
        after_arguments + end,
        opening="<｜tool▁calls▁begin｜>",
        closing="<｜tool▁calls▁end｜>",
    )
    # vLLM's stream counts both marks of a call, so a stray one in the text would hide the next call.
    return Style(
        (layout,),
        (layout.opening, begin, end),
        markup=(layout.opening, layout.closing, begin, end, separator),
    )


def _dsml(section: str, invoke: str, arguments: str, *misspelt: str) -> Style:
    layout = CallLayout(
        f'<｜DSML｜{invoke} name="',
        '">\n',
        f"</｜DSML｜{invoke}>\n",
        opening=f"<｜DSML｜{section}>\n",
        closing=f"</｜DSML｜{section}>",
    )
    sections = [f"<｜DSML｜{name}>" for name in (section, *misspelt)]
    return Style((layout,), (*sections, f"<｜DSML｜{invoke}"), arguments)


_CHANNEL = "<|channel|>«(?:commentary|analysis)»"
_CONTENT_TYPE = _maybe(" " + _maybe("<|constrain|>") + "json") + "<|message|>"
_NEXT_MESSAGE = "<|end|><|start|>assistant"
_RESPONSE = FramedText(_maybe("<|open|>response<|sep|>"), "<|close|>response<|sep|>")
_END_OF_MESSAGE = _maybe("<|close|>message<|sep|>")
_HARMONY_MARKS = ("<|channel|>", "<|start|>", "<|end|>", "<|message|>", "<|call|>", "<|return|>")

STYLES = {
    "hermes": Style(
        (CallLayout('<tool_call>«\n?»{"name": "', '", "arguments": ', "}«\n?»</tool_call>"),),
        ("<tool_call>",),
        markup=("<tool_call>", "</tool_call>"),
    ),
    "llama": Style(
        (
            CallLayout(
                "{" + _SPACE + _maybe(f'"type":« ?»"function",{_SPACE}') + '"name"« ?»:« ?»"',
                f'",{_SPACE}"«(?:parameters|arguments)»"« ?»:« ?»',
                _SPACE + "}",
                opening=_maybe("<|python_tag|>"),
                separator=";" + _SPACE,
            ),
        ),
        ("<|python_tag|>",),
        unmarked=Unmarked("{", unmarked_calls.JSON_CALL),
        text_after=False,
    ),
    "mistral": _mistral(_MISTRAL, _MISTRAL_LIST._replace(unless_special="[ARGS]")),
    "mistral_list": _mistral(_MISTRAL_LIST),
    "mistral_call_id": _mistral(_MISTRAL._replace(after_name=_maybe("[CALL_ID]" + _MISTRAL_ID) + "[ARGS]")),
    "qwen_xml": Style(
        (
            CallLayout("<tool_call>\n<function=", ">\n", "</function>\n</tool_call>"),
            CallLayout("<function=", ">\n", "</function>" + _maybe("\n</tool_call>"), is_slip=True),
        ),
        ("<tool_call>", "<function="),
        "qwen_xml",
    ),
    "glm_xml": Style((CallLayout("<tool_call>", "", "</tool_call>"),), ("<tool_call>",), "glm_xml"),
    "minimax_xml": Style(
        (
            CallLayout(
                '<invoke name="',
                '">\n',
                "</invoke>\n",
                opening="<minimax:tool_call>\n",
                closing="</minimax:tool_call>",
            ),
        ),
        ("<minimax:tool_call>", "<invoke name="),
        "minimax_xml",
    ),
    "minimax_m3_xml": Style(
        (
            CallLayout(
                f'{M3_PREFIX}<invoke name="',
                '">',
                f"{M3_PREFIX}</invoke>\n",
                opening=f"{M3_PREFIX}<tool_call>\n",
                closing=f"{M3_PREFIX}</tool_call>",
            ),
        ),
        (M3_PREFIX,),
        "minimax_m3_xml",
        text_after=False,
    ),
    "deepseek": _deepseek("", "<｜tool▁sep｜>", ""),
    "deepseek_r1": _deepseek("function<｜tool▁sep｜>", "\n```json\n", "\n```"),
    "deepseek_xml": _dsml("function_calls", "invoke", "deepseek_xml"),
    "deepseek_v4_xml": _dsml("tool_calls", "invoke", "deepseek_xml", "toolcalls", "tool"),
    "deepseek_v4_1_xml": _dsml(" calls", " invoke", "deepseek_v4_1_xml", " tool_calls"),
    "harmony": Style(
        tuple(
            # `<|call|>` is an end token to most hosts, which then leave it out of the text.
            CallLayout(before, after, "", separator=_NEXT_MESSAGE, closing=_maybe("<|call|>"))
            for before, after in (
                (_CHANNEL + " to=functions.", _CONTENT_TYPE),
                (" to=functions.", _CHANNEL + _CONTENT_TYPE),
            )
        ),
        _HARMONY_MARKS,
        markup=_HARMONY_MARKS,
        text_after=False,
        names=r"\S+",
        preambles=(
            FramedText("<|channel|>analysis<|message|>", _NEXT_MESSAGE, is_thought=True),
            FramedText("<|channel|>commentary<|message|>", _NEXT_MESSAGE),
        ),
        answer=FramedText("<|channel|>final<|message|>", "«(?:»<|end|>«|»<|return|>«)?»"),
    ),
    "kimi": Style(
        (
            CallLayout(
                "<|tool_call_begin|>functions.",
                f":{_NUMBER}<|tool_call_argument_begin|>",
                "<|tool_call_end|>",
                opening="<|tool_calls_section_begin|>",
                closing="<|tool_calls_section_end|>",
            ),
        ),
        ("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),
        markup=("<|tool_call_end|>", "<|tool_calls_section_end|>"),
        names="[^:]+",
        call_id="functions.{name}:{index}",
    ),
    "kimi_k3_xml": Style(
        (
            CallLayout(
                '<|open|>call tool="',
                f'" index="{_NUMBER}"<|sep|>',
                "<|close|>call<|sep|>",
                opening="<|open|>tools<|sep|>",
                closing="<|close|>tools<|sep|>" + _END_OF_MESSAGE,
            ),
        ),
        ("<|open|>", "<|close|>"),
        "kimi_k3_xml",
        text_after=False,
        names="[^&]+",
        preambles=(_RESPONSE,),
        answer=FramedText(_RESPONSE.opening, _RESPONSE.closing + _END_OF_MESSAGE),
    ),
    "gemma": Style(
        (CallLayout("<|tool_call>call:", "", "<tool_call|>"),), ("<|tool_call>",), "gemma", names="[^{(]+"
    ),
    "cohere_xml": Style(
        (
            CallLayout(
                f'<cofl:tool_call id="{_NUMBER}" name="',
                '">',
                "</cofl:tool_call>",
                opening="<cofl:tool_calls>",
                closing="</cofl:tool_calls>",
            ),
        ),
        ("<cofl:tool_call",),
        "cohere_xml",
        text_after=False,
        names="[^&]+",
    ),
    "pythonic": Style(
        (CallLayout("", "", "", opening="[", separator=",« ?»", closing="]"),),
        ("<|python_start|>",),
        "pythonic",
        unmarked=Unmarked("[", unmarked_calls.PYTHON_CALL, "[{name}("),
        text_after=False,
        names=_PYTHON_NAME,
    ),
}
STYLES["lfm"] = replace(
    STYLES["pythonic"],
    layouts=(CallLayout("", "", "", "<|tool_call_start|>[", ",« ?»", "]<|tool_call_end|>"),),
    # After a stray end mark, vLLM's stream stops at the first call.
    triggers=("<|tool_call_start|>", "<|tool_call_end|>"),
    arguments="lfm",
    unmarked=None,
    names=rf"{_PYTHON_NAME}(?:\.{_PYTHON_NAME})*",
)
