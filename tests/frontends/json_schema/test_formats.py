import calendar
import json
import random

import pytest

import maskwright as mw
from benchmarks.schema_coverage import json_files
from tests.frontends.json_schema.support import ROUNDS, check_values, language, oracle, walk

EXAMPLES = {
    "date": ("2024-02-29", "2023-02-29"),
    "time": ("23:59:59.5+01:00", "24:00:00Z"),
    "date-time": ("2000-02-29T00:00:00Z", "2000-02-29T00:00:00"),
    "duration": ("P1Y2M3DT4H", "P1H"),
    "email": ("a.b+c@example.com", "a..b@example.com"),
    "idn-email": ("zoë@münchen.de", "a"),
    "hostname": ("a-1.example.com", "a_1.example.com"),
    "idn-hostname": ("例子.中国", "-a"),
    "ipv4": ("192.0.2.255", "192.0.2.01"),
    "ipv6": ("2001:db8::192.0.2.1", "1::2::3"),
    "uri": ("https://u@[::1]:80/a%20b?c#d", "/relative"),
    "uri-reference": ("../a?b", "a b"),
    "iri": ("https://example.com/é", "é"),
    "iri-reference": ("é", "\\"),
    "uri-template": ("/a{/b,c:3}{?d*}", "/{a"),
    "uuid": ("123e4567-e89b-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"),
    "json-pointer": ("/a~1b/0", "/~2"),
    "relative-json-pointer": ("1/a", "01/a"),
    "regex": ("^([a-z]+|\\d{2,})?$", "(a"),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_what_is_written_is_valid(name, byte_vocab):
    valid, invalid = EXAMPLES[name]
    schema = {"type": "string", "format": name}
    check_values(schema, [valid], [invalid])
    grammar, is_valid, rng = mw.Grammar.from_json_schema(schema), oracle(schema), random.Random(name)
    texts = list(filter(None, [walk(grammar, byte_vocab, rng) for _ in range(25 * ROUNDS)]))
    assert texts
    assert [text for text in texts if not is_valid(text)] == []


def test_dates_follow_the_calendar():
    matches = language({"format": "date"})
    for year in range(1, 10000):
        assert matches(f'"{year:04}-02-29"') == calendar.isleap(year)
    for month in range(14):
        days = calendar.monthrange(2023, month)[1] if 1 <= month <= 12 else 0
        assert [day for day in range(33) if matches(f'"2023-{month:02}-{day:02}"')] == list(
            range(1, days + 1)
        )


def test_an_unknown_format_is_an_annotation():
    check_values({"type": "string", "format": "colour"}, ["anything"], [1])


def test_formats_tell_branches_apart():
    schema = {"type": "string", "oneOf": [{"format": "date"}, {"format": "date-time"}, {"format": "email"}]}
    check_values(schema, [EXAMPLES[name][0] for name in ("date", "date-time", "email")], ["x"])


def test_the_official_format_cases(shared_dir):
    """Neither a format nor its negation lets in a string of the other side."""
    files = json_files(shared_dir / "corpora" / "json-schema-test-suite.tar.xz")
    formats = {path.stem: data for path, data in files if path.match("draft2020-12/optional/format/*")}
    for name in EXAMPLES:
        matches = language({"format": name})
        misses = language({"anyOf": [{"type": "null"}, {"not": {"format": name}}]})
        groups = json.loads(formats[name])
        cases = [case for group in groups for case in group["tests"] if isinstance(case["data"], str)]
        wrong = [
            case["data"] for case in cases if (misses if case["valid"] else matches)(json.dumps(case["data"]))
        ]
        assert (name, wrong) == (name, [])
