"""The formats of the specification, as regular sets.

Each has an inner set, all of which is valid, and an outer set, which holds all that is valid. Output is drawn
from the inner set, and under a negation from outside the outer one.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from maskwright.frontends import regex
from maskwright.ir.nodes import ANY_CHAR, Meet, Node, Repeat
from maskwright.ir.table import flatten
from maskwright.limits import Work

_MOST_DIGITS = 32
"""In any number inside a format, where the caller caps the digits of numbers."""
_ANYTHING = r"[\s\S]*"
HEX = "[0-9A-Fa-f]"

# RFC 3339. The year 0 and leap seconds are valid, but most date libraries refuse them.
_MONTH_DAY = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
DATE = f"(?:{_YEAR}-{_MONTH_DAY}|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_ANY_DATE = f"(?:{DATE}|0000-(?:{_MONTH_DAY}|02-29))"
HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_FRACTION = r"(?:\.[0-9]+)?"
_OFFSET = rf"{_FRACTION}(?:[Zz]|[+-]{HOUR_MINUTE})"
_TIME = f"{HOUR_MINUTE}:[0-5][0-9]{_OFFSET}"
_ANY_TIME = f"{HOUR_MINUTE}:(?:[0-5][0-9]|60){_OFFSET}"
_CLOCK_SPAN = "T(?:[0-9]+H(?:[0-9]+M(?:[0-9]+S)?)?|[0-9]+M(?:[0-9]+S)?|[0-9]+S)"
_CALENDAR_SPAN = "(?:[0-9]+Y(?:[0-9]+M(?:[0-9]+D)?)?|[0-9]+M(?:[0-9]+D)?|[0-9]+D)"
_DURATION = f"P(?:{_CALENDAR_SPAN}(?:{_CLOCK_SPAN})?|{_CLOCK_SPAN}|[0-9]+W)"

# RFC 3986 and RFC 3987.
OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
IPV4 = rf"{OCTET}(?:\.{OCTET}){{3}}"
_GROUP = f"{HEX}{{1,4}}"
_PERCENT = f"%{HEX}{{2}}"
_BASIC_PLANE = "\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
_INTERNATIONAL = f"{_BASIC_PLANE}\U000e1000-\U000efffd" + "".join(
    f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14)
)
_PRIVATE = "\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def _ipv6() -> str:
    last_32_bits = f"(?:{_GROUP}:{_GROUP}|{IPV4})"
    tails = [f"(?:{_GROUP}:){{{count}}}{last_32_bits}" for count in range(5, -1, -1)] + [_GROUP, ""]
    heads = [""] + [f"(?:{_GROUP}(?::{_GROUP}){{0,{count}}})?" for count in range(7)]
    shortened = [f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True)]
    return f"(?:(?:{_GROUP}:){{6}}{last_32_bits}|{'|'.join(shortened)})"


IPV6 = _ipv6()


def _identifier(relative: bool, letters: str = "", in_query: str = "") -> str:
    def char(more: str) -> str:
        return rf"(?:[A-Za-z0-9._~!$&'()*+,;=\-{letters}{more}]|{_PERCENT})"

    future = rf"[Vv]{HEX}+\.[A-Za-z0-9._~!$&'()*+,;=:\-]+"
    host = rf"(?:\[(?:{IPV6}|{future})\]|{char('')}*)"
    path = f"(?:/{char(':@/')}*)?"
    rooted = f"//(?:{char(':')}*@)?{host}(?::[0-9]*)?{path}|/(?:{char(':@')}{char(':@/')}*)?"
    start = rf"[A-Za-z][A-Za-z0-9+.\-]*:(?:{rooted}|{char(':@')}{char(':@/')}*)?"
    if relative:
        start = f"(?:{start}|{rooted}|{char('@')}+{path})?"
    return rf"{start}(?:\?{char(':@/?' + in_query)}*)?(?:#{char(':@/?')}*)?"


# RFC 1123 and RFC 5321. A label with `--` as its third and fourth characters would have to be valid Punycode.
LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9\-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{LABEL}(?:\.{LABEL})*"
_RESERVED_LABEL = rf"(?:{_ANYTHING}\.)?[^.]{{2}}--{_ANYTHING}"
_WORD = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
ATOM_CHARS = r"A-Za-z0-9!#$%&'*+/=?^_`{|}~\-"
_QUOTED = r'"(?:[ !#-\[\]-~]|\\[ -~])*"'
# RFC 5892's rules depend on context. These letters, of the usual scripts, are valid anywhere.
_ALPHABETS = "ß-öø-ÿāăąćčďđēėęěğģīįıķĺļľłńņňőœŕřśşšţťūůűųźżžșț\u03ac-\u03ce\u0430-\u045f\u0491"
_IDEOGRAPHS = "\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fa5\uac00-\ud7a3"
NATIONAL_LETTERS = f"À-ÖØ-ÞĀ-ſ\u0391-\u03a1\u03a3-\u03a9\u0400-\u042f{_ALPHABETS}{_IDEOGRAPHS}"


def national_label(capitals: str = "") -> str:
    """A label of a domain in those scripts, short enough for its Punycode to fit in 63 bytes."""

    def label(letters: str, most: int) -> str:
        letter = f"[a-z0-9{capitals}{letters}]"
        return rf"{letter}(?:[a-z0-9{capitals}{letters}\-]{{0,{most - 2}}}{letter})?"

    return f"(?:{label(_ALPHABETS, 20)}|{label(_IDEOGRAPHS, 12)})"


def _email(letters: str, label: str) -> str:
    atom = f"[{ATOM_CHARS}{letters}]+"
    return rf"(?:{atom}(?:\.{atom})*|{_QUOTED})@(?:{label}(?:\.{label})*|\[{IPV4}\])"


_IDN_LABEL = f"(?:{LABEL}|{national_label()})"
_IDN_HOSTNAME = rf"{_HOSTNAME}|(?=.{{1,63}}$){_IDN_LABEL}(?:\.{_IDN_LABEL})*"
_ANY_EMAIL = rf"{_ANYTHING}@{_ANYTHING}"

# RFC 6570 and RFC 6901.
_VARIABLE_CHARS = "[A-Za-z0-9_]+"
_VARIABLE = rf"{_VARIABLE_CHARS}(?:\.{_VARIABLE_CHARS})*(?::[1-9][0-9]{{0,2}}|\*)?"
_TEMPLATE_TEXT = rf"[!#$&(-;=?-\[\]_a-z~{_INTERNATIONAL}{_PRIVATE}]|{_PERCENT}"
_TEMPLATE = rf"(?:{_TEMPLATE_TEXT}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"


def _regular_expression() -> str:
    """ECMA-262 patterns that Python reads too: groups nest twice, and ranges stay within a familiar class."""
    escape = r"\\[dDwWsSnrt\^$\\.*+?()\[\]{}|/]"
    in_class = rf"(?:[^\\\[\]\^\-]|{escape}|\\-|a-[b-z]|A-[B-Z]|[01]-[1-9])"
    spans = "|".join(["[0-9],[1-9][0-9]{1,2}", *(f"{low},[{low}-9]" for low in range(10))])
    count = rf"(?:[*+?]|\{{(?:[0-9]{{1,3}},?|{spans})\}})\??"
    atom = rf"[^\^$\\*+?()\[\]{{}}|]|{escape}|\[\^?{in_class}+-?\]"
    body = rf"(?:[\^$|]|(?:{atom})(?:{count})?)*"
    for _ in range(2):
        body = rf"(?:[\^$|]|(?:{atom}|\((?:\?:)?{body}\))(?:{count})?)*"
    return body


class _Format(NamedTuple):
    inner: str
    outer: str | None = None
    """`None` where the inner set is the whole format."""
    without: str | None = None
    max_length: int | None = None


_FORMATS = {
    "date": _Format(DATE, _ANY_DATE),
    "time": _Format(_TIME, _ANY_TIME),
    "date-time": _Format(f"{DATE}[Tt]{_TIME}", f"{_ANY_DATE}[Tt]{_ANY_TIME}"),
    "duration": _Format(_DURATION, "[+-]?[Pp][0-9.,YMWDTHSymwdths]+"),
    "email": _Format(_email("", _WORD), _ANY_EMAIL),
    "idn-email": _Format(_email(NATIONAL_LETTERS, f"(?:{_WORD}|{national_label()})"), _ANY_EMAIL),
    "hostname": _Format(_HOSTNAME, r"[A-Za-z0-9.\-]+", _RESERVED_LABEL, 253),
    "idn-hostname": _Format(_IDN_HOSTNAME, r"[^\x00-,/:-@\[-`{-\x7f]+", _RESERVED_LABEL, 253),
    "ipv4": _Format(IPV4),
    "ipv6": _Format(IPV6),
    "uri": _Format(_identifier(False)),
    "uri-reference": _Format(_identifier(True)),
    "iri": _Format(_identifier(False, _BASIC_PLANE), _identifier(False, _INTERNATIONAL, _PRIVATE)),
    "iri-reference": _Format(_identifier(True, _BASIC_PLANE), _identifier(True, _INTERNATIONAL, _PRIVATE)),
    "uri-template": _Format(_TEMPLATE, _ANYTHING),
    "uuid": _Format(f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
    "json-pointer": _Format(_POINTER),
    "relative-json-pointer": _Format(f"(?:0|[1-9]+0?)(?:#|{_POINTER})", f"[0-9]{_ANYTHING}"),
    "regex": _Format(_regular_expression(), _ANYTHING),
}


def format_nodes(name: str, *, cap_digits: bool = False) -> tuple[Node, Node] | None:
    """The inner and outer sets of a format, or `None` if there is no such format."""
    return _compile(name, cap_digits) if name in _FORMATS else None


@cache
def _compile(name: str, cap_digits: bool) -> tuple[Node, Node]:
    known = _FORMATS[name]
    if cap_digits and "[0-9]+" in known.inner:
        # Nanoseconds are the finest that clocks write. The outer set stays whole, or a negation would widen.
        capped = known.inner.replace(_FRACTION, r"(?:\.[0-9]{1,9})?").replace(
            "[0-9]+", f"[0-9]{{1,{_MOST_DIGITS}}}"
        )
        known = known._replace(inner=capped, outer=known.outer or known.inner)
    inner = _parse(known.inner)
    if known.without is not None:
        inner = Meet([inner, Repeat(ANY_CHAR, 0, known.max_length)], [_parse(known.without)])
    inner = flatten(inner)
    return inner, inner if known.outer is None else flatten(_parse(known.outer))


def _parse(pattern: str) -> Node:
    return regex.parse(pattern, Work(), dialect="ecma")
