"""How many answers are right, and not merely valid, with a real model under each engine.

    python -m benchmarks.answers FOLDER [--model NAME] [--tasks TASK ...] [--only ENTRANT ...] [--first N]

FOLDER holds `TASK.jsonl` or `TASK.jsonl.xz` for each task; `benchmarks/tasks.py` has their format.
"""

import argparse
import json
import re
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM

import maskwright as mw
from benchmarks import report, tasks
from maskwright.decoding import Decoder, Options
from maskwright.decoding.task import Task
from maskwright.instruction import with_instruction
from maskwright.integrations.transformers import TransformersModel
from maskwright.server.bodies import ChatMessage
from maskwright.server.chat import ChatFormat

MAX_TOKENS = 400
ROWS_AT_ONCE = 40
SURE = 0.8


def load(name):
    """The model in bfloat16. Its products are summed in 32 bits, which most CPUs do several times as fast."""
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = partial(_linear, layer.weight.float(), layer.bias)
    return TransformersModel(network)


def _linear(weight, bias, inputs):
    return torch.nn.functional.linear(
        inputs.float(), weight, bias if bias is None else bias.float()
    ).bfloat16()


class PeerMasks:
    """A peer's matcher, as a processor of logits."""

    def __init__(self, accept, fill, prompt_length):
        self._accept, self._fill, self._seen = accept, fill, prompt_length

    def __call__(self, ids, logits):
        for token in ids[self._seen :]:
            if not self._accept(token):
                raise RuntimeError("the peer refused a token that its own mask allowed")
        self._seen = len(ids)
        bitmask, masked = mw.allocate_bitmask(1, len(logits)), logits.copy()
        self._fill(bitmask)
        mw.apply_bitmask(masked, bitmask)
        return masked


class Peers:
    """Each with its own defaults."""

    def __init__(self, model):
        import llguidance.hf
        import llguidance.numpy
        import xgrammar

        self._xgrammar, self._llguidance = xgrammar, llguidance
        info = xgrammar.TokenizerInfo.from_huggingface(model.tokenizer, vocab_size=model.vocab.size)
        self._compiler = xgrammar.GrammarCompiler(info, max_threads=1)
        self._tokenizer = llguidance.hf.from_tokenizer(model.tokenizer)

    def xgrammar(self, question):
        if "choices" in question:
            compiled = self._compiler.compile_regex(_any_of(question["choices"]))
        else:
            compiled = self._compiler.compile_json_schema(json.dumps(question["schema"]))
        matcher = self._xgrammar.GrammarMatcher(compiled)
        return matcher.accept_token, lambda bitmask: matcher.fill_next_token_bitmask(
            torch.from_numpy(bitmask)
        )

    def llguidance(self, question):
        kind, key = ("choice", "choices") if "choices" in question else ("json_schema", "schema")
        grammar = self._llguidance.grammar_from(kind, json.dumps(question[key]))
        matcher = self._llguidance.LLMatcher(self._tokenizer, grammar)
        return matcher.consume_token, partial(self._llguidance.numpy.fill_next_token_bitmask, matcher)


def _any_of(choices):
    return "|".join(map(re.escape, choices))


class Entrant(NamedTuple):
    tasks: tuple[str, ...]
    options: dict | None = None
    """Those of `generate`. `None` is for a peer, or for no constraint."""
    peer: str | None = None
    is_instructed: bool = False
    """A peer gets Maskwright's instruction."""
    reshape: object = None
    """Changes the question's schema."""


def as_quotes(schema):
    return {
        **schema,
        "properties": {key: {**each, "x-quote": True} for key, each in schema["properties"].items()},
    }


def with_a_reason(schema):
    properties = {"reasoning": {"type": "string"}, **schema["properties"]}
    return {**schema, "properties": properties, "required": list(properties)}


CONSTRAINED = ("maths", "labels", "slots", "answers")
ENTRANTS = {
    "default": Entrant(tasks.TASKS, {}),
    "quotes": Entrant(("slots",), {}, reshape=as_quotes),
    "unconstrained": Entrant(("maths", "calls")),
    "xgrammar": Entrant(CONSTRAINED, peer="xgrammar"),
    "instructed-xgrammar": Entrant(CONSTRAINED, peer="xgrammar", is_instructed=True),
    "llguidance": Entrant(CONSTRAINED, peer="llguidance"),
    "no-thinking": Entrant(("maths", "answers"), {"think": False}),
    "no-instruction": Entrant(CONSTRAINED, {"instruction": False}),
    "reason": Entrant(("maths",), {}, reshape=with_a_reason),
    "reason-no-thinking": Entrant(("maths",), {"think": False}, reshape=with_a_reason),
    "reason-no-instruction": Entrant(
        ("maths",), {"think": False, "instruction": False}, reshape=with_a_reason
    ),
}
DEFAULT_ENTRANTS = list(ENTRANTS)[:5]


def start(decoder, model, peers, entrant, question):
    """The job of one question. Those with tools go as they do on a server."""
    prompt, options = question["prompt"], Options(max_tokens=MAX_TOKENS)
    if "tools" in question:
        chat = ChatFormat(model.chat_template)
        ids = model.encode_chat(*chat.turns([ChatMessage(role="user", content=prompt)], question["tools"]))
        is_free = entrant.options is None
        grammar = (
            None if is_free else mw.Grammar.from_tools(question["tools"], style=chat.style, for_writing=True)
        )
        return decoder.submit(ids, grammar, options)
    constraint = question.get("choices") or (entrant.reshape or dict)(question["schema"])
    if entrant.options is not None:
        return decoder.add(
            Task(constraint, {"max_tokens": MAX_TOKENS, **entrant.options}).start(model, prompt).job
        )
    ids = model.encode_prompt(
        with_instruction(prompt, mw.instruction_for(constraint) * entrant.is_instructed)
    )
    masks = [PeerMasks(*getattr(peers, entrant.peer)(question), len(ids))] if entrant.peer else []
    return decoder.submit(ids, None, Options(max_tokens=MAX_TOKENS, processors=masks))


def run(model, entrant, questions):
    """A `Result` for each question. Like constraints go together, so that they share their instruction."""
    decoder, peers = Decoder(model), Peers(model) if entrant.peer else None
    waiting = sorted(
        range(len(questions)), key=lambda at: str(questions[at].get("choices", questions[at].get("schema")))
    )
    jobs = {}
    while waiting or len(decoder):
        # Prompts are let in a few at a time, since a pass for one alone costs nearly as much.
        if sum(job.rows for job in jobs.values() if not job.done) <= ROWS_AT_ONCE * 3 // 4:
            while waiting and len(decoder) < (
                3 if "choices" in questions[0] and entrant.options == {} else ROWS_AT_ONCE
            ):
                at = waiting.pop()
                jobs[at] = start(decoder, model, peers, entrant, questions[at])
        decoder.step()
    return [jobs[at].result() for at in range(len(questions))]


def trust(task, results, questions):
    """How well the probabilities of fields tell right values from wrong ones."""
    pairs = [(result, question) for result, question in zip(results, questions, strict=True) if result.fields]
    if task == "labels" and pairs:
        sure = [
            tasks.is_right(task, one.text, asked) for one, asked in pairs if one.fields[""].probability > SURE
        ]
        return f"{len(sure)} above {SURE}, {sum(sure)} right"
    scored = [
        (result.fields[f"/{key}"].probability, tasks.is_right_value(key, value, question["right"]))
        for result, question in pairs
        for key, value in tasks.given_values(result.text).items()
        if f"/{key}" in result.fields
    ]
    return "" if (area := tasks.auroc(scored)) is None else f"AUROC {area:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--tasks", nargs="+", choices=tasks.TASKS, default=tasks.TASKS)
    parser.add_argument("--only", nargs="+", choices=ENTRANTS, default=DEFAULT_ENTRANTS)
    parser.add_argument("--skip", type=int, default=0, help="leave out this many questions")
    parser.add_argument("--first", type=int, default=80, help="then ask this many (%(default)s)")
    parser.add_argument("--list", type=argparse.FileType("a"), help="add each answer to this file")
    args = parser.parse_args()

    model = load(args.model)
    for task in args.tasks:
        questions = tasks.read_questions(args.folder, task)[args.skip :][: args.first]
        rows = []
        for name in (name for name in args.only if task in ENTRANTS[name].tasks):
            started = time.process_time()
            results = run(model, ENTRANTS[name], questions)
            share = tasks.score(task, [result.text for result in results], questions)
            tokens = sum(result.completion_tokens for result in results) / len(results)
            seconds = time.process_time() - started
            rows.append(
                [name, f"{share:.1%}", f"{tokens:.0f}", trust(task, results, questions), f"{seconds:.0f}"]
            )
            for question, result in zip(questions, results, strict=True) if args.list else ():
                fields = {pointer: vars(field) for pointer, field in (result.fields or {}).items()}
                line = [
                    args.model,
                    task,
                    name,
                    question["name"],
                    result.text,
                    result.completion_tokens,
                    result.thought,
                ]
                print(json.dumps([*line, fields]), file=args.list, flush=True)
        title = f"{task}: {len(questions)} questions, {args.model}"
        report.print_table(title, ["", "Right", "Tokens", "Probabilities", "CPU s"], rows)


if __name__ == "__main__":
    main()
