"""Where the real stomach lies: the turn, shift and scale that fit the planned one to depth points and landmarks.

The planned pose stands until the evidence against it is clear, so that depth noise does not move a good plan.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.jit import kernel
from capsule_nav.optics import View, camera_model, pixel_rays
from capsule_nav.perception.shape_check import ShapeCheck
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CapsuleState, Landmark, Placement, Registration
from capsule_nav.vectors import Array, row, store

# The parameters: a rotation vector and a shift about the stomach's centre, the log of its scale, and a gain on depth.
PRIOR = np.array([0.06] * 3 + [0.008] * 3 + [0.05, 0.03])
IMPLAUSIBLE = 5.0  # times the prior
POINTS_PER_VIEW, MOST_VIEWS, FARTHEST = 48, 120, 0.075
NEW_VIEW_TRAVEL, NEW_VIEW_TURN = 0.008, 0.25
DEPTH_NOISE, WALL_NOISE = 0.04, 0.0005  # relative to the range; metres
UNSCALED = 0.1  # without parallax the network's scale is wrong in the same way for view after view
CORRELATION = 2.5  # a view's errors hang together, so its points count for less than their number
CONTACT_NOISE, RESTING_TOLERANCE, LANDMARK_NOISE = 0.0004, 0.001, 0.012
FIRST_STEPS = 8
USUAL_FIT, FEWEST_VIEWS = 0.5, 6
EVIDENCE = 100.0  # χ² of the seven parameters against the planned pose
TOLERATED, WORTH_FOLLOWING = 0.0025, 0.0012  # of the wall's movement, as a root mean square
REVISION_INTERVAL, TOP_SIGMAS, TOP_MARGIN = 0.5, 2.5, 0.001
MOST_PADDING, LEAST_ROOM = 0.014, 0.002  # with more on the top, the EPM could not lift from a deep stomach's floor
LEFT_OVER, VIEW_MARGIN = 0.1, 0.0008  # of a displacement, what the fit may leave: a share, and at most
MISFIT, RECENT_VIEWS = 2.5, 20


class _Sight(NamedTuple):
    """One view's depth points in the base frame, or those of many, stacked."""

    lens: Array
    axis: Array
    rays: Array  # (POINTS_PER_VIEW, 3), from the lens to the wall
    scale_sigma: Array | float  # of all its depths together
    roll_sigma: Array | float
    body: Array  # the centres of three balls that fill the capsule


class Registrar:
    def __init__(
        self, rig: Rig, stomach: Stomach, wall: Wall, landmarks: Mapping[str, Array], spare: float = 0.0
    ) -> None:
        """`landmarks` are the planned stomach's, by name. It does without those that are not given.

        `spare` is how much more than its keep-out the EPM stays above the stomach anyway.
        """
        self._most_padding = max(MOST_PADDING - spare, LEAST_ROOM)
        self._rig, self._grid, self._landmarks = rig, wall.distance, landmarks
        self._centre, self._outline = np.array(stomach.mesh.center_mass), stomach.vertices[::20]
        self._crest = stomach.top - self._outline[:, 2].max() + TOP_MARGIN
        self._parameters, self._covariance = np.zeros(8), np.diag(PRIOR**2)
        self._sights: list[_Sight] = []
        self._resting: Array | None = None
        self._shape = ShapeCheck()
        self._misfit, self._revised_at = 0.0, -np.inf
        self.registration = Registration(0, Placement(), stomach.top)

    def note_resting(self, capsule: CapsuleState) -> None:
        """The capsule lies on the wall, which says where the wall is far better than depth does."""
        self._resting = self._body(capsule.position, capsule.heading)
        gaps = _distances(self._grid, self._resting)[0] - self._rig.capsule.radius
        if max(abs(gaps.min()), gaps[[0, 2]].max() / 3) > RESTING_TOLERANCE + self._rig.disturbances.position_noise / 2:
            for _ in range(FIRST_STEPS):
                self._improve(None, {})
            self._revise(-np.inf, surely=True)

    def add(self, view: View, depth: Array, scale_sigma: float, landmarks: Mapping[str, Landmark]) -> None:
        """`scale_sigma` is the uncertainty that all of the view's depths share, as a share of them."""
        axis = view.lens.rotation[:, 2]
        if scale_sigma > UNSCALED:
            return
        if self._sights:
            last = self._sights[-1]
            if np.linalg.norm(view.lens.position - last.lens) < NEW_VIEW_TRAVEL and axis @ last.axis > np.cos(
                NEW_VIEW_TURN
            ):
                return
        cloud, near = pixel_rays(camera_model(self._rig).square(len(depth))) * depth[..., None], depth < FARTHEST
        points = cloud[near]
        if len(points) < POINTS_PER_VIEW:
            return
        rays = points[np.linspace(0, len(points) - 1, POINTS_PER_VIEW).astype(int)] @ view.lens.rotation.T
        body = self._body(view.lens.position - self._rig.capsule.half_length * axis, axis)
        if len(self._sights) == MOST_VIEWS:
            self._forget_one()
        self._sights.append(_Sight(view.lens.position, axis, rays, scale_sigma, view.roll_sigma, body))
        sights = _Sight(*map(np.array, zip(*self._sights, strict=True)))
        for _ in range(max(FIRST_STEPS - len(self._sights), 1)):
            self._improve(sights, landmarks)
        if len(self._sights) >= FEWEST_VIEWS:
            self._revise(view.time)
            self._check_shape(view.lens.position, cloud[::2, ::2][near[::2, ::2]] @ view.lens.rotation.T)

    def _check_shape(self, lens: Array, rays: Array) -> None:
        if self._shape.same_shape and len(rays):
            grid = self._grid.moved(self._placement())
            self._shape.add(lens, rays, lambda points: _distances(grid, points)[0])
            if not self._shape.same_shape:
                self.registration = replace(self.registration, same_shape=False)

    def _body(self, centre: Array, heading: Array) -> Array:
        return centre + np.outer([-1, 0, 1], (self._rig.capsule.half_length - self._rig.capsule.radius) * heading)

    def _forget_one(self) -> None:
        """The older view that is most like another."""
        aims = np.array([sight.lens + sight.rays.mean(0) for sight in self._sights])
        gaps = np.linalg.norm(aims[:-RECENT_VIEWS, None] - aims, axis=2)
        del self._sights[np.partition(gaps, 1, axis=1)[:, 1].argmin()]

    def _placement(self) -> Placement:
        rotation, scale = Rotation.from_rotvec(self._parameters[:3]).as_matrix(), float(np.exp(self._parameters[6]))
        return Placement(rotation, scale, self._centre + self._parameters[3:6] - scale * rotation @ self._centre)

    def _slopes(self, points: Array, directions: Array) -> Array:
        """How far each parameter moves the wall at these points along these directions."""
        arms = points - self._centre - self._parameters[3:6]
        outward = np.sum(arms * directions, axis=-1, keepdims=True)
        return np.concatenate([np.cross(arms, directions), directions, outward, np.zeros_like(outward)], axis=-1)

    def _improve(self, sights: _Sight | None, landmarks: Mapping[str, Landmark]) -> None:
        """One step of Gauss-Newton."""
        placement = self._placement()
        grid = self._grid.moved(placement)
        terms = [
            np.column_stack([np.diag(1 / PRIOR), self._parameters / PRIOR]),
            self._depth_rows(grid, sights) if sights else np.empty((0, 9)),
            self._contact_rows(grid, sights.body.reshape(-1, 3) if sights else np.empty((0, 3))),
            *(self._landmark_rows(placement, name, landmarks[name]) for name in self._landmarks if name in landmarks),
        ]
        rows = np.vstack(terms)
        self._covariance = np.linalg.inv(rows[:, :8].T @ rows[:, :8])
        self._parameters -= self._covariance @ (rows[:, :8].T @ rows[:, 8])

    def _depth_rows(self, grid: Grid, sights: _Sight) -> Array:
        """Rows of eight slopes and the residual, in standard deviations."""
        rays = sights.rays * (1 + self._parameters[7])
        points = sights.lens[:, None] + rays
        inside, inward = _distances(grid, points)
        along = np.sum(rays * inward, axis=-1)
        rolled = np.sum(np.cross(sights.axis[:, None], rays) * inward, axis=-1)
        slanted = 0.15 * np.sum(rays * rays, axis=-1)  # a ray that grazes the wall is no surer for it
        noise = np.sqrt(WALL_NOISE**2 + DEPTH_NOISE**2 * (along**2 + slanted))
        # The last two columns are errors that a view's points share: of its scale, and of its roll.
        shared = along * np.c_[sights.scale_sigma], rolled * np.c_[sights.roll_sigma]
        rows = np.dstack([-self._slopes(points, inward)[..., :7], along, inside, *shared]) / noise[..., None]
        errors = np.abs(rows[..., 8])
        if len(self._sights) >= RECENT_VIEWS:
            self._misfit = float(np.median(errors[-RECENT_VIEWS:]))
        # Depth fails by whole views, so one that fits badly counts for less.
        badness = np.maximum(np.sqrt(np.mean(errors**2, axis=1, keepdims=True)) / USUAL_FIT, 1.0)
        rows *= (np.maximum(errors / 2, 1.0) ** -0.5 / CORRELATION / np.sqrt(badness))[..., None]
        return _without_shared_error(_without_shared_error(rows)).reshape(-1, 9)

    def _contact_rows(self, grid: Grid, flown: Array) -> Array:
        """The capsule has never been beyond the wall, and at first it lay on it."""
        ends = flown if self._resting is None else np.vstack([self._resting, flown])
        inside, inward = _distances(grid, ends)
        gaps = inside - self._rig.capsule.radius
        counts = gaps < -CONTACT_NOISE
        if self._resting is not None:
            counts[[0, 2]] = True  # a stomach is hollow, so the capsule lies on both its ends
        rows = np.column_stack([-self._slopes(ends, inward), gaps])[counts] / CONTACT_NOISE
        return rows * np.maximum(np.abs(rows[:, 8:]) / 2, 1.0) ** -0.5

    def _landmark_rows(self, placement: Placement, name: str, found: Landmark) -> Array:
        expected = placement.apply(self._landmarks[name])
        whitening = np.linalg.inv(np.linalg.cholesky(found.covariance + LANDMARK_NOISE**2 * np.eye(3)))
        rows = whitening @ np.column_stack(
            [self._slopes(np.tile(expected, (3, 1)), np.eye(3)), expected - found.position]
        )
        return rows / np.sqrt(1 + rows[:, 8] @ rows[:, 8] / 4)

    def _revise(self, now: float, surely: bool = False) -> None:
        current, placement, pose = self.registration, self._placement(), self._parameters[:7]
        outline = placement.apply(self._outline)
        moved = float(np.sqrt(np.square(outline - current.placement.apply(self._outline)).sum(1).mean()))
        rising = self._slopes(outline, np.broadcast_to([0.0, 0.0, 1.0], outline.shape))
        doubt = np.sqrt(np.sum(rising @ self._covariance * rising, axis=1))
        top = float(min(np.max(outline[:, 2] + TOP_SIGMAS * doubt), outline[:, 2].max() + self._most_padding))
        top += self._crest
        matches = current.matches and self._misfit < MISFIT and bool((np.abs(pose) < IMPLAUSIBLE * PRIOR[:7]).all())
        if current.revision == 0:
            due = moved > TOLERATED and float(pose @ np.linalg.solve(self._covariance[:7, :7], pose)) > EVIDENCE
        else:
            due = (
                max(moved, abs(top - current.top) / 2) > WORTH_FOLLOWING and now >= self._revised_at + REVISION_INTERVAL
            )
        if not matches:
            self.registration = replace(current, matches=False)
        elif due or surely:
            self.registration = replace(current, revision=current.revision + 1, placement=placement, top=top)
            self._revised_at = now


def doubting_the_camera(rig: Rig, planned: Stomach, placement: Placement) -> Rig:
    """With the edge of the view drawn in by what a registration may be wrong, so that seen wall is surely seen."""
    outline, camera = planned.vertices[::20], rig.camera
    margin = min(LEFT_OVER * np.linalg.norm(placement.apply(outline) - outline, axis=1).mean(), VIEW_MARGIN)
    view = {"range": camera.range - margin, "field_of_view": camera.field_of_view - 2 * margin / camera.range}
    return rig.model_copy(update={"camera": camera.model_copy(update=view)})


def _without_shared_error(rows: Array) -> Array:
    """Whitens each view's rows by (1 + e eᵀ)^(-1/2), where e is their last column, and drops that."""
    rows, error = rows[..., :-1], rows[..., -1]
    size = np.sum(error**2, axis=1, keepdims=True) + 1e-12
    return rows - (error * (1 - (1 + size) ** -0.5) / size)[..., None] * np.einsum("vp,vpk->vk", error, rows)[:, None]


def _distances(grid: Grid, points: Array) -> tuple[Array, Array]:
    """How far inside the wall each point is, and the direction inwards."""
    found = _sampled(grid, points.reshape(-1, 3)).reshape(*points.shape[:-1], 4)
    return found[..., 0], found[..., 1:]


@kernel
def _sampled(grid: Grid, points: Array) -> Array:
    found = np.empty((len(points), 4))
    for index in range(len(points)):
        found[index, 0], inward = sample(grid, row(points, index))
        store(found[index], 1, inward)
    return found
