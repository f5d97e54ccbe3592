"""Records a model's greedy outputs, which `benchmarks.drafts` replays.

    python -m benchmarks.drafts_record OUT.jsonl QUESTIONS ... [--model NAME] [--first N]

Each line of QUESTIONS, which may be compressed with xz, has a `prompt`, and a `schema` or `tools`.
"""

import argparse
import json
import lzma
from functools import partial
from pathlib import Path

import maskwright as mw
from maskwright.decoding import Decoder, Options
from maskwright.decoding.question import Question
from maskwright.instruction import instruction_if

MAX_TOKENS = 200
QUESTIONS_AT_ONCE = 25


def read_questions(path):
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    questions = [json.loads(line) for line in data.splitlines()]
    # Where no tool should be called, the reply is free text.
    return [question for question in questions if "tools" not in question or question["right"]]


def grammar_of(question):
    if "tools" in question:
        return mw.Grammar.from_tools(question["tools"], style="hermes", for_writing=True)
    return mw.Grammar.from_json_schema(question["schema"], for_writing=True)


def prompt_of(model, question):
    if "tools" in question:
        return model.encode_chat([{"role": "user", "content": question["prompt"]}], question["tools"])
    return Question.put_to(model, question["prompt"]).tokens(instruction_if(None, grammar_of(question)))


def load(name):
    # Imported here, since a replay needs this module and no model.
    import torch
    from transformers import AutoModelForCausalLM

    from maskwright.integrations.transformers import TransformersModel

    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and layer.bias is None:
            layer.forward = partial(_product_in_32_bits, layer.weight.float())
    return TransformersModel(network)


def _product_in_32_bits(weight, inputs):
    """The same sums as a 16-bit product, which most CPUs emulate at a fifth of this speed."""
    return (inputs.float() @ weight.T).bfloat16()


def record(model, questions):
    """Each question with its `prompt_ids` and `output_ids`. The model chooses every token, as in a host."""
    decoder, options = Decoder(model), Options(max_tokens=MAX_TOKENS, skip_forced=False, drafts=False)
    waiting, running = questions[::-1], []
    while waiting or running:
        while waiting and len(running) < QUESTIONS_AT_ONCE:
            prompt = prompt_of(model, question := waiting.pop())
            running.append((question, prompt, decoder.submit(prompt, grammar_of(question), options)))
        decoder.step()
        for question, prompt, job in running:
            if job.done:
                yield {**question, "prompt_ids": prompt, "output_ids": job.result().token_ids}
        running = [each for each in running if not each[2].done]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("questions", type=Path, nargs="+")
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--first", type=int, default=100, help="ask only this many questions of each file")
    args = parser.parse_args()

    model = load(args.model)
    with args.out.open("a") as out:
        for path in args.questions:
            origin = {"model": args.model, "task": path.name.partition(".")[0]}
            questions = [
                {**question, **origin, "index": index}
                for index, question in enumerate(read_questions(path)[: args.first])
            ]
            for entry in record(model, questions):
                print(json.dumps(entry), file=out, flush=True)


if __name__ == "__main__":
    main()
