import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, FaultySampler, ScriptedModel, wishful_model
from maskwright import metrics
from maskwright.decoding import Decoder, Options
from maskwright.decoding.drafts import Pace

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}, "metric": {"type": "boolean"}},
    "required": ["city", "days", "metric"],
}
ANSWER = json.dumps({"city": "Oslo", "days": 3, "metric": True}, indent=2)


@pytest.fixture
def vocab(byte_vocab):
    """A new one, so that nothing has been learnt or timed."""
    return mw.Vocabulary(byte_vocab.tokens, byte_vocab.eos_token_ids)


@pytest.fixture
def grammar():
    return mw.Grammar.from_json_schema(SCHEMA, for_writing=True)


@pytest.fixture(autouse=True)
def _untimed(monkeypatch):
    """A busy machine must not change how much is drafted."""
    monkeypatch.setattr("maskwright.decoding.drafts._SHORTEST_TIMED_SECONDS", math.inf)


def drafted_so_far():
    lines = (
        line.split() for line in metrics.render().decode().splitlines() if line.startswith("maskwright_draft")
    )
    counts = Counter({name: float(value) for name, value in lines})
    return np.array([counts[f"maskwright_draft_tokens_{name}_total"] for name in ("proposed", "accepted")])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"logprobs": 2, "trace": True},
        {"stop": "Oslo", "max_attempts": 200, "max_tokens": 90, "budget": True},
        {"stop": "\n}", "stop_in_match": "always"},
        {"validator": lambda text: "true" not in text, "max_tokens": 90},
        {"max_tokens": 30},
        {"max_tokens": 40, "budget": True},
        {"temperature": 2.5, "seed": 5, "max_tokens": 90, "presence_penalty": 0.5},
        {"skip_forced": False},
    ],
    ids=lambda options: "-".join(options),
)
def test_drafts_save_passes_and_change_nothing(vocab, grammar, options):
    model = wishful_model(vocab, ANSWER, ANSWER.replace("true", "false"), ANSWER.replace("Oslo", "Oslu"))
    drafted, plain = (
        Decoder(model).run(PROMPT, grammar, Options(**options, drafts=on)) for on in (True, False)
    )
    assert drafted.forward_passes < plain.forward_passes
    assert {**vars(drafted), "forward_passes": 0} == {**vars(plain), "forward_passes": 0}


def test_refused_tokens_are_recovered_from_alike(vocab, grammar):
    def run(drafts):
        options = Options(sampler=FaultySampler(0, share=0.3), drafts=drafts)
        return Decoder(wishful_model(vocab, ANSWER)).run(PROMPT, grammar, options)

    drafted, plain = run(True), run(False)
    assert (drafted.text, drafted.recoveries) == (ANSWER, plain.recoveries)
    assert drafted.recoveries
    assert drafted.forward_passes < plain.forward_passes


def test_a_stream_holds_only_verified_text(vocab, grammar):
    decoder = Decoder(wishful_model(vocab, ANSWER))
    job = decoder.submit(PROMPT, grammar, Options(stream=True, on_violation="resample"))
    pieces = list(decoder.stream(job))
    assert "".join(pieces) == ANSWER
    assert 2 < len(pieces) < len(ANSWER) / 3


def test_sampling_keeps_the_exact_distribution():
    """The drafter always guesses one of the eight outputs, which must gain nothing by that."""
    vocab = mw.Vocabulary([b"[", b"]", b",", b"a", b"b", None], eos_token_ids=[5])
    grammar, draws = mw.Grammar.from_regex(r"\[[ab],[ab],[ab]\]"), 800

    def chance_of_a(before):
        return 0.25 + 0.2 * before.count("b")

    def script(output):
        chance = chance_of_a(vocab.decode(output).decode())
        return np.log([1, 1, 1, chance, 1 - chance, 1])

    exact = {
        f"[{','.join(letters)}]": math.prod(
            abs((letter == "b") - chance_of_a(letters[:at])) for at, letter in enumerate(letters)
        )
        for letters in itertools.product("ab", repeat=3)
    }
    decoder, before = Decoder(ScriptedModel(vocab, script)), drafted_so_far()
    seen = Counter(
        decoder.run(PROMPT, grammar, Options(temperature=1, seed=seed, max_tokens=9)).text
        for seed in range(draws)
    )
    proposed, accepted = drafted_so_far() - before
    assert proposed > accepted > draws
    # Chi-squared with seven degrees of freedom passes 24.3 once in a thousand times.
    assert sum((seen[text] - draws * chance) ** 2 / (draws * chance) for text, chance in exact.items()) < 24.3


def test_the_metrics_count_drafts(vocab):
    before, model = drafted_so_far(), wishful_model(vocab, "abcdxy")
    Decoder(model).run(PROMPT, mw.Grammar.from_regex("abcd(ef|xy)"), Options(skip_forced=False))
    assert list(drafted_so_far() - before) == [6 + 1, 4 + 1]


def test_a_fault_in_the_drafter_costs_only_speed(vocab, grammar, monkeypatch, caplog):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(mw.Matcher, "draft", fail)
    result = Decoder(wishful_model(vocab, ANSWER)).run(PROMPT, grammar)
    assert (result.text, result.recoveries) == (ANSWER, ())
    assert caplog.text.count("Drafting failed") == 1


def test_a_model_that_cannot_rewind_gets_no_drafts(vocab, grammar):
    model = wishful_model(vocab, ANSWER)
    model.rewinds_cheaply = False
    assert Decoder(model).run(PROMPT, grammar).text == ANSWER
    assert set(model.batches) == {1}


@pytest.mark.parametrize(
    ("seconds", "batch", "length"),
    [
        (lambda rows: 0.02, 1, 8),
        (lambda rows: 0.02 + 0.002 * rows, 1, 4),
        (lambda rows: 0.02 + 0.002 * rows, 16, 2),
        (lambda rows: 0.02 * rows, 1, 0),
        (lambda rows: 0.02, 256, 1),
    ],
    ids=["gpu", "cpu", "full cpu", "no batching", "too many rows"],
)
def test_a_draft_is_as_long_as_pays_on_the_device(monkeypatch, seconds, batch, length):
    monkeypatch.undo()
    pace = Pace()
    for rows in [*range(1, 10), *range(16, 145, 16), 256, 512] * 4:
        pace.note_pass(rows, seconds(rows))
    # One slow pass, as on a busy machine, changes nothing.
    pace.note_pass(batch * (1 + length), 5)
    pace.batch = batch
    assert pace.best_length([0.99, 0.95, 0.5, 0.5, 0.1, 0.1, 0.1, 0.1]) == length


def test_the_decoder_stops_drafting_for_a_model_that_gains_nothing(vocab, grammar, monkeypatch):
    monkeypatch.undo()
    model = wishful_model(vocab, ANSWER)
    monkeypatch.setattr("maskwright.decoding.drafts.perf_counter", lambda: 0.05 * sum(model.batches))
    for _ in range(6):
        model.batches.clear()
        assert Decoder(model).run(PROMPT, mw.Grammar.from_regex(r"[^\x00]*")).text == ANSWER
        assert Decoder(model).run(PROMPT, grammar, Options(skip_forced=False)).text == ANSWER
    assert sum(model.batches) <= 1.05 * 2 * (len(ANSWER) + 1)


def test_a_real_model_writes_the_same_in_a_third_of_the_passes(smol_model, grammar):
    from maskwright.integrations.transformers import TransformersModel

    model = TransformersModel(*smol_model)
    prompt = model.encode_prompt("Give the forecast request for Oslo over 3 days, in metric units, as JSON.")
    drafted, plain = (Decoder(model).run(prompt, grammar, Options(drafts=on)) for on in (True, False))
    assert drafted.token_ids == plain.token_ids
    assert drafted.forward_passes <= len(plain.token_ids) / 3
