"""pydantic's other types that are strings of a fixed form."""

from __future__ import annotations

from collections.abc import Mapping

from maskwright.frontends import regex
from maskwright.frontends.json_schema.formats import HEX
from maskwright.ir.nodes import Node

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"


def uuid(settings: Mapping[str, str]) -> Node:
    version = variant = HEX
    if "version" in settings:
        version, variant = str(int(settings["version"]) % 10), "[89abAB]"
    groups = (
        f"{HEX}{{8}}",
        f"{HEX}{{4}}",
        f"{version}{HEX}{{3}}",
        f"{variant}{HEX}{{3}}",
        f"{HEX}{{12}}",
    )
    usual = "-".join(groups)
    return regex.constant(rf"{usual}|{''.join(groups)}|\{{{usual}\}}|urn:uuid:{usual}")


def base64(settings: Mapping[str, str]) -> Node:
    letter = "[A-Za-z0-9_-]" if "url" in settings else "[A-Za-z0-9+/]"
    return regex.constant(f"(?:{letter}{{4}})*(?:{letter}{{2}}==|{letter}{{3}}=)?")


def byte_size(settings: Mapping[str, str]) -> Node:
    return regex.constant(r"(?ai)(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?: ?(?:[kmgtpe]i?)?b(?:it)?)?")


def fraction(settings: Mapping[str, str]) -> Node:
    return regex.constant(f"[+-]?(?:[0-9]+/[1-9][0-9]*|{_NUMBER})")


def complex_number(settings: Mapping[str, str]) -> Node:
    number = f"[+-]?(?:{_NUMBER}|(?:{_NUMBER}[+-])?(?:{_NUMBER})?[jJ])"
    return regex.constant(rf"{number}|\({number}\)")
