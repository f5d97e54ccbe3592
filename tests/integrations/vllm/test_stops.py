import pytest

import maskwright as mw
from maskwright.integrations.vllm.stops import StopStrings


@pytest.mark.parametrize(
    ("text", "new", "include", "found"),
    [
        ("ab,", 1, False, None),
        ("ab,cd,", 1, False, (",", 5)),
        ("ab,cd,ef,", 9, False, (",", 5)),
        ("ab,cd,e", 1, False, None),
        ("ab,cd,", 1, True, None),
        ("ab,cdEND", 1, False, ("END", 5)),
        ("ab,cd.", 1, True, (".", 6)),
    ],
)
def test_only_a_stop_after_a_whole_match_counts(text, new, include, found):
    stops = StopStrings([",", "END", "."], mw.Grammar.from_regex(r"[a-z]+(,[a-z]+)+\.?"), "")
    assert stops.find(text, new, include) == found


@pytest.mark.parametrize(
    ("end", "text", "found"),
    [("</t>", "12;", None), ("</t>", "a;b</t>12;", (";", 9)), ("</t>", "a</t>;", None), (None, "12;", None)],
)
def test_reasoning_is_not_part_of_the_match(end, text, found):
    assert StopStrings([";"], mw.Grammar.from_regex("[0-9]+"), end).find(text, len(text), False) == found
