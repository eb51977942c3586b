"""Keeping an XMP packet true of the file that it is written into."""

import re
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_GAIN_MAP = ("http://ns.adobe.com/hdr-gain-map/1.0/", "http://ns.apple.com/HDRGainMap/1.0/")
_CONTAINER = ("http://ns.google.com/photos/1.0/container/", "http://ns.google.com/photos/1.0/container/item/")
_MOTION = ("MotionPhoto", "MicroVideo")
_PREVIEWS = ("Thumbnails",)
_EXTENSION = "HasExtendedXMP"
# What EXIF's and TIFF's schemas, panoramas and DJI's calibration count in pixels: across, then down.
_IN_PIXELS = (
    "PixelXDimension|ImageWidth|FocalPlaneXResolution|CalibratedFocalLength|CalibratedOpticalCenterX|"
    "CroppedAreaImageWidthPixels|CroppedAreaLeftPixels|FullPanoWidthPixels",
    "PixelYDimension|ImageLength|FocalPlaneYResolution|CalibratedOpticalCenterY|"
    "CroppedAreaImageHeightPixels|CroppedAreaTopPixels|FullPanoHeightPixels",
)


def declares_gain_map(packet: bytes) -> bool:
    return any(namespace.encode() in packet for namespace in _GAIN_MAP)


def without_appendices(packet: bytes) -> bytes | None:
    """The packet less its thumbnails, and what it says of files appended to the picture. None if it is malformed."""
    if not any(word.encode() in packet for word in (*_GAIN_MAP, *_CONTAINER, *_MOTION, *_PREVIEWS)):
        return packet
    try:
        document = minidom.parseString(packet.rstrip(b"\0"))
    except ExpatError:
        return None
    _remove(document, (*_GAIN_MAP, *_CONTAINER), (*_MOTION, *_PREVIEWS))
    return document.documentElement.toxml().encode()  # type: ignore[union-attr]


def merged(packet: bytes, extension: bytes) -> bytes | None:
    """One packet from the two that a JPEG needs for long XMP. None if either is malformed."""
    try:
        document, further = (minidom.parseString(each.rstrip(b"\0")) for each in (packet, extension))
        root, further_root = (each.getElementsByTagNameNS(_RDF, "RDF")[0] for each in (document, further))
    except (ExpatError, IndexError):
        return None
    _remove(document, (), (_EXTENSION,))
    _remove(further, (), _PREVIEWS)
    for name, value in further_root.attributes.items():
        root.setAttribute(name, value)
    for description in further_root.childNodes:
        root.appendChild(document.importNode(description, deep=True))
    return document.documentElement.toxml().encode()  # type: ignore[union-attr]


def scaled(packet: bytes, scale: tuple[float, float]) -> bytes:
    """For the same view in other pixels."""
    for names, factor in zip(_IN_PIXELS, scale, strict=True):

        def times(found: re.Match[bytes], factor: float = factor) -> bytes:
            return found[1] + (b"%f" if b"." in found[2] else b"%.0f") % (float(found[2]) * factor)

        packet = re.sub(rf"""(:(?:{names})(?:=["']|>)\+?)([0-9]+\.?[0-9]*)""".encode(), times, packet)
    return packet


def _remove(document: Any, namespaces: tuple[str, ...], names: tuple[str, ...]) -> None:
    def is_unwanted(node: Any) -> bool:
        return node.namespaceURI in namespaces or node.localName.startswith(names)

    for element in document.getElementsByTagName("*"):
        if is_unwanted(element):
            element.parentNode.removeChild(element)
        for attribute in list(element.attributes.values()):
            if is_unwanted(attribute) or attribute.value in namespaces:
                element.removeAttribute(attribute.name)
