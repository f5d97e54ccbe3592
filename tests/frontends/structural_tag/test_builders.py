"""Tags from xgrammar's builders for each model, which vLLM's tool parsers call, judged beside xgrammar."""

import random

import pytest

import maskwright as mw

xgrammar = pytest.importorskip("xgrammar")

MODELS = (
    "llama kimi kimi_k3 deepseek_r1 deepseek_v3_1 deepseek_v3_2 deepseek_v4 deepseek_v4_1 qwen_3 qwen_3_5 "
    "qwen_3_coder mimo glm_4_7 minimax harmony exaone"
)
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"enum": [1, 2]}, "hot": {"type": "boolean"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in ("go", "go_on")
]
CHOICES = {"auto": "auto", "required": "required", "named": {"type": "function", "function": {"name": "go"}}}


def strings_in(data):
    if isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from strings_in(item)
    elif isinstance(data, str) and data:
        yield data


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("model", MODELS.split())
def test_each_engine_accepts_what_the_other_writes(model, choice):
    built = xgrammar.get_model_structural_tag(model, TOOLS, CHOICES[choice], reasoning=choice == "required")
    closers = ["</parameter>", "</arg_value>", "</｜DSML｜parameter>", "</｜DSML｜ parameter>", '"', "{", "}"]
    words = {text for text in strings_in(built.model_dump()) if not text.replace("_", "").isalnum()}
    words = sorted(words | {*closers, "<|close|>argument<|sep|>", "city", "days", "hot", "x", "1"})
    tokens = [bytes([byte]) for byte in range(256)] + [word.encode() for word in words] + [None]
    end = len(tokens) - 1
    info = xgrammar.TokenizerInfo([token or b"" for token in tokens], stop_token_ids=[end])
    peer = xgrammar.GrammarCompiler(info, max_threads=1).compile_structural_tag(built)
    grammar, vocab = mw.Grammar.from_structural_tag(built), mw.Vocabulary(tokens, eos_token_ids=[end])
    engines = [lambda: mw.Matcher(grammar, vocab).accept, lambda: xgrammar.GrammarMatcher(peer).accept_token]

    rng = random.Random(model + choice)
    for writer, judge in (engines, engines[::-1]):
        calls = 0
        for _ in range(6):
            write, check, text = writer(), judge(), b""
            for _ in range(400):
                order = [end] * (len(text) > 100) + rng.sample(range(256, end), len(words))
                if text[-6:].isspace():  # Only we bound a gap, so do not linger in one.
                    order = [token for token in order if not (tokens[token] or b"").isspace()]
                token = next(token for token in [*order, end, *range(255, 32, -1), 32, 10] if write(token))
                text += tokens[token] or b""
                if not check(token):
                    # We refuse a value that opens another argument, since a parser would end it there.
                    assert judge is engines[0], text
                    assert text.count(b"<parameter") > text.count(b"</parameter>") + 1, text
                    break
                if token == end:
                    break
            calls += b"city" in text
        assert calls
