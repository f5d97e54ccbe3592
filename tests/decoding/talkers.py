"""Models without weights that read their prompt, and say what a function of it tells them to."""

import numpy as np

END = 256


class Talker:
    """`replies(prompt)` maps whole replies to their weights. Any other text is all but impossible."""

    max_length = None

    def __init__(self, vocab, replies):
        self.vocab, self._replies = vocab, replies
        self.prompts = []

    def encode_prompt(self, text):
        return self.encode_chat([{"role": "user", "content": text}])

    def encode_chat(self, messages):
        return [*"".join(f"<{each['role']}>{each['content']}" for each in messages).encode(), END]

    def logits(self, sequences):
        weights = np.full((len(sequences), self.vocab.size), 1e-9)
        for row, sequence in zip(weights, sequences, strict=True):
            start = sequence.index(END)
            prompt, written = bytes(sequence[:start]).decode(), sequence[start + 1 :]
            if prompt not in self.prompts:
                self.prompts.append(prompt)
            for reply, weight in self._replies(prompt).items():
                tokens = [*reply.encode(), END]
                if tokens[: len(written)] == written and len(written) < len(tokens):
                    row[tokens[len(written)]] += weight
        return np.log(weights)


def saying(vocab, replies):
    """One that ignores its prompt."""
    return Talker(vocab, lambda prompt: {replies: 1} if isinstance(replies, str) else replies)
