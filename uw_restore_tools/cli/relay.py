"""`uw-restore relay`: a camera's live video, restored, to the pilot's screen."""

import os
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from uw_restore_core import Lock, RestoreError
from uw_restore_core.look import Look
from uw_restore_tools.cli.command import (
    BackendOption,
    ColourMatrixOption,
    ColourRangeOption,
    MaskOption,
    MaxHeightOption,
    ModelOption,
    with_look,
)
from uw_restore_tools.relay.passwords import without_secrets

if TYPE_CHECKING:
    from uw_restore_tools.relay.pipeline import Relay

_BIT_RATES = (0.1, 100.0)
_STATUS_SECONDS = 0.25
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


class RelayCommand(TyperCommand):
    """Keeps a camera's password out of errors, wherever on the line its address was put."""

    allow_extra_args = True  # Else the parser prints them.

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        context.meta["arguments"] = list(args)
        try:
            if super().parse_args(context, args):
                raise typer.BadParameter("Give only IN and OUT, and quote an address that holds spaces.", context)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                error.message = without_secrets(message, context.meta["arguments"])  # type: ignore[attr-defined]
            raise
        return []

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except (RestoreError, OSError) as error:
            raise RestoreError(without_secrets(str(error), context.meta["arguments"])) from None


def _panel_option(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Panel", **options)


@with_look
def relay(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="IN", help="udp://HOST:PORT (RTP), rtsp://..., /dev/videoN or a video file.")
    ],
    destination: Annotated[str, typer.Argument(metavar="OUT", help="udp://HOST:PORT, where the viewer listens.")],
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    mask: MaskOption = None,
    lock: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Apply the correction that a survey or the node stored.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Split screen, with the original on the left.")] = False,
    max_height: MaxHeightOption = 0,
    bitrate: Annotated[float, typer.Option(metavar="MBIT", help="Of the output, in megabits a second.")] = 8.0,
    hardware_encoder: Annotated[
        bool, typer.Option("--hardware-encoder", help="Encode on a GPU or video chip, if there is one.")
    ] = False,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Copy the output to a new .mkv, .mp4 or .ts; it survives a crash."),
    ] = None,
    record_raw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Likewise keep the camera's own stream, not re-encoded.")
    ] = None,
    panel: Annotated[
        str | None, _panel_option(metavar="PORT", help="Serve the pilot's page on 127.0.0.1, or on IP:PORT.")
    ] = None,
    panel_token: Annotated[
        str, _panel_option(metavar="TOKEN", envvar="UW_RESTORE_PANEL_TOKEN", help="Needed beyond 127.0.0.1.")
    ] = "",
    panel_frame: Annotated[
        list[str] | None, _panel_option(metavar="SITE", help="A site beside Cockpit that may show the page in a frame.")
    ] = None,
    folder: Annotated[
        Path | None, _panel_option(metavar="FOLDER", help="For its recordings and snapshots; else --record's, or here.")
    ] = None,
    settings: Annotated[
        Path | None, _panel_option(metavar="FILE.json", help="Where its settings are saved, and read at the start.")
    ] = None,
    *,
    look: Look,
) -> None:
    """Restore live video on its way to QGroundControl or another RTP viewer. Ctrl-C ends it."""
    import cv2

    from uw_restore_core.live.allocator import keep_freed_frames
    from uw_restore_core.live.controls import Controls
    from uw_restore_core.live.encoding import LiveEncoder
    from uw_restore_core.live.loop import Setup
    from uw_restore_core.media.quirks import Colours
    from uw_restore_core.shrinking import check_max_height
    from uw_restore_tools.console import EXIT_FAILED, EXIT_SALVAGED
    from uw_restore_tools.relay.address import UdpAddress
    from uw_restore_tools.relay.console import tell
    from uw_restore_tools.relay.inputs import open_camera
    from uw_restore_tools.relay.panel.access import Access
    from uw_restore_tools.relay.pipeline import Relay
    from uw_restore_tools.relay.recording.evidence import RAW, RESTORED, Evidence
    from uw_restore_tools.relay.sender import Sender

    if not _BIT_RATES[0] <= bitrate <= _BIT_RATES[1]:
        raise RestoreError(f"--bitrate is {bitrate:g}. Give megabits a second, from 0.1 to 100, such as 8.")
    if folder and not folder.is_dir():
        raise RestoreError(f"--folder {folder} is not a folder. Make it first, or check that its disk is mounted.")
    if settings and not panel and not settings.exists():
        raise RestoreError(f"--settings {settings} does not exist. Save it first, from the page of --panel.")
    setup = Setup(model, backend, mask, max_height=check_max_height(max_height))
    access = None if panel is None else Access.parse(panel, panel_token, panel_frame or ())
    settings_path = settings or Path(typer.get_app_dir("uw_restore"), "relay.json")
    look = _with_saved_settings(look, settings_path, context) if access or settings else look
    stored, colours = _read_lock(lock), Colours(colour_matrix, colour_range)
    address = UdpAddress.parse(destination).as_destination()
    camera = open_camera(source, address, colours)

    keep_freed_frames()
    cv2.setNumThreads(1)  # Its work here is small, and its pool would spin on the cores that the codecs need.
    encoder = LiveEncoder(round(bitrate * 1e6), hardware_encoder)
    recordings = {kind: path for kind, path in ((RESTORED, record), (RAW, record_raw)) if path}
    evidence = Evidence(folder or next((path.parent for path in recordings.values()), Path()))
    with ExitStack() as stack:
        stack.callback(evidence.stop_recording)
        for kind, path in recordings.items():
            evidence.record(kind, path)
        sender, controls = stack.enter_context(closing(Sender(address))), Controls(look, locked=stored is not None)
        live = Relay(camera, encoder, sender, evidence, setup, controls, stored, colours, compare)
        tell(f"Relaying {camera.name} to {address}, encoded by {encoder.name} at {bitrate:g} Mbit/s.")
        if access:
            from uw_restore_tools.relay.panel.server import Panel

            stack.enter_context(closing(Panel(live, access, settings_path)))
            tell(f"The panel is at {access.url}")
        ended = _run_until_stopped(live)

    for line in (live.summary(), *[f"{camera.name}: {camera.damage}."] * bool(camera.damage), *evidence.all_problems):
        tell(line)
    status = EXIT_FAILED if evidence.all_problems else EXIT_SALVAGED if camera.damage else 0
    if not ended:
        os._exit(status)  # Python's usual exit would unload TensorRT under the thread that is building an engine.
    raise typer.Exit(status)


def _read_lock(path: Path | None) -> Lock | None:
    from uw_restore_tools.locks.survey import notices
    from uw_restore_tools.relay.console import tell

    if path is None:
        return None
    if not path.exists():
        raise RestoreError(f"--lock {path} does not exist. Fit it first, with `uw-restore enhance --lock` on stills.")
    lock = Lock.read(path)
    for line in notices(lock, path):
        tell(line)
    return lock


def _with_saved_settings(look: Look, path: Path, context: Any) -> Look:
    """A flag that was typed beats what was saved."""
    from uw_restore_tools.relay.console import tell
    from uw_restore_tools.relay.saved_settings import read_settings

    stored = read_settings(path)
    saved = {name: value for name, value in stored.items() if context.get_parameter_source(name).name == "DEFAULT"}
    if saved:
        tell(f"Using what was saved in {path}: {', '.join(f'{name} {value}' for name, value in saved.items())}.")
    return look.changed(**saved)


def _run_until_stopped(live: "Relay") -> bool:
    """Show the status until a signal comes or the file ends. Returns whether every thread has ended."""
    from uw_restore_tools.relay.console import StatusLine

    signals: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    with StatusLine() as line:
        live.start()
        try:
            time.sleep(_STATUS_SECONDS)
            while not signals and live.running():
                line.show(live.status())
                time.sleep(_STATUS_SECONDS)
        finally:
            ended = live.stop()
    return ended
