import copy
import pickle
import random

import numpy as np
import outlines_core
import pytest

import maskwright as mw
from maskwright.integrations.outlines import Guide, Index

TOKENS = [*"abcom019.-@ é", "ab", "abc", "10", "1.", ".com", "a@", "é1", "ab"]
END = len(TOKENS)
PATTERNS = [r"-?(0|[1-9][0-9]*)\.[0-9]+", r"[a-c]+@[a-c]{1,3}\.com", "(ab|é1?)*c", "a{2,5} ?"]


@pytest.fixture(scope="module")
def vocab():
    return mw.Vocabulary([*(token.encode() for token in TOKENS), None], eos_token_ids=[END])


def peer_guide(pattern, max_rollback):
    ids = {token: [i for i, other in enumerate(TOKENS) if other == token] for token in TOKENS}
    return outlines_core.Guide(outlines_core.Index(pattern, outlines_core.Vocabulary(END, ids)), max_rollback)


def observe(guide, method, *arguments):
    try:
        answer = getattr(guide, method)(*arguments)
    except ValueError:
        answer = ValueError
    mask = np.full(3, -1, dtype=np.int32)
    guide.write_mask_into(mask.ctypes.data, mask.size, mask.itemsize)
    answer = sorted(answer) if isinstance(answer, list) else answer
    return answer, sorted(guide.get_tokens()), guide.is_finished(), guide.get_allowed_rollback(), [*mask]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_random_calls_get_the_answers_of_outlines_core(vocab, pattern):
    rng = random.Random(pattern)
    for _ in range(30):
        ours, theirs = Guide(Index(pattern, vocab), 3), peer_guide(pattern, 3)
        for _ in range(20):
            allowed, anything = rng.choice(ours.get_tokens()), rng.randrange(END + 3)
            call = rng.choice(
                [
                    ("advance", allowed),
                    ("advance", allowed),
                    ("advance", allowed, False),
                    ("advance", anything),
                    ("accepts_tokens", [allowed, anything]),
                    ("rollback_state", rng.randrange(5)),
                ]
            )
            assert observe(ours, *call) == observe(theirs, *call), call


def test_a_whole_match_may_go_on_through_text_that_is_not_one(vocab):
    # outlines-core 0.2.14 leaves the dot out here.
    assert TOKENS.index(".") in Guide(Index(r"[0-9]+(\.[0-9]+)?", vocab)).advance(TOKENS.index("1"))


def test_every_method_of_the_peers_guide_exists():
    # `from_binary` is the peer's own pickling.
    names = {name for name in vars(outlines_core.Guide) if not name.startswith("_")} - {"from_binary"}
    assert names <= set(vars(Guide))


def test_states_copies_and_reset(vocab):
    index = Index(mw.Grammar.from_choice(["ab1", "abc"]), vocab)
    guide = Guide(index)
    guide.advance(TOKENS.index("ab"))
    twin, loaded = copy.deepcopy(guide), pickle.loads(pickle.dumps(guide))
    assert twin == guide
    assert loaded.get_state() == guide.get_state() != index.get_initial_state()
    guide.reset()
    assert guide.get_state() == index.get_initial_state()
    assert twin.get_tokens() == loaded.get_tokens() == [TOKENS.index("c"), TOKENS.index("1")]


@pytest.mark.parametrize("arguments", [(0, 1, 4), (8, 1, 4), (-4, 1, 4), (4098, 1, 4), (8, 0, 4), (8, 1, 8)])
def test_a_bad_address_or_size_raises(vocab, arguments):
    with pytest.raises(ValueError, match="Invalid"):
        Guide(Index("a", vocab)).write_mask_into(*arguments)


def test_a_large_mask_is_written_whole(smol_vocab):
    guide = Guide(Index("[a-z ]+", smol_vocab))
    by_address, checked = (mw.allocate_bitmask(1, smol_vocab.size) for _ in range(2))
    guide.write_mask_into(by_address.ctypes.data, by_address.size, by_address.itemsize)
    guide.fill_bitmask(checked)
    assert (by_address == checked).all()
