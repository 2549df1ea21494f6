import csv
import io

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.placement import place_on_bench
from capsule_nav.anatomy.stomach import REGIONS, Stomach


@pytest.fixture(scope="module")
def stomachs(rig):
    return [generate_stomach(seed, rig) for seed in range(12)]


def through_stl(stomach):
    return trimesh.load_mesh(io.BytesIO(stomach.mesh.export(file_type="stl")), file_type="stl")


def test_a_seed_gives_one_stomach(rig, stomachs):
    assert np.array_equal(generate_stomach(3, rig).vertices, stomachs[3].vertices)


def test_generated_stomachs_are_closed_and_varied(stomachs):
    for stomach in stomachs:
        saved = through_stl(stomach)
        assert saved.is_volume and saved.euler_number == 2
        assert 400e-6 <= stomach.volume <= 1500e-6
        assert 10_000 <= len(stomach.faces) <= 27_000
    assert np.ptp([stomach.volume for stomach in stomachs]) > 400e-6
    assert {np.sign(s.antrum[0] + s.fundus[0] - 2 * s.mesh.centroid[0]) for s in stomachs} == {-1, 1}


def test_generated_stomachs_lie_flat_on_the_bench(rig, stomachs):
    for stomach in stomachs:
        assert np.allclose([*stomach.mesh.bounds.mean(axis=0)[:2], stomach.bottom], rig.bench.stomach_position)
        assert stomach.top - stomach.bottom <= 0.115
        spread = np.cov(stomach.mesh.triangles_center.T, aweights=stomach.mesh.area_faces)
        assert spread[1, 1] > spread[0, 0] and abs(spread[0, 1]) < 1e-7


def test_the_fundus_is_the_fat_end_of_a_pear():
    ball = trimesh.creation.icosphere(4)
    taper = 0.03 + 0.012 * ball.vertices[:, :1]
    pear = Stomach.from_mesh(np.hstack([0.1 * ball.vertices[:, :1], taper * ball.vertices[:, 1:]]), ball.faces)
    assert np.allclose([pear.fundus, pear.antrum], [[0.1, 0, 0], [-0.1, 0, 0]], atol=0.01)
    middles = [pear.mesh.triangles_center[pear.face_regions == index, 0].mean() for index in range(len(REGIONS))]
    assert middles[0] > 0.05 > middles[1] > -0.05 > middles[2]


def test_placing_finds_the_least_depth_without_mirroring(rig):
    ball = trimesh.creation.icosphere(4)
    tilted = Rotation.from_rotvec([0.9, -0.4, 2.0]).apply(ball.vertices * [0.1, 0.06, 0.03])
    stomach = Stomach.from_mesh(tilted, ball.faces)
    placed = place_on_bench(stomach, rig)
    assert np.allclose(placed.mesh.extents, [0.12, 0.2, 0.06], atol=0.001)
    assert placed.volume == pytest.approx(stomach.volume)
    assert place_on_bench(stomach, rig, lay_flat=False).mesh.extents[2] == pytest.approx(stomach.mesh.extents[2])


def test_vertices_nanometres_apart_survive_an_stl_file(rig, stomachs):
    vertices, faces = stomachs[0].vertices.copy(), stomachs[0].faces
    for one, other, _ in faces[::40]:
        vertices[one] = vertices[other] + 1e-6 * (vertices[one] - vertices[other])
    pinched = Stomach.from_mesh(vertices, faces)
    assert not through_stl(pinched).is_watertight
    assert through_stl(place_on_bench(pinched, rig)).is_watertight


def test_the_ends_of_patients_stomachs_are_found(shared):
    with (shared / "stomachs/manifest.csv").open() as file:
        for row in csv.DictReader(file):
            mesh = trimesh.load_mesh(shared / f"stomachs/{row['name']}.stl")
            stomach = Stomach.from_mesh(mesh.vertices / 1000, mesh.faces)
            listed = np.array([[float(row[f"{end}_{axis}"]) for axis in "xyz"] for end in ("fundus", "antrum")]) / 1000
            # Which end is which is a close call in a stomach of even girth, so either order passes.
            apart = np.linalg.norm(listed[:, None] - [stomach.fundus, stomach.antrum], axis=2)
            assert apart.min(axis=1).max() < 0.04
