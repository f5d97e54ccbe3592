"""What the instruction and `think` gain on a server that is already running.

    python -m benchmarks.live_answers FOLDER URL [--first N]

FOLDER is as for `benchmarks.answers`. The server is vLLM with Maskwright's backend, or `maskwright serve`.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai

from benchmarks import report, tasks

RUNS = (
    ("answers", "default", {}),
    ("answers", "no instruction", {"vllm_xargs": {"maskwright_instruction": False}}),
    ("maths", "default", {}),
    ("maths", "think", {"think": True}),
)


def ask(client, model, fields, question):
    return client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": question["prompt"]}],
        temperature=0,
        max_tokens=400,
        extra_body={"structured_outputs": {"json": question["schema"]}, **fields},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("url")
    parser.add_argument("--first", type=int, default=16)
    args = parser.parse_args()

    client = openai.OpenAI(base_url=f"{args.url}/v1", api_key="unused", max_retries=0)
    model, rows = client.models.list().data[0].id, []
    for task, name, fields in RUNS:
        questions = tasks.read_questions(args.folder, task)[: args.first]
        with ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(partial(ask, client, model, fields), questions))
        share = tasks.score(task, [reply.choices[0].message.content or "" for reply in replies], questions)
        tokens = sum(reply.usage.completion_tokens for reply in replies) / len(replies)
        rows.append([task, name, f"{share:.0%}", f"{tokens:.0f}"])
    report.print_table(f"{args.first} questions, {model}", ["Task", "Request", "Right", "Tokens"], rows)


if __name__ == "__main__":
    main()
