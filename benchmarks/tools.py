"""Time to the first mask for a request with many tools, and then per token, beside the peers.

    python -m benchmarks.tools [--tools 128] [--rounds 15] [--maskbench FOLDER]

Every round has new tools, so no cache helps. They are generated, or with `--maskbench` they are the real
function schemas of its Glaive part. Each engine starts from JSON text.
"""

import argparse
import json
import random
import statistics
from pathlib import Path

from benchmarks import llama, report
from benchmarks.engines import ENGINES
from benchmarks.worker import CLOCKS, follow

COMPARED = ("maskwright", "llguidance", "xgrammar", "xgrammar-dynamic")
WORDS = ["city", "user", "order", "path", "query", "limit", "start", "kind", "note", "price", "level", "item"]
TRIGGER = "<tool_call>"


def generated_function(rng):
    """A schema and a valid instance of it."""
    properties, instance = {}, {}
    for word in rng.sample(WORDS, rng.randint(2, 6)):
        choices, most = rng.sample(WORDS, 3), rng.randint(10, 10_000)
        schema, value = rng.choice(
            [
                ({"type": "string"}, "a few words of text"),
                ({"type": "string"}, "Oslo"),
                ({"type": "string", "enum": choices}, choices[0]),
                ({"type": "integer", "minimum": 0, "maximum": most}, most),
                ({"type": "number"}, 2.5),
                ({"type": "boolean"}, True),
                ({"type": "array", "items": {"type": "string"}}, choices),
            ]
        )
        name = f"{word}_{rng.choice(WORDS)}"
        properties[name], instance[name] = {**schema, "description": f"The {word} to use."}, value
    required = list(properties)[: rng.randint(1, len(properties))]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return schema, instance


def corpus_functions(folder):
    functions = []
    for path in sorted(folder.rglob("Glaiveai2K*.json")):
        case = json.loads(path.read_text())
        valid = [test["data"] for test in case.get("tests", ()) if test["valid"]]
        # llguidance refuses these keywords and this format, and every engine must take the same tools.
        if valid and not any(
            f'"{word}"' in json.dumps(case["schema"]) for word in ("oneOf", "dependencies", "not", "binary")
        ):
            functions.append((case["schema"], valid[0]))
    if not functions:
        raise SystemExit(f"no Glaiveai2K*.json files in {folder}")
    return functions


def structural_tag(schemas, style):
    before, after, end = ('{"name": "', '", "arguments": ', "}\n")
    if style == "qwen_xml":
        before, after, end = ("<function=", ">\n", "\n</function>\n")
    tags = [
        {
            "type": "tag",
            "begin": f"{TRIGGER}\n{before}{name}{after}",
            "content": {"type": "json_schema", "json_schema": schema, "style": style},
            "end": f"{end}</tool_call>",
        }
        for name, schema in schemas.items()
    ]
    return {
        "type": "structural_tag",
        "format": {"type": "triggered_tags", "triggers": [TRIGGER], "tags": tags},
    }


def compile_tag(name, engine, text):
    if name == "maskwright":
        return engine.mw.Grammar.from_structural_tag(text)
    if name != "llguidance":
        return engine.compiler.compile_structural_tag(text)
    # One lazy lexeme for all the tags: quicker than the one for each that its StructTag helper writes.
    calls = [
        f"{json.dumps(tag['begin'][len(TRIGGER) :])} %json {json.dumps(tag['content']['json_schema'])} "
        + json.dumps(tag["end"])
        for tag in json.loads(text)["format"]["tags"]
    ]
    rules = f'start: (lead call)* TEXT\nlead[lazy]: TEXT "{TRIGGER}"\nTEXT: /(.|\\n)*/\ncall: '
    return engine.compile("lark", rules + "\n  | ".join(calls))


def measure(name, engine, text, tokens, clock):
    """Milliseconds to the first mask, and microseconds for each token of a reply."""
    start = clock()
    run = engine.start(compile_tag(name, engine, text))
    run.fill()
    first_mask = clock() - start
    accepted, times = follow(engine, run, tokens, clock)
    return first_mask / 1e6, statistics.mean(times) / 1e3 if accepted else None


def reply(name, instance, style):
    call = json.dumps({"name": name, "arguments": instance}, ensure_ascii=False)
    if style == "qwen_xml":
        values = {
            key: value if isinstance(value, str) else json.dumps(value) for key, value in instance.items()
        }
        parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
        call = f"<function={name}>\n{parameters}</function>"
    return f"Let me look that up for you.\n{TRIGGER}\n{call}\n</tool_call>"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tools", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--maskbench", type=Path)
    parser.add_argument("--engines", nargs="+", choices=COMPARED, default=COMPARED)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()

    rng, encoding = random.Random(0), llama.load_encoding()
    corpus = corpus_functions(options.maskbench) if options.maskbench else None
    engines = {name: ENGINES[name]() for name in options.engines}
    rows = {}
    for style in ("json", "qwen_xml"):
        # llguidance has no XML arguments.
        results = {name: [] for name in engines if style == "json" or name != "llguidance"}
        for _ in range(options.rounds):
            drawn = [rng.choice(corpus) if corpus else generated_function(rng) for _ in range(options.tools)]
            functions = {
                f"{'_'.join(rng.sample(WORDS, 2))}_{index}": each for index, each in enumerate(drawn)
            }
            text = json.dumps(structural_tag({name: each[0] for name, each in functions.items()}, style))
            called = rng.choice(list(functions))
            tokens = encoding.encode(reply(called, functions[called][1], style))
            for name, found in results.items():
                found.append(measure(name, engines[name], text, tokens, CLOCKS[options.clock]))
        for column, label in enumerate(("first mask, ms", "per token, µs")):
            figures = {name: [r[column] for r in found if r[column]] for name, found in results.items()}
            rows[f"{style}: {label}"] = {name: statistics.median(f) for name, f in figures.items() if f}
        rows[f"{style}: replies accepted"] = {name: len(found) for name, found in figures.items()}
    report.print_setting(engines)
    report.print_comparison(f"{options.tools} tools, median of {options.rounds} rounds", list(engines), rows)


if __name__ == "__main__":
    main()
