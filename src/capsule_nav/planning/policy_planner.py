"""Paths from the policy: several of its flights from the measured start, the best first."""

from pathlib import Path as FilePath

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.planning.frame_lock import slowed_for_frames
from capsule_nav.planning.path import TIED, Path
from capsule_nav.planning.policy_chart import POINTS, Chart, build_chart
from capsule_nav.planning.policy_file import Interface, PolicyFile
from capsule_nav.planning.policy_flight import ACTIONS, FLIGHT, begin, decide
from capsule_nav.planning.policy_observation import LAYOUT, SIZE, observe
from capsule_nav.planning.scene import Scene, Seen
from capsule_nav.settings.scan import SHIPPED
from capsule_nav.vectors import Array

SHIPPED_POLICY = FilePath(__file__).parents[1] / "models" / "policy.onnx"
INTERFACE = Interface("coverage", LAYOUT, ACTIONS)
FLIGHTS, RESUMED_FLIGHTS = 48, 12
NUDGE = 0.04  # noise on the actions of all flights but the first, which is enough to part their ways
LONGEST_FLIGHT = 600  # decisions
PATIENCE = 40  # decisions without new wall
# Spans of flight that seeing the whole wall is worth. A proposal for the optimizer is cut well short: it takes in
# the rest by bending the path, sooner than the policy does by going back.
WALL_WORTH, PROPOSAL_WORTH = 3000.0, 150.0
PROPOSALS = 6  # the optimizer's own tours make up the rest, in case the policy does badly in some stomach


def load_policy(name: str) -> PolicyFile:
    return PolicyFile(SHIPPED_POLICY if name == SHIPPED else FilePath(name), INTERFACE)


def policy_paths(
    scene: Scene,
    policy: PolicyFile,
    start: Array,
    rng: np.random.Generator,
    worth: float = WALL_WORTH,
    count: int = FLIGHTS,
    seen: Seen | None = None,
) -> list[Path]:
    """Paths from the pose `start`, each cut where going on no longer paid. Empty if no wall can be seen."""
    chart = build_chart(scene, rng, seen)
    if not chart.gains.any():
        return []
    flights, observations = np.zeros(count, FLIGHT), np.zeros((count, SIZE), np.float32)
    _begin_all(chart, flights, start, observations)
    memory, flying, costs = policy.blank_memory(count), np.ones(count, bool), []
    controls: list[Array] = []
    while flying.any() and len(controls) < LONGEST_FLIGHT:
        actions, memory = policy.act(observations, memory)
        actions[1:] += rng.normal(0.0, NUDGE, actions[1:].shape)
        _decide_all(chart, flights, flying, actions.clip(-1.0, 1.0), observations)
        controls.append(flights["controls"][:, -1].copy())
        costs.append(flights["spans"] + worth * flights["unseen"] / POINTS)
        flying &= (flights["spans"] < np.min(costs, axis=0)) & (flights["idle"] < PATIENCE)
    ends, flown = np.argmin(costs, axis=0), np.array(controls)
    return [
        Path(np.vstack([[start] * TIED, flown[: ends[index], index], [flown[ends[index], index]] * TIED]), chart.span)
        for index in np.argsort(np.min(costs, axis=0), kind="stable")
    ]


def proposals(scene: Scene, policy: PolicyFile, start: Array, rng: np.random.Generator) -> list[Path]:
    """Paths for the optimizer to start from."""
    return policy_paths(scene, policy, start, rng, PROPOSAL_WORTH)[:PROPOSALS]


def resumed_path(policy: PolicyFile, rng: np.random.Generator, scene: Scene, start: Array, seen: Seen) -> Path | None:
    """Over the wall that is not yet seen. It is planned in flight, and so from fewer flights."""
    paths = policy_paths(scene, policy, start, rng, count=RESUMED_FLIGHTS, seen=seen)
    return slowed_for_frames(scene, next(iter(paths), None))


@kernel
def _begin_all(chart: Chart, flights: Array, start: Array, observations: Array) -> None:
    for index in range(len(flights)):
        begin(chart, flights[index], start)
        observe(chart, flights[index], observations[index])


@kernel
def _decide_all(chart: Chart, flights: Array, flying: Array, actions: Array, observations: Array) -> None:
    for index in np.flatnonzero(flying):
        decide(chart, flights[index], actions[index])
        observe(chart, flights[index], observations[index])
