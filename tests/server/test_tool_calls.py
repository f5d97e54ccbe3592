import json

import pytest

from maskwright.server.tool_calls import Call, CallReader, write_call

TRICKY = json.dumps({"text": '"}\n</tool_call> <tool_call>\\', "inner": {}})
FIRST, SECOND = Call("f", TRICKY), Call("g", "{}")


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
@pytest.mark.parametrize(
    ("either", "text", "content", "calls"),
    [
        (False, " a < b <tool \n", " a < b <tool \n", []),
        (False, f"{write_call(*FIRST)}\n{write_call(*SECOND)}\n", "", [FIRST, SECOND]),
        (False, 'Well.<tool_call>{"name": "g", "arguments": {}}</tool_call> Done.', "Well. Done.", [SECOND]),
        (False, f"Well.\n{write_call(*SECOND)}", "Well.", [SECOND]),
        (False, write_call(*FIRST)[:-3], write_call(*FIRST)[:-3], []),
        (True, write_call(*FIRST), "", [FIRST]),
        (True, TRICKY, TRICKY, []),
    ],
)
def test_any_split_of_a_reply_reads_the_same(size, either, text, content, calls):
    reader = CallReader(either=either)
    parts = [
        part
        for i in range(0, len(text), size)
        for part in reader.feed(text[i : i + size], last=i + size >= len(text))
    ]
    assert "".join(part for part in parts if isinstance(part, str)) == content
    assert [part for part in parts if isinstance(part, Call)] == calls
