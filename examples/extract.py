"""Turns a CSV file of free text into typed records, with a local model or with a server.

Run it as `python examples/extract.py [MODEL [FILE]]`. MODEL is a name, or an address such as
`http://localhost:8000`. A server may be restarted on the way.
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import maskwright as mw

ORDERS = Path(__file__).with_name("orders.csv")


@dataclass
class Order:
    customer: str
    product: str
    quantity: int
    city: str


def main(model="HuggingFaceTB/SmolLM2-360M-Instruct", path=ORDERS):
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    prompts = [f"Extract the order from this message: {row['message']}" for row in rows]
    for row, answer in zip(rows, mw.generate_many(model, prompts, Order), strict=True):
        # A row that failed, or that ran out of tokens, must not pass for a good one.
        print(row["id"], answer.error or answer.value)


if __name__ == "__main__":
    main(*sys.argv[1:])
