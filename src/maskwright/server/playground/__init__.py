"""The playground: a static page, and the answers that it needs beside those of the chat route."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from fastapi import Response
from pydantic import Field

from maskwright.cache.compilation import compilation_of
from maskwright.engine.grammar import Grammar
from maskwright.errors import GrammarError
from maskwright.explain import explain_text
from maskwright.explain.advice import unused_rules
from maskwright.request.fields import read_parameters
from maskwright.request.policy import decide
from maskwright.request.settings import ServingSettings
from maskwright.server import bodies
from maskwright.server.playground.places import span_of

Json = dict[str, Any]

# The guard watches every path with this ending, so no setting can guard the model and leave this route open.
ROUTE = "/playground/completions"
PAGES = {
    "/playground": ("index.html", "text/html"),
    "/playground/style.css": ("style.css", "text/css"),
    "/playground/page.js": ("page.js", "text/javascript"),
    "/playground/examples.js": ("examples.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_NEVER_IN_UTF8 = b"\xff"


class _Question(bodies.Strict):
    structured_outputs: dict[str, Any]
    output: str | None = Field(None, max_length=100_000)
    samples: int = Field(0, ge=0, le=20)


def page(path: str) -> Response:
    name, media_type = PAGES[path]
    return Response(files(__name__).joinpath(name).read_bytes(), 200, _HEADERS, media_type)


def answer(raw: bytes, settings: ServingSettings) -> tuple[Json, int]:
    """The reply's body and status, under the server's settings. It compiles, so it runs in a thread."""
    question = bodies.validate(_Question, bodies.parse_json(raw))
    source = None
    try:
        request = read_parameters(question.structured_outputs, {}, settings.host)
        source = request.constraint and request.constraint.source
        grammar = decide(request, settings).compile()
        assert grammar is not None  # A `structured_outputs` without a constraint has been refused.
        warnings = [{"message": _first_line(text)} for text in compilation_of(grammar).product.warnings]
        return {
            "warnings": warnings + [_problem(each, source) for each in unused_rules(grammar)],
            "match": None if question.output is None else _match(grammar, question.output),
            "samples": grammar.sample(question.samples) if question.samples else [],
        }, 200
    except GrammarError as error:
        return {"error": _problem(error, source)}, 400
    except TypeError as error:  # An option of the wrong type.
        return {"error": {"message": str(error)}}, 400


def _problem(error: GrammarError, source: object) -> Json:
    return {"message": _first_line(str(error)), "span": span_of(error, source)}


def _first_line(message: str) -> str:
    """The rest is an excerpt with a caret, and the page has the text itself."""
    return message.partition("\n")[0]


def _match(grammar: Grammar, text: str) -> Json:
    violation = explain_text(grammar, text)
    if violation is None:
        # What was expected in place of a byte that never fits is all that could follow.
        beyond = explain_text(grammar, text.encode() + _NEVER_IN_UTF8)
        return {"state": "matches", "valid_length": len(text), "expected": beyond.expected if beyond else ()}
    return {
        "state": "incomplete" if violation.reason == "incomplete" else "mismatch",
        "valid_length": len(violation.text_before),
        "expected": violation.expected,
        "message": violation.message,
        "rule": violation.rule_stack[-1].name if violation.rule_stack else None,
    }
