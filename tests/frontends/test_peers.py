"""Other engines' own test cases get the same verdicts here, except for the differences listed by name.

docs/dialects.md describes each reason.
"""

from collections import Counter

from benchmarks import peers

# For each reason, its cases. For each case, how many of its texts are accepted only here (`wider`) or only by
# the other engine (`narrower`), or that it does not compile here.
REFUSED = {"refused": 1}
KNOWN_DIFFERENCES = {
    "llama.cpp stops an integer at 16 digits": {
        "llamacpp-0-min 0": {"wider": 1},
        "llamacpp-1-min 2": {"wider": 1},
    },
    "llama.cpp infers a type for a schema that has none": {
        "llamacpp-22-empty schema (object)": {"wider": 4},
        "llamacpp-37-min+max items": {"wider": 1},
    },
    "llama.cpp keeps optional keys in their declared order, and forbids other keys by default": {
        "llamacpp-38-object properties": {"wider": 2},
        "llamacpp-40-object properties, additionalProperties:": {"wider": 1},
        "llamacpp-41-required + optional props each in origin": {"wider": 1},
        "llamacpp-43-required props": {"wider": 1},
    },
    "llama.cpp orders required keys by `properties` alone, and not also by `required`": {
        "llamacpp-42-required + optional props each in origin": {"wider": 2},
    },
    "llguidance allows only some of JSON's escapes, and reads `x-guidance`": {
        "llg-30-test_json_dw_pattern": {"wider": 1},
        "llg-31-test_json_general_unicode_escapes_are_opt_in": {"wider": 1},
        "llg-39-test_json_general_unicode_escapes_respect_allowed_escapes": {"wider": 3},
        "llg-40-test_json_general_unicode_escapes_respect_allowed_escapes": {"wider": 4},
        "llg-41-test_json_general_unicode_escapes_do_not_change_regex_constraints": {"wider": 2},
        "llg-42-test_json_general_unicode_escapes_do_not_change_regex_constraints": {"wider": 1},
    },
    "llguidance has parametric rules": {
        "llg-61-test_parametric_0": REFUSED,
        "llg-62-test_parametric_0": REFUSED,
        "llg-63-test_parametric_1": REFUSED,
        "llg-64-test_parametric_cnt": REFUSED,
        "llg-65-test_parametric_pick_3": REFUSED,
    },
    "xgrammar folds the case of ASCII letters only": {
        "xgr-20-lark_core_languages": {"wider": 6},
        "xgr-21-lark_core_languages": {"narrower": 3},
        "xgr-22-lark_core_languages": {"wider": 2},
        "xgr-132-lark_regex_flags_ebnf_and_serialization_round": {"wider": 1},
        "xgr-133-lark_regex_flags_ebnf_and_serialization_round": {"wider": 1},
        "xgr-417-regex_macro_engine_features": {"wider": 1},
        "xgr-435-regex_macro_flags": {"wider": 1},
    },
    "xgrammar drops a lookahead or an anchor that can never match": {
        "xgr-36-lark_core_languages": REFUSED,
        "xgr-39-lark_core_languages": REFUSED,
        "xgr-426-regex_macro_engine_features": REFUSED,
    },
    "xgrammar reads JSON's escapes in a Lark string": {
        "xgr-48-lark_core_languages": {"narrower": 1},
    },
    "xgrammar allows no ignored text at the start": {
        "xgr-91-lark_ignore_is_inserted_between_and_after_lex": {"wider": 1},
        "xgr-92-lark_multiple_ignore_declarations": {"wider": 1},
        "xgr-93-lark_ignore_inline_regex": {"wider": 1},
        "xgr-95-lark_default_disallows_initial_skip_but_allow": {"wider": 1},
    },
    "xgrammar does not take 1.0 for an integer": {
        "xgr-97-lark_inline_json_schemas": {"wider": 1},
    },
    "xgrammar lets a lazy rule end without its trigger": {
        "xgr-126-lark_standalone_lazy_rule": {"narrower": 2},
    },
    "xgrammar allows a key twice under `any_order`": {
        "xgr-289-json_schema_format_any_order": {"narrower": 1},
    },
    "xgrammar's `.` matches a line feed in `Regex`": {
        "xgr-441-regex_macro_flags": {"narrower": 1},
        "xgr-447-regex_macro_flags_print_round_trip": {"narrower": 1},
    },
}


def test_other_engines_own_cases_differ_in_just_the_known_ways(shared_dir):
    found = {
        case["name"]: dict(Counter(verdict for verdict, _ in differences))
        for case in peers.read(shared_dir / "cases" / "peers.jsonl.xz")
        if (differences := peers.differences(case))
    }
    assert found == {name: counts for cases in KNOWN_DIFFERENCES.values() for name, counts in cases.items()}
