"""A plugin that injects faults while the file named by `FAULT_SWITCH` exists, which no request can cause.

If the file is empty, some masks are inverted, so that a refused token is sampled. Otherwise it names one of
`BREAKABLE` or the drafter, which raises.
"""

import functools
import os
import random
from pathlib import Path

from maskwright.integrations.patching import after_import, wrap

_ADAPTER = "maskwright.integrations.sglang"
BREAKABLE = [
    f"{_ADAPTER}.backend:decide_on",
    f"{_ADAPTER}.grammars:CompiledConstraint.load",
    f"{_ADAPTER}.grammars:CompiledConstraint.try_accept_tokens",
    f"{_ADAPTER}.grammars:SglangGrammar._sampled_step",
    f"{_ADAPTER}.grammars:SglangGrammar._amend",
    f"{_ADAPTER}.endings:_stop_after_match",
    "maskwright.request.progress:_fill_blocks",
    "maskwright.request.progress:Progress._review",
    "maskwright.request.progress:Progress.mark",
]
_dice = random.Random(0)


def register():
    after_import(f"{_ADAPTER}.scheduler", _inject)


def _inject():
    wrap("sglang.srt.sampling.grammar_mask:build_grammar_mask", _invert_some)
    wrap("sglang.srt.sampling.grammar_mask:_generate_token_bitmask", _invert_some_for_drafts)
    for path in (*BREAKABLE, "maskwright.request.drafts:draft_batch"):
        wrap(path, functools.partial(_break, path))


def _switch():
    try:
        return Path(os.environ["FAULT_SWITCH"]).read_text()
    except FileNotFoundError:
        return None


def _invert_some(original, *args, **kwargs):
    masks = original(*args, **kwargs)
    if masks is not None:
        _invert(masks.vocab_mask)
    return masks


def _invert_some_for_drafts(original, *args):
    masks, grammar = original(*args)
    if masks is not None:
        _invert(masks)
    return masks, grammar


def _invert(masks):
    for row in masks.numpy() if _switch() == "" else ():
        # A request that is free, or reasoning, has at most a few tokens banned, and not by a constraint.
        if (row != -1).sum() > 20 and _dice.random() < 0.15:
            row[:] = ~row


def _break(path, original, *args, **kwargs):
    if _switch() == path:
        raise ZeroDivisionError("injected")
    return original(*args, **kwargs)
