"""When, and with what, a video was taken."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from uw_restore_tools.footage import open_footage
from uw_restore_tools.footage.capture.facts import Device

from .make_gopros import gps5, gps9, write_clip, write_gopro

BEGAN = datetime(2024, 6, 1, 2, 15, tzinfo=timezone.utc)
LOCAL = BEGAN + timedelta(hours=8)
HERO8, HERO11 = "HD8.01.02.51.00", "H22.01.02.01.70"


def after(seconds):
    return BEGAN + timedelta(seconds=seconds)


def shots(path, told=None):
    instants = open_footage(path, tell=([] if told is None else told).append).instants()
    return [instant.shots[0] for instant in instants]


@pytest.mark.parametrize("gps", [gps5, gps9])
def test_gps_sets_the_clock_without_its_stale_or_fixless_samples(tmp_path, gps):
    samples = [gps(after(-(10**8)), fix=0), gps(after(-1)), gps(after(2)), gps(after(3)), gps(after(4))]
    shot = shots(write_gopro(tmp_path / "reef.mp4", LOCAL, HERO8, 50, samples))[5]
    assert (shot.utc, shot.device.make, shot.device.model) == (after(0.5), "GoPro", "Hero7 Black")


@pytest.mark.parametrize("firmware", [HERO8, "H21.01.01.46.00", ""])
def test_an_older_gopro_without_a_fix_has_only_its_local_time(tmp_path, firmware):
    told = []
    shot = shots(write_gopro(tmp_path / "a.mp4", LOCAL, firmware, samples=[gps5(BEGAN, fix=0)]), told)[0]
    assert (shot.utc, shot.time) == (None, LOCAL.replace(tzinfo=None))
    assert "without the time zone" in told[0]


def test_a_newer_gopro_stores_utc_or_its_zone(tmp_path):
    assert shots(write_gopro(tmp_path / "a.mp4", BEGAN, HERO11))[0].utc == BEGAN
    assert shots(write_gopro(tmp_path / "b.mp4", LOCAL, CDAT=int(LOCAL.timestamp()), TZON=480))[0].utc == BEGAN


@pytest.mark.parametrize(
    "names", [("GX010042", "GX020042", "GX030042"), ("GOPR0042", "GP010042", "GP020042"), ("a_gh010042", "a_gh020042")]
)
@pytest.mark.parametrize("own_times", [False, True])
def test_chapters_follow_each_other(tmp_path, names, own_times):
    write_gopro(tmp_path / "GX010041.MP4", BEGAN, HERO11, 30)
    paths = [
        write_gopro(tmp_path / f"{name}.MP4", after(2 * n * own_times), HERO11, 20) for n, name in enumerate(names)
    ]
    assert [shots(path)[1].utc for path in paths] == [after(2 * n + 0.1) for n in range(len(names))]


def test_a_chapter_on_its_own_claims_no_time(tmp_path):
    told = []
    assert shots(write_gopro(tmp_path / "GX020042.MP4", BEGAN, HERO11), told)[0].time is None
    assert "earlier chapters" in told[0]
    assert shots(write_gopro(tmp_path / "renamed.mp4", BEGAN, HERO11, CPIN=2))[0].time is None


def test_a_restored_chapter_is_not_taken_for_the_first_and_apples_time_outlives_a_cut(cli, tmp_path):
    told, chapter = [], write_gopro(tmp_path / "GX020042.MP4", BEGAN, HERO11, frames=2)
    cli("enhance", chapter, tmp_path / "reef.mp4")
    assert shots(tmp_path / "reef.mp4", told)[0].time is None and "its original" in told[0]
    phone = write_clip(tmp_path / "a.mp4", 12, {"com.apple.quicktime.creationdate": "2024-06-01T10:15:00+0800"})
    cli("enhance", phone, tmp_path / "cut.mp4", "--start", 1)
    assert shots(tmp_path / "cut.mp4")[1].utc == after(1.1)


def test_a_fix_on_deck_sets_the_clock_of_the_chapters_under_water(tmp_path):
    write_gopro(tmp_path / "GH010042.MP4", LOCAL, HERO8, 20, [gps5(BEGAN), gps5(BEGAN, fix=0)])
    assert shots(write_gopro(tmp_path / "GH020042.MP4", LOCAL, HERO8))[0].utc == after(2)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({"RATE": "2_1SEC", "sound": False}, 1.5),
        ({"RATE": "1_5SEC", "sound": False}, 15),
        ({"RATE": "2_1SEC"}, 0.3),
        ({"RATE": "2_1SEC", "MTYP": 0, "sound": False}, 0.3),
        ({"RATE": "AUTO"}, None),
        ({"RATE": "5X", "sound": False}, None),
        ({"RATE": "AUTO", "samples": [gps9(BEGAN), gps9(after(20))]}, 6),
        ({"samples": [gps5(BEGAN), gps5(after(50))], "sound": False}, 15),
    ],
)
def test_a_time_lapse_is_timed_by_its_interval_or_by_gps(tmp_path, options, seconds):
    assert shots(write_gopro(tmp_path / "a.mp4", BEGAN, HERO11, 20, **options))[3].utc == (seconds and after(seconds))


@pytest.mark.parametrize(
    ("tags", "seconds"),
    [
        ({"com.android.version": "14", "com.android.capture.fps": "10.0"}, -0.7),
        ({"com.android.capture.fps": "0.5"}, -14),
        ({"com.android.capture.fps": "80"}, None),
        ({"com.apple.photos.captureMode": "Time-lapse"}, None),
        ({"make": "OLYMPUS"}, None),
    ],
)
def test_other_cameras_habits(tmp_path, tags, seconds):
    clip = write_clip(tmp_path / "a.mp4", tags=tags | {"creation_time": "2024-06-01T02:15:00Z"})
    assert shots(clip)[3].utc == (seconds and after(seconds))


@pytest.mark.parametrize(
    ("tags", "device"),
    [
        ({"com.android.manufacturer": "Acme", "com.android.model": "A9"}, Device("Acme", "A9")),
        ({"make": "Acme", "com.apple.quicktime.camera.lens_model-eng-US": "wide"}, Device("Acme", lens="wide")),
        ({"com.apple.quicktime.camera.focal_length.35mm_equivalent": "26 mm"}, Device(focal_35mm=26)),
        ({"com.apple.quicktime.camera.focal_length.35mm_equivalent": "n/a"}, Device()),
    ],
)
def test_a_camera_is_named_by_its_tags(tmp_path, tags, device):
    assert shots(write_clip(tmp_path / "a.mp4", 1, tags))[0].device == device


@pytest.mark.parametrize(("view", "focal"), [("L", 21.63), ("W", 27.54)])
def test_a_gopros_field_of_view_gives_its_focal_length(tmp_path, view, focal):
    device = shots(write_gopro(tmp_path / "a.mp4", BEGAN, MINF="HERO12 Black", ZFOV=90.0, VFOV=view))[0].device
    assert (device.model, round(device.focal_35mm, 2)) == ("HERO12 Black", focal)


def test_corrupt_metadata_costs_no_frame(tmp_path):
    settings = {"CDAT": 1_700_000_000, "TZON": 60, "ZFOV": 90.0, "RATE": "1_2SEC", "CPIN": 1}
    path = write_gopro(tmp_path / "a.mp4", BEGAN, frames=2, samples=[gps5(BEGAN) | gps9(BEGAN)], **settings)
    stored, random = path.read_bytes(), np.random.default_rng(0)
    places = [at + offset for at in (stored.index(b"DEVC"), stored.rindex(b"DEVC")) for offset in range(68)]
    for _ in range(40):
        spoilt = np.frombuffer(stored, np.uint8).copy()
        spoilt[random.choice(places, 4)] = random.integers(0, 256, 4)
        path.write_bytes(spoilt.tobytes())
        assert len(shots(path)) == 2
