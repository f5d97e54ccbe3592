"""Valid outputs within a token limit, recovery from faults, and what forced tokens save. Counts, not times.

python -m benchmarks.decoding MASKBENCH_FOLDER [--only limit|faults|forced]
"""

import argparse
import json
import warnings
from itertools import islice

import jsonschema
import llguidance
import numpy as np
from llguidance import LLMatcher, hf
from llguidance.numpy import fill_next_token_bitmask
from tqdm import tqdm

import maskwright as mw
from benchmarks import cases, llama, report
from benchmarks.scripted import PROMPT, FaultySampler, noise_model
from maskwright.decoding import Decoder, Options
from maskwright.integrations.transformers import TransformersModel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 128
SMALL_SCHEMA_CHARACTERS = 600
BATCH = 8
POLICIES = ("resample", "backtrack")


def corpus(folder):
    """Each schema that has a valid instance, with those instances."""
    for path in cases.maskbench_files(folder):
        entry = json.loads(path.read_bytes())
        if instances := [test["data"] for test in entry.get("tests", ()) if test["valid"]]:
            yield entry["schema"], instances


def compiled(schema, **options):
    try:
        return mw.Grammar.from_json_schema(schema, **options)
    except mw.GrammarError:
        return None


def small_schemas(folder):
    for schema, _ in corpus(folder):
        if len(json.dumps(schema)) <= SMALL_SCHEMA_CHARACTERS and compiled(schema):
            yield schema


def is_valid(schema, text):
    try:
        return jsonschema.validators.validator_for(schema)(schema).is_valid(json.loads(text))
    except ValueError:
        return False


def prompt_for(model, schema):
    return model.encode_prompt(f"Write a JSON example for this schema: {json.dumps(schema)}")


def run_batched(model, requests, label):
    """The result of each (prompt, grammar, options), or `None` where there is none."""
    decoder, jobs = Decoder(model), []
    for request in tqdm(requests, desc=label):
        while len(decoder) == BATCH:
            decoder.step()
        try:
            jobs.append(decoder.submit(*request))
        except mw.BudgetError:
            jobs.append(None)
    while decoder.step():
        pass
    return [job.result() if job and not isinstance(job.error, mw.GenerationError) else None for job in jobs]


def llguidance_grammar(schema):
    return llguidance.grammar_from("json_schema", json.dumps(schema))


def run_llguidance(model, schemas, prompts):
    """Greedy decoding by the same model, through llguidance's masks."""
    tokenizer = hf.from_tokenizer(model.tokenizer)
    bitmask = mw.allocate_bitmask(1, model.vocab.size)
    matchers = [LLMatcher(tokenizer, llguidance_grammar(schema), log_level=0) for schema in schemas]
    outputs = [[] for _ in schemas]
    waiting = list(range(len(schemas)))
    with tqdm(total=len(waiting), desc="llguidance") as progress:
        while rows := waiting[:BATCH]:
            for row, logits in zip(rows, model.logits([prompts[r] + outputs[r] for r in rows]), strict=True):
                fill_next_token_bitmask(matchers[row], bitmask)
                mw.apply_bitmask(logits, bitmask)
                outputs[row].append(int(np.argmax(logits)))
                matchers[row].consume_token(outputs[row][-1])
                if matchers[row].is_stopped() or len(outputs[row]) == MAX_TOKENS:
                    waiting.remove(row)
                    progress.update()
    return [model.vocab.decode(output).decode(errors="replace") for output in outputs]


def measure_limit(args):
    model = TransformersModel.from_pretrained(args.model)
    both = (s for s in small_schemas(args.folder) if not LLMatcher.validate_grammar(llguidance_grammar(s)))
    schemas = list(islice(both, args.schemas))
    prompts = [prompt_for(model, schema) for schema in schemas]
    rows = []
    for whitespace in ("flexible", "compact"):
        grammars = [compiled(schema, whitespace=whitespace) for schema in schemas]
        requests = [
            (*pair, Options(max_tokens=MAX_TOKENS, budget=True, drafts=False))
            for pair in zip(prompts, grammars, strict=True)
        ]
        results = run_batched(model, requests, whitespace)
        valid = [r for r, schema in zip(results, schemas, strict=True) if r and is_valid(schema, r.text)]
        closed = sum(result.finish_reason == "budget" for result in valid)
        saved = 1 - sum(r.forward_passes for r in valid) / sum(r.completion_tokens for r in valid)
        rows.append([f"maskwright, {whitespace}", len(valid), closed, 100 * saved])
    texts = run_llguidance(model, schemas, prompts)
    rows.append(["llguidance", sum(map(is_valid, schemas, texts)), None, None])
    title = f"{len(schemas)} small schemas, {args.model}, greedy, {MAX_TOKENS} tokens"
    report.print_table(title, ["", "valid", "closed by the budget", "passes saved, %"], rows)


def measure_faults(args):
    real = TransformersModel.from_pretrained(args.model)
    schemas = list(islice(small_schemas(args.folder), args.requests))
    scripted = [schemas[index % len(schemas)] for index in range(args.requests)]
    rows = [
        *fault_rows("scripted", scripted, lambda index: noise_model(real.vocab, index), lambda _: PROMPT),
        *fault_rows("real model", schemas[:BATCH], lambda _: real, lambda schema: prompt_for(real, schema)),
    ]
    header = ["", "requests", "faults", "valid", "equal to the fault-free run"]
    report.print_table("A tenth of the sampled tokens replaced by illegal ones", header, rows)


def fault_rows(label, schemas, model_for, prompt_of):
    counts = {policy: np.zeros(4, int) for policy in POLICIES}
    for index, schema in enumerate(tqdm(schemas, desc=label)):
        decoder, grammar = Decoder(model_for(index)), compiled(schema)
        max_tokens = tokens_needed(grammar, model_for(index).vocab) + 32
        samplers = {policy: FaultySampler(f"{policy} {index}") for policy in POLICIES}
        clean = decoder.run(prompt_of(schema), grammar, Options(budget=True, max_tokens=max_tokens))
        for policy, sampler in samplers.items():
            options = Options(budget=True, max_tokens=max_tokens, on_violation=policy, sampler=sampler)
            try:
                result = decoder.run(prompt_of(schema), grammar, options)
                verdicts = is_valid(schema, result.text), result.token_ids == clean.token_ids
            except mw.GenerationError:
                verdicts = False, False
            counts[policy] += [1, sampler.faults, *verdicts]
    return [[f"{label}, {policy}", *counts[policy].tolist()] for policy in POLICIES]


def tokens_needed(grammar, vocab):
    try:
        mw.Matcher(grammar, vocab, max_tokens=1)
    except mw.BudgetError as error:
        return error.needed
    return 1


def measure_forced(args):
    """Replay the instances, and compare forced tokens with the tokenizer's own for the whole text."""
    vocab = llama.load_vocabulary()
    sample = list(islice(corpus(args.folder), args.requests))
    layouts = {"flexible": {}, "compact": {"separators": (",", ":")}, 2: {"indent": 2}}
    rows = []
    for whitespace, layout in layouts.items():
        counts = np.zeros(4, int)
        for schema, instances in tqdm(sample, desc=f"whitespace={whitespace}"):
            if grammar := compiled(schema, whitespace=whitespace):
                tokens = vocab.encode(json.dumps(instances[0], ensure_ascii=False, **layout))
                counts += replay(mw.Matcher(grammar, vocab), [*tokens, llama.END])
        total, forced, runs, unnatural = counts.tolist()
        rows.append([f"whitespace={whitespace!r}", total, 100 * forced / total, runs, unnatural])
    header = ["", "tokens", "passes saved, %", "forced runs", "runs split otherwise than the whole text"]
    report.print_table(f"Instances of {len(sample):,} schemas, Llama 3's vocabulary", header, rows)


def replay(matcher, tokens):
    if matcher.validate(tokens) < len(tokens):
        return 0, 0, 0, 0
    position = saved = runs = unnatural = 0
    while position < len(tokens):
        forced = matcher.forced_tokens()
        is_natural = forced == tokens[position : position + len(forced)]
        runs += bool(forced)
        unnatural += not is_natural
        skipped = len(forced) if is_natural else 0
        for token in tokens[position : position + max(skipped, 1)]:
            matcher.accept(token)
        position += max(skipped, 1)
        saved += skipped
    return len(tokens), saved, runs, unnatural


def main():
    parts = {"limit": measure_limit, "faults": measure_faults, "forced": measure_forced}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="MaskBench's folder")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--schemas", type=int, default=40, help="for the real model")
    parser.add_argument("--requests", type=int, default=1000, help="for the parts without a model")
    args = parser.parse_args()
    warnings.simplefilter("ignore", mw.GrammarWarning)
    for name, measure in parts.items():
        if args.only in (None, name):
            measure(args)


if __name__ == "__main__":
    main()
