"""Do two workers on two cores go 1.6 times as fast as one on one? Do ten times the files cost ten times the time?

Each run is the real command, start-up included, on rendered footage. Memory is the peak of the sum over all its
processes. Exits 1 if a target is missed. Needs Linux, psutil, and about 4 GB under TMPDIR.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import cv2
import psutil
from offline_scaling import FPS, FULL_HD, HD, footage

from uw_restore_tools.videos.reader import Picture
from uw_restore_tools.videos.writer import create_video

CORES = sorted(os.sched_getaffinity(0))[:2]
SMALL = 320, 180


def make_photos(folder: Path, count: int, size: tuple[int, int]) -> Path:
    folder.mkdir()
    kinds = [cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes() for rgb in footage(size, 10)]
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(kinds[index % len(kinds)])
    return folder


def make_clips(folder: Path, count: int) -> Path:
    with create_video(folder / "0.mp4", Fraction(FPS), Fraction(1, FPS)) as writer:
        for index, rgb in enumerate(footage(HD, 10 * FPS)):
            writer.write(Picture(rgb, index, 1))
    for index in range(1, count):
        shutil.copyfile(folder / "0.mp4", folder / f"{index}.mp4")
    return folder


def enhance(
    name: str, source: Path, cores: int, model: str, *options: str, checkout: Path | None = None
) -> tuple[float, float]:
    """Seconds and megabytes."""
    output, peak = source.with_name("out"), 0
    command = ["taskset", "-c", ",".join(map(str, CORES[:cores])), sys.executable, "-m", "uw_restore_tools", "enhance"]
    command += [str(source), str(output), "--backend=onnxruntime", f"--model={model}", *options]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.returncode is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                main = psutil.Process(run.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (main, *main.children())))
                run.wait(0.25)
            run.poll()
    seconds = time.perf_counter() - start
    if run.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    print(f"| {len(os.listdir(output))} {source.name} | {name} | {seconds:.1f} | {peak / 1e6:.0f} |", flush=True)
    shutil.rmtree(output)
    return seconds, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=2000, help="JPEGs of 1080p")
    parser.add_argument("--clips", type=int, default=20, help="of ten seconds at 720p")
    parser.add_argument("--small", type=int, default=1000, help="small JPEGs, and then ten times as many")
    parser.add_argument("--model", default="open")
    parser.add_argument("--earlier", type=Path, help="a built checkout of another release, to compare with")
    options = parser.parse_args()
    model, verdicts = options.model, []
    print("| Files | Run | Seconds | Peak MB |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = [make_photos(folder / "photos", options.photos, FULL_HD)] if options.photos else []
        sources += [make_clips(folder / "clips", options.clips)] if options.clips else []
        for source in sources:
            one, _ = enhance("one worker on one core", source, 1, model, "--jobs=1")
            two, _ = enhance("the default on two cores", source, 2, model)
            verdicts.append((one >= 1.6 * two, f"{source.name}: {one / two:.2f}x one worker's speed (target: 1.6x)"))
            if options.earlier:
                old, _ = enhance("the other release on two cores", source, 2, model, checkout=options.earlier)
                verdicts.append((old >= two, f"{source.name}: {old / two:.2f}x the other release's speed (target: 1x)"))
        if options.small:
            (few, few_peak), (many, many_peak) = (
                enhance("the default, with a report", source, 2, model, f"--report={folder / 'report.html'}")
                for source in (
                    make_photos(folder / name, times * options.small, SMALL)
                    for name, times in (("small photos", 1), ("small photos too", 10))
                )
            )
            verdicts.append((many < 13 * few, f"10x the files take {many / few:.1f}x the time (target: under 13x)"))
            verdicts.append(
                (many_peak < 1.25 * few_peak, f"and {many_peak / few_peak:.2f}x the memory (target: 1.25x)")
            )
    for met, text in verdicts:
        print(f"- {'met' if met else 'MISSED'}: {text}")
    sys.exit(0 if all(met for met, _ in verdicts) else 1)


if __name__ == "__main__":
    main()
