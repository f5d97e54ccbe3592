"""Requests in the smallest host there can be."""

import subprocess
import sys

import numpy as np
import pytest

import maskwright as mw
from maskwright.request.progress import Progress, Setback, Step, fill_batch

END = 256


def allowed(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), count=257, bitorder="little")).tolist()


def serve(progress, wanted, *, faults=(), room=50):
    """The output, and its error. The model writes `wanted` where it may, and `?` once at each of `faults`."""
    output, faults, mask = [], list(faults), mw.allocate_bitmask(1, 257)

    def step(tokens):
        if not progress.reasons_first or ord("|") in output:
            return Step(progress, output, tokens)
        start = tokens.index(ord("|")) + 1 if ord("|") in tokens else len(tokens) + 1
        return Step(progress, output, tokens, start, start)

    while END not in output and len(output) < room:
        fill_batch([step([])], mask, 1)
        choices, wish = allowed(mask[0]), [*wanted, END][min(len(output), len(wanted))]
        token = wish if wish in choices else choices[0]
        if len(output) in faults:
            faults.remove(len(output))
            token = ord("?")
        sampled = step([token])
        if (setback := progress.review(sampled)) is None:
            assert progress.accept([token][sampled.grammar_start :])
            output.append(token)
        elif setback.error:
            return bytes(output), setback
    return bytes(token for token in output if token != END), None


def test_a_refused_token_is_sampled_again_and_logged(require, caplog):
    counted = []
    progress = Progress("id\n", require("[0-9]{5}"), counted.append)
    assert serve(progress, b"12345", faults=[0, 3, 3]) == (b"12345", None)
    assert counted == ["resample"] * 3
    assert {record.name for record in caplog.records} == {"host.maskwright"}
    assert all(message.isprintable() for message in caplog.messages)


@pytest.mark.parametrize(
    ("settings", "why"), [({"on_violation": "abort"}, "a sampled token"), ({"max_resamples": 1}, "2 tokens")]
)
def test_a_refused_token_can_fail_the_request(require, settings, why):
    text, setback = serve(Progress("id", require("[0-9]{5}", settings=settings)), b"12345", faults=[2, 2])
    assert (text, setback.by_client) == (b"12", False)
    assert f"refused {why}" in setback.error


def test_a_token_that_leads_nowhere_is_taken_back(require):
    counted = []
    progress = Progress("id", require("0012|0034", bad_words=[list(b"12")]), counted.append)
    assert serve(progress, b"0012") == (b"0034", None)
    assert counted == ["backtrack"]


def test_a_costly_grammar_fails_its_request_without_raising(require):
    grammar = mw.Grammar.from_gbnf('root ::= "1" root "2" | "0"', limits=mw.Limits(max_output_depth=20))
    _, setback = serve(Progress("id", require(grammar, room=150)), b"1" * 60, room=150)
    assert setback.by_client
    assert "max_output_depth" in setback.error


@pytest.mark.parametrize("on_violation", ["resample", "abort"])
@pytest.mark.parametrize("settings", [{}, {"log_output": True}])
def test_a_log_has_the_rule_and_the_position_but_the_output_only_on_request(
    require, caplog, settings, on_violation
):
    grammar = mw.Grammar.from_json_schema({"properties": {"pin": {"enum": ["73919"]}}})
    progress = Progress("id", require(grammar, settings={"on_violation": on_violation, **settings}))
    serve(progress, b'{"pin":"73919"}', faults=[12])
    assert "at output token 12, in #/properties/pin/enum" in caplog.text
    assert ("7391" in caplog.text) == bool(settings)


@pytest.mark.parametrize(
    ("settings", "text", "mark"), [({}, b"777777", None), ({"budget": True}, b"77777;", "closed_by_budget")]
)
def test_only_a_budget_closes_the_output(require, settings, text, mark):
    progress = Progress("id", require("7+;", room=6, settings=settings))
    assert serve(progress, b"7" * 20, room=6) == (text, None)
    assert progress.mark(text, at_limit=True) == mark


def test_the_mark_needs_no_mask_to_have_been_filled_here(require):
    progress = Progress("id", require("1[0-9]{20}|x", room=9, settings={"budget": True}))
    assert progress.accept([ord("x"), END])
    assert progress.mark([ord("x"), END]) == "closed_by_budget"


@pytest.mark.parametrize(
    ("wanted", "asked", "text", "mark"),
    [
        (b"hmhmhmhm|42", {}, b"hmhmhmhm|42", None),
        (b"hm" * 9, {}, b"hm" * 6, None),
        (b"hm", {}, b"hm|00", None),
        (b"hm|42", {"settings": {"budget": True}}, b"hm|42", None),
        (b"hm" * 9, {"settings": {"budget": True}}, b"hmhmh|00", "closed_by_budget"),
        (b"hm" * 9, {"settings": {"answer_room": 4}}, b"hmhmhmh|00", "thinking_ended_early"),
        (b"hmh|42", {"thinking_budget": 3}, b"hmh|42", "thinking_ended_early"),
        (b"hm|42", {"thinking_budget": 3}, b"hm|42", None),
    ],
    ids=str,
)
def test_a_thought_is_ended_early_only_on_request_and_then_marked(require, wanted, asked, text, mark):
    progress = Progress("id", require("[0-9]{2}", room=12, **asked))
    progress.expect_reasoning("|", ())
    assert serve(progress, wanted, room=12) == (text, None)
    assert progress.mark(text, at_limit=len(text) == 12) == mark


def test_drafts_get_a_row_each_and_stand_up_to_the_first_refused(require):
    first, second = Progress("a", require("abc")), Progress("b", require("xyz"))
    mask = mw.allocate_bitmask(6, 257)
    fill_batch([Step(first, [], list(b"ab")), Step(second, [], [])], mask, 3)
    assert b"".join(bytes(allowed(row)) for row in mask) == b"abcxxx"
    assert first.review(Step(first, [], list(b"ab?"))) == Setback(2)
    assert (first.accept(list(b"ab?")), first.matcher.num_steps) == (False, 0)


def test_the_package_imports_nothing_of_a_host():
    program = """
import sys
from maskwright.request import admission, fields, host_tools, policy, progress, stops

hosts = ("vllm", "torch", "fastapi", "maskwright.integrations")
print(*[name for name in sys.modules if name.startswith(hosts)])
"""
    assert not subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split()


@pytest.mark.parametrize("method", ["accept", "validate", "fork"])
def test_a_fault_of_ours_fails_its_request_with_the_reason(require, monkeypatch, caplog, method):
    progress = Progress("id", require("[0-9]{5}", bad_words=[list(b"99")]))
    monkeypatch.setattr(progress.matcher, method, lambda *_: 1 / 0)
    if progress.review(Step(progress, [], [ord("1")])) is None:
        assert not progress.accept([ord("1")])
    assert progress.review(Step(progress, [], [ord("1")])) == Setback(
        0, "Maskwright failed on this request: ZeroDivisionError: division by zero"
    )
    assert caplog.text.count("Traceback") == 1


def test_a_fault_in_one_mask_does_not_fail_the_rest_of_the_batch(require):
    batch = [Progress(pattern, require(pattern)) for pattern in "abc"]
    batch[1].matcher = "no matcher"
    mask = np.zeros_like(mw.allocate_bitmask(3, 257))
    fill_batch([Step(progress, [], []) for progress in batch], mask, 1)
    assert [allowed(row) for row in mask] == [[ord("a")], list(range(257)), [ord("c")]]
    assert [progress.failure is None for progress in batch] == [True, False, True]


def test_allowed_ids_hold_while_reasoning_too(require):
    progress = Progress("id", require("[0-9]{2}", room=8, allowed_ids=[*b"hm|7", END]))
    progress.expect_reasoning("|", ())
    assert serve(progress, b"hXm|42", room=8) == (b"h7m|77", None)
