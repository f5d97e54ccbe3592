"""Faults that users have reported in other engines, and the benchmark's workloads, through the masks."""

import json
from pathlib import Path

import pytest

import maskwright as mw
from benchmarks import peers

REPORTED = [json.loads(line) for line in (Path(__file__).parent / "reported.jsonl").read_bytes().splitlines()]


def compile_case(case):
    return getattr(mw.Grammar, f"from_{case['kind']}")(case["constraint"], **case.get("options", {}))


def masks_allow(grammar, vocab, text):
    matcher = mw.Matcher(grammar, vocab)
    bitmask = mw.allocate_bitmask(1, vocab.size)
    for token in [*vocab.encode(text), vocab.eos_token_ids[0]]:
        matcher.fill_bitmask(bitmask, 0)
        allowed = bool(bitmask[0, token // 32] >> token % 32 & 1)
        assert matcher.accept(token) == allowed
        if not allowed:
            return False
    return True


def check_case(case, vocab):
    grammar = compile_case(case)
    assert [text for text in case["accept"] if not masks_allow(grammar, vocab, text)] == [], case["name"]
    assert [text for text in case["reject"] if masks_allow(grammar, vocab, text)] == [], case["name"]


@pytest.mark.filterwarnings("ignore::maskwright.GrammarWarning")
@pytest.mark.parametrize("case", REPORTED, ids=lambda case: case["name"])
def test_reported_fault(case, smol_vocab):
    if case.get("refuse"):
        with pytest.raises(mw.GrammarError):
            compile_case(case)
    else:
        check_case(case, smol_vocab)


def test_workloads(shared_dir, llama_vocab):
    cases = map(json.loads, (shared_dir / "cases" / "workloads.jsonl").read_bytes().splitlines())
    cases = [case for case in cases if case["kind"] != "json_schema"]
    assert cases
    for case in cases:
        check_case(case, llama_vocab)


@pytest.mark.filterwarnings("ignore::maskwright.GrammarWarning")
def test_public_gbnf_grammars(shared_dir, llama_vocab):
    cases = [case for case in peers.read(shared_dir / "cases" / "real.jsonl.xz") if case["kind"] == "gbnf"]
    assert cases
    for case in cases:
        check_case(case, llama_vocab)
