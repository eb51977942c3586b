"""--start, --end, --codec, --crf and --max-height."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from uw_restore_core.errors import RestoreError
from uw_restore_core.planes import Planes
from uw_restore_core.stream import Stream
from uw_restore_tools.photos import tiff
from uw_restore_tools.photos.reader import read_photo
from uw_restore_tools.videos.delivery import Span

from .make_photos import save
from .make_videos import SCENE, decode, make_video

Tag = ExifTags.Base


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def clapperboard(path, sound):
    """Nine seconds at 10 frames a second. Frame n has the level 20 + 2n, and a beep begins with frame 40."""
    with av.open(path, "w") as container:
        container.metadata["creation_time"] = "2024-06-01T09:59:58.000000Z"
        marks = [("descent", 0, 2), ("wreck", 2, 4), ("bow", 4, 8), ("ascent", 8, 9)]
        container.set_chapters(
            [
                {"id": at + 1, "start": at, "end": end, "time_base": Fraction(1), "metadata": {"title": title}}
                for title, at, end in marks
            ]
        )
        video = container.add_stream("libx264", rate=10, options={"g": "15", "crf": "5"})
        video.width, video.height = 64, 48
        audio = container.add_stream(sound, rate=48000, layout="mono")
        for index in range(90):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 20 + 2 * index, np.uint8), "rgb24")
            tone = 16000 * np.sin(np.arange(4800) * 2 * np.pi / 48) * (index == 40)
            samples = av.AudioFrame.from_ndarray(tone.astype(np.int16)[None], "s16", "mono")
            frame.pts, samples.sample_rate, samples.pts = index, 48000, 4800 * index
            container.mux(video.encode(frame) + audio.encode(samples))
        container.mux(video.encode(None) + audio.encode(None))
    return path


def beep_and_end(path):
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    times = np.concatenate([frame.time + np.arange(frame.samples) / frame.sample_rate for frame in frames])
    levels = np.abs(np.concatenate([frame.to_ndarray().ravel() for frame in frames]).astype(float))
    return times[np.argmax(levels > levels.max() / 2)], times[-1]


@pytest.mark.parametrize(
    ("source", "sound", "target"),
    [("a.mp4", "aac", "b.mp4"), ("a.mkv", "pcm_s16le", "b.mp4"), ("a.mov", "aac", "b.mkv"), ("a.ts", "aac", "b.mov")],
)
def test_a_span_holds_its_frames_with_sound_in_step(cli, source, sound, target):
    clapperboard(source, sound)
    cli("enhance", source, target, "--start", "0:03.25", "--end", 5, "--strength", 0)
    (whole, whole_times), (frames, times) = decode(source), decode(target)
    assert len(frames) == 17 and np.ptp(np.subtract(times, range(0, 1700, 100))) <= 1 and times[0] < 30
    assert abs(frames[0].mean() - whole[33].mean()) < 1.2
    lag = beep_and_end(source)[0] - whole_times[40] / 1000
    beep, end = beep_and_end(target)
    assert beep - times[7] / 1000 == pytest.approx(lag, abs=0.003) and end == pytest.approx(1.7, abs=0.11)
    if source != "a.ts":
        with av.open(target) as result:
            assert result.metadata["creation_time"].startswith("2024-06-01T10:00:01")
            assert [chapter["metadata"]["title"] for chapter in result.chapters()] == ["wreck", "bow"]


def test_damage_after_the_span_is_no_loss_and_a_span_past_the_end_is_refused(cli):
    whole = Path(clapperboard("a.mkv", "pcm_s16le")).read_bytes()
    Path("a.mkv").write_bytes(whole[: len(whole) * 8 // 10])
    cli("enhance", "a.mkv", "early.mp4", "--end", 1)
    assert "salvaged" in cli("enhance", "a.mkv", "late.mp4", "--start", 6, status=3)
    assert "no frame from --start" in cli("enhance", "a.mkv", "none.mp4", "--start", "1:00", status=1)
    assert len(decode("early.mp4")[0]) == 10 and not Path("none.mp4").exists()


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1:30.5", 90.5), ("1:02:03", 3723), (" .5s", 0.5)])
def test_times(text, seconds):
    assert Span.parse(text, None).start == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "1,5", "1:75", "00:01:02:12", "0"])
def test_ends_that_are_refused(text):
    with pytest.raises(RestoreError, match="--end"):
        Span.parse(None, text)


def test_the_codec_and_its_quality_reach_the_file_and_its_record(cli):
    Path("in").mkdir(), make_video(Path("in/a.mp4"), sound="aac")
    cli("enhance", "in", "usual")
    cli("enhance", "in", "small", "--crf", 40)
    cli("enhance", "in", "h265", "--codec", "h265")
    with av.open("h265/a.mp4") as result:
        assert result.streams.video[0].codec_context.codec_tag == "hvc1" and result.streams.audio
    usual, small, h265 = (np.vstack(decode(f"{folder}/a.mp4")[0]) for folder in ("usual", "small", "h265"))
    assert cv2.PSNR(usual, h265) > cv2.PSNR(usual, small) + 2
    assert "pass --codec h265" in cli("enhance", "in", "h265", status=1)
    assert "leave out --start" in cli("enhance", "in", "usual", "--start", 0.1, status=1)
    assert "1 skipped" in cli("enhance", "in", "usual", "--crf", 18, "--start", 0)
    assert "for videos" in cli("enhance", save(Path("a.png")), "b.png", "--crf", 30, status=1)


@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize(("matrix", "tag"), [(Colorspace.ITU601, 6), (Colorspace.ITU709, 1)])
def test_yuv_stays_in_planes_and_keeps_its_colours(cli, monkeypatch, matrix, tag, levels):
    colours = np.uint8([[(200, 40, 40), (30, 180, 60), (20, 60, 220), (10, 10, 10)]]).repeat(32, 0).repeat(32, 1)
    with av.open("a.mkv", "w") as container:
        video = container.add_stream("libx264", rate=10, options={"crf": "5"})
        video.width, video.height, video.codec_context.colorspace, video.codec_context.color_range = (
            128,
            32,
            tag,
            levels,
        )
        frame = av.VideoFrame.from_ndarray(colours, "rgb24")
        container.mux(video.encode(frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)))
        container.mux(video.encode(None))
    seen, real = [], Stream.__call__
    monkeypatch.setattr(Stream, "__call__", lambda *call: seen.append(type(call[1])) or real(*call))
    cli("enhance", "a.mkv", "b.mp4", "--strength", 0)
    assert seen == [Planes] and cv2.absdiff(decode("b.mp4")[0][0], colours)[16, 16::32].max() <= 4


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p"])
def test_max_height_shrinks_a_video_and_its_comparison(cli, pixels):
    cli("enhance", make_video(Path("a.mkv"), pixels=pixels), "b.mp4", "--max-height", 49, "--compare")
    frames, _ = decode("b.mp4")
    assert frames[0].shape == (48, 80, 3)
    assert cv2.PSNR(frames[0][:, :36], cv2.resize(SCENE, (80, 48), interpolation=cv2.INTER_AREA)[:, :36]) > 28


@pytest.mark.parametrize(("source", "target"), [("a.jpg", "b.jpg"), ("a.png", "b.tif"), ("a.tif", "b.tif")])
def test_max_height_keeps_a_photos_focal_length_true(cli, source, target):
    exif = Image.Exif()
    sizes = {Tag.ExifImageWidth: 160, Tag.ExifImageHeight: 96}
    exif[ExifTags.IFD.Exif] = sizes | {
        Tag.FocalPlaneXResolution: IFDRational(8001, 2),
        Tag.FocalPlaneYResolution: 4000.5,
    }
    packet = b'<x:xmpmeta xmlns:x="x" xmlns:d="d"><x:a d:CalibratedFocalLength="120.5"/></x:xmpmeta>'
    image = Image.fromarray(SCENE).convert("RGB" if source == "a.jpg" else "RGBA")
    image.save(source, exif=exif.tobytes(), xmp=packet)
    cli("enhance", source, target, "--max-height", 48)
    with Image.open(target) as result:
        tags = result.getexif().get_ifd(ExifTags.IFD.Exif)
        assert (result.size, result.mode) == ((80, 48), image.mode)
        assert source != "a.jpg" or b'"60.25' in result.info["xmp"]
    assert (tags[Tag.ExifImageWidth], tags[Tag.ExifImageHeight]) == (80, 48)
    densities = [float(tags[tag]) for tag in (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution)]
    assert densities == pytest.approx([2000.25] * 2)


@pytest.mark.parametrize(("raster_type", "tie"), [(1, 0.0), (2, -0.25)], ids=["areas", "points"])
def test_max_height_keeps_a_mosaic_in_its_place(cli, raster_type, tie):
    place = {33550: (12, (0.1, 0.1, 0.0)), 33922: (12, (0.0, 0.0, 0.0, 500.0, 900.0, 0.0))}
    tiff.write(Path("a.tif"), SCENE, place | {34735: (3, (1, 1, 0, 1, 1025, 0, 1, raster_type))}, None, ())
    cli("enhance", "a.tif", "b.tif", "--max-height", 48)
    tags = read_photo(Path("b.tif")).tiff_tags
    assert tags[33550][1] == (0.2, 0.2, 0) and tags[33922][1] == (tie, tie, 0, 500, 900, 0)
