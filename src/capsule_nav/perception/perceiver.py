"""From camera frames and the capsule's estimated poses to a Percept."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.optics import View, lens_pose, square_image
from capsule_nav.perception.depth import DepthEstimator
from capsule_nav.perception.frame_check import FrameCheck
from capsule_nav.perception.landmarks import LandmarkFinder
from capsule_nav.perception.registration import Registrar
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame, CapsuleState, Percept
from capsule_nav.vectors import Array

EXAMINE_INTERVAL = 0.09  # every frame is checked; depth and landmarks come from one this often
POSES_KEPT = 100


class PoseHistory:
    """The latest estimates, from which a frame gets the pose of its own time."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.poses: deque[CapsuleState] = deque(maxlen=POSES_KEPT)

    def view_of(self, frame: CameraFrame) -> View | None:
        """None if the capsule's pose at that time is not known."""
        later = next((pose for pose in self.poses if pose.time >= frame.time - 1e-6), None)
        earlier = next((pose for pose in reversed(self.poses) if pose.time <= frame.time + 1e-6), None)
        if later is None or earlier is None or later.lost or earlier.lost:
            return None
        share = (frame.time - earlier.time) / max(later.time - earlier.time, 1e-3)
        turn = Rotation.from_matrix(later.rotation @ earlier.rotation.T).as_rotvec()
        rotation = Rotation.from_rotvec(share * turn).as_matrix() @ earlier.rotation
        lens = lens_pose(self._rig, earlier.position + share * (later.position - earlier.position), rotation)
        return View(frame.time, square_image(frame.image), lens, later.roll_sigma)


class Perceiver:
    DELAY = 0.03  # in simulated time, from a frame to its Percept taking effect: longer than it takes to compute

    def __init__(
        self, rig: Rig, stomach: Stomach, wall: Wall, landmarks: Mapping[str, Array], spare: float = 0.0
    ) -> None:
        """All but the rig is for the Registrar. The landmarks that the camera finds owe nothing to it."""
        self._check, self._depth, self._finder = FrameCheck(rig), DepthEstimator(rig), LandmarkFinder(rig)
        self._history, self._registrar = PoseHistory(rig), Registrar(rig, stomach, wall, landmarks, spare)
        self._examined_at = -np.inf

    def add_pose(self, capsule: CapsuleState) -> None:
        if not self._history.poses:  # a scan starts with the capsule at rest
            self._registrar.note_resting(capsule)
        self._history.poses.append(capsule)

    def update(self, frame: CameraFrame) -> Percept:
        trouble = self._check.trouble(frame)
        due = trouble is None and frame.time >= self._examined_at + EXAMINE_INTERVAL
        if due and (view := self._history.view_of(frame)):
            self._examined_at, depth = frame.time, self._depth.estimate(view)
            self._finder.update(view, depth)
            self._registrar.add(view, depth, float(np.nanmedian(self._depth.sigma)), self._finder.landmarks)
        return Percept(frame.time, trouble, dict(self._finder.landmarks), self._registrar.registration)
