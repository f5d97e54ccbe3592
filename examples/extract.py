"""Turns free text into typed records, several at a time.

Run it as `python examples/extract.py [MODEL]`.
"""

import sys
from dataclasses import dataclass

import maskwright as mw

MESSAGES = [
    "Hello, this is Ada. Please send 3 kettles to Oslo.",
    "I am Omar, and I need 12 chairs for our office in Rome.",
]


@dataclass
class Order:
    customer: str
    product: str
    quantity: int
    city: str


def main(model="HuggingFaceTB/SmolLM2-360M-Instruct"):
    prompts = [f"Extract the order from this message: {message}" for message in MESSAGES]
    for answer in mw.generate_many(model, prompts, Order):
        # A row that failed, or that ran out of tokens, must not pass for a good one.
        print(answer.error or (f"cut short: {answer.value}" if answer.cut else answer.value))


if __name__ == "__main__":
    main(*sys.argv[1:])
