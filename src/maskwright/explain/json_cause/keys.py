"""Checks which keys an object has, how many, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from maskwright.explain.json_cause.faults import Fault, Schema, listed, shown
from maskwright.explain.json_cause.scalars import NUMBER
from maskwright.frontends.json_scanner import Value
from maskwright.frontends.json_schema.json_grammar.order import agreed_order
from maskwright.frontends.json_schema.source import describe
from maskwright.frontends.markers import shared_length
from maskwright.frontends.source import nearest


def duplicate(value: Value) -> Fault | None:
    """The newest key of an object, if it is there already. No schema allows that."""
    key = value.keys[-1] if value.keys else None
    if key is None or key.end is None or all(other.text != key.text for other in value.keys[:-1]):
        return None
    return Fault(value, key.start, f"duplicate key {shown(key)}")


def candidates(declared: Iterable[str], value: Value) -> list[str]:
    """The declared names that the object's newest key is, or may become."""
    key = value.keys[-1]
    if key.end is not None:
        return [name for name in declared if name == key.text]
    names = [name for name in declared if name.startswith(key.text)]
    seen = {other.text for other in value.keys[:-1]}
    return [name for name in names if name not in seen] or (names if key.text else [])


def count_faults(schema: Schema, value: Value) -> Iterator[Fault]:
    most, least = schema.get("maxProperties", NUMBER), schema.get("minProperties", NUMBER)
    if most is not None and len(value.keys) > most:
        yield schema.fault(
            "maxProperties", value, value.keys[int(most)].start, f"more keys than `maxProperties` {most}"
        )
    present = {key.text for key in value.keys if key.end is not None}
    if value.end is None:
        names = candidates(schema.get("properties", dict, ()), value) if value.keys else []
        if names and value.keys[-1].end is None and present.issuperset(names):
            message = f"the key {shown(value.keys[-1])} could only be a duplicate of {describe(names[0])}"
            yield Fault(value, value.keys[-1].start, message, schema.place, is_guess=True)
        return
    if missing := _missing(schema.get("required", list, ()), present):
        yield schema.fault("required", value, value.end, f"the `required` {missing} missing")
    if least is not None and len(value.keys) < least:
        message = f"fewer keys ({len(value.keys)}) than `minProperties` {least}"
        yield schema.fault("minProperties", value, value.end, message)
    for keyword in ("dependentRequired", "dependencies"):
        for name, needed in schema.get(keyword, dict, {}).items():
            if name in present and isinstance(needed, list) and (missing := _missing(needed, present)):
                message = f"the {missing} missing, which `{keyword}` asks for beside {describe(name)}"
                yield schema.fault(keyword, value, value.end, message)


def _ordered_names(schema: Schema, required: list[str], property_order: str) -> tuple[list[str], str]:
    """The keys that keep an order, and the rule that says so."""
    declared = schema.get("properties", dict, {})
    if property_order == "declared":
        return list(declared), "keys follow their order in `properties`"
    ordering = schema.get("propertyOrdering", list, ())
    if names := [n for n in ordering if type(n) is str and n in declared]:
        return list(dict.fromkeys(names)), "keys follow their order in `propertyOrdering`"
    return list(agreed_order(declared, required)), "required keys follow their order in `properties`"


def order_faults(schema: Schema, value: Value, at: int, property_order: str) -> Iterator[Fault]:
    declared = schema.get("properties", dict, {})
    required = [name for name in schema.get("required", list, ()) if isinstance(name, str)]
    ordered, rule = _ordered_names(schema, required, property_order)
    order_advice = f'{rule}, unless property_order="any"'
    position: dict[str | None, int] = {name: index for index, name in enumerate(ordered)}
    waiting = {name: None for name in ordered if name in required}
    latest: str | None = None
    extra: Value | None = None
    for key in value.keys:
        names = [key.text] if key.end is not None else candidates(declared, value)
        if any(name in declared and name not in position for name in names):
            continue
        ahead = [name for name in names if name in position and position[name] > position.get(latest, -1)]
        name = next(iter(ahead or names), None)
        is_newest = key.end is None or key.end > at
        if not key.text and key.end is None:
            return
        skipped = next((other for other in waiting if other != name), None)
        offset = key.start + 1
        if name is None or name not in position:
            if skipped is not None and is_newest:
                message = f"the `required` key {describe(skipped)} is missing before {shown(key)}"
                advice = suggestion(schema, key) or "; undeclared keys come last"
                yield schema.fault(
                    "required", value, telling_offset(schema, key), message + advice, guess=True
                )
            extra = key
            continue
        if skipped is not None and position[skipped] < position[name]:
            message = (
                f"the `required` key {describe(skipped)} is missing before {describe(name)}; {order_advice}"
            )
            yield schema.fault("required", value, offset, message)
            return
        if latest is not None and position[name] < position[latest] and key.end is not None:
            message = f"the key {describe(name)} must come before {describe(latest)}; {order_advice}"
            yield schema.fault("properties", value, offset, message)
            return
        if is_newest and (extra is not None or (not ahead and name not in {k.text for k in value.keys[:-1]})):
            before = describe(latest) if extra is None else f"the undeclared {shown(extra)}"
            message = f"the key {describe(name)} must come before {before}; {order_advice}"
            yield schema.fault("properties", value, offset, message, guess=True)
        waiting.pop(name, None)
        latest = name


def telling_offset(schema: Schema, key: Value) -> int:
    """Where an undeclared key stops looking like a declared one."""
    declared = schema.get("properties", dict, ())
    return key.start + 1 + max((shared_length([name, key.text]) for name in declared), default=0)


def suggestion(schema: Schema, key: Value) -> str:
    near = nearest(key.text, schema.get("properties", dict, ()), 0.7) if key.end else None
    return f"; did you mean {describe(near)}?" if near else ""


def _missing(names: Iterable[object], present: set[str]) -> str:
    missing = [describe(name) for name in names if isinstance(name, str) and name not in present]
    return (
        ""
        if not missing
        else f"key {missing[0]} is"
        if len(missing) == 1
        else f"keys {listed(missing, 'and')} are"
    )
