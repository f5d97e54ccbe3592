"""SGLang's own fields for a constraint. Only its adapter and the guard read them: vLLM ignores them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from maskwright.request.constraint import Constraint
from maskwright.request.fields.arguments import options_among, with_options
from maskwright.request.fields.vllm import structured_value

KEYS = {"json_schema": "json", "regex": "regex", "ebnf": "grammar", "structural_tag": "structural_tag"}
"""For each field, the key of `structured_outputs` that means the same."""


def as_structured_outputs(params: Mapping[str, Any]) -> dict[str, Any]:
    """The constraint among one request's sampling parameters. To SGLang, an empty one is none."""
    return {key: params[field] for field, key in KEYS.items() if params.get(field)}


def find_sglang_constraints(body: Mapping[str, Any]) -> list[Constraint]:
    """Those at the top of a body, and in the `sampling_params` of `/generate`, which may be a list."""
    given = body.get("sampling_params")
    nested = [("sampling_params.", each) for each in (given if isinstance(given, list) else [given])]
    found = []
    for prefix, params in [("", body), *nested]:
        if isinstance(params, dict) and not params.keys().isdisjoint(KEYS):
            fields = [field for field in KEYS if params.get(field)]
            own = [structured_value(KEYS[field], params[field], prefix + field) for field in fields]
            requested = options_among(params.get("custom_params"), "custom_params")
            found += with_options(own, {}, requested) if own else []
    return found
