"""Kinds of clip. The mixed kind seldom holds the hardest cases, so each of the others dwells on one."""

from typing import NamedTuple


class Theme(NamedTuple):
    """Probabilities, except for the ranges. The pairs are over ground, and in open water."""

    open_water: float = 0.18
    ropes: tuple[float, float] = (0.3, 0.8)
    faint: float = 0.65
    snow: tuple[float, float] = (0.5, 0.8)
    dense: float = 0.45
    near_lamp: bool = False
    """Dense snow always has silt, and its large flakes are many and bright."""
    in_step: bool = False
    """The flakes drift slowly and together, so that in open water the flow follows them."""
    crowded: bool = False
    """There are fish, and small animals, text and laser dots are common."""
    at_night: bool = False
    """The picture is dim, and the camera's own filter has left its noise in coarse clumps."""
    stills: float = 0.07
    """Drawn for each play."""
    flawless: float = 0.1
    out_of_focus: float = 0.45
    passer_by: float = 0.45
    nearness: tuple[float, float] = (-1, 6)
    """The range of the logit of how much of the ground the water lets through."""
    speed: tuple[float, float] = (0.15, 12)
    """The camera's, in pixels a frame."""
    scale: tuple[float, float] = (0.7, 1.25)
    """Pixels of ground to one of the clip. Above 1, fine detail flickers as it moves."""
    shimmer: float = 0
    """At most this share of the ground's finest detail is new in each frame."""
    contrast: tuple[float, float] = (0.13, 1.6)
    photos_tried: tuple[int, int] = (1, 6)
    """The most detailed of so many becomes the ground."""
    desnow_percent: tuple[float, float] = (-140, 220)
    """Drawn for each play, and cut to 0..100."""


THEMES = {
    "mixed": Theme(),
    # Faint lines in open water and snow.
    "ropes": Theme(
        open_water=0.75,
        ropes=(1, 1),
        faint=0.95,
        snow=(1, 1),
        dense=0.8,
        flawless=0.35,
        passer_by=0.1,
        desnow_percent=(0, 450),
    ),
    # A detailed sea floor, close by.
    "ground": Theme(
        open_water=0,
        ropes=(0.1, 0),
        snow=(0.4, 0),
        dense=0.8,
        flawless=0.2,
        out_of_focus=0.1,
        passer_by=0.4,
        nearness=(2, 8),
        speed=(0.1, 3),
        scale=(0.6, 1),
        contrast=(0.15, 1.6),
        photos_tried=(4, 12),
    ),
    # Large bright flakes, mostly over ground.
    "flurry": Theme(
        open_water=0.2,
        ropes=(0.15, 1),
        faint=0.9,
        snow=(1, 1),
        dense=1,
        near_lamp=True,
        flawless=0.5,
        out_of_focus=0.1,
        passer_by=0.15,
        nearness=(0, 8),
        speed=(0.1, 4),
        scale=(0.6, 1.1),
        contrast=(0.3, 1.6),
        photos_tried=(2, 10),
        desnow_percent=(0, 600),
    ),
    # Texture as fine as the pixels, in murk, which is most easily taken for noise.
    "reef": Theme(
        open_water=0,
        ropes=(0.05, 0),
        snow=(0.1, 0),
        flawless=0.1,
        out_of_focus=0,
        passer_by=0.15,
        nearness=(1, 8),
        speed=(0.1, 5),
        scale=(0.95, 1.6),
        contrast=(0.12, 0.9),
        photos_tried=(2, 12),
        desnow_percent=(-250, 180),
    ),
    # Where the flow follows the snow, so that a rope seems to be the thing that drifts.
    "current": Theme(
        open_water=0.7,
        ropes=(0.3, 1),
        faint=1,
        snow=(1, 1),
        dense=1,
        near_lamp=True,
        in_step=True,
        flawless=0.6,
        out_of_focus=0.1,
        passer_by=0.05,
        nearness=(2, 8),
        speed=(0.1, 4),
        contrast=(0.4, 1.6),
        desnow_percent=(0, 600),
    ),
    # In thick snow most of what is bright and new is a flake. A fish, or a digit that has just changed, is not.
    "shoal": Theme(
        open_water=0.4,
        ropes=(0.4, 0.6),
        faint=0.25,
        snow=(1, 1),
        dense=0.9,
        near_lamp=True,
        crowded=True,
        flawless=0.4,
        out_of_focus=0.1,
        passer_by=0.15,
        nearness=(1, 8),
        speed=(0.1, 5),
        contrast=(0.25, 1.2),
        desnow_percent=(0, 600),
    ),
    # Ripples of light and a changing view renew some of a reef's texture, so the past holds only the rest.
    "ripples": Theme(
        open_water=0,
        ropes=(0.05, 0),
        snow=(0.05, 0),
        flawless=0.05,
        out_of_focus=0,
        passer_by=0.1,
        nearness=(1, 8),
        speed=(0.2, 5),
        scale=(0.8, 1.4),
        shimmer=0.6,
        contrast=(0.12, 0.7),
        photos_tried=(3, 12),
        desnow_percent=(-400, 150),
    ),
    "night": Theme(
        open_water=0.45,
        faint=0.3,
        snow=(0.15, 0.15),
        at_night=True,
        stills=0.5,
        flawless=0,
        out_of_focus=1,
        nearness=(-4, 2),
        photos_tried=(1, 2),
    ),
    # A few flakes in empty water. The flow has nothing else to follow, so they seem to stand still.
    "midwater": Theme(
        open_water=0.85,
        ropes=(0.1, 0.2),
        snow=(1, 1),
        dense=0,
        flawless=0.6,
        passer_by=0.3,
        desnow_percent=(0, 600),
    ),
}
