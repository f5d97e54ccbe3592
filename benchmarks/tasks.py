"""The five tasks on which answers are measured, and how each is scored. docs/answers.md names their sources.

A question has a `prompt`; a `schema`, `choices` or `tools`; and what is `right`. For a schema that is, for
each key, the values that count, where "" means that the key may be left out.
"""

import json
import lzma
import re
from itertools import permutations
from pathlib import Path

TASKS = ("maths", "labels", "slots", "answers", "calls")
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def read_questions(folder, task):
    (path,) = Path(folder).glob(f"{task}.jsonl*")
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


def _plain(value):
    if isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value).lower()
    return [_plain(item) for item in value] if isinstance(value, list) else value


def object_in(text):
    """Unconstrained output may have words or a code fence around its object."""
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except ValueError:
        return None


def is_right_value(key, value, right):
    return _plain(value) in _plain(right.get(key, []))


def _is_right_object(answer, right):
    if not isinstance(answer, dict) or not all(is_right_value(*pair, right) for pair in answer.items()):
        return False
    return all(key in answer or "" in values for key, values in right.items())


def _is_right_call(call, right):
    return (
        bool(call)
        and call.get("name") == right["name"]
        and _is_right_object(call.get("arguments"), right["arguments"])
    )


def is_right(task, text, question):
    right = question["right"]
    if task == "labels":
        return _plain(text.strip().strip('"')) == _plain(right)
    if task == "calls":
        calls = [object_in(each) for each in _CALL.findall(text)]
        orders = permutations(calls) if len(calls) == len(right) else ()
        return any(all(map(_is_right_call, order, right)) for order in orders)
    if task == "maths" and object_in(text) is None:
        return any(float(last.replace(",", "")) in right["answer"] for last in _NUMBER.findall(text)[-1:])
    answer = object_in(text)
    if task == "maths":  # A reason beside the answer is not judged.
        answer = {key: value for key, value in answer.items() if key == "answer"}
    return _is_right_object(answer, right)


def given_values(text):
    return {key: value for key, value in (object_in(text) or {}).items() if value not in ("", None)}


def score(task, texts, questions):
    """The share of right answers; for `slots`, F1 over all values."""
    pairs = list(zip(texts, questions, strict=True))
    if task != "slots":
        return sum(is_right(task, *pair) for pair in pairs) / len(pairs)
    verdicts = [
        is_right_value(*each, question["right"])
        for text, question in pairs
        for each in given_values(text).items()
    ]
    return 2 * sum(verdicts) / (len(verdicts) + sum(len(question["right"]) for question in questions))


def auroc(scored):
    """The chance that a right value is likelier than a wrong one, from pairs of (probability, is right)."""
    right, wrong = ([value for value, verdict in scored if verdict == wanted] for wanted in (True, False))
    wins = sum((one > other) + (one == other) / 2 for one in right for other in wrong)
    return wins / (len(right) * len(wrong)) if right and wrong else None
