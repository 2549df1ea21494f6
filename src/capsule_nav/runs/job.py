"""One scan's inputs, and the parts of the loop made from them. The single process and the nodes share these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.tether import tether_lengths
from capsule_nav.anatomy.wall import Wall, build_wall
from capsule_nav.arm.servo import Servo
from capsule_nav.control.controller import Controller
from capsule_nav.control.feedback import Feedback
from capsule_nav.control.laws import feedback_law
from capsule_nav.localization.localizer import Localizer
from capsule_nav.magnetics.keep_out import flown_rig, spare_clearance
from capsule_nav.perception.perceiver import Perceiver
from capsule_nav.planning.departure import FirstPass
from capsule_nav.planning.forecast import Forecast, forecast
from capsule_nav.planning.frame_lock import slowed_for_frames
from capsule_nav.planning.legs import Resume, resume_by_optimizer
from capsule_nav.planning.optimizer import FIRST_PASS, Effort, Optimizer
from capsule_nav.planning.path import Path
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.planning.policy_planner import load_policy, policy_paths, proposals, resumed_path
from capsule_nav.planning.scan_planner import SECOND_LOOKS, ScanPlanner
from capsule_nav.planning.scene import Scene, build_scene
from capsule_nav.reference import YAW
from capsule_nav.runs.sensing import Sensing
from capsule_nav.safety.supervisor import Supervisor
from capsule_nav.safety.survey import check_room
from capsule_nav.safety.tether_watch import TetherWatch
from capsule_nav.settings.rig import Profile, Rig
from capsule_nav.settings.scan import LIVE_BACKENDS, PlannerName, ScanOptions
from capsule_nav.signals import Placement
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.film import Film
from capsule_nav.sim.pose_noise import PoseNoise
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import Array

Progress = Callable[[float], None]  # the share of the planning that is done


@dataclass(frozen=True, eq=False)
class ScanJob:
    rig: Rig
    stomach: Stomach  # as planned on
    options: ScanOptions
    description: str  # of the stomach, for the report
    actual: Stomach | None = None  # what is really there, if it differs; for the simulator and the scoring alone
    backend: str = "twin"
    gui: bool = False  # Gazebo's window
    from_file: Placement | None = None  # takes a point of the stomach's file, in its units, to the base frame

    @property
    def real_time(self) -> bool:
        return self.backend in LIVE_BACKENDS

    @property
    def profile(self) -> Profile:
        return getattr(self.rig.profiles, self.options.profile)

    @cached_property
    def flown_rig(self) -> Rig:
        return flown_rig(self.rig, self.profile)

    @cached_property
    def wall(self) -> Wall:
        return build_wall(self.stomach)

    @property
    def scanned(self) -> Stomach:
        return self.actual or self.stomach

    @cached_property
    def scanned_wall(self) -> Wall:
        return build_wall(self.actual) if self.actual else self.wall

    @cached_property
    def scene(self) -> Scene:
        return build_scene(self.rig, self.profile, self.stomach, self.wall)

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.scene)

    @cached_property
    def policy(self) -> PolicyFile | None:
        if self.options.planner == PlannerName.OPTIMIZER:
            return None
        return load_policy(self.options.policy)

    @property
    def second_looks(self) -> int:
        return 0 if self.options.planner == PlannerName.POLICY else SECOND_LOOKS

    def check(self) -> None:
        """Raises InputError if the rig cannot work in this stomach, or a file that it names is unusable."""
        check_room(self.flown_rig, self.stomach, self.scene.limits.pitch)
        _ = self.policy
        if self.backend != "hardware":
            Twin(self.rig, self.scanned_wall, self.options.seed)
        self.sensing()
        self.controller()

    def camera(self) -> SimulatedCamera:
        return SimulatedCamera(self.rig, self.scanned, np.random.default_rng([self.options.seed, 4]))

    def twin(self) -> Twin:
        film = Film(self.rig, self.camera().render) if self.options.perception else None
        return Twin(self.rig, self.scanned_wall, self.options.seed, film)

    def localizer(self) -> Localizer:
        if self.backend == "hardware":
            return Localizer(self.rig, self.wall)
        return Localizer(self.rig, self.wall, PoseNoise(self.rig, self.options.seed))

    def perceiver(self) -> Perceiver:
        stomach, spare = self.stomach, spare_clearance(self.rig, self.profile)
        return Perceiver(self.rig, stomach, self.wall, {"fundus": stomach.fundus, "antrum": stomach.antrum}, spare)

    def sensing(self) -> Sensing:
        return Sensing(self.localizer(), self.perceiver() if self.options.perception else None)

    def first_pass(self, start: Array, progress: Progress = lambda _: None, effort: Effort = FIRST_PASS) -> Path | None:
        first_rng, _, policy_rng = self._planning_rngs()
        scene = self.scene.starting_at(start[YAW])
        if self.policy and self.options.planner == PlannerName.POLICY:
            return slowed_for_frames(scene, next(iter(policy_paths(scene, self.policy, start, policy_rng)), None))
        proposed = proposals(scene, self.policy, start, policy_rng) if self.policy else []
        everything = np.ones(len(scene.points.positions), bool)
        return Optimizer(scene, first_rng).plan(start, everything, effort, proposed[: effort.rounds[0].paths], progress)

    def planner(self, progress: Progress = lambda _: None, first_pass: FirstPass | None = None) -> ScanPlanner:
        rng, policy_alone = self._planning_rngs()[1], self.options.planner == PlannerName.POLICY
        by_policy: Resume | None = partial(resumed_path, self.policy, rng) if self.policy else None
        return ScanPlanner(
            self.scene,
            first_pass or partial(self.first_pass, progress=progress),
            rng,
            second_looks=self.second_looks,
            resume=by_policy if policy_alone else resume_by_optimizer(rng, by_policy),
            real_time=self.real_time,
            watching=self.options.perception,
        )

    def feedback(self) -> Feedback:
        return feedback_law(self.options.controller, self.rig, np.random.default_rng([self.options.seed, 3]))

    def controller(self) -> Controller:
        return Controller(self.flown_rig, self.wall, self.stomach.top, self.feedback())

    def servo(self) -> Servo:
        return Servo(self.flown_rig, self.stomach.top)

    def supervisor(self) -> Supervisor:
        length = self.rig.tether.length
        tether = TetherWatch(self.rig, length, tether_lengths(self.wall, self.rig.tether)) if length else None
        return Supervisor(self.flown_rig, self.stomach.vertices, tether)

    def _planning_rngs(self) -> list[np.random.Generator]:
        return np.random.default_rng([self.options.seed, 2]).spawn(3)
