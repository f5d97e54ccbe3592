"""Arrays with `uniqueItems`.

The core keeps items apart only if their texts form a regular language. `regular_items` builds that language,
which for most schemas holds every item. Where it cannot, as for an item with a set of strings in it,
`identifiers` adds the arrays whose items differ in one field.
"""

from __future__ import annotations

from maskwright.frontends.json_schema.json_grammar.context import BuildContext
from maskwright.frontends.json_schema.json_grammar.identifiers import SplitItem, splits_of
from maskwright.frontends.json_schema.json_grammar.regular_items import RegularItems
from maskwright.frontends.json_schema.json_grammar.unenforceable import UnenforceableKeyword
from maskwright.frontends.json_schema.shapes import Array, Form, Object, String
from maskwright.frontends.json_schema.terms import Term
from maskwright.ir.combine import chain, either
from maskwright.ir.nodes import NOTHING, DistinctArray, Node, Punctuation, Quota

# Each identifying field makes the matcher parse the array once more. So several are tried only for items that
# hold sets, which cannot be compared whole.
_IDENTIFIERS_BESIDE_SETS = 4


def build_distinct(builder: BuildContext, shape: Array, level: int, marks: Punctuation, single: Node) -> Node:
    """Arrays of distinct items of one term. `single` is those that are too short to repeat an item."""
    form, below = builder.algebra.form(shape.rest), level + builder.layout.step
    regular = RegularItems(builder, below)
    first, *counted = kinds = [
        regular.of(builder.algebra.form(term)) for term in _kinds_of_item(builder, shape)
    ]
    options: list[Node] = []
    if any(kind.strings is not NOTHING or kind.others is not NOTHING for kind in kinds):
        quotas = [
            Quota(*kind, count.low, count.high) for kind, count in zip(counted, shape.counts, strict=True)
        ]
        plain = _is_plain(builder, form)
        options.append(
            DistinctArray(
                marks, first.strings, first.others, shape.low, shape.high, plain, first.compact, quotas
            )
        )
    if not regular.is_complete and not shape.counts:
        splits = splits_of(builder, form, below, _IDENTIFIERS_BESIDE_SETS if regular.lacks_sets else 1)
        # Where an identifier is a whole set, the core counts its elements and not the items.
        options += [
            _by_identifier(builder, shape, marks, split)
            for split in splits
            if split.is_single or shape.low < 2
        ]
        # An identifier tells apart only the items of one branch of a union.
        is_union = sum(isinstance(item, Object) for item in form) > 1
        if regular.lacks_sets and (is_union or not any(split.is_single for split in splits)):
            _warn_of_lost_lists(builder, shape)
    if not options and form and single is NOTHING:
        raise UnenforceableKeyword(
            shape.unique, "these items cannot be compared; give them a required scalar field"
        )
    if shape.low > 1:
        builder.doubtful.append(either(options))
    builder.may_be_empty |= shape.low > 0 or bool(shape.counts)
    builder.has_left_out |= not regular.is_complete
    return either(options if options and regular.is_complete and not shape.counts else [single, *options])


def _by_identifier(builder: BuildContext, shape: Array, marks: Punctuation, split: SplitItem) -> Node:
    """To the core, the identifiers are the items, and all that stands between two of them is a separator."""
    separator = either([chain(split.after, marks.separator, split.before), split.between])
    around = Punctuation(
        marks.empty, chain(marks.open, split.before), separator, chain(split.after, marks.close)
    )
    strings, others, compact = RegularItems(builder, 0).of(split.values)
    return DistinctArray(
        around, strings, others, shape.low, shape.high, _is_plain(builder, split.values), compact
    )


def _warn_of_lost_lists(builder: BuildContext, shape: Array) -> None:
    assert shape.unique is not None
    builder.algebra.reader.warn(
        "uniqueItems",
        f"at #{shape.unique.place.pointer()}: these items hold sets and no one field tells them apart, "
        "so some valid lists cannot be written; use one kind of item with an id, or drop `uniqueItems`",
    )


def _is_plain(builder: BuildContext, form: Form) -> bool:
    """Whether its strings write printable ASCII only as itself."""
    return all(builder.strings.is_plain(shape) for shape in form if isinstance(shape, String))


def _kinds_of_item(builder: BuildContext, shape: Array) -> list[Term]:
    """The items that no `contains` counts, and then those of each. An item that two count is left out."""
    terms = builder.algebra.terms
    builder.has_left_out |= len(shape.counts) > 1
    return [
        terms.all_of([shape.rest, *[n.term if n is own else terms.negate(n.term) for n in shape.counts]])
        for own in (None, *shape.counts)
    ]
