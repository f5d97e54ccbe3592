"""Which keys of an object must be written in a fixed order.

An order is useful, since it puts a reason before its answer. But it must never cost the model a key or a
branch of a union that it meant to write, and most of this module is about that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from maskwright.frontends.json_schema.json_grammar import keys
from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.shapes import Atom, Number, Object, String, UnionOrder
from maskwright.frontends.json_schema.terms import FALSE, Term


def ordered_names(shape: Object, property_order: str) -> dict[str, None]:
    """The keys that keep their order among themselves. The others may stand anywhere."""
    if property_order != "required":
        return dict.fromkeys(declared_order(shape)) if property_order == "declared" else {}
    if shape.union_order is not None:
        return shape.union_order.ordered
    if len(shape.fixed_orders) == 1 and shape.fixed_orders[0]:
        return dict.fromkeys(shape.fixed_orders[0])
    # Optional keys have no place, or one would be lost as soon as the model began a later one. Serialisers
    # often sort `properties`, and then only `required` has the author's order, so both must be possible.
    return agreed_order(declared_order(shape), shape.required) if shape.required else {}


def agreed_order(first: Iterable[str], second: Iterable[str]) -> dict[str, None]:
    """Names that both lists have in the same order, preferring those that come early in `first`."""
    ranks = dict(zip(second, count(), strict=False))
    agreed: dict[str, None] = {}
    last = -1
    for name in first:
        if name in ranks and ranks[name] > last:
            agreed[name], last = None, ranks[name]
    return agreed


def declared_order(shape: Object) -> tuple[str, ...]:
    """The names in `properties`. Several `properties` lists declare no single order."""
    orders = shape.orders if len(shape.orders) < 2 else list(filter(None, shape.orders))
    return orders[0] if len(orders) == 1 else ()


def takes_extras_anywhere(shape: Object) -> bool:
    """Whether an undeclared key may come before an ordered one.

    Putting them last leads a model through the required keys. That is not done if the schema itself describes
    undeclared keys, or if most keys are optional, so that the model has to choose anyway.
    """
    if shape.union_order is not None and not shape.union_order.is_tagged:
        return True
    return bool(shape.rules) or 2 * len(shape.required) < len(shape.properties)


def as_rivals(builder: BuildContext, shapes: Sequence[Object]) -> list[Object]:
    """The objects of one union, each with an order under which no key picks a branch by its position.

    If one branch took a key at a place where another refused it, a model that wrote the key there would be
    held to the first branch, whatever it meant.
    """
    builder.work.spend(sum(4 + len(shape.properties) // 2 for shape in shapes))
    orders = [ordered_names(shape, "required") for shape in shapes]
    open_shapes = [shape for shape in shapes if keys.is_open(builder, shape)]
    disputed = _disputed_names(shapes, bool(open_shapes))
    is_tagged = _start_with_a_tag(builder, shapes, orders) and not any(
        map(takes_extras_anywhere, open_shapes)
    )
    if is_tagged:
        # The tag settles the branch, so only keys that can come before it need care.
        early = {
            name
            for shape, order in zip(shapes, orders, strict=True)
            for name, value in shape.properties.items()
            if name not in order and value is not FALSE
        }
        orders = [{name: None for name in order if name not in early} for order in orders]
        disputed &= early
    else:
        shared = {name: None for name in orders[0] if name not in disputed}
        for order in orders[1:]:
            shared = agreed_order(shared, order)
        orders = [shared] * len(shapes)
    return [
        replace(shape, union_order=UnionOrder(order, disputed, is_tagged))
        for shape, order in zip(shapes, orders, strict=True)
    ]


def _disputed_names(shapes: Sequence[Object], has_open_shape: bool) -> set[str]:
    """The keys that several branches may take, with different values."""
    values: dict[str, Term] = {}
    disputed = set()
    for shape in shapes:
        for name, value in shape.properties.items():
            if value is not FALSE and values.setdefault(name, value) is not value:
                disputed.add(name)
    if has_open_shape:
        uses = Counter(name for shape in shapes for name in shape.properties)
        disputed.update(name for name, times in uses.items() if times < len(shapes))
    return disputed


def _start_with_a_tag(
    builder: BuildContext, shapes: Sequence[Object], orders: Sequence[Iterable[str]]
) -> bool:
    """Whether all have the same first key, and each of its values belongs to one branch."""
    tag = next(iter(orders[0]), None)
    values: list[object] = []
    for shape, order in zip(shapes, orders, strict=True):
        if tag is None or tag not in shape.required or next(iter(order), None) != tag:
            return False
        for value in builder.algebra.form(shape.properties[tag]):
            if isinstance(value, Atom):
                values.append(value)
            elif isinstance(value, (String, Number)) and value.values is not None:
                values += value.values
            else:
                return False
    return len(set(values)) == len(values)
