import io

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from capsule_nav.anatomy.abnormalities import abnormal_stomach, severity, with_abnormality
from capsule_nav.anatomy.loading import LoadedStomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.benchmark.runs import Outcome, Run
from capsule_nav.benchmark.stomachs import Generated
from capsule_nav.benchmark.variants import load_cases
from capsule_nav.perception.shape_check import ShapeCheck
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.abnormality import Abnormality
from capsule_nav.settings.scan import ScanOptions

MILD, SEVERE = 1, 4  # seeds


def test_any_five_seeds_in_a_row_span_mild_to_severe():
    for first in (0, 17, 2**32 - 5):
        grades = [severity(seed) for seed in range(first, first + 5)]
        assert 0 <= min(grades) < 0.25 and 0.75 < max(grades) <= 1


@pytest.mark.parametrize("kind", Abnormality)
def test_an_abnormality_is_closed_local_and_grows_with_its_severity(stomach, kind):
    changes = []
    for seed in (MILD, SEVERE):
        changed = abnormal_stomach(stomach, kind, seed)[0]
        saved = trimesh.load_mesh(io.BytesIO(changed.mesh.export(file_type="stl")), file_type="stl")
        assert saved.is_volume and saved.euler_number == 2
        moved = KDTree(stomach.vertices).query(changed.vertices)[0]
        assert moved.max() > 0.008 and np.mean(moved < 0.003) > 0.75
        assert np.linalg.norm(changed.antrum - stomach.antrum) < 0.01
        changes.append((changed.volume / stomach.volume - 1) * (1 if kind == Abnormality.HIATAL_HERNIA else -1))
    assert 0 < changes[0] < changes[1] < 0.3


def test_an_unforeseen_abnormality_is_the_foreseen_one_and_the_plan_does_without_it(stomach, rig):
    known, unknown = (
        with_abnormality(LoadedStomach(stomach, ""), Abnormality.COMPRESSION, 0, rig, foreseen)
        for foreseen in (True, False)
    )
    assert known.actual is None and unknown.stomach is stomach
    assert np.array_equal(known.stomach.faces, unknown.actual.faces)


def test_a_dent_or_an_obstacle_is_noticed_and_views_of_the_wrong_scale_are_not():
    """The wall is the plane x = 0.025, seen from beside the origin."""
    y, z = np.mgrid[-0.03:0.03:24j, -0.03:0.03:24j].reshape(2, -1)
    wall = np.column_stack([np.full_like(y, 0.025), y, z])
    dented = wall - np.outer(np.hypot(y, z) < 0.015, [0.012, 0, 0])

    def same_shape(points, scale=1.0, views=8):
        check = ShapeCheck()
        for lens in np.random.default_rng(0).normal(0, 0.002, (views, 3)):
            check.add(lens, scale * (points - lens), lambda places: 0.025 - places[..., 0])
        return check.same_shape

    assert same_shape(wall) and same_shape(wall, scale=0.6) and same_shape(dented, views=2)
    assert not same_shape(dented)
    assert not same_shape(wall, scale=0.2)  # nothing but an obstacle, just before the lens


def test_a_hernia_that_the_plan_does_not_know_raises_the_alert_and_the_rest_is_scanned(rig, tmp_path):
    (case,) = load_cases(rig, ["hiatal-hernia-unforeseen"])
    run = Run(case, Generated(2), 0, tmp_path)
    run.work(lambda path: path)
    summary = Outcome.read(run).summary
    assert summary["status"] == "finished" and "anatomy-mismatch" in summary["alerts"]
    assert 0.8 < summary["coverage"] < 0.95


def test_a_capsule_stuck_on_a_wall_that_the_plan_lacks_raises_the_alert_without_the_camera(rig, ball):
    planned = ball(0.045)
    flattened = planned.vertices.copy()
    flattened[:, 2] = np.minimum(flattened[:, 2], 0.04)
    actual = Stomach.from_mesh(flattened, planned.faces)
    job = ScanJob(rig, planned, ScanOptions(planner="optimizer", perception=False), "", actual)
    *_, last = fly(job)
    assert (last.status.fault, last.status.alerts) == ("capsule-stuck", ("anatomy-mismatch",))
