"""Gradient descent on a path, for the least flight time plus unseen wall, within the limits."""

import math
from dataclasses import replace

import numpy as np

from capsule_nav.anatomy.wall import Wall, clearance
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import TILT_LOAD, WALL_GAP, Limits, floor_at
from capsule_nav.planning.path import SPAN_LENGTH, TIED, Path
from capsule_nav.planning.wall_pull import Targets, add_wall_pull
from capsule_nav.reference import basis
from capsule_nav.vectors import ZERO, Array, Vec, add, add_scaled, dot, norm, scale, store

FRAMES_PER_SPAN = 3
# Costs per second of flight: of a squared share over a limit, and of a squared metre or radian past a bound.
OVER_LIMIT, INTO_WALL, PAST_ANGLE = 40.0, 8e5, 400.0
JERK = 0.04  # of the acceleration changing by its limit within one span
LEVER = 0.028  # a radian of heading moves the view about as this much travel does
LEAVING_SPANS = 2.5  # a path may start on the wall, and has this long to get clear

Fall = tuple[float, float]


def refine(
    wall: Wall, limits: Limits, targets: Targets, path: Path, iterations: int, reach: Fall, step: Fall
) -> tuple[Path, float]:
    """The better path and its cost in seconds. `reach` and `step` (metres) each fall from a first to a last value."""
    controls = path.controls.copy()
    reaches, steps = np.geomspace(*reach, iterations), np.geomspace(*step, iterations)
    span, cost = _descend(wall, limits, targets, controls, path.span, reaches, steps)
    return replace(path, controls=controls, span=span), cost


@kernel
def _descend(
    wall: Wall, limits: Limits, targets: Targets, controls: Array, span: float, reaches: Array, steps: Array
) -> tuple[float, float]:
    """Adam on the control points, and on the logarithm of the span unless the frames' timing fixes it."""
    nearest, cost = np.zeros(len(targets.positions), np.int64), 0.0
    gradient, mean, square = np.zeros_like(controls), np.zeros_like(controls), np.zeros_like(controls)
    span_mean = span_square = 0.0
    for iteration, step in enumerate(steps):
        gradient[:] = 0.0
        cost, by_span = path_cost(
            wall, limits, targets, controls, span, reaches[iteration], iteration, nearest, gradient
        )
        unbiased = step * math.sqrt(1.0 - 0.99 ** (iteration + 1)) * min((iteration + 1) / 10.0, 1.0)
        last = len(controls) - TIED
        for column in range(5):
            gradient[last, column] += gradient[last + 1, column] + gradient[last + 2, column]
            size = unbiased if column < 3 else unbiased / LEVER
            for index in range(TIED, last + 1):
                mean[index, column] += 0.1 * (gradient[index, column] - mean[index, column])
                square[index, column] += 0.01 * (gradient[index, column] ** 2 - square[index, column])
                controls[index, column] -= size * mean[index, column] / math.sqrt(square[index, column] + 1e-12)
            controls[last + 1 :, column] = controls[last, column]
        span_mean += 0.1 * (by_span - span_mean)
        span_square += 0.01 * (by_span**2 - span_square)
        if targets.stride == 1:
            span *= math.exp(-5.0 * unbiased * span_mean / math.sqrt(span_square + 1e-12))
    return span, cost


@kernel
def path_cost(
    wall: Wall,
    limits: Limits,
    targets: Targets,
    controls: Array,
    span: float,
    reach: float,
    iteration: int,
    nearest: Array,
    gradient: Array,
) -> tuple[float, float]:
    """The cost, and its derivative by log(span). Adds its gradient by the control points to `gradient`."""
    spans = len(controls) - 3
    count = spans * FRAMES_PER_SPAN
    poses, rates = np.zeros((count, 5)), np.zeros((count, 5))
    frames, by_frame, tangents = np.empty((6, count)), np.zeros((6, count)), np.empty((count, 4))
    for frame in range(count):
        value, slope, _ = basis((frame % FRAMES_PER_SPAN + 1) / FRAMES_PER_SPAN)
        for k in range(4):
            for column in range(5):
                poses[frame, column] += value[k] * controls[frame // FRAMES_PER_SPAN + k, column]
                rates[frame, column] += slope[k] / span * controls[frame // FRAMES_PER_SPAN + k, column]
        yaw, pitch = poses[frame, 3], poses[frame, 4]
        cos_yaw, sin_yaw, cos_pitch, sin_pitch = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        tangents[frame] = cos_yaw, sin_yaw, cos_pitch, sin_pitch
        for axis, part in enumerate((cos_pitch * cos_yaw, cos_pitch * sin_yaw, sin_pitch)):
            frames[axis, frame], frames[3 + axis, frame] = poses[frame, axis] + targets.lens_offset * part, part

    cost = spans * span + add_wall_pull(wall, targets, frames, reach, iteration, nearest, by_frame)
    by_span, weight = spans * span, SPAN_LENGTH / limits.speed / FRAMES_PER_SPAN
    by_pose, by_rate = np.empty(5), np.empty(5)
    for frame in range(count):
        pose, rate = poses[frame], rates[frame]
        cos_yaw, sin_yaw, cos_pitch, sin_pitch = tangents[frame]
        heading = (frames[3, frame], frames[4, frame], frames[5, frame])
        by_lens = (by_frame[0, frame], by_frame[1, frame], by_frame[2, frame])
        by_heading = add_scaled(
            (by_frame[3, frame], by_frame[4, frame], by_frame[5, frame]), by_lens, targets.lens_offset
        )

        firmness = min(frame / (LEAVING_SPANS * FRAMES_PER_SPAN), 1.0)
        wall_cost, by_centre, by_axis = _wall_cost(wall, limits, pose, heading, firmness, weight)
        by_heading = add(by_heading, by_axis)
        store(by_pose, 0, add(by_lens, by_centre))
        by_pose[3] = dot(by_heading, (-cos_pitch * sin_yaw, cos_pitch * cos_yaw, 0.0))
        by_pose[4] = dot(by_heading, (-sin_pitch * cos_yaw, -sin_pitch * sin_yaw, cos_pitch))
        cost += wall_cost + _bound_cost(limits, pose, firmness, weight, by_pose)
        cost += _rate_cost(limits, pose[4], cos_pitch, sin_pitch, rate, weight, by_pose, by_rate)

        value, slope, _ = basis((frame % FRAMES_PER_SPAN + 1) / FRAMES_PER_SPAN)
        for column in range(5):
            by_span -= by_rate[column] * rate[column]
            for k in range(4):
                change = value[k] * by_pose[column] + slope[k] / span * by_rate[column]
                gradient[frame // FRAMES_PER_SPAN + k, column] += change

    weight *= FRAMES_PER_SPAN
    for first, end, limit in ((0, 3, limits.acceleration), (3, 5, limits.angular_acceleration)):
        bend_cost, bend_by_span = _bend_cost(controls, first, end, limit * span * span, weight, gradient)
        cost, by_span = cost + bend_cost, by_span + bend_by_span
    return cost, by_span


@kernel
def _wall_cost(
    wall: Wall, limits: Limits, pose: Array, heading: Vec, firmness: float, weight: float
) -> tuple[float, Vec, Vec]:
    """The cost of coming too near the wall, and its gradients by the centre and the heading."""
    cost, by_centre, by_heading = 0.0, ZERO, ZERO
    wanted = limits.clearance - (1.0 - firmness) * WALL_GAP
    for along in (0.0, -limits.half_span, limits.half_span):
        distance, inward = clearance(wall, add_scaled((pose[0], pose[1], pose[2]), heading, along), 0.0)
        if along == 0.0 and distance > wanted + limits.half_span:
            break
        depth = max(wanted - distance, 0.0)
        cost += weight * INTO_WALL * depth * depth
        push = scale(inward, -2.0 * weight * INTO_WALL * depth)
        by_centre, by_heading = add(by_centre, push), add_scaled(by_heading, push, along)
    return cost, by_centre, by_heading


@kernel
def _bound_cost(limits: Limits, pose: Array, firmness: float, weight: float, by_pose: Array) -> float:
    """The cost of hovering too low, pitching too far and winding the wrist too far."""
    low = max(floor_at(limits, (pose[0], pose[1], pose[2]), pose[4]) - pose[2], 0.0) * firmness**2
    by_pose[2] -= 2.0 * weight * INTO_WALL * low * firmness**2
    by_pose[4] -= 4.0 * weight * INTO_WALL * low * firmness**2 * limits.floor_drop * pose[4]
    cost = INTO_WALL * low * low
    for column, angle, limit in ((3, pose[3] - limits.yaw_middle, limits.yaw_range), (4, pose[4], limits.pitch)):
        past = max(abs(angle) - limit, 0.0)
        by_pose[column] += math.copysign(2.0 * weight * PAST_ANGLE * past, angle)
        cost += PAST_ANGLE * past * past
    return weight * cost


@kernel
def _rate_cost(
    limits: Limits, pitch: float, cosine: float, sine: float, rate: Array, weight: float, by_pose: Array, by_rate: Array
) -> float:
    """The cost of flying, turning and panning too fast. Writes `by_rate`."""
    speed = norm((rate[0], rate[1], rate[2])) + 1e-12
    turn = math.sqrt((rate[3] * cosine) ** 2 + rate[4] ** 2) + 1e-12
    load = (1.0 + TILT_LOAD * pitch * pitch) / limits.yaw_rate
    over = (
        max(speed / limits.speed - 1.0, 0.0),
        max(turn / limits.turn_rate - 1.0, 0.0),
        max(abs(rate[3]) * load - 1.0, 0.0),
    )
    by_speed, by_turn, by_pan = scale(over, 2.0 * weight * OVER_LIMIT)
    store(by_rate, 0, scale((rate[0], rate[1], rate[2]), by_speed / (limits.speed * speed)))
    by_turn /= limits.turn_rate * turn
    by_rate[3] = by_turn * rate[3] * cosine * cosine + math.copysign(by_pan * load, rate[3])
    by_rate[4] = by_turn * rate[4]
    by_pose[4] += by_pan * abs(rate[3]) * 2.0 * TILT_LOAD * pitch / limits.yaw_rate
    by_pose[4] -= by_turn * rate[3] ** 2 * cosine * sine
    return weight * OVER_LIMIT * dot(over, over)


@kernel
def _bend_cost(
    controls: Array, first: int, end: int, limit: float, weight: float, gradient: Array
) -> tuple[float, float]:
    """The cost of acceleration and jerk in some columns, and its derivative by log(span).

    The spline's acceleration peaks at its knots, where it is the second difference of the control points.
    """
    cost = by_span = 0.0
    for index in range(len(controls) - 3):
        bend = jerk = 1e-18
        for column in range(first, end):
            a, b, c, d = controls[index : index + 4, column]
            bend, jerk = bend + (a - 2.0 * b + c) ** 2, jerk + (d - 3.0 * c + 3.0 * b - a) ** 2
        share = math.sqrt(bend) / limit
        over, jerk = max(share - 1.0, 0.0), JERK * jerk / limit**2
        cost += weight * (0.25 * OVER_LIMIT * over * over + jerk)
        by_span -= weight * (OVER_LIMIT * over * share + 4.0 * jerk)
        for column in range(first, end):
            a, b, c, d = controls[index : index + 4, column]
            by_bend = weight * 0.5 * OVER_LIMIT * over * (a - 2.0 * b + c) / (share * limit**2)
            by_jerk = weight * 2.0 * JERK * (d - 3.0 * c + 3.0 * b - a) / limit**2
            gradient[index, column] += by_bend - by_jerk
            gradient[index + 1, column] += 3.0 * by_jerk - 2.0 * by_bend
            gradient[index + 2, column] += by_bend - 3.0 * by_jerk
            gradient[index + 3, column] += by_jerk
    return cost, by_span
