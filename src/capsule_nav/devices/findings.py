"""What `capsule-nav doctor` makes of its observation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from capsule_nav.arm.kinematics import arm_model
from capsule_nav.devices.arm_driver import AT_REST, FULL_SPEED, MAX_GAP, MAX_TURN
from capsule_nav.devices.checkup import Observation
from capsule_nav.devices.robot_link import CYCLE
from capsule_nav.devices.tool_pose import pose_gap
from capsule_nav.optics import camera_model, in_cone
from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array

RATE_TOLERANCE, MAX_LOST, MAX_NOISE, MIN_LOCATED = 0.1, 0.01, 3.0, 0.9
SATURATED = 0.99  # of full scale
BLACK = 8  # of 255


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "FIX"]
    part: str
    text: str


def findings(rig: Rig, seen: Observation) -> Iterator[Finding]:
    for part, judge in (("arm", _arm), ("array", _array), ("camera", _camera), ("calibration", _fit)):
        if part in seen.errors:
            yield Finding("FIX", part, seen.errors[part])
        else:
            yield from judge(rig, seen)
    yield _latency(rig, seen)


def _check(good: object, part: str, measured: str, advice: str) -> Finding:
    return Finding("ok", part, measured) if good else Finding("FIX", part, f"{measured}; {advice}")


def _rate(times: list[float]) -> float:
    return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0.0


def _arm(rig: Rig, seen: Observation) -> Iterator[Finding]:
    assert seen.report is not None
    report, model = seen.report, rig.devices.robot_model
    rate, expected = _rate([state.time for state in seen.arm]), 1 / CYCLE[model]
    # ur_rtde keeps only the newest state, so a busy host misses some of an e-Series robot's, and that does no harm.
    good = 0.4 * expected < rate < (1 + RATE_TOLERANCE) * expected and rate > 2 * rig.loop.rate
    measured = f"{rate:.0f} states a second (a {model} sends {expected:.0f}), and no safety stop"
    yield _check(good, "arm", measured, "check devices.robot_model, the cable and this computer's load")
    slider = report.speed_slider
    yield _check(slider >= FULL_SPEED, "arm", f"speed slider at {slider:.0%}", "set it to 100%")
    if report.playing:
        yield Finding("note", "arm", "a program is running on the robot, and arming will stop it")
    if "calibration" in seen.errors:
        return
    ours = arm_model(rig)
    tools = (ours, ours._replace(mount=(0.0, 0.0, 0.0)))
    gap, turn = min(pose_gap(tool, report.state.angles, report.tool_pose) for tool in tools)
    measured = f"its TCP is {gap * 1e3:.1f} mm and {math.degrees(turn):.2f}° from our kinematics"
    advice = "set the pendant's TCP to zero and try again; if that is not it, the rig's DH lengths are another arm's"
    yield _check(gap <= MAX_GAP and turn <= MAX_TURN, "arm", measured, advice)


def _array(rig: Rig, seen: Observation) -> Iterator[Finding]:
    array, line = rig.array, seen.line
    rate = _rate([frame.time for frame in seen.frames])
    advice = f"array.rate is {array.rate:.0f}; match it to the firmware, and check serial_baud"
    yield _check(abs(rate / array.rate - 1) < RATE_TOLERANCE, "array", f"{rate:.0f} frames a second", advice)
    lost = line.lost_frames / max(line.frames + line.lost_frames, 1)
    measured = f"{lost:.1%} of frames lost, {line.skipped_bytes} stray bytes"
    yield _check(lost <= MAX_LOST, "array", measured, "use a shorter cable, and install the udev rule")
    if not rate:
        return
    fields = np.array([frame.field for frame in seen.frames])
    saturated = (np.abs(fields) >= SATURATED * array.full_scale).any(axis=(0, 2))
    dead = (np.ptp(fields, axis=0) == 0).all(axis=1) & ~saturated
    yield _check(not dead.any(), "array", f"stuck sensors: {_listed(dead)}", "check their wiring")
    yield _check(not saturated.any(), "array", f"saturated sensors: {_listed(saturated)}", "move the EPM further away")
    if any(np.abs(state.speeds).max() > AT_REST for state in seen.arm):
        yield Finding("note", "array", "its noise cannot be measured while the arm moves")
        return
    noise = float(np.median(np.diff(fields, axis=0).std(axis=0))) / math.sqrt(2)  # a creeping capsule is no noise
    advice = f"array.noise is {array.noise * 1e6:.2f} µT; use the sensors' best mode, and move motors and supplies away"
    yield _check(noise <= MAX_NOISE * array.noise, "array", f"noise {noise * 1e6:.2f} µT", advice)


def _listed(sensors: Array) -> str:
    return ", ".join(map(str, np.flatnonzero(sensors))) or "none"


def _camera(rig: Rig, seen: Observation) -> Iterator[Finding]:
    wanted = rig.camera.frame_rate
    good = seen.camera_rate >= (1 - RATE_TOLERANCE) * wanted - 1
    measured = f"{seen.camera_rate:.0f} frames a second, which hold the cone of view"
    yield _check(
        good, "camera", measured, f"camera.frame_rate is {wanted:.0f}; check the link and this computer's load"
    )
    if seen.image is not None and seen.image.image[in_cone(camera_model(rig))].mean() < BLACK:
        yield Finding("FIX", "camera", "the picture is black; check the capsule's lights, and that its lens is clear")


def _fit(rig: Rig, seen: Observation) -> Iterator[Finding]:
    if not seen.fixes:
        yield Finding("note", "calibration", "not tried, since that needs both the arm and the array")
        return
    found = [fix.position for fix in seen.fixes if fix is not None]
    share = len(found) / len(seen.fixes)
    measured = f"the capsule fits {share:.0%} of the frames"
    if found:
        measured += ", at ({:.3f}, {:.3f}, {:.3f}) m in `base`".format(*np.median(found, axis=0))
    advice = "lay it over the array and take loose steel away; if that is not it, calibrate again"
    yield _check(share >= MIN_LOCATED, "calibration", measured, advice)


def _latency(rig: Rig, seen: Observation) -> Finding:
    delays = [delay for delay, fix in zip(seen.delays, seen.fixes, strict=True) if fix is not None]
    if not delays:
        return Finding("note", "latency", "not measured, since that needs the capsule to be found")
    delay, budget = float(np.percentile(delays, 95)), rig.loop.latency
    measured = (
        f"{delay * 1e3:.1f} ms from a frame to the capsule's pose (95th percentile), of a loop.latency of "
        f"{budget * 1e3:.0f} ms; the arm's own response is not measured"
    )
    return _check(delay <= budget / 2, "latency", measured, "half is the most, so stop other work on this computer")
