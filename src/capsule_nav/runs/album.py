"""The frames that a run folder keeps: each landmark where it showed best, and each region's best view."""

import math
from collections import deque
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from capsule_nav.anatomy.stomach import REGIONS
from capsule_nav.optics import LensPose, camera_model, in_cone, lens_pose, square_image
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step
from capsule_nav.signals import CameraFrame, Percept

FOLDER = "frames"
LANDMARK_FRAME, REGION_FRAME = "{}-landmark.jpg", "{}-view.jpg"
VIEW_INTERVAL = 0.2
RING = (255, 255, 255)


class Album:
    def __init__(self, job: ScanJob) -> None:
        self._rig, self._stomach, self._model = job.rig, job.stomach, camera_model(job.rig)
        self._faces = KDTree(job.stomach.mesh.triangles_center)
        self._recent: deque[tuple[CameraFrame, LensPose]] = deque(maxlen=20)  # a percept comes after its frame
        self._best: dict[str, tuple[float, CameraFrame, tuple[int, int] | None]] = {}
        self._percept_time = self._judged_at = -math.inf

    def add(self, step: Step) -> None:
        if (capsule := step.capsule) is not None and step.images:
            self._recent.append((step.images[-1], lens_pose(self._rig, capsule.position, capsule.rotation)))
        percept = step.percept
        if percept is None or percept.trouble or percept.time <= self._percept_time:
            return
        self._percept_time = percept.time
        for frame, lens in self._recent:
            if abs(frame.time - percept.time) < 1e-4:
                self._judge_landmarks(frame, lens, percept)
                self._judge_view(frame, lens, percept)

    def save(self, folder: Path) -> None:
        side = min(self._model.width, self._model.height)
        for name, (_, frame, ringed) in self._best.items():
            image = frame.image.copy()
            if ringed:
                cv2.circle(image, ringed, side // 5, RING, max(side // 200, 1), cv2.LINE_AA)
            (folder / FOLDER).mkdir(exist_ok=True)
            (folder / FOLDER / name).write_bytes(cv2.imencode(".jpg", square_image(image, side))[1].tobytes())

    def _judge_landmarks(self, frame: CameraFrame, lens: LensPose, percept: Percept) -> None:
        for name, landmark in percept.landmarks.items():
            if abs(landmark.seen_at - frame.time) < 1e-4 and (ray := lens.to_optical(landmark.position))[2] > 0:
                column, row = np.rint((self._model.matrix @ ray)[:2] / ray[2]).astype(int).tolist()
                self._offer(LANDMARK_FRAME.format(name), ray[2] / np.linalg.norm(ray), frame, (column, row))

    def _judge_view(self, frame: CameraFrame, lens: LensPose, percept: Percept) -> None:
        """The best is the one whose worst-lit part is brightest, short of glare."""
        if frame.time < self._judged_at + VIEW_INTERVAL:
            return
        self._judged_at = frame.time
        ahead = lens.to_base(np.array([0.0, 0.0, self._rig.camera.range]))
        distance, face = self._faces.query(percept.registration.placement.inverse().apply(ahead))
        grey = square_image(frame.image, 32).mean(axis=2)[in_cone(self._model.square(32))] / 255
        quality = np.quantile(grey, 0.1) - np.mean(grey > 0.9) - distance / self._rig.camera.range
        self._offer(REGION_FRAME.format(REGIONS[self._stomach.face_regions[face]]), quality, frame, None)

    def _offer(self, name: str, quality: float, frame: CameraFrame, ringed: tuple[int, int] | None) -> None:
        if name not in self._best or quality > self._best[name][0]:
            self._best[name] = quality, frame, ringed
