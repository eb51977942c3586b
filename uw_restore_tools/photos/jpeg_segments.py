"""What a JPEG carries that Pillow does not write back: IPTC, extended XMP, makers' segments and appended pictures."""

import struct
from collections.abc import Sequence

Segment = tuple[int, bytes]  # the n of APPn, and the contents

ORIGIN_SEGMENT = 15

_PHOTOSHOP = b"Photoshop 3.0\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_LONGEST = 65533
# Those that Pillow writes anew, and those that describe the source's encoding or the pictures appended to it.
_NOT_COPIED = (
    *(b"JFIF", b"JFXX", b"AVI1", b"Exif\0", b"http://ns.adobe.com/xap/1.0/", b"ICC_PROFILE", b"Adobe"),
    *(b"MPF\0", b"urn:iso:std:iso:ts:21496", b"AROT", b"uw_restore "),
    b"FPXR",  # FlashPix's, which hold a preview
)
_CREDENTIALS = 11


def to_copy(applist: Sequence[tuple[str, bytes]]) -> tuple[list[Segment], list[str]]:
    """From Pillow's list, the segments that still hold for other pixels, and words for those that do not."""
    segments = [(int(name[3:]), data) for name, data in applist if name != "COM" and not data.startswith(_NOT_COPIED)]
    kept = [(number, data) for number, data in segments if number != _CREDENTIALS or not data.startswith(b"JP")]
    left_out = ["content credentials"] if len(kept) < len(segments) else []
    # Samsung, HP and others spread a preview over segments of their own.
    previews = {number for number, data in kept if is_makers((number, data)) and b"\xff\xd8\xff" in data[:32]}
    return [segment for segment in kept if segment[0] not in previews], left_out


def is_makers(segment: Segment) -> bool:
    return not segment[1].startswith((_PHOTOSHOP, _EXTENDED_XMP))


def extended_xmp(segments: Sequence[Segment]) -> bytes:
    """Each part follows a 32-byte digest, the whole length and its own offset."""
    parts = [data[len(_EXTENDED_XMP) + 36 :] for _, data in segments if data.startswith(_EXTENDED_XMP)]
    return b"".join(part[4:] for part in sorted(parts, key=lambda part: part[:4]))


def photoshop_resources(segments: Sequence[Segment], iptc: bytes) -> bytes:
    """Those of the segments, or else one that holds this IPTC."""
    own = b"".join(data[len(_PHOTOSHOP) :] for _, data in segments if data.startswith(_PHOTOSHOP))
    return own or (iptc and b"8BIM\x04\x04\0\0" + struct.pack(">I", len(iptc)) + iptc + bytes(len(iptc) % 2))


def with_photoshop_resources(segments: Sequence[Segment], resources: bytes) -> list[Segment]:
    others, room = [each for each in segments if not each[1].startswith(_PHOTOSHOP)], _LONGEST - len(_PHOTOSHOP)
    return [*others, *((13, _PHOTOSHOP + resources[at : at + room]) for at in range(0, len(resources), room))]


def insert(jpeg: bytes, segments: Sequence[Segment], first: Sequence[Segment] = ()) -> bytes:
    """Put ``segments`` after the JPEG's own metadata, and ``first`` right after its JFIF and EXIF."""
    at = early = 2
    while 0xE0 <= jpeg[at + 1] <= 0xEF:
        leads = jpeg[at + 4 : at + 8] in (b"JFIF", b"Exif")
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
        early = at if leads else early
    return b"".join([jpeg[:early], *map(_framed, first), jpeg[early:at], *map(_framed, segments), jpeg[at:]])


def has_appendix(jpeg: bytes) -> bool:
    """Whether more than padding follows the picture, as a gain map, a preview or a motion photo's clip does."""
    end = end_of(jpeg)
    return end > 0 and len(jpeg[end + 2 :].strip(b"\0\xff")) > 64


def runs_into_zeros(jpeg: bytes) -> bool:
    """A decoder makes a picture of those too."""
    return jpeg.endswith(bytes(16)) and end_of(jpeg) < 0


def end_of(jpeg: bytes) -> int:
    """Where the picture's end marker is, or -1. It is sought past the segments, as a thumbnail in one has its own."""
    at = 2
    while jpeg[at : at + 1] == b"\xff" and jpeg[at + 1 : at + 2] != b"\xda":
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    return jpeg.find(b"\xff\xd9", at)


def _framed(segment: Segment) -> bytes:
    number, data = segment
    return struct.pack(">BBH", 0xFF, 0xE0 + number, len(data) + 2) + data
