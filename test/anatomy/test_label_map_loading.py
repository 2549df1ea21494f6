import gzip

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy import label_files
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.loading import load_stomach
from capsule_nav.errors import InputError

SPACING = (2.0, 2.0, 2.0)


@pytest.fixture(scope="module")
def original(rig):
    return generate_stomach(2, rig)


@pytest.fixture(scope="module")
def drawn(original):
    return voxels_of(original, np.eye(3), SPACING)


@pytest.fixture
def load(tmp_path, rig, capfd):
    def save_and_load(voxels, name="a.nii.gz", spacing=SPACING, direction=None, header=(), edit=bytes, **options):
        image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
        image.SetSpacing(spacing)
        if direction is not None:
            image.SetDirection(direction.ravel())
        for key, value in dict(header).items():
            image.SetMetaData(key, value)
        written = tmp_path / f"written.{name.lower().partition('.')[2]}"
        sitk.WriteImage(image, written)
        (tmp_path / name).write_bytes(edit(written.read_bytes()))
        return load_stomach(tmp_path / name, rig, **options)

    yield save_and_load
    assert capfd.readouterr() == ("", "")


def voxels_of(stomach, direction, spacing):
    """The stomach as label 1, indexed by z, y and x along the given voxel axes."""
    wall = stomach.mesh.copy()
    wall.vertices = wall.vertices @ direction * 1000 / spacing
    wall.vertices -= wall.bounds[0] - 6
    shape = np.ceil(wall.bounds[1] + 6).astype(int)
    starts = np.pad(np.argwhere(np.ones(shape[:2])), ((0, 0), (0, 1))).astype(float)
    hits, rays, _ = wall.ray.intersects_location(starts, np.tile([0.0, 0, 1], (len(starts), 1)))
    crossings = np.zeros((len(starts), shape[2]), int)
    np.add.at(crossings, (rays, np.ceil(hits[:, 2]).astype(int)), 1)
    inside = crossings.cumsum(axis=1) % 2 * (crossings.sum(axis=1, keepdims=True) % 2 == 0)
    return inside.reshape(shape).T.astype(np.uint8)


def distance(stomach, original):
    return KDTree(original.vertices).query(stomach.vertices)[0].max()


def slicer_header(*segments):
    keys = ("Name", "Layer", "LabelValue")
    return {f"Segment{n}_{k}": str(v) for n, row in enumerate(segments) for k, v in zip(keys, row, strict=True)}


@pytest.mark.parametrize(
    ("name", "direction", "spacing"),
    [
        ("estómago 1.Nii.GZ", np.diag([1.0, -1, 1]), (1.5, 1.5, 5.0)),
        ("a.NRRD", Rotation.from_rotvec([0.5, 0.2, -0.9]).as_matrix(), (3.0, 1.5, 2.0)),
    ],
)
def test_voxel_axes_do_not_change_the_shape(load, original, name, direction, spacing):
    voxels = voxels_of(original, direction, spacing)
    stomach = load(voxels, name, spacing, direction, volume=0, lay_flat=False).stomach
    assert stomach.mesh.is_volume and distance(stomach, original) < 0.005
    assert stomach.volume == pytest.approx(original.volume, rel=0.04)


def test_a_collapsed_stomach_is_distended_and_a_full_one_is_not(load, drawn):
    collapsed = load(drawn.astype(np.float32), "a.nii", (1.6, 1.6, 0.8), header={"descrip": "Jane Doe"})
    assert collapsed.stomach.volume == pytest.approx(1e-3)
    assert "swollen by 5 mm" in collapsed.summary and "Doe" not in collapsed.summary
    assert load(drawn, spacing=(2.4, 2.4, 2.4)).stomach.volume == pytest.approx(drawn.sum() * 2.4**3 * 1e-9, rel=0.03)


def test_a_flattened_stomach_has_room_only_when_distended(load, drawn):
    assert load(drawn, spacing=(2.0, 2.0, 0.4)).stomach.volume == pytest.approx(1e-3)
    with pytest.raises(InputError, match="no room"):
        load(drawn, spacing=(2.0, 2.0, 0.4), volume=0)


def test_islands_spurs_holes_and_tunnels_go(load, drawn, original):
    voxels = drawn.copy()
    y, x = np.unravel_index(drawn.sum(axis=0).argmax(), drawn.shape[1:])
    z = int(np.flatnonzero(drawn[:, y, x]).mean())
    voxels[:, y - 2 : y + 2, x - 2 : x + 2] = 0
    voxels[z - 2 : z + 2, y + 6 : y + 10, x - 2 : x + 2] = 0
    voxels[1:z, y - 8 : y - 5, x : x + 3] = 1
    voxels[1:4, 1:4, 1:4] = 1
    loaded = load(voxels, volume=0, lay_flat=False)
    assert "islands dropped" in loaded.summary and "tunnels filled" in loaded.summary
    assert loaded.stomach.mesh.euler_number == 2 and distance(loaded.stomach, original) < 0.006


def test_the_label_is_chosen_where_it_is_evident(load, drawn):
    voxels = drawn * 7
    voxels[:5, :20, :20] = 2
    assert "label 7 (clearly the largest" in load(voxels).summary
    voxels[:5] = voxels[-5:] = 2
    with pytest.raises(InputError, match=r"choose with --label from 7 \(\d+ mL\), 2 \(\d+ mL\)"):
        load(voxels)
    with pytest.raises(InputError, match="no voxel has the label '3'"):
        load(voxels, label="3")
    assert "Read label 7 in mm" in load(voxels, label="7").summary


def test_slicer_segments_are_found_by_name_in_their_layer(load, drawn):
    layers = np.stack([np.ones_like(drawn), drawn], axis=-1)
    named = load(layers, "a.seg.nrrd", header=slicer_header(("body", 0, 1), ("Stomach of Jane Doe", 1, 1)))
    assert f"{drawn.sum() * 0.008:.0f} mL" in named.summary and "Doe" not in named.summary
    header = slicer_header(("body", 0, 1), ("Estómago", 1, 1))
    assert np.array_equal(
        load(layers, "a.seg.nrrd", header=header, label="estómago").stomach.faces, named.stomach.faces
    )
    with pytest.raises(InputError, match=r"2 segments match '1'.*'Estómago'"):
        load(layers, "a.seg.nrrd", header=header, label="1")


def test_a_cropped_map_loads_and_a_cut_off_one_does_not(load, drawn):
    filled = np.argwhere(drawn)
    cropped = drawn[tuple(map(slice, filled.min(axis=0), filled.max(axis=0) + 1))]
    assert load(cropped).stomach.mesh.is_volume
    with pytest.raises(InputError, match="cut off by the edge of the scan"):
        load(cropped[:, 20:])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd"])
@pytest.mark.parametrize("share", [0.0003, 0.6, 0.99])
def test_a_truncated_map_is_refused(load, drawn, name, share):
    with pytest.raises(InputError, match=r"^[^\n]*: [^\n]*truncated[^\n]*$"):
        load(drawn, name, edit=lambda content: content[: 1 + int(share * len(content))])


def test_other_refusals_of_maps_name_their_cause(load, drawn):
    noise = np.random.default_rng(0).integers(0, 256, drawn.shape)
    split = drawn.copy()
    split[:, drawn.shape[1] // 2] = 0
    for voxels, cause in [
        (noise.astype(np.int16) - 1000, "CT or other image"),
        (noise.astype(np.uint8), "CT or other image"),
        (drawn * 0.5, "fractional"),
        (np.where(drawn, 1, np.nan), "non-finite"),
        (drawn * 0, "every voxel is 0"),
        (drawn[20:21], "three dimensions"),
        (drawn[::4, ::4, ::4], "outside 30 to 5000 mL"),
        (split, "separate pieces"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(voxels, "a.nrrd")


def test_a_huge_map_is_refused_from_its_header(load, drawn):
    def enlarged(content):
        header = gzip.decompress(content)[:352]
        return gzip.compress(header[:42] + np.full(3, 2000, "<i2").tobytes() + header[48:])

    with pytest.raises(InputError, match="limit"):
        load(drawn, edit=enlarged)


def test_patients_label_maps(shared, rig):
    for name in ("amos_0013", "totalseg_s0327"):
        stomach = load_stomach(shared / f"labelmaps/{name}.nii.gz", rig).stomach
        assert stomach.mesh.is_volume and stomach.volume == pytest.approx(1e-3)
    with pytest.raises(InputError, match="cut off"):
        load_stomach(shared / "labelmaps/cut_off_totalseg_s0009.nii.gz", rig)


@pytest.mark.parametrize("layers", [False, True])
def test_a_map_that_is_read_in_slabs_is_the_same(tmp_path, drawn, monkeypatch, layers):
    voxels = drawn.astype(np.float64)
    voxels[-1, :2] = 300
    image = sitk.GetImageFromArray(np.stack([voxels, 2 * voxels]) if layers else voxels, isVector=False)
    image.SetOrigin([10.0, -20.0, 30.0, 0.0][: image.GetDimension()])
    sitk.WriteImage(image, tmp_path / "a.nii.gz")
    whole = label_files.read_label_map(tmp_path / "a.nii.gz", ".nii.gz")
    monkeypatch.setattr(label_files, "_SLAB_BYTES", voxels.nbytes // 3)
    sliced = label_files.read_label_map(tmp_path / "a.nii.gz", ".nii.gz")
    assert np.array_equal(sliced.layers[..., 0], voxels) and np.array_equal(sliced.layers, whole.layers)
    assert np.array_equal(sliced.origin, [10, -20, 30]) and np.array_equal(sliced.axes, whole.axes)
    assert [(each.value, each.voxels) for each in sliced.segments[:2]] == [(1, drawn.sum()), (300, 2 * drawn.shape[2])]
