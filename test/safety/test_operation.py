import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_nav.safety.joystick import Joystick
from capsule_nav.safety.operation import REQUESTS, Operation, Refused
from capsule_nav.signals import ScanStatus

EVENTS = {
    "arrive": Operation.arrived,
    "press": lambda operation: operation.dead_man(True),
    "release": lambda operation: operation.dead_man(False),
    "trip": lambda operation: operation.trip("serial-loss"),
    "go": lambda operation: operation.follow(ScanStatus("goto")),
    "give-up": lambda operation: operation.follow(ScanStatus("paused")),
    "land": lambda operation: operation.follow(ScanStatus("landing")),
    "end": lambda operation: operation.follow(ScanStatus("ended")),
    "lose": lambda operation: operation.follow(ScanStatus("retreating", "capsule-lost")),
}


def after(story):
    operation = Operation()
    for word in story.split():
        EVENTS[word](operation) if word in EVENTS else operation.request(word)
    return operation


@pytest.mark.parametrize(
    ("story", "state"),
    [
        ("arm arrive start pause resume land end", "ended"),
        ("arm abort arrive", "idle"),
        ("arm arrive start abort", "landing"),
        ("arm arrive start press", "manual"),
        ("arm arrive start press release", "paused"),
        ("arm arrive start press release resume", "scanning"),
        ("arm arrive start press pause press", "paused"),
        ("arm press arrive start press", "scanning"),
        ("arm arrive go", "armed"),
        ("arm arrive start pause go", "goto"),
        ("arm arrive start go resume go", "scanning"),
        ("arm arrive start go pause go", "paused"),
        ("arm arrive start go give-up", "paused"),
        ("arm arrive start press go", "manual"),
        ("arm arrive start abort go", "landing"),
        ("arm arrive start lose end", "faulted"),
        ("arm arrive start lose reset lose", "idle"),
    ],
)
def test_requests_and_events_lead_to_a_state(story, state):
    assert after(story).state == state


@pytest.mark.parametrize(
    ("story", "refused", "reason"),
    [
        ("", "start", "not armed; you may arm"),
        ("arm", "start", "on its way"),
        ("arm arrive start", "reset", "scan is running"),
        ("arm arrive start press", "resume", "dead-man"),
        ("arm arrive start lose trip", "arm", "capsule-lost is latched; you may reset"),
        ("", "jump", "choose from arm, start"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_with_the_reason(story, refused, reason):
    operation = after(story)
    with pytest.raises(Refused, match=reason):
        operation.request(refused)
    assert operation.state == after(story).state


def test_a_reset_waits_for_the_retreat():
    operation = after("arm arrive start trip")
    operation.retreating = True
    with pytest.raises(Refused, match="retreating"):
        operation.request("reset")


@given(st.lists(st.sampled_from([*EVENTS, *(request for request in REQUESTS if request != "reset")])))
def test_nothing_but_a_reset_clears_a_fault(words):
    operation = after("arm arrive start trip")
    for word in words:
        if word in EVENTS:
            EVENTS[word](operation)
        else:
            with pytest.raises(Refused):
                operation.request(word)
    assert (operation.state, operation.fault) == ("faulted", "serial-loss")


RELEASED, HELD = [0] * 8, [0, 0, 0, 0, 1, 0, 0, 0]
NORTH = np.array([0.0, 1.0, 0.0])


def pad(rig, *messages):
    """A joystick that has had these (axes, buttons), 50 ms apart, the last at time zero."""
    joystick = Joystick(rig, rig.profiles.gentle)
    for index, (axes, buttons) in enumerate(messages, 1 - len(messages)):
        joystick.update(0.05 * index, axes, buttons)
    return joystick


def steered(rig, **sticks):
    axes = np.zeros(8)
    axes[[getattr(rig.joystick.axes, name) for name in sticks]] = list(sticks.values())
    return np.hstack(pad(rig, (axes, RELEASED), (axes, HELD)).steering(NORTH, 0.0))


def test_the_sticks_move_the_capsule_in_its_own_terms_within_the_profile(rig):
    speed, turn = rig.profiles.gentle.speed, rig.profiles.gentle.turn_rate
    assert steered(rig, forward=1, yaw=-1, up=0.09) == pytest.approx([0, speed, 0, -turn, 0])
    assert steered(rig, left=0.55, pitch=1) == pytest.approx([-speed / 2, 0, 0, 0, turn])
    assert steered(rig.changed({"joystick": {"inverted": ["up"]}}), up=1) == pytest.approx([0, 0, -speed, 0, 0])
    everything = steered(rig, forward=1, left=1, up=1, yaw=1, pitch=1)
    assert (np.linalg.norm(everything[:3]), np.linalg.norm(everything[3:])) == pytest.approx((speed, turn))


def test_only_a_fresh_press_of_the_dead_man_button_steers(rig):
    axes = [0.5] * 8
    assert pad(rig, (axes, HELD), (axes, HELD)).steering(NORTH, 0.0) is None
    for last in (axes, RELEASED), (axes[:3], HELD), (axes, []), ([np.nan] * 8, HELD):
        assert pad(rig, (axes, RELEASED), (axes, HELD), last).steering(NORTH, 0.0) is None
    joystick = pad(rig, (axes, RELEASED), (axes, HELD))
    assert joystick.steering(NORTH, 0.2) and joystick.steering(NORTH, 0.3) is None
    joystick.update(0.4, axes, HELD)
    assert joystick.steering(NORTH, 0.4) is None
