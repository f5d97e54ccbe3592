"""Has a model write SQL under a grammar that allows nothing harmful, and runs it.

Run it as `python examples/query.py [MODEL]`.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import maskwright as mw

PEOPLE = [("Ada", 36, "Oslo"), ("Omar", 64, "Rome"), ("Mei", 71, "Oslo")]


def main(model="HuggingFaceTB/SmolLM2-360M-Instruct"):
    grammar = mw.Grammar.from_lark(Path(__file__).with_name("query.lark").read_text(), for_writing=True)
    prompt = "Write SQL for the name of all people whose age is over 60."
    query = mw.generate(model, prompt, grammar, max_tokens=96)
    print(query)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE people (name, age, city)")
        database.executemany("INSERT INTO people VALUES (?, ?, ?)", PEOPLE)
        print(database.execute(query).fetchall())


if __name__ == "__main__":
    main(*sys.argv[1:])
