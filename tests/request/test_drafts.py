import logging

import maskwright as mw
from maskwright.request import drafts
from maskwright.request.admission import Requirements
from maskwright.request.drafts import Answer, Drafter
from maskwright.request.policy import Decision
from maskwright.request.progress import Progress
from maskwright.request.settings import Host, ServingSettings

LOGGER = logging.getLogger("test.drafts")


def answer(vocab, pattern, room=50, prompt=b"", thought=b"", written=b""):
    decision = Decision(ServingSettings(Host("TEST_", "arguments", LOGGER)), None)
    grammar = mw.Grammar.from_regex(pattern)
    requirements = Requirements(grammar=grammar, vocab=vocab, decision=decision, room=room, end_ids={256})
    progress = Progress("id", requirements)
    assert progress.accept(list(written))
    return Answer(progress, requirements, list(prompt), list(thought + written))


def draft(*batch, drafter=None):
    return [bytes(each.tokens) for each in (drafter or Drafter(LOGGER)).draft(batch, 8, 0)]


def test_an_outputs_last_token_is_not_drafted(byte_vocab):
    whole, cut = answer(byte_vocab, "abc"), answer(byte_vocab, "abcdef", room=4, written=b"a")
    assert draft(whole, None, cut) == [b"abc", b"", b"bc"]


def test_a_thought_is_copied_from(byte_vocab):
    given = answer(byte_vocab, "[A-Z0-9-]+", thought=b"It must be QX-7391-ZK then.", written=b"QX-7")
    assert draft(given)[0].startswith(b"391")


def test_a_large_batch_gets_no_drafts(byte_vocab):
    assert set(draft(answer(byte_vocab, "abc"), *[None] * drafts.MAX_BATCH)) == {b""}


def test_a_fault_takes_the_drafts_of_one_request_and_is_logged_once(byte_vocab, monkeypatch, caplog):
    good, bad, drafter = answer(byte_vocab, "abc"), answer(byte_vocab, "xyz"), Drafter(LOGGER)

    def draft_batch(matchers, *args):
        drafted = zip(matchers, mw.draft_batch(matchers, *args), strict=True)
        return [mw.Draft([257], [1.0]) if each is bad.progress.matcher else found for each, found in drafted]

    monkeypatch.setattr(drafts, "draft_batch", draft_batch)
    assert draft(bad, good, drafter=drafter) == draft(bad, good, drafter=drafter) == [b"", b"abc"]
    assert (len(caplog.records), bad.progress.failure) == (1, None)
