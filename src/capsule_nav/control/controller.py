"""From the capsule's state and the reference to the twist of the EPM."""

import numpy as np

from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.kinematics import forward
from capsule_nav.arm.motion import empty_queue, enqueue
from capsule_nav.arm.servo import retreat_clearance, retreat_speed
from capsule_nav.control.adp import Adp
from capsule_nav.control.feedback import Feedback
from capsule_nav.control.hover import disturbance_to_answer, hover_model, predict, steer, tracking_errors
from capsule_nav.reference import Reference
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, CapsuleState, EpmTwist, JointCommand, Registration, ScanStatus
from capsule_nav.vectors import as_vec


class Controller:
    def __init__(self, rig: Rig, wall: Wall, stomach_top: float, feedback: Feedback) -> None:
        self._model, self._wall, self._feedback = hover_model(rig, stomach_top), wall, feedback
        self._planned_wall, self._revision, self._clearance = wall, 0, rig.epm.clearance
        self._retreat_rise, self._queue = retreat_clearance(rig) - rig.epm.clearance, empty_queue()
        self._notch = None
        if rig.medium == "air":
            from capsule_nav.control.swing_notch import SwingNotch  # scipy.signal is slow to import

            self._notch = SwingNotch(rig)

    def register(self, registration: Registration) -> None:
        if registration.revision != self._revision:
            self._revision, self._wall = registration.revision, self._planned_wall.moved(registration.placement)
            self._model = self._model._replace(lowest_epm=float(registration.top) + self._clearance)

    def note_sent(self, command: JointCommand) -> None:
        """Every command that goes to the arm must be noted, for the prediction."""
        enqueue(self._queue, command.time, command.time + self._model.latency, command.speeds)

    def learn(self) -> None:
        """Call after each update, once the twist is out: a step of policy iteration takes as long as all the rest."""
        if isinstance(self._feedback, Adp):
            self._feedback.learn()

    def update(
        self, capsule: CapsuleState | None, arm: ArmState, reference: Reference | None, status: ScanStatus
    ) -> EpmTwist:
        if status.phase == "retreating" or reference is None or capsule is None or capsule.lost:
            return self._retreat(arm)
        model, acts_at = self._model, arm.time + self._model.latency
        motion = as_vec(capsule.position), as_vec(capsule.velocity), as_vec(capsule.disturbance)
        ahead = predict(model, self._wall, arm.time, *motion, self._queue, arm.angles.copy(), arm.speeds.copy())
        goal, next_goal = reference.at(acts_at), reference.at(acts_at + model.period)
        off_path, off_pace, excess = tracking_errors(model, ahead, goal)
        errors = np.array([off_path, off_pace, excess, disturbance_to_answer(ahead, goal, excess, motion[2])]).T
        correction = self._feedback.correction(errors, free=not ahead.held and next_goal.parked + goal.parked < 1e-6)
        linear, angular = steer(model, ahead, goal, next_goal, as_vec(correction))
        turning = self._notch.filtered(np.array(angular)) if self._notch else np.array(angular)
        return EpmTwist(arm.time, np.array(linear), turning)

    def _retreat(self, arm: ArmState) -> EpmTwist:
        """Straight up, until the capsule must sink. Under a still EPM it may snap to the top of the stomach."""
        room = self._model.lowest_epm + self._retreat_rise - forward(self._model.arm, arm.angles).epm[2]
        return EpmTwist(arm.time, np.array([0.0, 0.0, retreat_speed(room)]), np.zeros(3))
