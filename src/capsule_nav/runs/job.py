"""One scan's inputs, and the parts of the loop made from them. The single process and the nodes share these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall, build_wall
from capsule_nav.arm.servo import Servo
from capsule_nav.control.controller import Controller
from capsule_nav.control.laws import feedback_law
from capsule_nav.localization.localizer import Localizer
from capsule_nav.planning.optimizer import FIRST_PASS, Optimizer
from capsule_nav.planning.path import Path
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.planning.policy_planner import load_policy, policy_paths, proposals
from capsule_nav.planning.scan_planner import SECOND_LOOKS, ScanPlanner
from capsule_nav.planning.scene import Scene, build_scene
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import PlannerName, ScanOptions
from capsule_nav.sim.pose_noise import PoseNoise
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import Array


@dataclass(frozen=True, eq=False)
class ScanJob:
    rig: Rig
    stomach: Stomach
    options: ScanOptions
    description: str  # of the stomach, for the report

    @cached_property
    def wall(self) -> Wall:
        return build_wall(self.stomach)

    @cached_property
    def scene(self) -> Scene:
        return build_scene(self.rig, getattr(self.rig.profiles, self.options.profile), self.stomach, self.wall)

    @cached_property
    def policy(self) -> PolicyFile | None:
        if self.options.planner == PlannerName.OPTIMIZER:
            return None
        return load_policy(self.options.policy)

    def check(self) -> None:
        """Raises InputError if the rig cannot work in this stomach, or a file that it names is unusable."""
        _ = self.scene, self.policy
        self.twin()
        self.localizer()
        self.controller()

    def twin(self) -> Twin:
        return Twin(self.rig, self.wall, self.options.seed)

    def localizer(self) -> Localizer:
        return Localizer(self.rig, self.wall, PoseNoise(self.rig, self.options.seed))

    def planner(self, progress: Callable[[float], None] = lambda share: None) -> ScanPlanner:
        first_rng, replan_rng, policy_rng = np.random.default_rng([self.options.seed, 2]).spawn(3)
        policy_alone = self.options.planner == PlannerName.POLICY
        everything = np.ones(len(self.scene.points.positions), bool)

        def first_pass(start: Array) -> Path | None:
            if self.policy and policy_alone:
                return next(iter(policy_paths(self.scene, self.policy, start, policy_rng)), None)
            proposed = proposals(self.scene, self.policy, start, policy_rng) if self.policy else []
            return Optimizer(self.scene, first_rng).plan(start, everything, FIRST_PASS, proposed, progress)

        return ScanPlanner(self.scene, first_pass, replan_rng, 0 if policy_alone else SECOND_LOOKS)

    def controller(self) -> Controller:
        feedback = feedback_law(self.options.controller, self.rig, np.random.default_rng([self.options.seed, 3]))
        return Controller(self.rig, self.wall, self.stomach.top, feedback)

    def servo(self) -> Servo:
        return Servo(self.rig, self.stomach.top)
