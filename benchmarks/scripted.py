"""A model without weights and a sampler with faults, for trying the decoder many times over."""

import random
import zlib

import numpy as np

PROMPT = [0]


class ScriptedModel:
    """Its logits are `script(output)`, for the tokens after `PROMPT`. It keeps the size of each batch."""

    max_length = None

    def __init__(self, vocab, script):
        self.vocab = vocab
        self.script = script
        self.batches = []

    def logits(self, sequences):
        self.batches.append(len(sequences))
        return np.array([self.script(sequence[len(PROMPT) :]) for sequence in sequences], dtype=np.float32)


def noise_model(vocab, seed=0):
    """Random logits that depend on nothing but the seed and the output so far."""

    def script(output):
        generator = np.random.default_rng([seed, zlib.crc32(repr(output).encode())])
        return 8 * generator.random(vocab.size, dtype=np.float32)

    return ScriptedModel(vocab, script)


def wishful_model(vocab, *wishes):
    """Tries to write the first of the texts that the output still agrees with, and then to end."""

    def script(output):
        text = vocab.decode(output)
        logits = np.zeros(vocab.size)
        for rank, wish in reversed(list(enumerate(wish.encode() for wish in wishes))):
            if wish.startswith(text):
                token, *_ = vocab.encode(wish[len(text) :]) or vocab.eos_token_ids
                logits[token] = 20 - rank
        return logits

    return ScriptedModel(vocab, script)


class FaultySampler:
    """Greedy, but for a share of its picks, which it replaces by tokens that are masked out."""

    def __init__(self, seed, share=0.1):
        self.random = random.Random(seed)
        self.share = share
        self.faults = 0

    def __call__(self, logits):
        if self.random.random() < self.share and (illegal := np.flatnonzero(logits == -np.inf)).size:
            self.faults += 1
            return illegal[self.random.randrange(len(illegal))]
        return logits.argmax()
