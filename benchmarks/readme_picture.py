"""Make the README's picture from the rendered reef, with murk, sensor noise and marine snow added."""

import argparse

import cv2
import numpy as np

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene

WIDTH, HEIGHT, FRAMES, FALL = 1280, 720, 12, 7
PANEL = (480, 270)
CROP = np.s_[130 : 130 + PANEL[1], 420 : 420 + PANEL[0]]


def footage() -> list[np.ndarray]:
    random = np.random.default_rng(0)
    seeds = [random.random((HEIGHT + FALL * FRAMES, WIDTH)) < density for density in (6e-4, 8e-5)]
    snow = cv2.GaussianBlur(seeds[0] * 300.0, (0, 0), 1.1) + cv2.GaussianBlur(seeds[1] * 1200.0, (0, 0), 2.2)
    frames = []
    for number in range(FRAMES):
        scene = 0.6 * render_scene(WIDTH, HEIGHT, time=number / 120) + (4, 32, 36)
        flakes = snow[FALL * (FRAMES - number) :][:HEIGHT, :, None]
        frames.append((scene + flakes + random.normal(0, 3, scene.shape)).round().clip(0, 255).astype(np.uint8))
    return frames


def column(rgb: np.ndarray, label: str) -> np.ndarray:
    panels = [cv2.resize(rgb, PANEL, interpolation=cv2.INTER_AREA), rgb[CROP].copy()]
    for panel, text in zip(panels, (label, "at 100%"), strict=True):
        (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)
        panel[:26, : width + 14] = 0
        cv2.putText(panel, text, (7, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([np.pad(panel, [(2, 2), (2, 2), (0, 0)], constant_values=255) for panel in panels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="such as docs/before_after.jpg")
    frames = footage()
    columns = [column(frames[-1], "the camera")]
    for label, cleaning in (("restored", 0.0), ("with denoise and desnow", 1.0)):
        stream = Restorer(denoise=cleaning, desnow=cleaning).stream()
        columns.append(column([stream(frame) for frame in frames][-1], label))
    cv2.imwrite(parser.parse_args().output, np.hstack(columns)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])


if __name__ == "__main__":
    main()
