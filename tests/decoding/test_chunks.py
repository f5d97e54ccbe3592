from os.path import commonprefix

import numpy as np
import pytest

from maskwright.decoding import Decoder, Options
from maskwright.decoding.chunks import PromptChunks
from maskwright.integrations.transformers import TransformersModel

LONG = [1 + index % 200 for index in range(1000)]


class CountingModel:
    """Caches as the real ones do, and notes the most tokens of one sequence that each pass had to read."""

    max_length = None

    def __init__(self, vocab):
        self.vocab, self.cached, self.read = vocab, [], []

    def logits(self, sequences):
        def unread(sequence):
            shared = (len(commonprefix([sequence, each])) for each in self.cached)  # noqa: RUF071
            return len(sequence) - max(shared, default=0)

        self.read.append(max(map(unread, sequences)))
        self.cached = sequences
        return np.array([np.eye(self.vocab.size)[97 + sum(each) % 26] for each in sequences], np.float32)


@pytest.fixture
def model(byte_vocab):
    return CountingModel(byte_vocab)


def test_a_stream_gets_a_token_in_every_pass_that_reads_long_prompts(model, byte_vocab):
    decoder = Decoder(model, prompt_chunk=256)
    stream = decoder.submit([7], None, Options(max_tokens=100, on_violation="resample"))
    readers = [decoder.submit(prompt, None, Options(max_tokens=3)) for prompt in (LONG, LONG[100:300])]
    for _ in range(7):
        decoder.step()
    assert (len(stream.read()), readers[0].done) == (7, False)
    while not readers[1].done:
        decoder.step()
    assert not readers[0].done
    while not readers[0].done:
        decoder.step()
    assert max(model.read) == 32
    whole = Decoder(CountingModel(byte_vocab)).run(LONG, None, Options(max_tokens=3))
    assert readers[0].result().text == whole.text


def test_chunks_grow_again_a_while_after_the_last_stream_has_ended(model):
    decoder = Decoder(model, prompt_chunk=256)
    decoder.submit([7], None, Options(max_tokens=1))
    decoder.run(LONG, None, Options(max_tokens=1))
    assert model.read == [32] * 9 + [256, 256, 200]


def test_the_next_turn_of_a_chat_reads_only_what_is_new(model):
    decoder = Decoder(model, prompt_chunk=256)
    first = decoder.run(LONG, None, Options(max_tokens=2))
    assert model.read == [256, 256, 256, 232, 1]
    decoder.run([*LONG, *first.token_ids, *LONG[:299]], None, Options(max_tokens=1))
    assert model.read[5:] == [256, 44]


def test_a_job_with_several_prompts_reads_each_once(model):
    chunks, queries = PromptChunks(256), [[*LONG, 1], [*LONG, 2], LONG[::-1]]
    while prefixes := chunks.stand_ins([queries])[0]:
        model.logits(prefixes)
        chunks.note_pass(prefixes)
    model.logits(queries)
    assert max(model.read) == 256
    assert len(model.read) <= 8


def test_a_chunk_does_not_end_among_images():
    class Image(int):
        pass

    prompt = [*LONG[:200], *[Image(9)] * 100, 5, *[Image(9)] * 100, *LONG]
    assert PromptChunks(256).stand_ins([[prompt]]) == [[prompt[:402]]]


def test_a_cancelled_prompt_is_read_no_further(model):
    decoder = Decoder(model, prompt_chunk=256)
    job = decoder.submit(LONG, None, Options(max_tokens=1))
    decoder.step()
    job.cancel()
    decoder.step()
    assert (job.result().finish_reason, model.read) == ("cancelled", [256])


def test_a_real_model_writes_the_same_and_reads_each_token_once(smol_model):
    model, fed = TransformersModel(*smol_model), []
    prompt, options = model.encode_text("Red, green, blue. " * 5), Options(max_tokens=3)
    hook = model.model.register_forward_pre_hook(
        lambda _, args, inputs: fed.append(inputs["input_ids"].shape[1]), with_kwargs=True
    )
    with hook:
        chunked = Decoder(model, prompt_chunk=16).run(prompt, None, options)
    assert (max(fed), sum(fed)) == (16, len(prompt) + 2)
    assert chunked.text == Decoder(TransformersModel(*smol_model)).run(prompt, None, options).text
