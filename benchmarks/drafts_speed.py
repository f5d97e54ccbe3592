"""Tokens a second of one stream in our decoder: unconstrained, constrained, and constrained with drafts.

    python -m benchmarks.drafts_speed QUESTIONS [--model NAME] [--first N] [--skip N]

QUESTIONS is as for `benchmarks.drafts_record`. The three take turns on each question, with the same prompt,
and the unconstrained one writes as many tokens as the others. Reading the prompt is timed apart. It fails if
drafts change a token, which they must not in float32.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import maskwright as mw
from benchmarks import report
from benchmarks.drafts_record import grammar_of, prompt_of, read_questions
from maskwright.decoding import Decoder, Options
from maskwright.decoding.inputs import model_of

MAX_TOKENS = 128
FREE_TEXT_TOKENS = 64
FREE_TEXT = (
    "Write a story about a lighthouse keeper.",
    "Explain how vaccines work.",
    "Describe a walk through a market in autumn.",
)
PROSE = r"[^\x00]{400,}"


def run(model, prompt, grammar, **options):
    """The result and its seconds, once the model has the prompt in its cache."""
    model.logits([prompt])
    start = time.perf_counter()
    result = Decoder(model).run(prompt, grammar, Options(**options))
    return result, time.perf_counter() - start


def compare(model, requests, max_tokens):
    seconds, tokens, passes = Counter(), 0, 0
    no_end = dict.fromkeys(model.vocab.eos_token_ids, -1000)
    for prompt, grammar in requests:
        start = time.perf_counter()
        model.logits([prompt])
        seconds["prompt"] += time.perf_counter() - start
        drafted, drafted_seconds = run(model, prompt, grammar, max_tokens=max_tokens)
        length = len(drafted.token_ids)
        _, free_seconds = run(model, prompt, None, max_tokens=length, logit_bias=no_end)
        plain, plain_seconds = run(model, prompt, grammar, max_tokens=max_tokens, drafts=False)
        if plain.token_ids != drafted.token_ids:
            raise SystemExit(f"drafts changed {plain.text!r} to {drafted.text!r}")
        seconds.update(free=free_seconds, plain=plain_seconds, drafted=drafted_seconds)
        tokens, passes = tokens + length, passes + drafted.forward_passes
    rates = [tokens / seconds[name] for name in ("free", "plain", "drafted")]
    with_prompt = (seconds["prompt"] + seconds["free"]) / (seconds["prompt"] + seconds["drafted"])
    return [tokens, tokens / passes, *rates, rates[2] / rates[0], with_prompt]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m", help="or a .gguf file")
    parser.add_argument("--first", type=int, default=10, help="ask only this many questions")
    parser.add_argument("--skip", type=int, default=100, help="begin after these, on which drafts were tuned")
    args = parser.parse_args()

    model = model_of(args.model)
    questions = read_questions(args.questions)[args.skip :][: args.first]
    asked = [(prompt_of(model, question), grammar_of(question)) for question in questions]
    prose = [(model.encode_prompt(text), mw.Grammar.from_regex(PROSE)) for text in FREE_TEXT]
    rows = [
        [args.questions.name.partition(".")[0], *compare(model, asked, MAX_TOKENS)],
        ["free text", *compare(model, prose, FREE_TEXT_TOKENS)],
    ]
    header = [
        "",
        "Tokens",
        "A pass",
        "Unconstrained",
        "No drafts",
        "Drafts",
        "÷ unconstrained",
        "With prompt",
    ]
    report.print_table(f"Tokens a second, {args.model}", header, rows)


if __name__ == "__main__":
    main()
