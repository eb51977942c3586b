"""JPEG over RTP (RFC 2435), which strips each picture of its headers."""

import functools
import struct

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError

_QUANTISERS, _HUFFMAN, _FRAME, _RESTARTS, _SCAN = 0xDB, 0xC4, 0xC0, 0xDD, 0xDA
_WITH_RESTARTS, _OWN_TABLES = 64, 128
_END = b"\xff\xd9"


class JpegRebuilder:
    """One sender's pictures. It may send its quantisation tables only once."""

    def __init__(self) -> None:
        self._tables: dict[int, bytes] = {}

    def __call__(self, payloads: list[bytes]) -> bytes:
        """A JPEG file, or nothing if its start or its tables were lost. It ends at the first gap."""
        payloads = payloads[1:] if not payloads[0] else payloads  # That loss was an earlier picture's.
        first = payloads[0]
        if len(first) <= 12 or first[1:4] != bytes(3):
            return b""
        kind, quality, width, height = first[4:8]
        if not width or not height:
            raise RestoreError("The camera's JPEG is over 2040 pixels, more than RTP can describe; lower its size.")
        start = 12 if kind & _WITH_RESTARTS else 8
        scan = bytearray(first[start:])
        if quality >= _OWN_TABLES:
            length = int.from_bytes(scan[2:4], "big")
            if length:
                self._tables[quality] = _quantisers(bytes(scan[4 : 4 + length]), precisions=scan[1])
            del scan[: 4 + length]
        tables = self._tables.get(quality) if quality >= _OWN_TABLES else _usual(_QUANTISERS, min(quality, 99))
        for payload in payloads[1:]:
            if int.from_bytes(payload[1:4], "big") != len(scan):
                break
            scan += payload[start:]
        if not tables:
            return b""
        components = bytes([3, 1, 0x22 if kind & 1 else 0x21, 0, 2, 0x11, 1, 3, 0x11, 1])
        parts = [
            b"\xff\xd8" + tables,
            _segment(_FRAME, struct.pack("!BHH", 8, 8 * height, 8 * width) + components),
            _usual(_HUFFMAN),
            _segment(_RESTARTS, first[8:10]) if kind & _WITH_RESTARTS else b"",
            _segment(_SCAN, bytes([3, 1, 0x00, 2, 0x11, 3, 0x11, 0, 63, 0])),
        ]
        return b"".join(parts) + bytes(scan).removesuffix(_END) + _END


def _quantisers(tables: bytes, precisions: int) -> bytes:
    """Luma's table, then chroma's, which is the same where only one is sent."""
    luma_size = 128 if precisions & 1 else 64
    luma = bytes([(precisions & 1) << 4]) + tables[:luma_size]
    chroma = bytes([(precisions & 2) << 3 | 1]) + tables[luma_size:][: 128 if precisions & 2 else 64]
    return _segment(_QUANTISERS, luma + (chroma if len(chroma) > 1 else bytes([luma[0] | 1]) + luma[1:]))


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack("!BBH", 0xFF, marker, len(body) + 2) + body


@functools.cache
def _usual(marker: int, quality: int = 50) -> bytes:
    """The standard's tables, scaled as the RFC says. libjpeg writes exactly those."""
    example = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    at, found = 2, b""
    while example[at + 1] != _SCAN:
        end = at + 2 + int.from_bytes(example[at + 2 : at + 4], "big")
        found += example[at:end] if example[at + 1] == marker else b""
        at = end
    return found
