"""Our task: steer the capsule itself, in a different generated stomach each episode, to see all of the wall soon."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numba.typed import List

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.errors import InputError
from capsule_nav.jit import kernel
from capsule_nav.learning.environment import BatchEnv
from capsule_nav.planning.policy_chart import POINTS, Chart, build_chart
from capsule_nav.planning.policy_flight import FLIGHT, begin, decide
from capsule_nav.planning.policy_observation import observe
from capsule_nav.planning.policy_planner import INTERFACE
from capsule_nav.planning.scene import build_scene
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.dynamics import twin_model
from capsule_nav.sim.start import start_states
from capsule_nav.vectors import Array

FIRST_STOMACH = 1_000_000  # generator seeds from here on are for training; scans and tests use small ones
STARTS = 32
AIR_EVERY = 8
LONGEST_EPISODE = 180  # decisions
ENOUGH = 0.987  # of the wall that can be seen
SPAN_COST = 0.05


class Course(NamedTuple):
    chart: Chart
    starts: Array  # poses


def generated_courses(rig: Rig, count: int) -> list[Course]:
    courses = []
    for index in range(count):
        rng, stomach = np.random.default_rng(index), generate_stomach(FIRST_STOMACH + index, rig)
        scene = build_scene(rig, rig.profiles.fast, stomach, build_wall(stomach))
        if index % AIR_EVERY == AIR_EVERY - 1:
            with suppress(InputError):  # too deep for a flight in air
                scene = build_scene(rig.changed({"medium": "air"}), rig.profiles.fast, stomach, scene.wall)
        states, limits = start_states(scene.rig, twin_model(scene.rig), scene.wall, rng, STARTS), scene.limits
        x, y, z = states["heading"].T
        yaw = (np.arctan2(y, x) - limits.yaw_middle + math.pi) % math.tau + limits.yaw_middle - math.pi
        starts = np.column_stack([states["mass_centre"], yaw, np.arcsin(z).clip(-limits.pitch, limits.pitch)])
        courses.append(Course(build_chart(scene, rng), starts))
    return courses


class CoverageEnv(BatchEnv):
    def __init__(self, courses: Sequence[Course], num_envs: int, discrete: bool = False, threads: int = 1) -> None:
        super().__init__(INTERFACE, num_envs, discrete, threads)
        self._starts, self._charts = [course.starts for course in courses], List(course.chart for course in courses)
        self._flights, self._chart_of = np.zeros(num_envs, FLIGHT), np.zeros(num_envs, np.int64)

    def _restart(self, index: int) -> None:
        self._chart_of[index] = course = self.np_random.integers(len(self._starts))
        start = self._starts[course][self.np_random.integers(len(self._starts[course]))]
        _begin(self._charts, self._chart_of, self._flights, index, start, self._observations)

    def _advance(self, actions: Array, first: int, end: int) -> None:
        _step(self._charts, self._chart_of, self._flights, actions, first, end, self._observations, self._outcomes)


@kernel
def _begin(charts: list[Chart], chart_of: Array, flights: Array, index: int, start: Array, observations: Array) -> None:
    begin(charts[chart_of[index]], flights[index], start)
    observe(charts[chart_of[index]], flights[index], observations[index])


@kernel
def _merit(unseen: int, spans: float) -> float:
    """Reward is the change in this. The logarithm keeps the last few percent worth going back for."""
    share = unseen / POINTS
    return -4.0 * share - math.log(share + 0.02) - SPAN_COST * spans


@kernel
def _step(
    charts: list[Chart],
    chart_of: Array,
    flights: Array,
    actions: Array,
    first: int,
    end: int,
    observations: Array,
    outcomes: Array,
) -> None:
    for index in range(first, end):
        chart, flight = charts[chart_of[index]], flights[index]
        before = _merit(flight.unseen, flight.spans)
        decide(chart, flight, actions[index])
        observe(chart, flight, observations[index])
        outcomes[index, 0] = _merit(flight.unseen, flight.spans) - before
        outcomes[index, 1] = flight.unseen <= (1.0 - ENOUGH) * flight.seeable
        outcomes[index, 2] = flight.decisions >= LONGEST_EPISODE
        outcomes[index, 3] = (flight.seeable - flight.unseen) / POINTS
        outcomes[index, 4] = flight.decisions * chart.span
