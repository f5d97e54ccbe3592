import threading
import time
from concurrent.futures import wait
from functools import partial

import pytest

from maskwright.request.turns import Lane, QueueFull, Sender, current_sender, sent_by


class HeldLane:
    """A lane that is busy until `finish`. Work is named `address/key/number`."""

    def __init__(self, most_waiting=None):
        self.lane, self.most_waiting, self.served, self.futures = Lane("test", 1), most_waiting, [], {}
        started, self._gate = threading.Event(), threading.Event()
        self.lane.submit(Sender("1", "a"), lambda: (started.set(), self._gate.wait(30)))
        assert started.wait(30)

    def submit(self, names):
        for name in names.split():
            address, key, _ = name.split("/")
            work = partial(self.served.append, name)
            self.futures[name] = self.lane.submit(Sender(key, address), work, self.most_waiting)

    def refusals(self):
        done = {name: each.exception() for name, each in self.futures.items() if each.done()}
        return {name: error.status for name, error in done.items() if isinstance(error, QueueFull)}

    def finish(self):
        self._gate.set()
        assert not wait([each for each in self.futures.values() if not each.cancelled()], 30).not_done
        return " ".join(self.served)


def test_a_newcomer_goes_before_the_next_turn_of_a_client_with_a_backlog():
    held = HeldLane()
    held.submit("a/1/1 a/1/2 a/1/3 a/2/1 a/2/2")
    assert held.finish() == "a/2/1 a/1/1 a/2/2 a/1/2 a/1/3"


def test_making_up_keys_gains_nothing_over_another_address():
    held = HeldLane()
    held.submit("a/2/1 a/3/1 a/4/1 b/5/1 b/5/2")
    assert held.finish() == "b/5/1 a/2/1 b/5/2 a/3/1 a/4/1"


def test_a_full_lane_turns_away_whoever_has_the_most():
    held = HeldLane(most_waiting=3)
    held.submit("a/1/1 a/1/2 a/1/3 a/1/4 b/2/1")
    assert held.refusals() == {"a/1/4": 429, "a/1/3": 429}
    assert held.finish() == "b/2/1 a/1/1 a/1/2"


def test_a_client_with_nothing_else_waiting_is_not_blamed():
    held = HeldLane(most_waiting=2)
    held.submit("a/1/1 b/2/1 c/3/1")
    assert held.refusals() == {"c/3/1": 503}
    held.finish()


def test_a_cancelled_turn_frees_its_place_and_is_not_run():
    held = HeldLane(most_waiting=1)
    held.submit("a/1/1")
    held.futures["a/1/1"].cancel()
    held.submit("a/1/2")
    assert held.finish() == "a/1/2"


def test_an_error_is_the_callers_and_the_lane_goes_on():
    lane, sender = Lane("test", 1), Sender("1", "a")
    with pytest.raises(ZeroDivisionError):
        lane.submit(sender, lambda: 1 / 0, 0).result(30)
    assert lane.submit(sender, lambda: 7, 0).result(30) == 7


def test_a_lane_rests_in_proportion_to_the_cpu_time_of_a_turn():
    def spin():
        started, until = time.monotonic(), time.thread_time() + 0.01
        while time.thread_time() < until:
            pass
        return started

    lane = Lane("test", 0.1)
    first, second = (lane.submit(Sender("1", "a"), spin) for _ in range(2))
    assert second.result(30) - first.result(30) > 0.05


def test_the_outermost_name_of_a_sender_stands():
    with sent_by(lambda: Sender("guard's", "a")), sent_by(lambda: Sender("host's", "a")):
        assert current_sender().client == "guard's"
    assert current_sender() is None
