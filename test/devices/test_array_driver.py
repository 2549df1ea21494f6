"""The real pyserial on a pseudo-terminal."""

import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import serial

from capsule_nav.devices.array_driver import ArrayDriver
from capsule_nav.devices.array_frame import TIME_WRAP, WireFrame, encode
from capsule_nav.devices.emulation.array_port import ArrayPort
from capsule_nav.devices.faults import DeviceFault

pytestmark = pytest.mark.real_time
COUNTS = np.tile([2281, -4562, 0], (25, 1))


@pytest.fixture
def array(patient_rig, tmp_path, repeating):
    """Firmware whose `spoil` may alter a frame's bytes, and whose timer reads zero at `booted`."""
    port = ArrayPort(patient_rig, tmp_path / "array é", np.random.default_rng(0))
    rig = patient_rig.changed({"devices": {"serial_port": str(port.path)}})
    array = SimpleNamespace(rig=rig, port=port, booted=time.monotonic() - 100, spoil=lambda data, number: data)

    def send(number):
        microseconds = round((time.monotonic() - array.booted) * 1e6)
        frame = WireFrame(65500 + number, microseconds, 2281, COUNTS, np.full(25, number))
        port.write(array.spoil(encode(frame), number))

    with closing(port), repeating(send, 1 / 150):
        yield array


def collect(driver, count):
    frames = []
    while len(frames) < count:
        frames += driver.read(1.0)
    return frames


def numbers(frames):
    return np.array([round(frame.age[0] * 1e6) for frame in frames])


def test_frames_come_in_tesla_on_the_hosts_clock_across_the_wrap_around(array):
    array.booted = time.monotonic() + 0.5 - TIME_WRAP * 1e-6
    with ArrayDriver(array.rig) as driver:
        frames = collect(driver, 60)
        assert 0 <= driver.received_at - frames[-1].time < 1
    assert frames[0].field == pytest.approx(np.tile([1e-4, -2e-4, 0], (25, 1)))
    assert (np.diff(numbers(frames)) == 1).all() and (np.diff([frame.time for frame in frames]) > 0).all()
    assert driver.statistics.lost_frames == driver.statistics.skipped_bytes == 0


def test_it_reads_in_bulk_and_a_slow_caller_gets_the_newest_frame(array, monkeypatch):
    sizes, read = [], serial.Serial.read
    monkeypatch.setattr(serial.Serial, "read", lambda *args: sizes.append(len(data := read(*args))) or data)
    with ArrayDriver(array.rig) as driver:
        time.sleep(0.2)
        asked = time.monotonic()
        frames = collect(driver, 20)
    assert sum(sizes) / np.count_nonzero(sizes) > 50
    assert frames[0].time < asked and (np.diff(numbers(frames)) == 1).all()


def test_stray_bytes_and_damaged_frames_are_ridden_through(array):
    array.spoil = lambda data, number: b"AT\r\xa5\x5a" + (data[:-9] if number % 4 == 0 else data)
    with ArrayDriver(array.rig) as driver:
        found = numbers(collect(driver, 30))
    assert found.tolist() == [number for number in range(found[0], found[-1] + 1) if number % 4]
    assert driver.statistics.lost_frames >= 9 and driver.statistics.skipped_bytes > 0


def test_a_second_reader_is_refused_and_unplugging_latches(array):
    with ArrayDriver(array.rig) as driver:
        with pytest.raises(DeviceFault, match=r"serial-unavailable: .* held by another program"):
            ArrayDriver(array.rig)
        array.port.close()
        for _ in range(2):
            with pytest.raises(DeviceFault, match=r"serial-loss: .* unplugged"):
                collect(driver, 1000)
    with pytest.raises(DeviceFault, match=r"serial-unavailable: .* does not exist"):
        ArrayDriver(array.rig)


def test_a_line_that_carries_only_junk_is_lost(array):
    with ArrayDriver(array.rig) as driver, pytest.raises(DeviceFault, match="serial-loss: no fresh frame"):
        array.spoil = lambda data, number: data[20:]
        collect(driver, 1000)


def test_a_restart_is_a_fault(array):
    with ArrayDriver(array.rig) as driver, pytest.raises(DeviceFault, match="array-reset"):
        array.booted = time.monotonic()
        collect(driver, 1000)


@pytest.mark.parametrize(("change", "cause"), [({"rows": 4}, "25 sensors"), ({"resolution": 5.84e-8}, "per gauss")])
def test_another_array_than_the_rigs_is_refused(array, change, cause):
    with pytest.raises(DeviceFault, match=f"array-mismatch: .*{cause}"):
        ArrayDriver(array.rig.changed({"array": change}))


def test_a_file_is_no_serial_port(rig, tmp_path):
    (tmp_path / "notes").write_text("kept")
    with pytest.raises(DeviceFault, match="cannot be opened as a serial port"):
        ArrayDriver(rig.changed({"devices": {"serial_port": str(tmp_path / "notes")}}))
    assert (tmp_path / "notes").read_text() == "kept"
