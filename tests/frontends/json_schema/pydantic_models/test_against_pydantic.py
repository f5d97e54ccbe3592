"""pydantic takes all that the masks allow, and they allow what it takes in the forms that models write."""

import datetime as dt
import enum
import ipaddress
import json
import pickle
import random
import re
import sys
import uuid
import zoneinfo
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import AfterValidator, Field, Strict, TypeAdapter, UrlConstraints

import maskwright as mw
from tests.frontends.json_schema.support import ROUNDS, dumps, walk

UTC = dt.timezone.utc
INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
NOON = dt.datetime(2024, 2, 29, 12, 0, 30, 500)
UNCHANGED = AfterValidator(lambda value: value)
"""A constraint after this is checked by a function of pydantic's, and is no part of the type below."""


def joined(*columns):
    """Makes texts of one part from each column. A column is a list, or one text with `|` between parts."""
    lists = [column.split("|") if isinstance(column, str) else column for column in columns]
    return lambda rng: "".join(map(rng.choice, lists))


def any_of(*makers):
    return lambda rng: rng.choice(makers)(rng)


def among(*values):
    return lambda rng: rng.choice(values)


def as_keys(maker):
    return lambda rng: {maker(rng): 1}


CLOCK = ("00|06|11|12|13|17|23|24", ":00|:01|:30|:59", "|:00|:30|:31|:30.0005|:30.000499|:30.0005009|:61")
OFFSET = "||Z|+00:00|+01:00|-05:00|+05:30|-0800|+14:00"
DAYS = "2024-02-28|2024-02-29|2024-03-01|2024-03-02|2023-02-29|1999-12-31|2999-01-01|2024-13-01"
DATES, TIMES = joined(DAYS), joined(*CLOCK, OFFSET)
MOMENTS = any_of(DATES, *[joined(DAYS, "T|T| ", *CLOCK, OFFSET)] * 9)
DURATIONS = any_of(
    joined("||-", "P|P1D|P2D|P1W|P1W2D|P1Y2M|P1Y3D", "|T1H|T1H30M|T2H5S|T0S|T59M59.5S|T1.5H"),
    joined("PT", "0|1|30|59|60|90|91|1800|5400|0.5|1.5|36|48", "H|M|S"),
    joined("||-", "00|01|02|48", ":00|:30|:60", "|:00|:01"),
    joined("1|2|3", "d| day| days| hours"),
)
DECIMALS = joined("|||-|+", "0|1|5|9|10|99|100|999|1000", "||.0|.05|.1|.25|.3|.30|.301|.5|.99|.125")
NUMBERS = any_of(DECIMALS, lambda rng: float(DECIMALS(rng)) or 0.5, among(1, 7, -3, 100, 1234))
URLS = joined(
    "http|https|https|HTTPS|ftp|ws|s3|postgres|postgresql+asyncpg|redis|mongodb",
    "://|://|://|://ann:secret@",
    "example.com|localhost|a_b.internal|münchen.de|例子.中国|10.0.0.1|10.0.0.256|[::1]|a.1|a b",
    "||:8080|:65535|:65536",
    "|/|/wiki/Zoë|/a b|/a%20b|/{id}|/100%",
    ["", "", "?q=東京&a[]=1|2", "#top"],
)
OTHER_URLS = among("mailto:a@b.de", "urn:isbn:1", "file:///tmp/a b", "sqlite:///a.db", "example.com", "")
EMAILS = joined(
    "ann|Ann.Lee|a+b|o'neil|zoë|用户|a..b|.a|",
    "@",
    "example.com|Mail.Example.ORG|münchen.de|b|b.c1|b.test|localhost|a-b.de|-a.de|a_b.de|[1.2.3.4]",
)
IPS = any_of(
    joined(
        "10.0.0.0|10.0.0.1|192.168.128.0|0.0.0.0|1.2.3.256|01.2.3.4", "||/0|/8|/17|/24|/32|/33|/255.0.0.0"
    ),
    joined(
        "::|::1|2001:db8::|2001:DB8:0:0::|fe80::|fc00::|::ffff:1.2.3.4|1:2:3:4:0:0:0:0|1::2::3",
        "||/0|/7|/10|/29|/32|/64|/128|/129",
    ),
)
UUIDS = joined("123e4567-e89b-", "1|4|7|g", "2d3-", "a|8|0", "456-426614174000")
UUIDS_AND_HEX = any_of(UUIDS, lambda rng: UUIDS(rng).replace("-", ""))


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def limited(kind, **constraints):
    return Annotated[kind, Field(**constraints)]


def late(kind, **constraints):
    return Annotated[kind, UNCHANGED, Field(**constraints)]


CASES = {
    "date": (dt.date, DATES),
    "date within": (limited(dt.date, gt=dt.date(2024, 2, 28), le=dt.date(2024, 3, 1)), DATES),
    "date late": (late(limited(dt.date, lt=dt.date(2024, 3, 1)), lt=dt.date(2025, 1, 1)), DATES),
    "past date": (pydantic.PastDate, DATES),
    "future date": (pydantic.FutureDate, DATES),
    "time": (dt.time, TIMES),
    "time within": (limited(dt.time, ge=NOON.time(), lt=dt.time(17)), TIMES),
    "time in a zone": (limited(dt.time, gt=dt.time(12, tzinfo=INDIA), le=dt.time(23, tzinfo=UTC)), TIMES),
    "datetime": (dt.datetime, MOMENTS),
    "strict datetime": (Annotated[dt.datetime, Strict()], MOMENTS),
    "naive": (pydantic.NaiveDatetime, MOMENTS),
    "aware": (pydantic.AwareDatetime, MOMENTS),
    "past": (pydantic.PastDatetime, MOMENTS),
    "future": (pydantic.FutureDatetime, MOMENTS),
    "datetime within": (limited(dt.datetime, gt=NOON, le=dt.datetime(2024, 3, 2)), MOMENTS),
    "datetime in a zone": (
        limited(dt.datetime, ge=NOON.replace(tzinfo=INDIA), lt=dt.datetime(2024, 3, 1, 13, tzinfo=UTC)),
        MOMENTS,
    ),
    "timedelta": (dt.timedelta, any_of(DURATIONS, joined("P1DT36H90M|3 days, 4:05:06|-1 day, 23:00:00"))),
    "timedelta within": (limited(dt.timedelta, gt=dt.timedelta(minutes=90), le=dt.timedelta(2)), DURATIONS),
    "timedelta from": (limited(dt.timedelta, ge="-PT1H"), DURATIONS),
    "decimal": (Decimal, any_of(NUMBERS, among("1E+3", "abc", "NaN", ""))),
    "money": (pydantic.condecimal(max_digits=5, decimal_places=2, gt=0), NUMBERS),
    "digits": (pydantic.condecimal(max_digits=3), NUMBERS),
    "only places": (pydantic.condecimal(max_digits=2, decimal_places=2), NUMBERS),
    "decimal within": (limited(Decimal, ge=Decimal("-5.25"), lt=Decimal("99.3")), NUMBERS),
    "negative decimal": (limited(Decimal, gt=Decimal(-10), le=Decimal("-0.3")), NUMBERS),
    "decimal step": (limited(Decimal, multiple_of=Decimal("0.25")), NUMBERS),
    "decimal late": (late(Decimal, ge=1, decimal_places=1), NUMBERS),
    "int": (int, among(1, -7, 5.0, 1e6, 1e30, 10**30, 1.5)),
    "strict int": (pydantic.StrictInt, among(1, -7, 5.0, 1e6, 10**30)),
    "finite": (pydantic.FiniteFloat, among(1, 1e300, "x")),
    "union within": (limited(int | float, gt=1, le=5), among(1, 1.5, 5, 6, -2)),
    "list late": (late(set[int], max_length=1), among([], [1], [1, 2])),
    "set": (set[int], among([1, 1], [1, 2], ["a"])),
    "set of two": (pydantic.conset(int, min_length=2), among([1, 1], [1, 2], [1])),
    "fraction": (Fraction, among("3/4", "-1/2", "1/0", "0.5", 0.25, "half")),
    "complex": (complex, among("1+2j", "(1-2.5j)", "3", "2j", "1+2i")),
    "url": (pydantic.AnyUrl, any_of(*[URLS] * 9, OTHER_URLS)),
    "http url": (pydantic.HttpUrl, any_of(*[URLS] * 9, OTHER_URLS)),
    "strict url": (Annotated[pydantic.HttpUrl, Strict()], joined("https://a.de", "|/a|/ë|/a b|/%|#a#|?a=1")),
    "short url": (
        Annotated[pydantic.AnyUrl, UrlConstraints(max_length=16, host_required=True)],
        joined("http://|s3://|urn:", "a.de/", "|abcd|abcdefgh"),
    ),
    "file url": (pydantic.FileUrl, OTHER_URLS),
    "postgres": (pydantic.PostgresDsn, any_of(URLS, among("postgres://a:1,b:2/db", "postgres:///db"))),
    "redis": (pydantic.RedisDsn, any_of(URLS, among("redis://:secret@cache:6379/0"))),
    "email": (pydantic.EmailStr, EMAILS),
    "named email": (pydantic.NameEmail, any_of(EMAILS, lambda rng: f"Zoë Lee <{EMAILS(rng)}>")),
    "email with a pattern": (limited(pydantic.EmailStr, pattern=r"\.com$"), EMAILS),
    **{
        kind.__name__: (kind, IPS)
        for kind in (
            *(pydantic.IPvAnyAddress, pydantic.IPvAnyInterface, pydantic.IPvAnyNetwork),
            *(ipaddress.IPv4Address, ipaddress.IPv6Interface, ipaddress.IPv4Network),
        )
    },
    "uuid": (uuid.UUID, UUIDS_AND_HEX),
    "uuid4": (pydantic.UUID4, UUIDS_AND_HEX),
    "base64": (pydantic.Base64Bytes, among("YQ==", "YWI=", "YQ", "+/+/", "")),
    "bytes": (pydantic.conbytes(max_length=4), among("abcd", "abcde", "é", "ééé")),
    "byte size": (pydantic.ByteSize, among("1.5 GB", "10KiB", "3 Mbit", "5 apples", "12", 12, -1)),
    "zone": (zoneinfo.ZoneInfo, among("Europe/Oslo", "UTC", "Europe/Atlantis")),
    "stripped": (pydantic.constr(strip_whitespace=True, min_length=2), among("ab", "a b", " a", "  ")),
    "int keys": (dict[pydantic.conint(ge=1, lt=50), int], as_keys(joined("-1|0|1|9|49|50|100|a|1.5"))),
    "counted keys": (Counter[int], as_keys(joined("1|a"))),
    "enum keys": (dict[Level, int], as_keys(joined("1|2|3|LOW"))),
    "label keys": (dict[Literal["a", "b"], int], as_keys(joined("a|b|c"))),
    "date keys": (dict[dt.date, int], as_keys(DATES)),
    "pattern keys": (dict[pydantic.constr(pattern=r"^\w+$"), int], as_keys(joined("Zoë|a b|"))),
}


def takes(adapter, text):
    try:
        adapter.validate_json(text)
    except pydantic.ValidationError:
        return False
    return True


def mutated(text, rng):
    at = rng.randrange(len(text) + 1)
    return (
        text[:at]
        + rng.choice(["", *'0159.,:-+/@%#?ex TZé"', text[at : at + 3] * 9])
        + text[at + rng.randint(0, 1) :]
    )


@pytest.mark.parametrize("name", CASES)
def test_a_type_is_held_to_what_pydantic_takes(name, byte_vocab):
    kind, maker = CASES[name]
    adapter, rng = TypeAdapter(kind), random.Random(name)
    grammar = mw.Grammar.from_json_schema(adapter)
    written = sorted({dumps(maker(rng)) for _ in range(300 * ROUNDS)})
    taken = [text for text in written if takes(adapter, text)]
    assert 0 < len(taken) < len(written)
    assert [text for text in taken if not grammar.matches(text)] == []

    near = [mutated(rng.choice(taken), rng) for _ in range(300 * ROUNDS)]
    walks = filter(None, [walk(grammar, byte_vocab, rng) for _ in range(10 * ROUNDS)])
    assert [
        text for text in (*written, *near, *walks) if grammar.matches(text) and not takes(adapter, text)
    ] == []


def test_domains_in_other_scripts_fit_their_limits_as_punycode():
    adapter, rng = TypeAdapter(tuple[pydantic.EmailStr, pydantic.HttpUrl]), random.Random(0)
    grammar, allowed = mw.Grammar.from_json_schema(adapter), 0
    scripts = [[*range(0xDF, 0x180), *range(0x3AC, 0x460)], range(0x3041, 0xD7A4, 7)]
    for codes in scripts:
        letters = [chr(code) for code in codes if grammar.matches(f'["a@{chr(code)}.de", "http://a"]')]
        for _ in range(200 * ROUNDS):
            label = "".join(rng.choices(letters, k=rng.randint(8, 24)))
            text = dumps([f"{label}@{label}.de", f"http://{label}"])
            allowed += grammar.matches(text)
            assert takes(adapter, text) or not grammar.matches(text), text
    assert allowed > 100


IN_BOTH = r"""
^[\w ]+$ ~ ^\d+$ ~ ^\S+\s\S+$ ~ ^a$ ~ \Aab ~ ^.$ ~ (?s)^.$ ~ (?m)^b$ ~ (?i)^zoë$ ~ ^(?i:k)a$ ~ \bab\b ~ a\B
^[^\W\d]+$ ~ (?x) ^ a \ b # comment ~ ^[]a-]+$ ~ ^(?P<n>a|b){2,}?$ ~ ^[[:alpha:]]+$
^\x41\u00eb$
"""
RUST = r"""
b\z ~ ^\x{eb}\U{41}?$ ~ ^\p{Lu}\pl+$ ~ ^\P{L}+$ ~ ^\p{sc!=Latin}$ ~ ^[a-z&&[^a]]+$ ~ ^[\w--\d]+$
^[a-b~~b-k]+$
^[a[b1]]+$ ~ \<b ~ a\b{end} ~ \b{start-half}1 ~ ^a{ 1, 2 }$ ~ (?x)^[a b]+$ ~ (?U)^a+$ ~ (?-u)^\w+$ ~ a(?i)b|k
(?i)^[[:upper:]]+$ ~ ^[[:^digit:][:punct:]]$ ~ ^[[:word:][:space:]]+$ ~ (?i)^[^k]$ ~ ^[--a]+$ ~ ^(?<a.b>a)$
"""
# Python reads possessive repeats from 3.11 on.
POSSESSIVE = "^a++b$ ~ ^a*+a$|b"
PYTHON = r"b\Z ~ ^a{,2}$ ~ ^(?!a)\w+$ ~ (?<=a)b ~ (?a)^\w+$"
LETTERS = [*"aaabbkAKZë1٣²_-] \n\r\x1c\x85\u0301\u212a", "Zoë", "ZOË", "ab"]


def patterns_in(text):
    return re.split(" ~ |\n", text.strip())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("engine", "pattern"),
    [
        *[("rust-regex", pattern) for pattern in patterns_in(IN_BOTH) + patterns_in(RUST)],
        *[("python-re", pattern) for pattern in patterns_in(IN_BOTH) + patterns_in(PYTHON)],
        *[("rust-regex", pattern) for pattern in patterns_in(POSSESSIVE)],
        *[("python-re", pattern) for pattern in patterns_in(POSSESSIVE) if sys.version_info >= (3, 11)],
        *[("rust-regex", re.compile(r"^zoë$|^a.b$|^\w$", flags)) for flags in (0, re.I, re.S | re.M, re.A)],
    ],
)
def test_a_pattern_means_what_its_engine_reads(engine, pattern, byte_vocab):
    class Model(pydantic.RootModel, regex_engine=engine):
        root: str = Field(pattern=pattern)

    adapter, grammar, rng = TypeAdapter(Model), mw.Grammar.from_json_schema(Model), random.Random(0)
    texts = [dumps("".join(rng.choices(LETTERS, k=rng.randint(1, 3)))) for _ in range(400 * ROUNDS)]
    texts += filter(None, [walk(grammar, byte_vocab, rng) for _ in range(3)])
    assert [text for text in texts if grammar.matches(text) != takes(adapter, text)] == []


def test_no_letter_is_newer_than_the_engines_tables():
    adapter = TypeAdapter(pydantic.constr(pattern=r"^(?:\w|-\W)$"))
    grammar = mw.Grammar.from_json_schema(adapter)
    texts = [dumps(sign + chr(code)) for code in range(0x10000, 0x34000, 37) for sign in ("", "-")]
    assert [text for text in texts if grammar.matches(text) and not takes(adapter, text)] == []


def test_the_config_of_the_nearest_class_or_of_an_adapter_decides():
    class Inner(pydantic.BaseModel):
        n: int
        text: str = Field(pattern="^a$")

    class Outer(pydantic.BaseModel, regex_engine="python-re", strict=True):
        inner: Inner
        n: int
        text: str = Field(pattern="^a$")

    grammar = mw.Grammar.from_json_schema(Outer)
    plain = {"n": 1, "text": "a"}
    for change in ({"n": 1.0}, {"text": "a\n"}):
        for data in ({"inner": plain | change, **plain}, {"inner": plain, **plain | change}):
            assert grammar.matches(json.dumps(data)) == takes(TypeAdapter(Outer), json.dumps(data))
    adapter = TypeAdapter(pydantic.constr(pattern="^(?!b)"), config={"regex_engine": "python-re"})
    assert mw.Grammar.from_json_schema(adapter).matches('"a"')


def test_all_that_a_class_asks_for_is_saved_and_in_the_fingerprint():
    def compiled(flags, year):
        fields = limited(str, pattern=re.compile(r"^zo\w$", flags)), limited(dt.date, ge=dt.date(year, 1, 1))
        return mw.Grammar.from_json_schema(TypeAdapter(tuple[fields]))

    grammar = compiled(re.I, 2020)
    assert len({each.fingerprint for each in (grammar, compiled(0, 2020), compiled(re.I, 2021))}) == 3
    saved, pickled = grammar.to_bytes(), pickle.dumps(grammar)
    mw.clear_cache()
    for copy in (mw.Grammar.from_bytes(saved), pickle.loads(pickled)):
        assert copy.fingerprint == grammar.fingerprint
        assert copy.matches('["Zoë", "2020-01-01"]')
        assert not copy.matches('["Zoë", "2019-12-31"]')
