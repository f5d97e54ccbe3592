"""Concurrent callers of one local model, beside one `generate_many` over the same prompts.

Run it as `python -m benchmarks.sharing`.
"""

import argparse
import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pydantic

import maskwright as mw
from maskwright.integrations.transformers import TransformersModel

PROMPTS = [f"Describe {city}." for city in ("Paris", "Lagos", "Lima", "Osaka")]


class City(pydantic.BaseModel):
    name: str
    country: str
    is_capital: bool


def in_one_batch(models):
    return [each.value for each in mw.generate_many(models[0], PROMPTS, City, think=False, progress=False)]


def on_threads(models):
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        return list(pool.map(lambda *call: mw.generate(*call, City, think=False), models, PROMPTS))


def as_coroutines(models):
    async def gathered():
        return await asyncio.gather(*(mw.agenerate(models[0], each, City, think=False) for each in PROMPTS))

    return asyncio.run(gathered())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    loaded = TransformersModel.from_pretrained(args.model)
    ways = {
        "generate_many": (in_one_batch, 1),
        "threads": (on_threads, 1),
        "coroutines": (as_coroutines, 1),
        "threads that share only the weights": (on_threads, len(PROMPTS)),
    }
    seconds, expected = {name: [] for name in ways}, in_one_batch([loaded])
    for _ in range(args.rounds):
        for name, (run, copies) in ways.items():
            # New wrappers, so that no run finds its prompts in the cache of the one before.
            models = [TransformersModel(loaded.model, loaded.tokenizer) for _ in range(copies)]
            start = time.perf_counter()
            values = run(models * (len(PROMPTS) // copies))
            seconds[name].append(time.perf_counter() - start)
            if values != expected:
                print(f"{name} gave other values: {values}")
    for name, own in seconds.items():
        ratios = [each / batch for each, batch in zip(own, seconds["generate_many"], strict=True)]
        print(f"{name}: {statistics.median(ratios):.2f} times as long ({statistics.median(own):.1f} s)")


if __name__ == "__main__":
    main()
