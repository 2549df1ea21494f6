"""Planning the slow move from wherever the arm stands to where its work starts."""

import itertools
import math

import numpy as np

from capsule_nav.arm.start_pose import hanging_over
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.magnetics.inversion import moment_direction
from capsule_nav.safety.move import ARRIVED, STILL, Move
from capsule_nav.safety.operation import Refused
from capsule_nav.safety.workspace import NOWHERE, Workspace
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, CapsuleState
from capsule_nav.vectors import Array, Vec, as_vec

MARGIN = 0.005  # the room that a path keeps to every limit, for the follower's errors
CHECK_STEP, BRANCH = 0.015, 0.7  # rad
TRIES = 600
WORKING_RANGE = np.array([1.5, 0.9, 1.5, 1.5, 1.5, 1.5])  # rad that each joint needs on either side of its start
CAPSULE_TOLERANCE = 0.02  # outside the stomach's box
# With these joints at these angles the arm stands upright, the EPM points away from it, and the others turn freely.
FOLDING, UPRIGHT = [1, 2, 4], np.array([-math.pi / 2, 0.0, 0.0])
LIFT_SHARE = 0.5  # of the capsule's weight: the most that the passing EPM may carry


def plan_arming(rig: Rig, outline: Array, arm: ArmState, capsule: CapsuleState | None) -> Move:
    """The move to the start pose of a scan. Raises Refused if there is none. The arguments are as the supervisor's."""
    if capsule is None or capsule.lost or not np.isfinite([capsule.position, capsule.heading]).all():
        raise Refused("the array does not see the capsule; put it in the stomach, over the array")
    outside = math.dist(capsule.position, capsule.position.clip(outline.min(axis=0), outline.max(axis=0)))
    if outside > CAPSULE_TOLERANCE:
        raise Refused(f"the capsule lies {outside * 1e3:.0f} mm outside the stomach; register it again")
    space, place, distance = Workspace(rig, outline), as_vec(capsule.position), rig.bench.start_distance
    moment = moment_direction((0.0, 0.0, -distance), as_vec(capsule.heading))
    return plan_move(space, arm, hanging_over(space.bounds.servo.arm, place, moment, distance), place)


def plan_move(space: Workspace, arm: ArmState, goal: Array, capsule: Vec = NOWHERE) -> Move:
    """To `goal`, or to the same pose by fewer turns. The move leaves a resting capsule where it is."""
    if not (np.isfinite(arm.angles).all() and np.abs(arm.speeds).max() < 10 * STILL):
        raise Refused("the arm is moving, or its readings are not numbers")
    if not np.isfinite(goal).all():
        raise Refused("the start pose is out of the arm's reach")
    goal, ways = _nearest_winding(goal, arm.angles, space.rig.arm.joint_range), _Ways(space, capsule)
    if (rooms := space.rooms(space.bounds, goal[None], capsule)).min() < 0.0:
        raise Refused(f"at the start pose {space.limits[rooms.argmin()].words}")
    if np.abs(goal - arm.angles).max() < ARRIVED:
        return Move.through(space.rig, [arm.angles])
    if (corners := ways.search(arm.angles, goal)) is None:
        rooms, angles = ways.rooms(arm.angles), ", ".join(f"{angle:.0f}°" for angle in np.degrees(goal))
        cause = f" from here, where {space.limits[rooms.argmin()].words}" if rooms.min() < 0.0 else ""
        raise Refused(f"found no free way{cause}; with the pendant, bring the joints near {angles}")
    return Move.through(space.rig, corners)


def _nearest_winding(goal: Array, angles: Array, joint_range: float) -> Array:
    turns = np.round((angles - goal) / math.tau)
    # The shoulder cannot swing through the table, nor the elbow or wrist 2 through the arm.
    turns[FOLDING] = np.round((angles[FOLDING] - UPRIGHT) / math.tau)
    turns[np.abs(goal + math.tau * turns) > joint_range - WORKING_RANGE] = 0
    turns[5] = 0  # a scan starts with wrist 3 in mid-range
    return goal + math.tau * turns


class _Ways:
    def __init__(self, space: Workspace, capsule: Vec) -> None:
        self._space, self._capsule = space, capsule
        self._bounds = space.in_transit()._replace(max_pull=LIFT_SHARE * flight_model(space.rig).weight)

    def rooms(self, angles: Array) -> Array:
        return self._space.rooms(self._bounds, angles[None], self._capsule)

    def search(self, start: Array, goal: Array) -> list[Array] | None:
        """The corners of a free path, from a random tree whose every new twig tries the simple ways to the goal."""
        if onward := self._simple_way(start, goal):
            return self._shortened([start, *onward])
        rng, twigs, parents = np.random.default_rng(0), [start], [0]
        for _ in range(TRIES):
            aim = start + rng.random() * (goal - start) + rng.normal(size=6) * rng.choice([0.3, 1.0, 2.0])
            parent = int(np.linalg.norm(np.array(twigs) - aim, axis=1).argmin())
            step = aim - twigs[parent]
            twig = twigs[parent] + step * min(rng.uniform(0.2, 1.0) * BRANCH / np.abs(step).max(), 1.0)
            if not self._is_free(twigs[parent], twig):
                continue
            twigs.append(twig)
            parents.append(parent)
            if onward := self._simple_way(twig, goal):
                chain = [len(twigs) - 1]
                while chain[0]:
                    chain.insert(0, parents[chain[0]])
                return self._shortened([*(twigs[index] for index in chain), *onward])
        return None

    def _simple_way(self, start: Array, goal: Array) -> list[Array] | None:
        """Straight there, or by standing up and turning."""
        if self._is_free(start, goal):
            return [goal]
        risen, turned = start.copy(), goal.copy()
        risen[FOLDING] = turned[FOLDING] = UPRIGHT + math.tau * np.round((goal[FOLDING] - UPRIGHT) / math.tau)
        way = [risen, turned, goal]
        return way if all(self._is_free(*leg) for leg in itertools.pairwise([start, *way])) else None

    def _shortened(self, corners: list[Array]) -> list[Array]:
        for later in range(len(corners) - 1, 0, -1):
            if later == 1 or self._is_free(corners[0], corners[later]):
                return [corners[0], *self._shortened(corners[later:])]
        return corners

    def _is_free(self, start: Array, end: Array) -> bool:
        """An arm that starts too near a limit, or past it, must move away from it all the way."""
        before = self.rooms(start)
        for angles in np.linspace(start, end, int(np.abs(end - start).max() / CHECK_STEP) + 2)[1:]:
            rooms = self.rooms(angles)
            if (rooms < np.minimum(before, MARGIN)).any():
                return False
            before = rooms
        return True
