"""No marker starts Llama's calls or Python-style calls, so parsers find them by their syntax.

Each pattern here matches every whole reply in which some supported parser might find a call.
"""

from __future__ import annotations

_MOST_DEPTH = 4


def _json_key(name: str) -> str:
    """A pattern for the key and its colon, with any of its letters escaped."""
    return '"' + "".join(rf"(?:{letter}|\\u00(?i:{ord(letter):x}))" for letter in name) + r'"\s*:'


def _members(depth: int) -> str:
    """Any run of a JSON object's members. Past `depth` levels it loses count, and takes any text."""
    inner = _members(depth - 1) if depth else ".*"
    return rf"""(?:[^{{}}"]|"(?:[^"\\]|\\.)*"|\{{{inner}\}})*"""


_NAME = _json_key("name")
_ARGUMENTS = f"(?:{_json_key('parameters')}|{_json_key('arguments')})"
_MEMBERS = _members(_MOST_DEPTH)
_JSON_CALLS = (
    # In a stream, vLLM and SGLang take any `name` for a tool's once a reply has begun with a brace.
    rf"\s*\{{.*{_NAME}",
    # Older vLLMs read the first object in a reply, wherever it stands.
    rf"[^{{]*\{{{_MEMBERS}(?:{_NAME}{_MEMBERS}{_ARGUMENTS}|{_ARGUMENTS}{_MEMBERS}{_NAME})",
    # The embedded server reads a call anywhere, if it begins as the template writes one.
    r""".*"name" ?: ?"[^"]*",\s*"(?:parameters|arguments)" ?:\s*\{""",
)
JSON_CALL = f"(?s)(?:{'|'.join(_JSON_CALLS)}).*"

_PYTHON_CALLS = (
    # vLLM reads a list only at the start of a reply, and takes any function in it for a tool.
    r"\s*\[[^\]]*[(#]",
    # SGLang reads a list anywhere, and keeps the calls of listed tools. This is one that does not come first.
    r".*\[[A-Za-z][A-Za-z0-9_]*\((?:[A-Za-z0-9_]+=[^\]]*)?\),\s*[A-Za-z][A-Za-z0-9_]*\(",
)
PYTHON_CALL = f"(?s)(?:{'|'.join(_PYTHON_CALLS)}).*"
