import pytest

from capsule_nav.errors import InputError
from capsule_nav.settings.rig import load_rig

CLEAN = "# Bänk\nloop:\n  latency: 0.045\nmedium: air\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.045", "45e-3").encode(),
    ],
)
def test_a_file_as_people_save_it_changes_only_what_it_names(rig, tmp_path, content):
    path = tmp_path / "mön rig.yaml"
    path.write_bytes(content)
    assert load_rig(path) == rig.changed({"loop": {"latency": 0.045}, "medium": "air"}) != rig


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("loop: {latancy: 0.03}", "unknown setting 'latancy'; did you mean 'latency'"),
        ("loop: {latency: 30}", "loop.latency: .* less than or equal to 0.1, not 30"),
        ("loop: {latency: .nan}", "loop.latency"),
        ("loop: {latency: no}", "must be a number"),
        ("loop:\n  latency: 0,03", "loop.latency: .*number"),
        ("medium: oil", "'water' or 'air'"),
        ("loop: {rate: 50}\nloop: {latency: 0.02}", "'loop' appears twice"),
        ("capsule: {mass: 0.002}", "must sink"),
        ("disturbances: {dead_sensors: [25]}", "sensors 0 to 24"),
        ("format_version: 2", "format_version"),
        ("loop: [", "not valid YAML"),
        ("", "name: value"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(tmp_path, text, cause):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(InputError, match=cause) as refusal:
        load_rig(tmp_path / "rig.yaml")
    assert "\n" not in str(refusal.value)


def test_named_files_are_relative_to_the_rig_file(tmp_path):
    (tmp_path / "rig.yaml").write_text("array: {calibration: bench.yaml}\nloop: {critics: adp.yaml}")
    rig = load_rig(tmp_path / "rig.yaml")
    assert (rig.array.calibration, rig.loop.critics) == (tmp_path / "bench.yaml", tmp_path / "adp.yaml")
