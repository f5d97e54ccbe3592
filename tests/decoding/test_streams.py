import asyncio
import threading
from typing import Literal

import pydantic
import pytest

import maskwright as mw
from tests.decoding.remote.hosts import ServedTalker, embedded
from tests.decoding.talkers import Talker, saying

TEXT = '{"name": "Zoë \\"5", "sizes": [125, -3.5e2]}'


class Item(pydantic.BaseModel):
    name: str
    sizes: list[float]


ITEM = Item(name='Zoë "5', sizes=[125, -350])


async def listed(items):
    return [item async for item in items]


def test_partial_values_grow_and_hold_no_unfinished_number(byte_vocab):
    *partials, last = mw.stream(saying(byte_vocab, TEXT), "?", Item, drafts=False)
    assert last == ITEM
    assert [each["name"] for each in partials if "sizes" not in each] == [ITEM.name[:at] for at in range(7)]
    assert [each["sizes"] for each in partials if "sizes" in each] == [[], [125], [125, -350]]


def test_all_four_calls_agree_on_a_model_and_on_its_server(byte_vocab):
    model = ServedTalker(byte_vocab, lambda prompt: {TEXT: 1})
    with embedded(model) as address:
        for each in (model, address):
            assert asyncio.run(mw.agenerate(each, "?", Item)) == ITEM
            awaited = asyncio.run(listed(mw.astream(each, "?", Item)))
            for *partials, last in (mw.stream(each, "?", Item), awaited):
                assert last == ITEM
                assert any("sizes" not in partial for partial in partials)


@pytest.mark.parametrize(
    ("constraint", "text", "items"),
    [
        (str, "hé", ["h", "hé", "hé"]),
        ({"type": "integer"}, "12", ["1", "12", "12"]),
        (Literal["yes", "no"], "yes", ["yes"]),
        (int, '{"answer": 125}', [125]),
    ],
)
def test_what_is_shown_of_other_values(byte_vocab, constraint, text, items):
    assert list(mw.stream(saying(byte_vocab, text), "?", constraint, drafts=False)) == items


def test_a_snapshot_is_revised_once_the_model_has_thought(byte_vocab):
    def replies(prompt):
        if "final answer" in prompt:
            return {"[7]": 1}
        return {"[5, 1]": 4, "[6]": 3, "[8]": 3} if "Request" in prompt else {"Seven.": 1}

    *partials, answer = mw.stream(Talker(byte_vocab, replies), "?", list[int], drafts=False, trace=True)
    assert (partials[0], partials[-1], answer.value, answer.thought) == ([5], [7], [7], "Seven.")


def test_a_cut_stream_ends_with_an_error_and_no_value(byte_vocab):
    with pytest.raises(mw.GenerationError, match="cut off"):
        list(mw.stream(saying(byte_vocab, TEXT), "?", Item, max_tokens=20))
    with pytest.raises(mw.GenerationError, match="cut off"):
        asyncio.run(listed(mw.astream(saying(byte_vocab, TEXT), "?", Item, max_tokens=20)))
    with pytest.raises(TypeError, match="no option 'thinks'"):
        asyncio.run(mw.agenerate(saying(byte_vocab, TEXT), "?", Item, thinks=True))


@pytest.mark.parametrize("streams", [False, True])
def test_cancelling_stops_the_work_and_the_loop_is_never_blocked(byte_vocab, streams):
    from maskwright.decoding.runners import _local_runners

    passes, is_in_a_pass, may_go_on = [], threading.Event(), threading.Event()

    def replies(prompt):
        passes.append(prompt)
        is_in_a_pass.set()
        assert may_go_on.wait(60)
        return {"a" * 1000: 1}

    async def main(model):
        work = listed(mw.astream(model, "?", str)) if streams else mw.agenerate(model, "?", str)
        call = asyncio.create_task(work)
        assert await asyncio.to_thread(is_in_a_pass.wait, 60)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        may_go_on.set()
        while any(_local_runners._users.values()):
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(Talker(byte_vocab, replies)), 60))
    assert len(passes) == 1
