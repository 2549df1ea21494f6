"""Coverage as a force on a path: each unseen wall point pulls on the frame that comes nearest to seeing it."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.anatomy.wall import Wall, is_clear
from capsule_nav.jit import kernel
from capsule_nav.vectors import Array, Vec, add_scaled, dot, mix, row, scale, sub

GRAZING = 0.12  # cosine of incidence below which the wall's own bumps hide it
NEIGHBOURHOOD = 5  # samples either side that are taken to be blocked along with one that is
RESEARCH_UNSEEN, RESEARCH_SEEN = 8, 128  # iterations between searches of the whole path
ONSET = 0.0008  # the pull grows from nothing over this distance


class Targets(NamedTuple):
    """The wall still to be seen, and the view that is planned with."""

    positions: Array
    normals: Array
    range: float
    sine: float  # of the half angle
    cosine: float
    lens_offset: float
    margin: float  # how far inside the view a point should lie
    worth: float  # seconds of flight that one point is worth
    stride: int = 1  # every this many samples of a path, a frame is taken


@kernel
def _shortfalls(targets: Targets, ray: Vec, heading: Vec, normal: Vec) -> Vec:
    """How far a point is from being in range, inside the cone, and facing the lens."""
    squared, ahead = dot(ray, ray), dot(ray, heading)
    distance, aside = math.sqrt(squared), math.sqrt(max(squared - ahead * ahead, 0.0))
    return (
        max(distance - targets.range + targets.margin, 0.0),
        max(aside * targets.cosine - ahead * targets.sine + targets.margin, 0.0),
        max(GRAZING * distance - dot(ray, normal) + targets.margin, 0.0),
    )


@kernel
def _miss(targets: Targets, frames: Array, frame: int, point: Vec, normal: Vec) -> float:
    ray = sub(point, (frames[0, frame], frames[1, frame], frames[2, frame]))
    short = _shortfalls(targets, ray, (frames[3, frame], frames[4, frame], frames[5, frame]), normal)
    return dot(short, short)


@kernel
def _search(wall: Wall, targets: Targets, frames: Array, point: Vec, normal: Vec, misses: Array) -> int:
    """The frame nearest to seeing a point, preferring one that has a clear line to it."""
    for frame in range(frames.shape[1]):
        misses[frame] = _miss(targets, frames, frame, point, normal)
    nearest = best = int(np.argmin(misses))
    for _ in range(3):
        lens = (frames[0, best], frames[1, best], frames[2, best])
        if is_clear(wall, lens, add_scaled(point, normal, -0.0015), 0.0, 0.0):
            return best
        either_side = NEIGHBOURHOOD // targets.stride
        misses[max(best - either_side, 0) : best + either_side + 1] = 1.0
        best = int(np.argmin(misses))
    return nearest


@kernel
def add_wall_pull(
    wall: Wall, targets: Targets, samples: Array, reach: float, iteration: int, nearest: Array, by_sample: Array
) -> float:
    """Add the gradient of the cost of unseen wall, in seconds, and return the cost.

    `samples` and `by_sample` are (6, n): lens position, then heading. A point that is `miss` outside its nearest view
    costs miss / (miss + reach) of its worth. `nearest` remembers each point's frame between iterations.
    """
    taken = slice(targets.stride - 1, samples.shape[1], targets.stride)
    frames, gradient = samples[:, taken].copy(), by_sample[:, taken]
    last, cost = frames.shape[1] - 1, 0.0
    misses = np.empty(last + 1)
    for index in range(len(nearest)):
        point, normal, turn = row(targets.positions, index), row(targets.normals, index), iteration + index
        if iteration == 0 or turn % RESEARCH_SEEN == 0:
            nearest[index] = _search(wall, targets, frames, point, normal, misses)
        frame = nearest[index]
        squared = _miss(targets, frames, frame, point, normal)
        if squared == 0.0:
            continue
        if turn % RESEARCH_UNSEEN == 0 and (squared > ONSET**2 or turn % (4 * RESEARCH_UNSEEN) == 0):
            frame = _search(wall, targets, frames, point, normal, misses)
            squared = _miss(targets, frames, frame, point, normal)
        else:
            for neighbour in (max(frame - 1, 0), min(frame + 1, last)):
                other = _miss(targets, frames, neighbour, point, normal)
                if other < squared:
                    frame, squared = neighbour, other
        nearest[index] = frame
        miss = math.sqrt(squared)
        cost += targets.worth * miss / (miss + reach)

        heading = (frames[3, frame], frames[4, frame], frames[5, frame])
        ray = sub(point, (frames[0, frame], frames[1, frame], frames[2, frame]))
        strength = targets.worth * reach / ((miss + reach) ** 2 * max(miss, ONSET))
        too_far, too_wide, too_flat = scale(_shortfalls(targets, ray, heading, normal), strength)
        ahead = dot(ray, heading)
        across = add_scaled(ray, heading, -ahead)
        per_aside = 1.0 / math.sqrt(dot(across, across) + 1e-12)
        by_ray = mix(ray, (too_far + GRAZING * too_flat) / math.sqrt(dot(ray, ray)), normal, -too_flat)
        by_ray = add_scaled(by_ray, mix(across, targets.cosine * per_aside, heading, -targets.sine), too_wide)
        by_heading = scale(across, -too_wide * (targets.cosine * ahead * per_aside + targets.sine))
        for axis in range(3):
            gradient[axis, frame] -= by_ray[axis]
            gradient[3 + axis, frame] += by_heading[axis]
    return cost
