"""Structural tags: free text with tool calls in it, in the format that vLLM and xgrammar use."""

from __future__ import annotations

from typing import Any

from maskwright.frontends.observer import Observer
from maskwright.frontends.structural_tag.arguments import ArgumentCompiler, passed_over
from maskwright.frontends.structural_tag.fields import Fields
from maskwright.frontends.structural_tag.formats import FormatBuilder
from maskwright.frontends.structural_tag.host_tags import holds_marked_tool
from maskwright.ir.nodes import Node
from maskwright.limits import Work

__all__ = ["Observer", "parse"]


def parse(tag: Any, work: Work, *, observer: Observer | None = None, **json_options: Any) -> Node:
    """The grammar of a structural tag, or of one format, given as plain JSON data."""
    top, observer = Fields(tag, ""), observer or Observer()
    formats = FormatBuilder(ArgumentCompiler(work, json_options, observer), holds_marked_tool(top.data))
    if "structures" in top.data:
        node = formats.legacy(top)
    elif top.data.get("type", "structural_tag") != "structural_tag":
        node = formats.build(top)
    else:
        top.only("format")
        node = formats.build(top.child("format"))
    observer.warnings += passed_over(list(formats.passed_over))
    return node
