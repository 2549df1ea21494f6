"""What the policy is told: a few numbers of order one, in the capsule's yaw frame, and no image."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.distance_field import sample
from capsule_nav.jit import kernel
from capsule_nav.planning.limits import hover_floor
from capsule_nav.planning.path import SPAN_LENGTH
from capsule_nav.planning.policy_chart import POINTS, Chart, column, nearest_waypoint, next_corner
from capsule_nav.planning.policy_flight import Flight, pushed_clear, turn_limits
from capsule_nav.vectors import Array, Vec, add, add_scaled, clamp, dot, heading_of, norm, row, scale, store, sub, unit

LAYOUT = {
    "motion": 10,  # the last step, pitch, winding, height over the hover floor, unseen share, time idle
    "landmarks": 9,  # fundus, antrum, and the direction that leads from one to the other
    "wall": 18,  # distance and normal at nose and tail; free way in ten directions
    "unseen_along": 6,  # by distance along the stomach
    "unseen_around": 48,  # 2 ranges x 3 elevations x 8 bearings
    "probes": 27,  # unseen wall in view after each of 11 steps, and at 16 headings
    "goals": 48,  # the way to 6 viewpoints: a near one, a rich one, one towards each landmark, and one to each side
}
SIZE = sum(LAYOUT.values())
MOTION, LANDMARKS, WALL, UNSEEN_ALONG, UNSEEN_AROUND, PROBES, GOALS = np.cumsum([0, *LAYOUT.values()])[:-1].tolist()
NEAR, PROBED, FAR = 0.048, 0.062, 0.078
DOUBT = 0.7  # the trust that a goal keeps after a step that neither nears it nor sees anything


class _Frame(NamedTuple):
    centre: Vec
    yaw: float
    pitch: float
    cosine: float  # of the yaw
    sine: float
    along: float  # metres from the fundus


@kernel
def _local(frame: _Frame, a: Vec) -> Vec:
    return frame.cosine * a[0] + frame.sine * a[1], frame.cosine * a[1] - frame.sine * a[0], a[2]


@kernel
def _squashed(a: Vec, half_way: float) -> Vec:
    return scale(a, 1.0 / (norm(a) + half_way))


@kernel
def observe(chart: Chart, flight: Flight, out: Array) -> None:
    """Write the observation at the path's last control point. Call once a decision: it also updates the trust."""
    controls, limits = flight.controls, chart.limits
    centre, yaw, pitch = row(controls, 3), controls[3, 3], controls[3, 4]
    along, onward = sample(chart.wall.along, centre)
    frame = _Frame(centre, yaw, pitch, math.cos(yaw), math.sin(yaw), along)
    most_yaw, most_pitch = turn_limits(chart, pitch)
    out[:] = 0.0
    store(out, MOTION, _local(frame, scale(sub(centre, row(controls, 2)), 1.0 / SPAN_LENGTH)))
    store(out, MOTION + 3, ((yaw - controls[2, 3]) / most_yaw, (pitch - controls[2, 4]) / most_pitch, pitch))
    out[MOTION + 6] = 2.0 * (yaw - limits.yaw_middle) / limits.yaw_range
    out[MOTION + 7] = min((centre[2] - hover_floor(limits, pitch)) / 0.03, 1.0)
    out[MOTION + 8] = 0.5 * math.log(flight.unseen / POINTS + 0.005) + 1.0
    out[MOTION + 9] = min(flight.idle / 10.0, 1.5)
    store(out, LANDMARKS, _squashed(_local(frame, sub(chart.fundus, centre)), 0.06))
    store(out, LANDMARKS + 3, _squashed(_local(frame, sub(chart.antrum, centre)), 0.06))
    store(out, LANDMARKS + 6, _local(frame, unit(onward)))
    _feel_wall(chart, frame, out)
    nearby = np.empty((6, POINTS), np.float32)
    count = _sum_up_unseen(chart, flight, frame, nearby, out)
    _try_probes(chart, flight, frame, nearby, count, out)
    _point_to_goals(chart, flight, frame, out)


@kernel
def _feel_wall(chart: Chart, frame: _Frame, out: Array) -> None:
    grid, limits, heading = chart.wall.distance, chart.limits, heading_of(frame.yaw, frame.pitch)
    for end in range(2):
        distance, inward = sample(grid, add_scaled(frame.centre, heading, (1 - 2 * end) * limits.half_span))
        out[WALL + 4 * end] = (distance - limits.clearance) / 0.015 - 0.5
        store(out, WALL + 4 * end + 1, _local(frame, inward))
    room = sample(grid, frame.centre)[0]
    for ray in range(10):
        direction = heading_of(frame.yaw + ray * math.pi / 4, 0.0) if ray < 8 else (0.0, 0.0, 17.0 - 2.0 * ray)
        free = room
        for _ in range(3):
            free += max(sample(grid, add_scaled(frame.centre, direction, free))[0], 0.0)
        out[WALL + 8 + ray] = min(free / 0.03, 2.5) - 1.0


@kernel
def _sum_up_unseen(chart: Chart, flight: Flight, frame: _Frame, nearby: Array, out: Array) -> int:
    """Also lists the unseen points nearby, as offsets and normals in the base frame, and returns their number."""
    columns, normals, now = chart.point_columns, chart.points.normals, flight.decisions
    bins, count = np.empty(POINTS, np.int32), 0
    for point in range(POINTS):
        ahead, (x, y, z) = columns[3, point] - frame.along, _local(frame, sub(column(columns, point), frame.centre))
        squared = x * x + y * y + z * z
        stretch = (ahead > -0.07) + (ahead > -0.03) + (ahead > 0.0) + (ahead > 0.03) + (ahead > 0.07)
        elevation = 1 + (z * abs(z) > 0.2 * squared) - (z * abs(z) < -0.2 * squared)
        bearing = 4 * (x > 0.0) + 2 * (y > 0.0) + (abs(x) > abs(y))
        sector = 24 * (squared > NEAR * NEAR) + 8 * elevation + bearing
        bins[point] = 8 * (sector if squared < FAR * FAR else 48) + stretch
    for point in range(POINTS):
        if flight.seen_at[point] <= now:
            continue
        out[UNSEEN_ALONG + bins[point] % 8] += 1.0
        if bins[point] < 8 * 48:
            offset, normal = sub(column(columns, point), frame.centre), row(normals, point)
            if dot(offset, normal) > -0.01:  # or its back is turned: it lies beyond a fold
                out[UNSEEN_AROUND + bins[point] // 8] += 1.0
                if dot(offset, offset) < PROBED * PROBED:
                    for axis in range(3):
                        nearby[axis, count], nearby[3 + axis, count] = offset[axis], normal[axis]
                    count += 1
    for index in range(UNSEEN_ALONG, UNSEEN_AROUND):
        out[index] = 0.3 * math.log1p(0.3 * out[index])
    for index in range(UNSEEN_AROUND, PROBES):
        out[index] = 0.3 * math.log1p(out[index])
    return count


@kernel
def _try_probes(chart: Chart, flight: Flight, frame: _Frame, nearby: Array, count: int, out: Array) -> None:
    controls, limits = flight.controls, chart.limits
    coasting = add_scaled(frame.centre, sub(frame.centre, row(controls, 2)), 0.5)
    for probe in range(GOALS - PROBES):
        centre, yaw, pitch = coasting, 1.5 * frame.yaw - 0.5 * controls[2, 3], 1.5 * frame.pitch - 0.5 * controls[2, 4]
        side = 1.0 - 2.0 * (probe % 2)
        if probe < 4:
            centre = add_scaled(centre, heading_of(frame.yaw + probe * math.pi / 2, 0.0), 0.012)
        elif probe < 6:
            centre = add(centre, (0.0, 0.0, 0.012 * side))
        elif probe < 8:
            yaw += 0.5 * side
        elif probe < 10:
            pitch += 0.45 * side
        elif probe > 10:
            centre, yaw, pitch = frame.centre, frame.yaw + (probe - 11) // 2 * math.pi / 4, 0.7 * side
        pitch = clamp(pitch, -limits.pitch, limits.pitch)
        heading = heading_of(yaw, pitch)
        if probe <= 10:
            centre = pushed_clear(chart, centre, heading, pitch)[0]
        lens = add_scaled(sub(centre, frame.centre), heading, chart.camera.lens_offset)
        out[PROBES + probe] = 0.35 * math.log1p(_in_view(chart, nearby, count, lens, heading))


@kernel
def _in_view(chart: Chart, nearby: Array, count: int, lens: Vec, heading: Vec) -> int:
    """How many nearby points a view holds, whether or not something hides them. In single precision, to vectorise."""
    lens_x, lens_y, lens_z = np.float32(lens[0]), np.float32(lens[1]), np.float32(lens[2])
    axis_x, axis_y, axis_z = np.float32(heading[0]), np.float32(heading[1]), np.float32(heading[2])
    reach, cone = np.float32(chart.camera.range**2), np.float32(math.cos(chart.camera.half_angle) ** 2)
    total = np.float32(0.0)
    for index in range(count):
        x, y, z = nearby[0, index] - lens_x, nearby[1, index] - lens_y, nearby[2, index] - lens_z
        squared, ahead = x * x + y * y + z * z, x * axis_x + y * axis_y + z * axis_z
        facing = x * nearby[3, index] + y * nearby[4, index] + z * nearby[5, index]
        total += np.float32((squared < reach) & (ahead * abs(ahead) > cone * squared) & (facing > np.float32(0.0)))
    return int(total)


@kernel
def _turn_to(chart: Chart, frame: _Frame, yaw: float) -> float:
    """The shorter way round that the wrist's winding allows."""
    turn = yaw - frame.yaw
    turn -= math.tau * np.floor(turn / math.tau + 0.5)
    wound = frame.yaw + turn - chart.limits.yaw_middle
    return turn - math.copysign(math.tau, wound) if abs(wound) > chart.limits.yaw_range else turn


@kernel
def _point_to_goals(chart: Chart, flight: Flight, frame: _Frame, out: Array) -> None:
    viewpoints, here = chart.viewpoints, nearest_waypoint(chart.wall, chart.waypoints, frame.centre)
    most_yaw, most_pitch = turn_limits(chart, frame.pitch)
    count = len(chart.gains)
    distances, steps, turns, nearness = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for viewpoint in range(count):
        distances[viewpoint] = chart.detours[here, chart.waypoint_of[viewpoint]]
    for viewpoint in range(count):
        distance = distances[viewpoint] + norm(sub(column(viewpoints, viewpoint), frame.centre))
        turn, tilt = _turn_to(chart, frame, viewpoints[3, viewpoint]), viewpoints[4, viewpoint] - frame.pitch
        distances[viewpoint], turns[viewpoint] = distance, turn
        steps[viewpoint] = norm((distance / SPAN_LENGTH, turn / most_yaw, tilt / most_pitch))
    for viewpoint in range(count):
        nearness[viewpoint] = 1.0 / (1.5 + steps[viewpoint])
    best, goals = np.zeros(6), np.zeros(6, np.int64)
    for viewpoint in range(count):
        rich = flight.gains[viewpoint] * flight.trust[viewpoint] * nearness[viewpoint]
        near, ahead, turn = rich * nearness[viewpoint] ** 2, viewpoints[5, viewpoint] - frame.along, turns[viewpoint]
        scores = near, rich, near * (ahead < -0.02), near * (ahead > 0.02), near * (turn > 0.6), near * (turn < -0.6)
        for kind in range(6):
            if scores[kind] > best[kind]:
                best[kind], goals[kind] = scores[kind], viewpoint
    for kind in range(6):
        if best[kind] > 0.0:
            viewpoint = goals[kind]
            distance, turn, first = distances[viewpoint], turns[viewpoint], GOALS + 8 * kind
            way = unit(sub(next_corner(chart, frame.centre, here, viewpoint), frame.centre))
            store(out, first, _local(frame, scale(way, 1.5 * distance / (distance + 0.02))))
            out[first + 3], out[first + 4] = 2.0 * turn / (abs(turn) + 1.5), viewpoints[4, viewpoint] - frame.pitch
            out[first + 5] = 0.35 * math.log1p(flight.gains[viewpoint] * flight.trust[viewpoint])
            out[first + 6], out[first + 7] = 3.0 / (1.5 + steps[viewpoint]), min(distance / 0.08, 2.0)
    if flight.idle > 2 and steps[goals[0]] > flight.steps_to_goal - 0.2:
        _doubt(chart, flight, goals[0])
    flight.steps_to_goal = steps[goals[0]]


@kernel
def _doubt(chart: Chart, flight: Flight, goal: int) -> None:
    """Turn away, in time, from a corner that the capsule cannot get into."""
    for viewpoint in range(len(chart.gains)):
        if chart.waypoint_of[viewpoint] == chart.waypoint_of[goal]:
            flight.trust[viewpoint] *= DOUBT
