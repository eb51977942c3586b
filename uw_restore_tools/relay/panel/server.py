"""The panel's web server, on a thread of its own. Browsers ask for what they want, so a stuck one holds nothing up."""

import asyncio
import json
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from aiohttp import web

from uw_restore_core.errors import RestoreError
from uw_restore_core.lock import Lock
from uw_restore_core.operating_system import usable_cores
from uw_restore_tools.relay.output import Pair
from uw_restore_tools.relay.panel.access import Access
from uw_restore_tools.relay.panel.preview import preview_jpeg
from uw_restore_tools.relay.panel.state import State, fields
from uw_restore_tools.relay.pipeline import Relay
from uw_restore_tools.relay.recording.evidence import Saved
from uw_restore_tools.relay.saved_settings import write_settings

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_LARGEST_REQUEST = 2**14
# On two cores, making and showing ten pictures a second delays the video.
_PICTURE_SECONDS = 0.1 if usable_cores() > 2 else 0.2
_WATCH_SECONDS, _DISK_SECONDS = 0.25, 1.0
_STALE_SECONDS = 1.5


class _BadRequest(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Panel:
    def __init__(self, relay: Relay, access: Access, settings_path: Path) -> None:
        self._relay, self._access, self._settings_path = relay, access, settings_path.absolute()
        self._state, self._listener = State(relay), access.listen()
        self._files = {
            "/" + each.name.removesuffix("index.html"): (each.read_bytes(), kind)
            for each in (files(__package__) / "page").iterdir()
            if (kind := _TYPES.get(each.name.rpartition(".")[2]))
        }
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
                *(web.get(route, self._file) for route in self._files),
                web.get("/fields", self._fields),
                web.get("/status", self._status),
                web.get("/picture.jpg", self._picture),
                web.get("/settings", self._settings),
                web.patch("/settings", self._change_settings),
                web.post("/settings/save", self._save_settings),
                web.post("/recording/start", self._start_recording),
                web.post("/recording/stop", self._stop_recording),
                web.post("/recording/dismiss", self._dismiss_failure),
                web.post("/snapshot", self._snapshot),
                web.post("/resume", self._resume),
            ]
        )
        # Its own log would print a traceback for each malformed request, from a thread that must not block.
        silent = logging.Logger("panel", logging.CRITICAL + 1)
        runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.2)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        disk = asyncio.create_task(self._watch_disk())
        while not self._closing.is_set():
            self._state.watch()
            await asyncio.sleep(_WATCH_SECONDS)
        disk.cancel()
        await runner.cleanup()

    async def _watch_disk(self) -> None:
        while True:
            self._state.free_bytes = await asyncio.to_thread(self._relay.evidence.free_bytes)
            await asyncio.sleep(_DISK_SECONDS)

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        public = request.path in self._files
        try:
            if refusal := self._access.refusal(request.headers, request.query.get("token", ""), public):
                raise _BadRequest(*refusal)
            response = await handler(request)
        except _BadRequest as error:
            response = web.json_response({"error": str(error)}, status=error.status)
        except RestoreError as error:
            self._state.note_problem(str(error))
            response = web.json_response({"error": str(error)}, status=500)
        response.headers.update(self._access.headers(front_door=request.path == "/"))
        return response

    async def _file(self, request: web.Request) -> web.Response:
        body, kind = self._files[request.path]
        return web.Response(body=body, content_type=kind, charset="utf-8")

    async def _fields(self, _: web.Request) -> web.Response:
        return web.json_response(fields())

    async def _status(self, _: web.Request) -> web.Response:
        return web.json_response(self._state.as_json())

    async def _picture(self, request: web.Request) -> web.Response:
        split, asked_at = math.nan, time.monotonic()
        with suppress(ValueError):
            split = float(request.query.get("split", 0.5))
        if not 0 <= split <= 1:
            raise _BadRequest(400, "split must be a number from 0 to 1.")
        await asyncio.sleep(_PICTURE_SECONDS - asked_at % _PICTURE_SECONDS)  # Every open page gets each beat's frame.
        pair = self._latest()
        about = {
            "Frame-Age": f"{asked_at - pair.received_at:.3f}",  # As of the request, so it may be negative.
            "Frame-Shape": f"{pair.pixel_aspect * pair.raw.shape[1] / pair.raw.shape[0]:.4f}",
            "Frame-Label": "Restored" if pair.is_restored else "Raw, as sent",
        }
        return web.Response(body=preview_jpeg(pair, split), content_type="image/jpeg", headers=about)

    async def _settings(self, _: web.Request) -> web.Response:
        return web.json_response(self._relay.loop.controls.values())

    async def _change_settings(self, request: web.Request) -> web.Response:
        self._apply(await _json_object(request))
        return await self._settings(request)

    async def _resume(self, request: web.Request) -> web.Response:
        """Go on from a state that an earlier run gave, with the very colours that it had locked."""
        earlier, loop = await _json_object(request), self._relay.loop
        try:
            settings, was_recording = dict(earlier["settings"]), earlier["recording"]["running"]
            lock = Lock(**earlier["lock"]) if earlier["lock"] else None
        except (KeyError, TypeError, ValueError, RestoreError):
            raise _BadRequest(400, "The body is not a state of the relay. Send what /status gave.") from None
        self._apply(settings)
        present = loop.locks[0]  # One from --lock may have a flat field too, and is kept.
        if lock and not (present and (present.matrix == lock.matrix).all()):
            loop.locks = [lock]
        return await self._start_recording(request) if was_recording else web.json_response({})

    def _apply(self, values: dict[str, Any]) -> None:
        try:
            self._relay.loop.controls = self._relay.loop.controls.changed(values)
        except RestoreError as error:
            raise _BadRequest(422, str(error)) from None

    async def _save_settings(self, _: web.Request) -> web.Response:
        await asyncio.to_thread(write_settings, self._settings_path, self._relay.loop.controls.look)
        return _report(Saved([self._settings_path], []))

    async def _start_recording(self, _: web.Request) -> web.Response:
        await asyncio.to_thread(self._relay.evidence.start_recording)
        return web.json_response({})

    async def _stop_recording(self, _: web.Request) -> web.Response:
        return _report(await asyncio.to_thread(self._relay.evidence.stop_recording))

    async def _dismiss_failure(self, _: web.Request) -> web.Response:
        await asyncio.to_thread(self._relay.evidence.dismiss_failure)
        return web.json_response({})

    async def _snapshot(self, _: web.Request) -> web.Response:
        return _report(await asyncio.to_thread(self._relay.evidence.snapshot, self._latest()))

    def _latest(self) -> Pair:
        pair = self._relay.output.latest
        if pair is None or time.monotonic() - pair.received_at > _STALE_SECONDS:
            raise _BadRequest(409, "There is no video now.")
        return pair


async def _json_object(request: web.Request) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(values := json.loads(await request.read()), dict):
            return values
    raise _BadRequest(400, 'The body is not a JSON object. Send one such as {"bypass": true}.')


def _report(saved: Saved) -> web.Response:
    return web.json_response({"files": [str(path) for path in saved.files], "remarks": saved.remarks})
