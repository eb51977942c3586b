"""Contact sheets: captioned pictures in a grid."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from uw_restore_core.atomic import atomic_path
from uw_restore_core.frames import Array

Example = tuple[str, Sequence[Array]]  # a caption, and the pictures to show side by side under it
Size = tuple[int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_CELL = (256, 176)
_TYPE_SIZE, _LINE, _GAP = 15, 19, 6


def cell(picture: Array, size: Size = _CELL) -> Array:
    """The picture scaled to fit one cell."""
    return np.asarray(ImageOps.pad(Image.fromarray(picture), size))


def make_sheet(examples: Sequence[Example], across: int, size: Size = _CELL) -> Array:
    """A caption is wrapped rather than cut, as it may be something to type."""
    font = ImageFont.load_default(_TYPE_SIZE)
    width = size[0] * max(len(pictures) for _, pictures in examples)
    captions = [_wrapped(caption, font, width) for caption, _ in examples]
    heading = _LINE * max(map(len, captions)) + _GAP
    rows = -(-len(examples) // across)
    sheet = Image.new("RGB", ((width + _GAP) * across, (heading + size[1]) * rows))
    for index, (lines, (_, pictures)) in enumerate(zip(captions, examples, strict=True)):
        left, top = index % across * (width + _GAP), index // across * (heading + size[1]) + heading
        for above, line in enumerate(reversed(lines), 1):
            for letter, start in zip(line, _starts(line, font), strict=False):
                ImageDraw.Draw(sheet).text((left + 2 + start, top - above * _LINE), letter, "white", font)
        sheet.paste(Image.fromarray(np.hstack([cell(picture, size) for picture in pictures])), (left, top))
    return np.asarray(sheet)


def save_sheet(examples: Sequence[Example], path: Path, across: int = 2) -> None:
    save_picture(make_sheet(examples, across), path)


def save_picture(picture: Array, path: Path) -> None:
    with atomic_path(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=92)


def _starts(line: str, font: Font) -> list[int]:
    """Where each letter starts, and the line ends. Set as usual, a flag's two hyphens would merge into a dash."""
    return [0, *accumulate(round(font.getlength(letter)) + 2 * (letter in "- ") for letter in line)]


def _wrapped(caption: str, font: Font, width: int) -> list[str]:
    caption = caption.encode("ascii", "backslashreplace").decode()  # Pillow's own font has no other letters.
    for letters in range(len(caption), 0, -1):
        lines = textwrap.wrap(caption, letters, break_on_hyphens=False)
        if all(_starts(line, font)[-1] <= width - _GAP for line in lines):
            return lines
    return []
