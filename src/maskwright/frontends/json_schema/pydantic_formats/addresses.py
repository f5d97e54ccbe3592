"""URLs, email addresses and IP addresses, as pydantic and Python's `ipaddress` read them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from maskwright.frontends import regex
from maskwright.frontends.json_schema import formats
from maskwright.frontends.json_schema.formats import ATOM_CHARS, HEX, IPV4, IPV6, NATIONAL_LETTERS
from maskwright.ir.combine import chain, either, repeat
from maskwright.ir.nodes import Meet, Node
from maskwright.limits import Work

_NATIONAL_LABEL = formats.national_label("A-ZÀ-ÖØ-ÞА-Я")

# The WHATWG's URL Standard, which pydantic follows. These schemes need a host, and have stricter ones.
_SPECIAL_SCHEMES = ("http", "https", "ws", "wss", "ftp")
# A label that begins with `xn--` must be valid Punycode, and a last one that is a number makes an address.
_URL_LABEL = rf"(?![Xx][Nn]--)(?:[A-Za-z0-9_-]+|{_NATIONAL_LABEL})"
_NUMBER_LAST = rf"(?:.*\.)?(?:[0-9]+|0[Xx]{HEX}*)\.?"
_PORT = "(?::(?:[0-9]{1,4}|[0-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
_USER = r"(?:[^\x00-\x20/\\?#@,:][^\x00-\x20/\\?#,]*@|:[^\x00-\x20/\\?#@,]+@)?"
_STRICT_CHAR = rf"(?:[A-Za-z0-9!$&'()*+,./:;=?@_~\-\u00a0-\ud7ff]|%{HEX}{{2}})"


def url(settings: Mapping[str, str]) -> Node:
    """`schemes` lists those allowed. With `host` one is needed, and with `hosts` there may be several."""
    is_strict = "strict" in settings
    any_name = regex.constant(rf"{_URL_LABEL}(?:\.{_URL_LABEL})*\.?")
    domain = Meet([any_name], [regex.constant(_NUMBER_LAST)])
    text = f"{_STRICT_CHAR}*(?:#{_STRICT_CHAR}*)?" if is_strict else r"[^\x00-\x1f]*"

    def with_host(name: Node) -> Node:
        host = chain(either([name, regex.constant(rf"{IPV4}|\[{IPV6}\]")]), regex.constant(_PORT))
        hosts = chain(host, repeat(chain(regex.constant(","), host))) if "hosts" in settings else host
        return chain(
            regex.constant("://" if is_strict else f"://{_USER}"),
            hosts,
            regex.constant(f"(?:(?=[/?#]){text})?"),
        )

    file, other = chain(regex.constant("://"), domain, regex.constant(f"(?:/{text})?")), with_host(any_name)
    if "host" not in settings and "hosts" not in settings:
        file = either([file, regex.constant(f":///{text}")])
        other = either([other, regex.constant(f":(?:///|(?!//)){text}")])

    scheme = regex.constant(r"[A-Za-z][A-Za-z0-9+.\-]*")
    if "schemes" in settings:
        scheme = Meet([scheme, _any_case(*settings["schemes"].split(","))])
    return either(
        [
            chain(Meet([scheme, _any_case(*_SPECIAL_SCHEMES)]), with_host(domain)),
            chain(Meet([scheme, _any_case("file")]), file),
            chain(Meet([scheme], [_any_case(*_SPECIAL_SCHEMES, "file")]), other),
        ]
    )


def email(settings: Mapping[str, str]) -> Node:
    """What the `email-validator` package takes, alone or as `Name <address>`."""
    atom = f"[{ATOM_CHARS}{NATIONAL_LETTERS}]+"
    label = f"(?![^.]{{2}}--)(?:{formats.LABEL}|{_NATIONAL_LABEL})"
    domain = Meet(
        [regex.constant(rf"{label}(?:\.{label})+")],
        [regex.constant(r".*[0-9]|.*\.(?i:arpa|invalid|local|localhost|onion|test)")],
    )
    address = chain(regex.constant(rf"{atom}(?:\.{atom})*@"), domain)
    name = regex.constant(rf'(?:(?:[.{ATOM_CHARS}{NATIONAL_LETTERS}]+ )+|"[^"\x00-\x1f]+" )<')
    return either([address, chain(name, address, regex.constant(">"))])


def ip_address(settings: Mapping[str, str]) -> Node:
    return _of_version(settings, IPV4, f"{IPV6}(?:%[A-Za-z0-9_.-]+)?")


def ip_interface(settings: Mapping[str, str]) -> Node:
    masks = [_dotted(2**32 - 2 ** (32 - length)) for length in range(33)]
    return _of_version(
        settings, f"{IPV4}(?:/(?:{_lengths(0, 32)}|{'|'.join(masks)}))?", f"{IPV6}(?:/{_lengths(0, 128)})?"
    )


def ip_network(settings: Mapping[str, str]) -> Node:
    """An address with no bit set after its prefix."""
    version_4 = [f"{IPV4}(?:/32)?"]
    for length in range(32):
        whole, bits = divmod(length, 8)
        partial = "|".join(map(str, range(0, 256, 256 >> bits)))
        octets = [formats.OCTET] * whole + [f"(?:{partial})"] + ["0"] * (3 - whole)
        version_4.append(r"\.".join(octets) + f"/(?:{length}|{_dotted(2**32 - 2 ** (32 - length))})")
    version_6 = [f"{IPV6}(?:/128)?", f"::/{_lengths(0, 127)}"]
    for length in range(1, 128):
        whole, bits = divmod(length - 1, 16)
        head, last = f"(?:{HEX}{{1,4}}:){{{whole}}}", _group_ending_in_zeros(15 - bits)
        starts = [f"{head}{last}(?::0{{1,4}}){{{7 - whole}}}"]
        if whole < 7:
            starts.append(f"{head}{last}(?::0{{1,4}}){{0,{6 - whole}}}::")
        if whole:
            starts.append(f"(?:{HEX}{{1,4}}:){{1,{whole}}}:")
        version_6.append(f"(?:{'|'.join(starts)})/{length}")
    return _of_version(settings, "|".join(version_4), "|".join(version_6))


def _group_ending_in_zeros(bits: int) -> str:
    digits, rest = divmod(bits, 4)
    multiples = "".join(f"{value:x}{value:X}" for value in range(0, 16, 1 << rest))
    return f"(?:{HEX}{{0,{3 - digits}}}[{multiples}]0{{{digits}}}|0{{1,4}})"


def _lengths(low: int, high: int) -> str:
    return f"(?:{'|'.join(map(str, range(low, high + 1)))})"


def _dotted(address: int) -> str:
    return r"\.".join(map(str, address.to_bytes(4, "big")))


def _of_version(settings: Mapping[str, str], version_4: str, version_6: str) -> Node:
    patterns = {"4": version_4, "6": version_6}
    return either(
        regex.constant(text) for each, text in patterns.items() if settings.get("version", each) == each
    )


def _any_case(*words: str) -> Node:
    return regex.parse(f"(?ai){'|'.join(map(re.escape, words))}", Work())
