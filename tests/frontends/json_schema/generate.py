"""Random schemas and values over a tiny universe, so that they often meet."""

from tests.frontends.json_schema.support import DRAFT_4, DRAFT_7, DRAFT_2020

NAMES = ["a", "b", "c", "ab"]
STRINGS = ["", "a", "b", "ab", "ba", "abc", "é", "1.2.3.4", "2024-02-29"]
NUMBERS = [-3, -1, 0, 1, 2, 3, 6, 10, 0.5, 1.5, -2.25]
PATTERNS = ["^a", "b", "^[ab]*(?![\\s\\S])", "^..", "c|^b"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def value(rng, depth=2):
    kind = rng.randrange(7 if depth else 3)
    if kind < 3:
        return rng.choice([[None, True, False], NUMBERS, STRINGS][kind])
    if kind < 5:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {name: value(rng, depth - 1) for name in rng.sample([*NAMES, "z"], rng.randrange(4))}


class Schemas:
    """With `exact`, it leaves out what the manual lists as narrowed."""

    def __init__(self, rng, exact):
        self.rng = rng
        self.exact = exact
        self.draft = rng.choice([DRAFT_2020, DRAFT_2020, DRAFT_7, DRAFT_4])

    def document(self):
        definitions = {"shared": self.schema(1, negated=True, may_refer=False)}
        return {"$schema": self.draft, "definitions": definitions, **self.schema(3, False, False)}

    def schema(self, depth, negated, may_refer=True):
        rng, schema = self.rng, {}
        families = [self.typed, self.numeric, self.textual, self.listed]
        if depth:
            families += [self.array, self.object, self.object, self.logic, self.logic]
        if may_refer and rng.random() < 0.1:
            schema["$ref"] = "#/definitions/shared"
        for family in rng.choices(families, k=rng.choice([1, 1, 2, 3] if depth else [0, 1, 1, 2])):
            schema |= dict(
                rng.sample(options := family(depth - 1, negated), rng.randint(1, min(2, len(options))))
            )
        may_refer = may_refer or depth == 3
        return {keyword: make(may_refer) if callable(make) else make for keyword, make in schema.items()}

    def one(self, depth, negated):
        return lambda may_refer: self.schema(depth, negated, may_refer)

    def member(self, depth, negated):
        """A subschema of an item or a property, where recursion is well founded."""

        def make(may_refer):
            roll = self.rng.random()
            if roll < 0.06 and not self.exact:
                return {"$ref": "#"}
            return {"not": {}} if roll > 0.88 else self.schema(depth, negated, may_refer)

        return make

    def several(self, make):
        return lambda may_refer: [make(may_refer) for _ in range(self.rng.randint(1, 3))]

    def named(self, names, make):
        return lambda may_refer: {
            name: make(may_refer) for name in self.rng.sample(names, self.rng.randint(1, 2))
        }

    def typed(self, depth, negated):
        return [("type", self.rng.sample(TYPES, self.rng.randint(1, 3)))]

    def listed(self, depth, negated):
        # A negated constant object needs an extra key as its witness.
        make = lambda: value(self.rng, 0 if self.exact and negated else 1)  # noqa: E731
        return [self.rng.choice([("enum", [make() for _ in range(4)]), ("const", make())])]

    def numeric(self, depth, negated):
        rng = self.rng
        keywords = ["minimum", "maximum"] + ["exclusiveMinimum", "exclusiveMaximum"] * (self.draft != DRAFT_4)
        return [
            ("multipleOf", rng.choice([2, 3, 0.5, 0.1, 1])),
            *[(k, rng.choice(NUMBERS)) for k in keywords],
        ]

    def textual(self, depth, negated):
        rng = self.rng
        lengths = [(keyword, rng.randrange(4)) for keyword in ("minLength", "maxLength")]
        return [*lengths, ("pattern", rng.choice(PATTERNS)), ("format", rng.choice(["date", "ipv4"]))]

    def array(self, depth, negated):
        rng, member = self.rng, self.member(depth, negated)
        options = [("items", member), ("minItems", rng.randrange(3)), ("maxItems", rng.randrange(4))]
        options += [("contains", self.member(depth, True)), ("minContains", rng.randrange(3))]
        options += [("maxContains", rng.randrange(3)), ("unevaluatedItems", member)]
        if self.draft == DRAFT_2020:
            options += [("prefixItems", self.several(member))]
        else:
            options += [("items", self.several(member)), ("additionalItems", member)]
        return options + [("uniqueItems", True)] * (not self.exact)

    def object(self, depth, negated):
        rng, member = self.rng, self.member(depth, negated)
        names = lambda _: rng.sample(NAMES, rng.randint(1, 2))  # noqa: E731
        options = [("properties", self.named(NAMES, member)), ("required", names)] * 2
        options += [("minProperties", rng.randrange(3)), ("maxProperties", rng.randrange(4))]
        keywords = (
            ["dependentRequired", "dependentSchemas"] if self.draft == DRAFT_2020 else ["dependencies"] * 2
        )
        options += [
            (keywords[0], self.named(NAMES, names)),
            (keywords[1], self.named(NAMES, self.one(depth, negated))),
        ]
        if not (self.exact and negated):
            options += [("additionalProperties", member), ("patternProperties", self.named(PATTERNS, member))]
            options += [("propertyNames", dict([rng.choice(self.textual(0, negated))]))]
            options += [("unevaluatedProperties", member)]
        return options

    def logic(self, depth, negated):
        # An `unevaluated` keyword can negate any branch, to learn which ones held.
        same, flipped = self.one(depth, negated or self.exact), self.one(depth, True)
        lists = [("allOf", self.several(self.one(depth, negated))), ("anyOf", self.several(same))]
        return [
            *lists,
            ("oneOf", self.several(flipped)),
            ("not", flipped),
            ("if", flipped),
            ("then", same),
            ("else", same),
        ]
