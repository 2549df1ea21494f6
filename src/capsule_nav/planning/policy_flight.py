"""A flight that the policy steers. Each decision adds one control point to a path, which is taken as flown."""

import math
from typing import Any

import numpy as np

from capsule_nav.anatomy.coverage import look
from capsule_nav.anatomy.distance_field import sample
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import TILT_LOAD, hover_floor
from capsule_nav.planning.path import SPAN_LENGTH
from capsule_nav.planning.policy_chart import POINTS, VIEWPOINTS, Chart
from capsule_nav.reference import basis
from capsule_nav.vectors import (
    Array,
    Vec,
    add,
    add_scaled,
    clamp,
    clipped,
    dot,
    heading_of,
    load,
    mix,
    norm,
    row,
    scale,
    sub,
)

ACTIONS = ("forward", "left", "up", "yaw", "pitch")
ACTION_GAIN = 2.0  # full speed is half the action's range, so that clipping to a box favours no direction
RESPONSE = 0.65  # share of the way to the wanted velocity that one decision goes
SUBSTEPS = 3  # each shorter than the clearance, so that none passes through a wall
LOOKS = 3
TIGHTEST = 0.001  # how much of the gap to the wall a flight may use up
LIFT = 0.002  # a capsule that starts under the hover floor rises by a few of these each substep
BENDING = 0.15  # spans charged for changing velocity by the speed limit in one, which taxes the arm

FLIGHT = np.dtype(
    [
        ("controls", "f8", (4, 5)),  # the path's last, oldest first: x, y, z, yaw, pitch
        ("decisions", "i8"),
        ("idle", "i8"),  # decisions since new wall was seen
        ("spans", "f8"),  # flight time, with the charge for bends
        ("seeable", "i8"),
        ("unseen", "i8"),
        ("steps_to_goal", "f8"),
        ("seen_at", "f4", POINTS),  # in decisions
        ("gains", "i2", VIEWPOINTS),  # unseen points in view
        ("trust", "f4", VIEWPOINTS),  # falls while the flight gets no nearer to it
    ],
    align=True,
)
Flight = Any  # one record of FLIGHT


@kernel
def begin(chart: Chart, flight: Flight, start: Array) -> None:
    """At rest at a pose. Points that no viewpoint sees are left out from the start."""
    for index, column in np.ndindex(4, 5):
        flight.controls[index, column] = start[column]
    flight.decisions, flight.idle, flight.spans, flight.seeable, flight.steps_to_goal = 0, 0, 0.0, 0, math.inf
    for point in range(POINTS):
        seeable = chart.watcher_starts[point + 1] > chart.watcher_starts[point]
        flight.seen_at[point] = math.inf if seeable else -1.0
        flight.seeable += seeable
    flight.unseen = flight.seeable
    for viewpoint in range(len(chart.gains)):
        flight.gains[viewpoint], flight.trust[viewpoint] = chart.gains[viewpoint], 1.0


@kernel
def decide(chart: Chart, flight: Flight, action: Array) -> None:
    """Fly one span. The action is a velocity in the capsule's yaw frame, and rates of yaw and pitch."""
    controls = flight.controls
    travel, turn, tilt = _wanted_step(chart, controls, action)
    centre, yaw, pitch = _shielded(chart, row(controls, 3), controls[3, 3], controls[3, 4], travel, turn, tilt)
    for index, column in np.ndindex(3, 5):
        controls[index, column] = controls[index + 1, column]
    controls[3, 0], controls[3, 1], controls[3, 2] = centre
    controls[3, 3], controls[3, 4] = yaw, pitch
    flight.decisions += 1
    flight.spans += _charged_spans(chart, controls)
    _look_along_span(chart, flight)


@kernel
def turn_limits(chart: Chart, pitch: float) -> tuple[float, float]:
    """The most yaw and the most pitch in one span."""
    limits = chart.limits
    yaw_rate = min(limits.yaw_rate / (1.0 + TILT_LOAD * pitch * pitch), limits.turn_rate / math.cos(pitch))
    return yaw_rate * chart.span, limits.turn_rate * chart.span


@kernel
def _wanted_step(chart: Chart, controls: Array, action: Array) -> tuple[Vec, float, float]:
    limits, yaw, pitch = chart.limits, controls[3, 3], controls[3, 4]
    forward, left, up = clipped(scale(load(action, 0), ACTION_GAIN), 1.0)
    cosine, sine = math.cos(yaw), math.sin(yaw)
    wanted = (forward * cosine - left * sine, forward * sine + left * cosine, up)
    last = sub(row(controls, 3), row(controls, 2))
    travel = add(
        last, clipped(mix(wanted, RESPONSE * SPAN_LENGTH, last, -RESPONSE), limits.acceleration * chart.span**2)
    )

    most_yaw, most_pitch = turn_limits(chart, pitch)
    turn, tilt = clamp(ACTION_GAIN * action[3], -1.0, 1.0) * most_yaw, ACTION_GAIN * action[4] * 0.7 * most_pitch
    excess = max(math.hypot(turn * math.cos(pitch), tilt) / most_pitch, 1.0)
    most_change = limits.angular_acceleration * chart.span**2
    turn = _eased(turn / excess, yaw - controls[2, 3], yaw - limits.yaw_middle, limits.yaw_range, most_change)
    return travel, turn, _eased(tilt / excess, pitch - controls[2, 4], pitch, limits.pitch, most_change)


@kernel
def _eased(wanted: float, last: float, angle: float, limit: float, most_change: float) -> float:
    """The next step of an angle, slowing in time for its limit."""
    step = last + clamp(RESPONSE * (wanted - last), -most_change, most_change)
    return clamp(step, -0.6 * (limit + angle), 0.6 * (limit - angle))


@kernel
def _shielded(
    chart: Chart, centre: Vec, yaw: float, pitch: float, travel: Vec, turn: float, tilt: float
) -> tuple[Vec, float, float]:
    """As much of a step as the wall and the hover floor allow, sliding along both."""
    allowed = max(pushed_clear(chart, centre, heading_of(yaw, pitch), pitch)[1], TIGHTEST)
    for _ in range(SUBSTEPS):
        for moving, turning in ((1.0, 1.0), (1.0, 0.0), (0.0, 1.0)):
            new_yaw, new_pitch = yaw + turning * turn / SUBSTEPS, pitch + turning * tilt / SUBSTEPS
            heading, place = heading_of(new_yaw, new_pitch), add_scaled(centre, travel, moving / SUBSTEPS)
            pushed, misfit = pushed_clear(chart, place, heading, new_pitch)
            for _ in range(4):
                if misfit > 0.2 * TIGHTEST:
                    place = pushed
                    pushed, misfit = pushed_clear(chart, place, heading, new_pitch)
            if misfit <= allowed:
                centre, yaw, pitch, allowed = place, new_yaw, new_pitch, max(misfit, TIGHTEST)
                break
    return centre, yaw, pitch


@kernel
def pushed_clear(chart: Chart, centre: Vec, heading: Vec, pitch: float) -> tuple[Vec, float]:
    """A pose moved off the wall and a little up towards the hover floor, and how badly it fitted before."""
    limits, worst = chart.limits, 0.0
    low = max(hover_floor(limits, pitch) - centre[2], 0.0)
    pushed = (centre[0], centre[1], centre[2] + min(low, LIFT))
    for along in (-limits.half_span, 0.0, limits.half_span):
        distance, inward = sample(chart.wall.distance, add_scaled(centre, heading, along))
        worst = max(worst, limits.clearance - distance)
        already = dot(sub(pushed, centre), inward)
        pushed = add_scaled(pushed, inward, max(limits.clearance - distance - already, 0.0))
    return pushed, worst + 0.5 * low


@kernel
def _charged_spans(chart: Chart, controls: Array) -> float:
    travel = sub(row(controls, 3), row(controls, 2))
    bend = scale(sub(travel, sub(row(controls, 2), row(controls, 1))), 1.0 / SPAN_LENGTH)
    swerve = dot(bend, bend)
    for column in (3, 4):
        change = controls[3, column] - 2.0 * controls[2, column] + controls[1, column]
        swerve += (change / (chart.limits.turn_rate * chart.span)) ** 2
    return max(norm(travel) / SPAN_LENGTH, 1.0) + BENDING * swerve


@kernel
def _look_along_span(chart: Chart, flight: Flight) -> None:
    controls, now, new = flight.controls, float(flight.decisions), 0
    for frame in range(LOOKS):
        weights = basis((frame + 1) / LOOKS)[0]
        centre, yaw, pitch = (0.0, 0.0, 0.0), 0.0, 0.0
        for index in range(4):
            centre = add_scaled(centre, row(controls, index), weights[index])
            yaw, pitch = yaw + weights[index] * controls[index, 3], pitch + weights[index] * controls[index, 4]
        new += look(chart.wall, chart.points, chart.camera, centre, heading_of(yaw, pitch), now, flight.seen_at)
    flight.unseen -= new
    flight.idle = 0 if new else flight.idle + 1
    if new:
        for point in range(POINTS):
            if flight.seen_at[point] == now:
                for watcher in range(chart.watcher_starts[point], chart.watcher_starts[point + 1]):
                    flight.gains[chart.watchers[watcher]] -= 1
