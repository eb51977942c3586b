"""`uw-restore relay`: a camera's live video, restored, to the pilot's screen."""

import os
import signal
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uw_restore_core import RestoreError, Restorer, Stream
from uw_restore_core.look import Look
from uw_restore_tools.cli.command import (
    BackendOption,
    MaskOption,
    ModelOption,
    with_look,
)

if TYPE_CHECKING:
    from uw_restore_tools.relay.pipeline import Relay

_BIT_RATES = (0.1, 100.0)
_STATUS_SECONDS = 0.25


@with_look
def relay(
    source: Annotated[
        str, typer.Argument(metavar="IN", help="udp://HOST:PORT (RTP H.264), rtsp://..., /dev/videoN or a video file.")
    ],
    destination: Annotated[str, typer.Argument(metavar="OUT", help="udp://HOST:PORT, where the viewer listens.")],
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    mask: MaskOption = None,
    lock: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Apply the correction that a survey or the node stored.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Split screen, with the original on the left.")] = False,
    bitrate: Annotated[float, typer.Option(metavar="MBIT", help="Of the output, in megabits a second.")] = 8.0,
    hardware_encoder: Annotated[
        bool, typer.Option("--hardware-encoder", help="Encode on a GPU or video chip, if there is one.")
    ] = False,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Copy the output to a new .mkv, .mp4 or .ts; it survives a crash."),
    ] = None,
    *,
    look: Look,
) -> None:
    """Restore live video on its way to QGroundControl or another RTP viewer. Ctrl-C ends it."""
    from uw_restore_core.live.allocator import keep_freed_frames
    from uw_restore_core.lock import Lock
    from uw_restore_tools.batch import EXIT_FAILED, EXIT_SALVAGED, say
    from uw_restore_tools.relay.address import UdpAddress
    from uw_restore_tools.relay.encoder import LiveEncoder
    from uw_restore_tools.relay.pipeline import Relay
    from uw_restore_tools.relay.recorder import Recorder
    from uw_restore_tools.relay.sender import Sender
    from uw_restore_tools.relay.sources import open_source

    if not _BIT_RATES[0] <= bitrate <= _BIT_RATES[1]:
        raise RestoreError(f"--bitrate is {bitrate:g}. Give megabits a second, from 0.1 to 100, such as 8.")
    if lock and not lock.exists():
        raise RestoreError(f"--lock {lock} does not exist. Fit it first, with `uw-restore enhance --lock` on stills.")
    stored = Lock.read(lock) if lock else None
    if stored:
        say(
            f"Applying the correction stored in {lock}; --model, --strength and --clarity do not change it.",
            stderr=True,
        )
    address = UdpAddress.parse(destination).as_destination()
    camera = open_source(source, address)

    def open_stream() -> tuple[Restorer, Stream]:
        restorer = Restorer(model, backend, mask=mask, **asdict(look))
        stream = restorer.stream()
        stream.lock = stored
        return restorer, stream

    keep_freed_frames()
    encoder = LiveEncoder(round(bitrate * 1e6), hardware_encoder)
    with ExitStack() as stack:
        recorder = stack.enter_context(closing(Recorder(record))) if record else None
        live = Relay(camera, open_stream, compare, encoder, stack.enter_context(closing(Sender(address))), recorder)
        say(f"Relaying {camera.name} to {address}, encoded by {encoder.name} at {bitrate:g} Mbit/s.", stderr=True)
        ended = _run_until_stopped(live)

    say(live.summary(), stderr=True)
    status = 0
    if camera.damage:
        say(f"{camera.name}: {camera.damage}.", stderr=True)
        status = EXIT_SALVAGED
    if recorder and recorder.problem:
        say(recorder.problem, stderr=True)
        status = EXIT_FAILED
    if not ended:
        os._exit(status)  # Python's usual exit would unload TensorRT under the thread that is building an engine.
    raise typer.Exit(status)


def _run_until_stopped(live: "Relay") -> bool:
    """Show the status until a signal comes or the file ends. Returns whether every thread has ended."""
    from uw_restore_tools.relay.status import StatusLine

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    live.start()
    try:
        with closing(StatusLine()) as line:
            time.sleep(_STATUS_SECONDS)
            while not signals and live.running():
                line.show(live.status())
                time.sleep(_STATUS_SECONDS)
    finally:
        ended = live.stop()
    return ended
