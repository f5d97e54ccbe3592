"""Schemas as zod emits them."""

from tests.frontends.json_schema.support import DRAFT_2020, check_values


def test_zod_style():
    safe = {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991}
    email = (
        r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
    )
    properties = {
        "email": {"type": "string", "format": "email", "pattern": email},
        "counts": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": safe},
        "note": {"anyOf": [{"not": {}}, {"type": "string"}]},
        "children": {"type": "array", "items": {"$ref": "#"}},
    }
    schema = {
        "$schema": DRAFT_2020,
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }
    check_values(
        schema,
        [{"email": "a.b@example.com", "counts": {"x": 1}, "note": "n", "children": [{}]}],
        [{"email": "a@b"}, {"counts": {"x": 2**53}}, {"note": None}, {"children": [{"x": 1}]}],
    )
