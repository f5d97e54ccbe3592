from tests.frontends.json_schema.support import check, check_values


def test_pattern_format_and_length_together():
    schema = {"format": "ipv4", "pattern": "^10", "minLength": 9, "maxLength": 10}
    check_values(schema, ["10.0.0.10", "101.0.0.10"], ["10.0.0.1", "11.0.0.10", "10.0.0.256", "10.10.10.10"])


def test_escapes_count_as_what_they_stand_for():
    check({"maxLength": 1}, [r'"\ud83c\udf35"', r'"\u0061"', r'"\/"'], [r'"\ud83c"', r'"\u0061a"'])
    check({"not": {"const": "a"}}, ['"b"'], ['"a"', r'"\u0061"'])


def test_constants_meet_their_siblings():
    check_values({"enum": ["a", "ab", "bb"], "pattern": "^a", "minLength": 2}, ["ab"], ["a", "bb"])


def test_max_string_length_gives_way_to_the_schema():
    check_values({}, ["abc", {"abc": "a"}], ["abcd", {"abcd": 1}, ["abcd"]], max_string_length=3)
    check_values({"minLength": 5}, ["abcde"], ["abcdef"], max_string_length=3)
    check_values({"format": "date"}, ["2024-01-01"], [], max_string_length=3)
    check_values({"const": "abcd"}, ["abcd"], [], max_string_length=3)


def test_excluded_texts():
    schema = {"properties": {"a</": {}, "b": {"enum": ["x", "</"]}}}
    check_values(schema, [{"b": "x"}, "<"], [{"a</": 1}, {"b": "</"}, {"c</": 1}, ["a</b"]], excludes=("</",))
