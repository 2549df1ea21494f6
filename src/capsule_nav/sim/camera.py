"""The twin's camera: colour and metric depth from the same rays."""

import math

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.optics import LensPose, camera_model
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.appearance import draw_appearance
from capsule_nav.sim.imager import Imager
from capsule_nav.sim.mucosa import NORMAL, SIDE, noise_table, wall_chart
from capsule_nav.sim.shading import shade
from capsule_nav.sim.tissue_markers import marker_faces
from capsule_nav.sim.wall_marks import draw_marks
from capsule_nav.vectors import Array, as_vec


class SimulatedCamera:
    """`rng` draws the look of the stomach and the sensor's noise. The wall is drawn at rest."""

    def __init__(self, rig: Rig, stomach: Stomach, rng: np.random.Generator) -> None:
        self.model = camera_model(rig)
        self._rig, self._stomach = rig, stomach
        self._chart, self._faces = wall_chart(stomach), stomach.faces.astype(np.uint32)
        self._scene = EmbreeScene(robust=True)
        TriangleMesh(self._scene, stomach.vertices.astype(np.float32), stomach.faces.astype(np.int32))
        self._imager = Imager(rig, rng)
        self._origins = np.empty_like(self._imager.rays)
        self.restyle(rng)

    def restyle(self, rng: np.random.Generator) -> None:
        """Draws another look for the same stomach."""
        self._rng = rng
        self.appearance = draw_appearance(rng, in_water=self._rig.medium == "water")
        self.lumps = marker_faces(self._stomach, self._rig.disturbances.tissue_markers, rng)
        self.marks = draw_marks(self._stomach, self._chart[:, NORMAL:SIDE], self._rig.disturbances, self.lumps, rng)
        self.reset_exposure()

    def reset_exposure(self) -> None:
        """The next frame is exposed as if the camera had long looked that way."""
        self._imager.reset_exposure()

    def render(self, lens: LensPose, time: float) -> tuple[Array, Array]:
        """The BGR image, and the wall's depth along the optical axis in metres. Both are 0 outside the cone."""
        radiance, depths = self._trace(lens)
        depth = np.zeros((self.model.height, self.model.width), np.float32)
        depth.ravel()[self._imager.pixels] = depths
        return self.picture(radiance, time), depth

    def picture(self, radiance: Array, time: float) -> Array:
        """What the sensor makes of linear BGR radiance at the pixels within the cone, row by row."""
        return self._imager.picture(np.ascontiguousarray(radiance, np.float32), time, self.appearance.sensor, self._rng)

    def _trace(self, lens: LensPose) -> tuple[Array, Array]:
        rays = self._imager.rays @ lens.rotation.T.astype(np.float32)
        self._origins.T[:] = lens.position[:, None]
        found = self._scene.run(self._origins, rays, output=1)
        hits = found["primID"], found["u"], found["v"], found["tfar"], found["Ng"]
        centres, half = lens.to_optical(self.marks.centres), self.model.field_of_view / 2
        beyond_cone = np.hypot(centres[:, 0], centres[:, 1]) * math.cos(half) - centres[:, 2] * math.sin(half)
        marks = self.marks.chosen(beyond_cone < self.marks.reach)
        eye = as_vec(lens.position), as_vec(lens.rotation[:, 0]), as_vec(lens.rotation[:, 1]), self.model.focal
        tissue, light, _ = self.appearance
        return shade(tissue, light, marks, noise_table(), self._chart, self._faces, eye, rays, hits)
