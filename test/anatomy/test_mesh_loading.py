import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from capsule_nav.anatomy import mesh_files, mesh_text
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.loading import load_stomach
from capsule_nav.errors import InputError

FORMATS = {
    "binary.stl": {"file_type": "stl"},
    "text.stl": {"file_type": "stl_ascii"},
    "mesh.obj": {"file_type": "obj"},
    "binary.ply": {"file_type": "ply"},
    "text.ply": {"file_type": "ply", "encoding": "ascii"},
}


@pytest.fixture(scope="module")
def original(rig):
    return generate_stomach(2, rig)


@pytest.fixture
def load(tmp_path, rig, capfd):
    """Saves bytes, or a mesh in metres as millimetres, and loads the file."""

    def save_and_load(content, name="binary.stl", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else exported(content, name))
        return load_stomach(tmp_path / name, rig, **options)

    yield save_and_load
    assert capfd.readouterr() == ("", "")


def mesh(vertices, faces):
    return trimesh.Trimesh(vertices, faces, process=False)


def exported(surface, name, scale=1000):
    content = mesh(surface.vertices * scale, surface.faces).export(**FORMATS[name])
    return content.encode() if isinstance(content, str) else content


def assert_same(loaded, original, within=2e-6):
    assert loaded.stomach.mesh.is_volume and loaded.stomach.mesh.body_count == 1
    assert KDTree(loaded.stomach.vertices).query(original.vertices)[0].max() < within
    assert loaded.stomach.volume == pytest.approx(original.volume, rel=10 * within)


def opened(stomach, radius=0.012):
    ends = np.linalg.norm(stomach.mesh.triangles_center[:, None] - [stomach.fundus, stomach.antrum], axis=2)
    return mesh(stomach.vertices, stomach.faces[ends.min(axis=1) > radius])


def thickened(stomach, wall):
    """The wall with a second one, 3 mm further out, joined to it at any openings."""
    count = len(wall.vertices)
    rim = wall.edges[trimesh.grouping.group_rows(wall.edges_sorted, require_count=1)].reshape(-1, 2)
    a, b = rim.T
    joints = [np.column_stack([a, b, b + count]), np.column_stack([a, b + count, a + count])]
    vertices = np.vstack([wall.vertices, wall.vertices + 0.003 * stomach.mesh.vertex_normals])
    return mesh(vertices, np.vstack([wall.faces[:, ::-1], wall.faces + count, *joints]))


@pytest.mark.parametrize("name", FORMATS)
def test_a_clean_mesh_keeps_its_surface(load, original, name):
    loaded = load(original, name)
    assert_same(loaded, original)
    assert f"Read a mesh in mm: {original.volume * 1e6:.0f} mL" in loaded.summary


@pytest.mark.parametrize("name", ["text.stl", "mesh.obj", "text.ply"])
def test_text_saved_on_windows(load, original, name):
    content = b"\xef\xbb\xbf" + exported(original, name).replace(b"\n", b"\r\n")
    assert_same(load(content, f"estómago 1 {name.upper()}"), original)


def test_an_obj_with_materials_and_texture_coordinates(load, original):
    lines = ["# Müller", "mtllib missing.mtl", *(f"v {x} {y} {z}" for x, y, z in original.vertices), "vt 0 0"]
    for index, part in enumerate(np.array_split(original.faces + 1, 3)):
        lines += [f"g part{index}", f"usemtl colour{index}", *(f"f {a}/1 {b}/1 {c}/1" for a, b, c in part)]
    assert_same(load("\n".join(lines).encode("latin-1"), "a.obj"), original)


@pytest.mark.parametrize("lay_flat", [True, False])
def test_ras_and_lps_give_the_same_stomach_and_no_header_text(load, original, lay_flat):
    for space, signs in ((b"LPS", [1, 1, 1]), (b"RAS", [-1, -1, 1])):
        body = exported(mesh(original.vertices * signs, original.faces), "binary.stl")[80:]
        loaded = load((b"solid Jane Doe. SPACE=" + space).ljust(80) + body, lay_flat=lay_flat)
        assert_same(loaded, original)
        assert "Doe" not in f"{loaded.summary} {loaded.stomach.mesh.metadata}"


@pytest.mark.parametrize(("units", "scale"), [("m", 1), ("cm", 100), ("in", 1 / 0.0254)])
def test_units_follow_from_size(load, original, units, scale):
    loaded = load(exported(original, "binary.stl", scale))
    assert_same(loaded, original)
    assert f"in {units}:" in loaded.summary


def test_doubtful_units_are_asked_for(load, original):
    small = exported(original, "binary.stl", 55)
    with pytest.raises(InputError, match="in cm and in in; give --units"):
        load(small)
    assert load(small, units="in").stomach.volume == pytest.approx(original.volume * (55 * 0.0254) ** 3)
    with pytest.raises(InputError, match="no usual unit"):
        load(exported(original, "binary.stl", 1e6))
    with pytest.raises(InputError, match="check --units"):
        load(original, units="m")


def test_a_mesh_is_scaled_only_when_asked(load, original):
    assert load(original, volume=1.2e-3).stomach.volume == pytest.approx(1.2e-3)
    assert_same(load(original, volume=0), original)


def test_faults_that_leave_the_surface_as_it_is(load, original):
    faces = original.faces[:, ::-1].copy()
    faces[::3] = faces[::3, ::-1]
    fin = [[*faces[7, :2], len(original.vertices)]]
    faulty = mesh(np.vstack([original.vertices, [0, 0, 1]]), np.vstack([faces, faces[:50], [[5, 5, 9]], fin]))
    loaded = load(faulty + trimesh.creation.icosphere(2, 0.02))
    assert_same(loaded, original)
    assert "stray pieces dropped" in loaded.summary


def test_cardia_and_pylorus_are_closed(load, original):
    loaded = load(opened(original))
    assert_same(loaded, original, within=0.008)
    assert loaded.stomach.volume == pytest.approx(original.volume, rel=0.005)
    assert "2 openings closed" in loaded.summary


def test_a_double_wall_gives_its_inner_side(load, original):
    assert_same(load(thickened(original, original.mesh)), original)


@pytest.mark.parametrize("fault", ["open shell", "loose triangles", "overlapping faces"])
def test_the_wall_is_rebuilt_where_it_cannot_be_mended(load, original, fault):
    corners = original.mesh.triangles.reshape(-1, 3)
    jitter = np.random.default_rng(0).normal(0, 2e-5, corners.shape)
    pairs = np.hstack([original.mesh.face_adjacency_unshared, original.mesh.face_adjacency_edges])[::500]
    faulty = {
        "open shell": thickened(original, opened(original)),
        "loose triangles": mesh(corners + jitter, np.arange(len(corners)).reshape(-1, 3)),
        "overlapping faces": mesh(original.vertices, np.vstack([original.faces, pairs[:, :3], pairs[:, [0, 1, 3]]])),
    }[fault]
    loaded = load(faulty)
    assert "rebuilt" in loaded.summary and loaded.stomach.mesh.is_volume
    assert loaded.stomach.volume == pytest.approx(original.volume, rel=0.04)
    assert np.allclose(loaded.stomach.mesh.extents, original.mesh.extents, atol=0.006)


def test_fine_and_coarse_meshes_come_to_a_workable_size(load, original):
    fine = load(original.mesh.subdivide(), "binary.ply").stomach
    assert len(fine.faces) <= 25_000 and fine.mesh.is_volume
    assert fine.volume == pytest.approx(original.volume, rel=0.01)
    box = load(trimesh.creation.box([0.2, 0.1, 0.05])).stomach
    assert len(box.faces) >= 6000 and box.volume == pytest.approx(1e-3)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("share", [0.0001, 0.2, 0.7, 0.98])
def test_a_truncated_file_is_refused(load, original, name, share):
    content = exported(original, name)
    with pytest.raises(InputError, match=r"^[^\n]*: [^\n]*truncated[^\n]*$"):
        load(content[: int(share * len(content))], name)


def test_other_refusals_name_their_cause(load, original, rig, tmp_path):
    spoilt = original.vertices.copy()
    spoilt[11, 1] = np.nan
    half = original.faces[original.mesh.triangles_center[:, 2] < 0.04]
    for content, name, options, cause in [
        (b"", "a.stl", {}, "empty"),
        (b"text", "a.txt", {}, "not a mesh"),
        (b"v 0 0 0\nv 1 0 0\n", "a.obj", {}, "no triangles"),
        (mesh(spoilt, original.faces), "text.ply", {}, "non-finite"),
        (mesh(original.vertices * [1, 1, 0], original.faces), "binary.stl", {}, "flat"),
        (mesh(original.vertices, half), "binary.stl", {}, "cut off|missing"),
        (original.mesh + mesh(original.vertices + 0.3, original.faces), "binary.stl", {}, "2 separate bodies"),
        (trimesh.creation.box([0.25, 0.15, 0.02]), "binary.stl", {}, "no room"),
        (original, "binary.stl", {"label": "1"}, "--label is for label maps"),
        (original, "binary.stl", {"units": "yards"}, "--units must be"),
        (original, "binary.stl", {"volume": float("nan")}, "--volume"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(content, name, **options)
    with pytest.raises(InputError, match="No such file"):
        load_stomach(tmp_path / "absent.stl", rig)
    with (tmp_path / "huge.ply").open("wb") as file:
        file.truncate(mesh_files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1500 MB"):
        load_stomach(tmp_path / "huge.ply", rig)


def test_patients_meshes_keep_their_surface_and_depth(shared, rig, tmp_path):
    for path in sorted(shared.glob("stomachs/*.stl"))[::5]:
        source = trimesh.load_mesh(path).apply_scale(0.001)
        load_stomach(path, rig).stomach.mesh.export(tmp_path / "placed.stl")
        placed = trimesh.load_mesh(tmp_path / "placed.stl")
        assert placed.is_volume and len(placed.faces) == len(source.faces)
        assert (placed.area, placed.extents[2]) == pytest.approx((source.area, source.extents[2]), rel=1e-4)


BOX_CORNERS = [f"{x} {y} {z}" for x in (0, 200) for y in (0, 100) for z in (0, "5e1")]
BOX_SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7), (1, 7, 3)]


@pytest.mark.parametrize("block", [7, 1000])
def test_polygons_and_extras_in_text_wherever_a_block_ends(tmp_path, monkeypatch, block):
    monkeypatch.setattr(mesh_text, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(mesh_text, "BLOCK_LINES", block // 2)
    obj = [f" v\t{corner} 0.5 0.5 0.5 # grey" for corner in BOX_CORNERS]
    obj += ["f " + " \\\n".join(f"{index - 8}//1" for index in side) for side in BOX_SIDES] + ["v 1 1 1", ""]
    ply = ["ply", "format ascii 1.0", "element vertex 8", *(f"property double {name}" for name in "wxyz")]
    ply += ["element face 7", "property list uchar float texcoord", "property list uchar int vertex_index"]
    ply += ["property uchar red", "end_header", *(f"9 {corner}" for corner in BOX_CORNERS), ""]
    ply += [f"2 0.5 0.5 {len(side)} {' '.join(map(str, side))} 255" for side in BOX_SIDES]
    stl = exported(trimesh.creation.box([0.2, 0.1, 0.05]), "text.stl").decode().replace("solid", "solid vertex 1")
    for name, text in (("a.obj", "\n".join(obj)), ("a.ply", "\n".join(ply)), ("a.stl", stl.upper())):
        (tmp_path / name).write_text(text)
        box = trimesh.Trimesh(*mesh_files.read_mesh(tmp_path / name))
        assert box.is_volume and box.volume == pytest.approx(1e6), name


@pytest.mark.parametrize("name", FORMATS)
def test_too_many_triangles_are_refused(load, monkeypatch, name):
    monkeypatch.setattr(mesh_files, "MAX_TRIANGLES", 11)
    with pytest.raises(InputError, match="limit of 11 triangles"):
        load(trimesh.creation.box([0.2, 0.1, 0.05]), name)


def test_a_point_of_the_file_can_be_found_on_the_bench(load, original):
    loaded = load(original, "binary.ply", volume=1.2e-3)
    assert KDTree(loaded.stomach.vertices).query(loaded.from_file.apply(original.vertices * 1000))[0].max() < 1e-5
