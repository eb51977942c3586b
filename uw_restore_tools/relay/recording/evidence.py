"""The raw and the restored recording, and snapshots. No file is ever replaced."""

import itertools
import os
import shutil
import threading
import time
from pathlib import Path
from typing import NamedTuple

import cv2

from uw_restore_core.atomic import NOTHING, atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_tools.relay.output import Pair
from uw_restore_tools.relay.packet import Packet
from uw_restore_tools.relay.pictures import with_square_pixels
from uw_restore_tools.relay.recording.recorder import Recorder

RAW, RESTORED = "raw", "restored"


class Saved(NamedTuple):
    files: list[Path]
    """Each exists."""
    remarks: list[str]


class Evidence:
    """What the panel starts goes into ``folder``, named by the time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._recorders: dict[str, Recorder] = {}
        self._past_problems: list[str] = []
        self._changing = threading.RLock()

    @property
    def recorders(self) -> dict[str, Recorder]:
        """Those that are running, by their kind."""
        return {kind: each for kind, each in self._recorders.items() if each.running}

    @property
    def problems(self) -> list[str]:
        """Of the recordings that have not been stopped."""
        return [each.problem for each in self._recorders.values() if each.problem]

    @property
    def all_problems(self) -> list[str]:
        return self._past_problems + self.problems

    def keep_raw(self, packet: Packet) -> None:
        if recorder := self._recorders.get(RAW):
            recorder.add(packet)

    def keep_restored(self, packet: Packet) -> None:
        if recorder := self._recorders.get(RESTORED):
            recorder.add(packet)

    def record(self, kind: str, path: Path) -> None:
        self._recorders = self._recorders | {kind: Recorder(path, reordered=kind == RAW)}

    def start_recording(self) -> None:
        with self._changing:
            if self.recorders:
                return
            self.dismiss_failure()
            try:
                for kind, path in self._new_paths(".mkv").items():
                    self.record(kind, path)
            except RestoreError:
                self.stop_recording()
                raise

    def dismiss_failure(self) -> None:
        """Put away recordings that have all stopped by themselves."""
        with self._changing:
            if not self.recorders:
                self.stop_recording()

    def stop_recording(self) -> Saved:
        with self._changing:
            stopped, self._recorders = self._recorders, {}
            for recorder in stopped.values():
                recorder.close()
            problems = [each.problem for each in stopped.values() if each.problem]
            self._past_problems += problems
            files = [path for each in stopped.values() for path in each.paths if os.path.exists(path)]
            empty = [kind for kind, each in stopped.items() if not each.paths and not each.problem]
            remarks = [f"No {' or '.join(empty)} video came, so none was recorded."] * bool(empty)
            return Saved(files, problems + remarks)

    def snapshot(self, pair: Pair) -> Saved:
        frames = {RAW: pair.raw, RESTORED: pair.restored} if pair.is_restored else {RAW: pair.raw}
        with self._changing:
            paths = self._new_paths(".png")
            for kind, frame in frames.items():
                path = paths[kind]
                bgr = cv2.cvtColor(with_square_pixels(frame, pair.pixel_aspect)[:, :], cv2.COLOR_RGB2BGR)
                try:
                    with atomic_path(path, only_over=NOTHING) as temporary:
                        temporary.write_bytes(cv2.imencode(".png", bgr)[1].tobytes())
                except OSError as error:
                    raise RestoreError(f"{path} cannot be written ({error.strerror}). Check the disk.") from None
        remarks = [] if pair.is_restored else ["This frame was passed raw, so there is no restored picture."]
        return Saved([paths[kind] for kind in frames], remarks)

    def free_bytes(self) -> int | None:
        """On the fullest disk in use, or None if one has gone."""
        folders = [each.path.parent for each in self.recorders.values()] or [self._folder]
        try:
            return min(shutil.disk_usage(folder).free for folder in folders)
        except OSError:
            return None

    def _new_paths(self, suffix: str) -> dict[str, Path]:
        now = time.strftime("dive-%Y%m%d-%H%M%S")
        stems = (f"{now}-{number}" if number > 1 else now for number in itertools.count(1))
        choices = ({kind: self._folder / f"{stem}-{kind}{suffix}" for kind in (RAW, RESTORED)} for stem in stems)
        return next(paths for paths in choices if not any(map(os.path.lexists, paths.values())))
