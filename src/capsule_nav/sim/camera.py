"""The twin's camera: colour and metric depth from the same rays."""

import math

import numpy as np
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from scipy.spatial import KDTree

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.optics import LensPose, camera_model, in_cone, pixel_rays
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.appearance import draw_appearance
from capsule_nav.sim.mucosa import NORMAL, SIDE, albedos, noise_table, wall_chart
from capsule_nav.sim.shading import develop, shade
from capsule_nav.sim.wall_marks import draw_marks
from capsule_nav.vectors import Array, as_vec

_MAX_GAIN = 60.0
_METERED_PIXELS = 1000
_GRAIN_SHIFTS = 2**17
_DEBRIS = np.array([0.02, 0.09, 0.14])  # the radiance of what covers the lens


class SimulatedCamera:
    """`rng` draws the look of the stomach and the sensor's noise. The wall is drawn at rest."""

    def __init__(self, rig: Rig, stomach: Stomach, rng: np.random.Generator) -> None:
        self.model = camera_model(rig)
        self._rig, self._stomach = rig, stomach
        self._chart, self._faces = wall_chart(stomach), stomach.faces.astype(np.uint32)
        self._scene = EmbreeScene(robust=True)
        TriangleMesh(self._scene, stomach.vertices.astype(np.float32), stomach.faces.astype(np.int32))
        self._pixels = np.flatnonzero(in_cone(self.model))
        self._rays = pixel_rays(self.model).reshape(-1, 3)[self._pixels].astype(np.float32)
        self._origins = np.empty_like(self._rays)
        self._grain = rng.standard_normal(self._rays.size + _GRAIN_SHIFTS, np.float32)
        self.restyle(rng)

    def restyle(self, rng: np.random.Generator) -> None:
        """Draws another look for the same stomach."""
        self._rng = rng
        self.appearance = draw_appearance(rng, in_water=self._rig.medium == "water")
        self.marks = draw_marks(self._stomach, self._chart[:, NORMAL:SIDE], self._rig.disturbances, rng)
        self._curve = np.rint(255 * np.linspace(0, 1, 2048) ** (2 / self.appearance.sensor.gamma)).astype(np.uint8)
        self.reset_exposure()

    def reset_exposure(self) -> None:
        """The next frame is exposed as if the camera had long looked that way."""
        self._gain, self._exposed_at = 1.0, -math.inf

    def render(self, lens: LensPose, time: float) -> tuple[Array, Array]:
        """The BGR image, and the wall's depth along the optical axis in metres. Both are 0 outside the cone."""
        radiance, depths = self._trace(lens)
        if any(start <= time < start + duration for start, duration in self._rig.disturbances.occlusions):
            radiance = np.outer(np.exp(0.3 * self._rays[:, 0] - 0.3 * self._rays[:, 1] ** 2), _DEBRIS).astype(
                np.float32
            )
        self._expose(radiance, time)
        shape = self.model.height, self.model.width
        image, depth = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.float32)
        grain, noise = self._grain[self._rng.integers(_GRAIN_SHIFTS) :], self.appearance.sensor.noise
        develop(radiance, self._gain, noise, grain, self._curve, self._pixels, image.reshape(-1, 3))
        depth.ravel()[self._pixels] = depths
        return image, depth

    def albedo_at(self, points: Array) -> Array:
        """Linear BGR from 0 to 1, at (n, 3) points of the wall."""
        points, mesh = np.ascontiguousarray(points, np.float64), self._stomach.mesh
        faces = KDTree(mesh.triangles_center).query(points)[1]
        weights = np.nan_to_num(trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)).clip(-1, 2)
        look = self.appearance.tissue, self.marks, noise_table(), self._chart
        return albedos(*look, self._faces[faces], weights, points).clip(0, 1)

    def _trace(self, lens: LensPose) -> tuple[Array, Array]:
        rays = self._rays @ lens.rotation.T.astype(np.float32)
        self._origins.T[:] = lens.position[:, None]
        found = self._scene.run(self._origins, rays, output=1)
        hits = found["primID"], found["u"], found["v"], found["tfar"], found["Ng"]
        centres, half = lens.to_optical(self.marks.centres), self.model.field_of_view / 2
        beyond_cone = np.hypot(centres[:, 0], centres[:, 1]) * math.cos(half) - centres[:, 2] * math.sin(half)
        marks = self.marks.chosen(beyond_cone < self.marks.reach)
        eye = as_vec(lens.position), as_vec(lens.rotation[:, 0]), as_vec(lens.rotation[:, 1]), self.model.focal
        tissue, light, _ = self.appearance
        return shade(tissue, light, marks, noise_table(), self._chart, self._faces, eye, rays, hits)

    def _expose(self, radiance: Array, time: float) -> None:
        sensor = self.appearance.sensor
        # Metering the root keeps a patch of near wall from blacking out the rest.
        level = float(np.sqrt(radiance[:: len(radiance) // _METERED_PIXELS].clip(0)).mean()) ** 2
        wanted = sensor.target / max(level, sensor.target / _MAX_GAIN)
        lag = math.exp(-abs(time - self._exposed_at) / sensor.settling)
        self._gain, self._exposed_at = wanted ** (1 - lag) * self._gain**lag, time
