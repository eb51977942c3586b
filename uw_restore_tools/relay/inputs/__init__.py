"""Where the relay's video comes from: RTP, RTSP, a V4L2 camera or a file."""

import os
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.relay.address import UdpAddress
from uw_restore_tools.relay.inputs.base import Decoded, Input
from uw_restore_tools.relay.inputs.camera import RtspInput, UsbInput
from uw_restore_tools.relay.inputs.file import FileInput
from uw_restore_tools.relay.inputs.udp import UdpInput
from uw_restore_tools.relay.passwords import shown

__all__ = ["Decoded", "Input", "open_camera"]


def open_camera(text: str, destination: UdpAddress, colours: Colours) -> Input:
    scheme, separator, rest = text.strip().partition("://")
    if not separator:
        path = os.path.expanduser(text)
        if os.path.isfile(path):
            return FileInput(Path(path), colours)
        if path.startswith(("/dev/video", "/dev/v4l/")) or (os.path.exists(path) and Path(path).is_char_device()):
            return UsbInput(path)
        name = text if shown(text) == text else "IN"
        raise RestoreError(f"{name} is not a file. Give udp://HOST:PORT, rtsp://HOST/PATH, /dev/videoN or a video.")
    if scheme.lower() == "rtsp":
        return RtspInput(rest)
    if scheme.lower() not in ("udp", "udp265"):  # BlueOS writes udp265 for H.265.
        raise RestoreError(f"The relay cannot read {shown(text)}. Give udp://HOST:PORT (RTP) or rtsp://HOST/PATH.")
    address = UdpAddress.parse(f"udp://{rest}")
    if address.host.is_multicast:
        raise RestoreError(f"{address} is a multicast group. Have the camera send to this computer's own address.")
    if address.hears(destination):
        raise RestoreError(f"The relay would hear its own output on {address}. Give IN and OUT different ports.")
    return UdpInput(address)
