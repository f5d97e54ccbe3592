"""The fields in which SGLang takes a constraint, for its adapter and for the guard.

They are apart from `constraints`, because to the other servers they mean nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from maskwright.serving.constraints import Constraint, find_constraints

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
        if not isinstance(params, dict) or params.keys().isdisjoint(KEYS):
            continue
        for field, key in KEYS.items():
            if params.get(field):
                request = {
                    "structured_outputs": {key: params[field]},
                    "custom_params": params.get("custom_params"),
                }
                found.append(dataclasses.replace(find_constraints(request)[-1], field=prefix + field))
    return found
