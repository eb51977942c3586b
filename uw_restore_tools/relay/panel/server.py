"""The panel's web server, on a thread of its own. Browsers ask for what they want, so a stuck one holds nothing up."""

import asyncio
import json
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from aiohttp import web

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import usable_cores
from uw_restore_core.look import SETTINGS
from uw_restore_tools.relay.output import Pair
from uw_restore_tools.relay.panel.access import Access
from uw_restore_tools.relay.panel.preview import preview_jpeg
from uw_restore_tools.relay.pipeline import Relay, Status
from uw_restore_tools.relay.saved_settings import write_settings

_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_LARGEST_REQUEST = 2**14
# Between pictures, however many browsers ask. On two cores, making and showing ten a second delays the video.
_PICTURE_SECONDS = 0.1 if usable_cores() > 2 else 0.2
_WATCH_SECONDS = 0.25
_STALE_SECONDS = 1.5


class _BadRequest(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Panel:
    def __init__(self, relay: Relay, access: Access, settings_path: Path) -> None:
        self._relay, self._access, self._settings_path = relay, access, settings_path
        self._listener = access.listen()
        self._files = {route: (files(__package__) / name).read_bytes() for route, (name, _) in _FILES.items()}
        self._problem, self._problem_at, self._had_video = "", 0.0, False
        self._free_bytes: int | None = None
        self._next_picture_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="panel", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2.0)

    async def _serve(self) -> None:
        app = web.Application(middlewares=[self._guard], client_max_size=_LARGEST_REQUEST)
        app.add_routes(
            [
                *(web.get(route, self._file) for route in _FILES),
                web.get("/fields", self._fields),
                web.get("/status", self._status),
                web.get("/picture.jpg", self._picture),
                web.get("/settings", self._settings),
                web.patch("/settings", self._change_settings),
                web.post("/settings/save", self._save_settings),
                web.post("/recording/start", self._start_recording),
                web.post("/recording/stop", self._stop_recording),
                web.post("/snapshot", self._snapshot),
            ]
        )
        # Its own log would print a traceback for each malformed request, from a thread that must not block.
        silent = logging.Logger("panel", logging.CRITICAL + 1)
        runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.2)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        disk = asyncio.create_task(self._watch_disk())
        while not self._closing.is_set():
            self._note_problems(self._relay.status())
            await asyncio.sleep(_WATCH_SECONDS)
        disk.cancel()
        await runner.cleanup()

    async def _watch_disk(self) -> None:
        while True:
            self._free_bytes = await asyncio.to_thread(self._relay.evidence.free_bytes)
            await asyncio.sleep(2.0)

    def _note_problems(self, status: Status) -> None:
        self._had_video |= status.video
        if status.problems or (self._had_video and not status.receiving):
            self._problem = " ".join(status.problems) if status.receiving else status.state
            self._problem_at = time.monotonic()

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            if refusal := self._access.refusal(request.headers, request.query.get("token", ""), request.path in _FILES):
                raise _BadRequest(*refusal)
            response = await handler(request)
        except _BadRequest as error:
            response = web.json_response({"error": str(error)}, status=error.status)
        except RestoreError as error:
            self._problem, self._problem_at = str(error), time.monotonic()
            response = web.json_response({"error": str(error)}, status=500)
        response.headers.update(self._access.headers())
        return response

    async def _file(self, request: web.Request) -> web.Response:
        return web.Response(body=self._files[request.path], content_type=_FILES[request.path][1], charset="utf-8")

    async def _fields(self, _: web.Request) -> web.Response:
        fields = [
            {
                "name": name,
                "help": setting.help,
                "default": setting.default,
                "limits": [None if math.isinf(limit) else limit for limit in setting.limits],
                "under_lock": setting.under_lock,
            }
            for name, setting in SETTINGS.items()
            if setting.live
        ]
        return web.json_response(fields)

    async def _status(self, _: web.Request) -> web.Response:
        status, pair = self._relay.status(), self._relay.output.latest
        self._note_problems(status)
        recordings = [{"file": str(each.path), "started": each.started} for each in self._relay.evidence.recorders]
        return web.json_response(
            {
                **asdict(status),
                "shape": pair and pair.pixel_aspect * pair.raw.shape[1] / pair.raw.shape[0],
                "settings": self._relay.loop.controls.values(),
                "recordings": recordings,
                "free_bytes": self._free_bytes,
                "last_problem": self._problem,
                "seconds_since_problem": time.monotonic() - self._problem_at if self._problem else None,
            }
        )

    async def _picture(self, request: web.Request) -> web.Response:
        split = math.nan
        with suppress(ValueError):
            split = float(request.query.get("split", 0.5))
        if not 0 <= split <= 1:
            raise _BadRequest(400, "split must be a number from 0 to 1.")
        while (wait := self._next_picture_at - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        self._next_picture_at = time.monotonic() + _PICTURE_SECONDS
        return web.Response(body=preview_jpeg(self._latest(), split), content_type="image/jpeg")

    async def _settings(self, _: web.Request) -> web.Response:
        return web.json_response(self._relay.loop.controls.values())

    async def _change_settings(self, request: web.Request) -> web.Response:
        values: Any = None
        with suppress(ValueError, RecursionError):
            values = json.loads(await request.read())
        if not isinstance(values, dict):
            raise _BadRequest(400, 'The body is not a JSON object. Send one such as {"bypass": true}.')
        try:
            self._relay.loop.controls = self._relay.loop.controls.changed(values)
        except RestoreError as error:
            raise _BadRequest(422, str(error)) from None
        return await self._settings(request)

    async def _save_settings(self, _: web.Request) -> web.Response:
        await asyncio.to_thread(write_settings, self._settings_path, self._relay.loop.controls.look)
        return web.json_response({"files": [str(self._settings_path)]})

    async def _start_recording(self, _: web.Request) -> web.Response:
        await asyncio.to_thread(self._relay.evidence.start_recording)
        return web.json_response({"files": [str(each.path) for each in self._relay.evidence.recorders]})

    async def _stop_recording(self, _: web.Request) -> web.Response:
        paths = await asyncio.to_thread(self._relay.evidence.stop_recording)
        return web.json_response({"files": [str(path) for path in paths]})

    async def _snapshot(self, _: web.Request) -> web.Response:
        paths = await asyncio.to_thread(self._relay.evidence.snapshot, self._latest())
        return web.json_response({"files": [str(path) for path in paths]})

    def _latest(self) -> Pair:
        pair = self._relay.output.latest
        if pair is None or time.monotonic() - pair.received_at > _STALE_SECONDS:
            raise _BadRequest(409, "There is no video now.")
        return pair
