"""Validates a JSON value that may be unfinished, to find the keyword that refused it.

The grammar has already decided that the text is refused, and where. This only names the cause, so a keyword
that it misjudges costs a vaguer message and never a wrong mask.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from typing import Any

from maskwright.explain.json_cause import keys, scalars
from maskwright.explain.json_cause.faults import Fault, Schema, first_of, last_of, shown
from maskwright.explain.json_cause.scalars import NUMBER
from maskwright.frontends.json_scanner import Value
from maskwright.frontends.json_schema.keywords import REFERENCES
from maskwright.frontends.json_schema.options import CompileOptions
from maskwright.frontends.json_schema.references import ROOT, Resolver, Target, Unresolved
from maskwright.limits import Work


class _Mode(Enum):
    LAST = "The schema surely applies, so only the newest values can be at fault."
    BRANCH = "The schema is one of several, and any value may have ruled it out."
    CONDITION = "Like BRANCH, but the order of keys has no part in it."


class Checker:
    def __init__(self, data: Any, options: CompileOptions, at: int, work: Work) -> None:
        self._options = options
        self._at = at
        self._work = work
        self._resolver = Resolver(data, options["documents"] or {}, work)
        self._strings = scalars.StringChecker(work)
        self._known: dict[tuple[int, Value, _Mode], Fault | None] = {}

    def fault_of(self, value: Value, pointer: str = "") -> Fault | None:
        """The fault of `value` under the subschema at `pointer`."""
        root = self._resolver.root
        target = self._resolver.resolve("#" + pointer.replace("%", "%25"), root) if pointer else None
        return self._check(target or Target(root.data, ROOT, root), value, _Mode.LAST)

    def _check(self, target: Target, value: Value, mode: _Mode) -> Fault | None:
        data, place, resource = target
        if data is False:
            return Fault(value, value.start, "the schema allows no value here", place)
        if not isinstance(data, dict) or not value.kind:
            return None
        key = (id(data), value, mode)
        if key not in self._known:
            self._known[key] = None  # A schema that refers to itself ends here.
            self._work.spend(10 + len(data) + len(value.items))
            schema = Schema(data, place, self._resolver.resource_of(data, place, resource))
            fault = first_of([*self._own(schema, value, mode), *self._applied(schema, value, mode)])
            self._known[key] = fault
        return self._known[key]

    def _holds(self, target: Target, value: Value) -> bool:
        fault = self._check(target, value, _Mode.CONDITION)
        return fault is None or fault.is_guess

    def _own(self, schema: Schema, value: Value, mode: _Mode) -> Iterator[Fault | None]:
        yield from scalars.type_faults(schema, value)
        self._work.spend(len(schema.get("enum", list, ())))
        yield from scalars.constant_faults(schema, value, self._at)
        if value.kind == "number":
            yield from scalars.number_faults(schema, value)
        elif value.kind == "string":
            yield from self._strings.faults(schema, value)
        elif value.kind == "array":
            yield from self._items(schema, value, mode)
            yield from self._counts(schema, value)
        elif value.kind == "object":
            yield from self._members(schema, value, mode)
            yield from keys.count_faults(schema, value)
            order = self._options["property_order"]
            # By default the order of keys rules out no branch, so it can explain only a refused key.
            is_in_key = bool(value.keys) and (value.keys[-1].end is None or value.keys[-1].end > self._at)
            may_be_at_fault = mode is _Mode.LAST or (
                mode is _Mode.BRANCH and (order == "declared" or is_in_key)
            )
            if may_be_at_fault and order != "any":
                yield from keys.order_faults(schema, value, self._at, order)

    def _applied(self, schema: Schema, value: Value, mode: _Mode) -> Iterator[Fault | None]:
        for keyword in REFERENCES:
            if (reference := schema.get(keyword, str)) is not None:
                try:
                    yield self._check(self._resolver.resolve(reference, schema.resource), value, mode)
                except Unresolved:
                    continue
        for index in range(len(schema.get("allOf", list, ()))):
            yield self._check(schema.child("allOf", index), value, mode)
        for keyword in ("anyOf", "oneOf"):
            yield self._branches(schema, keyword, value, mode)
        end, is_open = value.end or self._at, value.end is None
        if "not" in schema.keywords and self._holds(schema.child("not"), value):
            # zod writes `{"not": {}}` for "may be absent". That branch fails first, so another is blamed.
            offset = value.start - 1 if schema.child("not").data in ({}, True) else end
            yield schema.fault(
                "not", value, offset, f"{shown(value)} matches the schema under `not`", is_open
            )
        if "if" in schema.keywords:
            outcome = "then" if self._holds(schema.child("if"), value) else "else"
            if outcome in schema.keywords:
                fault = self._check(schema.child(outcome), value, _branching(mode))
                yield fault and replace(fault, is_guess=fault.is_guess or (is_open and outcome == "then"))
        for keyword in ("dependencies", "dependentSchemas"):
            for name in schema.get(keyword, dict, ()):
                if any(item.step == name for item in value.items) and value.kind == "object":
                    yield self._check(schema.child(keyword, name), value, _branching(mode))

    def _branches(self, schema: Schema, keyword: str, value: Value, mode: _Mode) -> Fault | None:
        branches = [schema.child(keyword, index) for index in range(len(schema.get(keyword, list, ())))]
        faults = [self._check(branch, value, _branching(mode)) for branch in branches]
        if faults and all(faults):
            return last_of(list(filter(None, faults)), schema, keyword)
        if keyword == "oneOf" and sum(self._holds(branch, value) for branch in branches) > 1:
            message = f"{shown(value)} matches more than one branch of `oneOf`"
            return schema.fault(keyword, value, value.end or self._at, message, value.end is None)
        return None

    def _items(self, schema: Schema, value: Value, mode: _Mode) -> Iterator[Fault | None]:
        leading, rest = (
            ("items", "additionalItems") if schema.get("items", list) else ("prefixItems", "items")
        )
        count = len(schema.get(leading, list, ()))
        for item in value.items[-2:] if mode is _Mode.LAST else value.items:
            if int(item.step) < count:
                yield self._check(schema.child(leading, int(item.step)), item, mode)
            elif schema.keywords.get(rest) is False:
                yield schema.fault(
                    rest, value, item.start, f"`{rest}` allows no item after the first {count}"
                )
            elif rest in schema.keywords:
                yield self._check(schema.child(rest), item, mode)
            elif item is value.items[-1]:
                yield self._unevaluated(schema, "unevaluatedItems", item, f"item {item.step}")

    def _counts(self, schema: Schema, value: Value) -> Iterator[Fault]:
        items = value.items
        most, least = schema.get("maxItems", NUMBER), schema.get("minItems", NUMBER)
        if most is not None and len(items) > most:
            yield schema.fault(
                "maxItems", value, items[int(most)].start, f"more items than `maxItems` {most}"
            )
        if least is not None and len(items) < least and value.end is not None:
            yield schema.fault(
                "minItems", value, value.end, f"fewer items ({len(items)}) than `minItems` {least}"
            )
        if schema.get("uniqueItems", bool):
            yield from self._repeats(schema, value)
        if "contains" in schema.keywords:
            found = [item for item in items if item.kind and self._holds(schema.child("contains"), item)]
            most, least = schema.get("maxContains", NUMBER), schema.get("minContains", NUMBER, 1)
            if most is not None and len(found) > most:
                message = f"more items match `contains` than `maxContains` {most}"
                yield schema.fault(
                    "maxContains", value, found[int(most)].start, message, found[-1].end is None
                )
            if len(found) < least:
                keyword = "minContains" if "minContains" in schema.keywords else "contains"
                message = f"{len(found)} of the items match `contains`, and {least} must"
                yield schema.fault(keyword, value, value.end or self._at, message, value.end is None)

    def _repeats(self, schema: Schema, value: Value) -> Iterator[Fault]:
        seen: dict[object, Value] = {}
        for item in value.items:
            earlier = seen.setdefault(scalars.identity(item), item)
            if earlier is not item:
                message = f"{shown(item)} repeats item {earlier.step}, against `uniqueItems`"
                yield schema.fault("uniqueItems", value, item.end or self._at, message, item.end is None)
            elif item.end is None and any(other.raw.startswith(item.raw) for other in value.items[:-1]):
                message = f"{shown(item)} here could only repeat an earlier item, against `uniqueItems`"
                yield schema.fault("uniqueItems", value, self._at, message, guess=True)

    def _members(self, schema: Schema, value: Value, mode: _Mode) -> Iterator[Fault | None]:
        declared = schema.get("properties", dict, {})
        for index in range(max(len(value.keys) - 2, 0) if mode is _Mode.LAST else 0, len(value.keys)):
            key = value.keys[index]
            item = value.items[index] if index < len(value.items) else Value("", key.start, value)
            steps: list[tuple[str, ...]] = [
                ("patternProperties", pattern)
                for pattern in schema.get("patternProperties", dict, ())
                if self._strings.fitting_length("pattern", pattern, key) is None
            ]
            if key.end is not None and key.text in declared:
                steps.append(("properties", key.text))
                if key.start < self._at < key.end and "\\" not in key.raw:
                    message = f"the key {shown(key)} cannot stand here: no value for it makes a valid object"
                    yield schema.fault("properties", value, key.end, message, guess=True)
            if not steps and (key.end is not None or not keys.candidates(declared, value)):
                yield self._undeclared(schema, key, item, mode)
            for step in steps if key.end is not None else ():
                if schema.child(*step).data is False:
                    yield schema.fault(step[0], value, key.start, f"`{step[0]}` forbids the key {shown(key)}")
                yield self._check(schema.child(*step), item, mode)
            if "propertyNames" in schema.keywords and (
                fault := self._check(schema.child("propertyNames"), key, mode)
            ):
                message = f"a key breaks `propertyNames`: {fault.message}"
                yield schema.fault("propertyNames", value, fault.offset, message, fault.is_guess)

    def _undeclared(self, schema: Schema, key: Value, item: Value, mode: _Mode) -> Fault | None:
        value = key.parent or key
        extra = schema.keywords.get("additionalProperties")
        subject = (
            f"the key {shown(key)} is not allowed" if key.text or key.end else "no further key is allowed"
        )
        if extra is False:
            message = f"{subject}, as `additionalProperties` is false{keys.suggestion(schema, key)}"
            return schema.fault("additionalProperties", value, keys.telling_offset(schema, key), message)
        if extra is not None:
            return self._check(schema.child("additionalProperties"), item, mode)
        if key is not value.keys[-1]:
            return None
        if (
            not self._options["extra_keys"]
            and "properties" in schema.keywords
            and (key.end or self._at + 1) > self._at
        ):
            return Fault(value, key.start, f"{subject}, as extra_keys=False", schema.place, is_guess=True)
        return self._unevaluated(schema, "unevaluatedProperties", item, f"the key {shown(key)}")

    def _unevaluated(self, schema: Schema, keyword: str, item: Value, subject: str) -> Fault | None:
        if keyword not in schema.keywords or self._holds(schema.child(keyword), item):
            return None
        message = f"no other keyword covers {subject}, and `{keyword}` refuses it"
        return schema.fault(keyword, item.parent or item, self._at, message, guess=True)


def _branching(mode: _Mode) -> _Mode:
    return _Mode.BRANCH if mode is _Mode.LAST else mode
