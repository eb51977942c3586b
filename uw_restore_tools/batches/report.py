"""One page about a run, with what needs a look at its top. It needs no other file, and runs no script."""

import base64
import html
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from uw_restore_core import __version__
from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.look import SETTINGS
from uw_restore_tools.batches.job import Job, Outcome, Status
from uw_restore_tools.console import say, spelt_out

_OPENING = '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="generator" content="uw_restore">\n'
_HEAD = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>uw_restore report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 78rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin-bottom: .3rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
p { margin: .2rem 0; } small { opacity: .75; }
summary { cursor: pointer; padding: .35rem 0; }
summary, td, p { overflow-wrap: anywhere; }
bdi { white-space: pre-wrap; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; }
th, td { text-align: left; vertical-align: top; padding: .4rem .5rem; border-bottom: 1px solid #8885; }
th:nth-child(-n+2) { width: min(var(--side), 22vw); } th:nth-child(4) { width: 7.5rem; } th:nth-child(5) { width: 6rem; }
img { display: block; max-width: 100%; max-height: calc(var(--side) * .75); }
.failed, .damaged, .alone { font-weight: 600; }
.failed { color: light-dark(#b3261e, #ff8a80); } .damaged, .alone { color: light-dark(#8a5300, #ffca70); }
</style>
"""  # noqa: E501
_TABLE = "<table><thead><tr><th>Raw<th>Restored<th>Input<th>Status<th>Time<tbody>\n"
_FAILED, _DAMAGED, _LEFT_ALONE, _UNFINISHED, _FINE = _HEADINGS = (
    "Failed",
    "Damaged, and salvaged in part",
    "With frames left alone, as unlit or featureless",
    "Not finished",
    "Restored",
)
_STATUS_CELLS = {
    Status.FAILED: '<td class="failed">Failed',
    Status.SALVAGED: '<td class="damaged">Salvaged',
    Status.RESTORED: "<td>Restored",
    Status.SKIPPED: "<td>Done earlier",
    Status.UNFINISHED: "<td>Not finished",
}
_ROWS_IN_A_FOLD = 200  # A browser lays out nothing of a closed fold, and still searches it.
_MOST_WITH_LARGE_PICTURES, _LARGE_SIDE, _SMALL_SIDE = 1000, 256, 128
_NAMED_APART = ("model", "model_name", "model_terms", "lock", "lock_model", "lock_terms", "renderer")


class Report:
    """Rows wait in a temporary file, so memory does not grow with their pictures."""

    def __init__(self, path: Path, jobs: Sequence[Job], overwrite: bool) -> None:
        _check_place(path, jobs, overwrite)
        self.thumbnail_side = _LARGE_SIDE if len(jobs) <= _MOST_WITH_LARGE_PICTURES else _SMALL_SIDE
        self._path, self._jobs = path, jobs
        self._rows = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[Job, tuple[str, int, int]] = {}

    def add(self, job: Job, outcome: Outcome) -> None:
        headings = {Status.FAILED: _FAILED, Status.SALVAGED: _DAMAGED, Status.UNFINISHED: _UNFINISHED}
        heading = headings.get(outcome.status, _LEFT_ALONE if outcome.left_alone else _FINE)
        self._places[job] = heading, self._rows.tell(), self._rows.write(_row(job, outcome).encode())

    def write(self, summary: str) -> None:
        sections: dict[str, list[Job]] = {heading: [] for heading in _HEADINGS}
        for job in self._jobs:
            if job not in self._places:
                self.add(job, Outcome(Status.SKIPPED if job.is_done else Status.UNFINISHED))
            sections[self._places[job][0]].append(job)
        with atomic_path(self._path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as page:
            page.write(self._top(summary, sections))
            for number, (heading, jobs) in enumerate(sections.items()):
                if jobs:
                    page.write(f'<h2 id="part{number}">{heading} ({len(jobs):,})</h2>\n')
                    page.writelines(self._folds(jobs))
        say(f"The report is {self._path}.", stderr=True)

    def close(self) -> None:
        self._rows.close()

    def _top(self, summary: str, sections: dict[str, list[Job]]) -> str:
        links = [
            f'<a href="#part{number}">{heading}: {len(jobs):,}</a>'
            for number, (heading, jobs) in enumerate(sections.items())
            if jobs
        ]
        if len(sections[_FINE]) == len(self._jobs):
            links = ["No input failed, was found damaged, or had frames left alone."]
        when = datetime.now().astimezone().isoformat(" ", "minutes")
        settings = {key: value for job in self._jobs for key, value in job.settings.items()}
        return (
            f'{_OPENING}{_HEAD}<body style="--side: {self.thumbnail_side}px"><h1>uw_restore report</h1>\n'
            f"<p>{_text(summary)}<p>{' &middot; '.join(links)}\n"
            f"<p><small>uw_restore {__version__}, {when}. {_text(_described(settings))}</small>\n"
        )

    def _folds(self, jobs: list[Job]) -> Iterator[str]:
        for start in range(0, len(jobs), _ROWS_IN_A_FOLD):
            fold = jobs[start : start + _ROWS_IN_A_FOLD]
            span = f"{start + 1:,} to {start + len(fold):,}: {_name(fold[0].source)} to {_name(fold[-1].source)}"
            is_folded = len(fold) < len(jobs)
            yield f"<details{'' if start else ' open'}><summary>{span}</summary>" * is_folded + _TABLE
            for _, at, length in map(self._places.__getitem__, fold):
                self._rows.seek(at)
                yield self._rows.read(length).decode()
            yield "</table>" + "</details>" * is_folded + "\n"


def _check_place(path: Path, jobs: Sequence[Job], overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise RestoreError(f"--report {path} does not name an .html file. Write, for example, --report run.html.")
    places = {path.resolve(), *path.resolve().parents}
    for job in jobs:
        if not places.isdisjoint((job.source.resolve(), job.target.resolve())):
            raise RestoreError(f"--report {path} would change {job.source} or its result. Name another place.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            if file.read(len(_OPENING)) not in (_OPENING.encode(), b""):
                raise RestoreError(f"{path} exists, and is not a report. Name another, or pass --overwrite.")
    try:  # Now, rather than after a night's work.
        tempfile.TemporaryFile(dir=next(filter(Path.exists, path.resolve().parents))).close()
    except OSError as error:
        raise RestoreError(f"--report {path} cannot be written ({error.strerror}). Name another place.") from None


def _row(job: Job, outcome: Outcome) -> str:
    pictures = [
        f'<td><img loading="lazy" alt="{kind}" src="data:image/webp;base64,{base64.b64encode(picture).decode()}">'
        for kind, picture in zip(("Raw", "Restored"), outcome.thumbnails, strict=False)
    ]
    if outcome.status is Status.FAILED:
        del pictures[1:]
    lines = [f"<p>{_text(text)}" for text in (outcome.problem, *outcome.notes) if text]
    if outcome.left_alone:
        among = f" of {outcome.frames:,}" if outcome.frames >= outcome.left_alone else ""
        lines.insert(0, f'<p class="alone">Frames left alone: {outcome.left_alone:,}{among}')
    has_result = outcome.status not in (Status.FAILED, Status.UNFINISHED)
    result = f"<p><small>Result: {_name(job.target)}</small>" * has_result
    time = f"{outcome.seconds:.2f} s" if outcome.seconds and not job.is_done else ""
    frames = f"<p><small>{outcome.frames:,} frames</small>" * (outcome.frames > 1)
    return (
        f"<tr>{''.join(pictures)}{'<td>' * (2 - len(pictures))}<td>{_name(job.source)}{result}{''.join(lines)}"
        f"{_STATUS_CELLS[outcome.status]}<td>{time}{frames}\n"
    )


def _described(settings: dict[str, object]) -> str:
    if "lock" in settings:
        maker = f"the model {settings['lock_model']}" if settings.get("lock_model") else "an unknown model"
        colours = f"A lock from {maker}; terms: {settings.get('lock_terms')}."
    else:
        colours = f"Model {settings.get('model_name')}; terms: {settings.get('model_terms')}."
    changed = [
        f"{key.replace('_', ' ')} {value}"
        for key, value in settings.items()
        if key not in _NAMED_APART and (value != SETTINGS[key].default if key in SETTINGS else value)
    ]
    return f"{colours} Settings: {', '.join(changed) or 'the defaults'}."


def _name(path: Path) -> str:
    return f"<bdi>{_text(str(path))}</bdi>"


def _text(text: str) -> str:
    return html.escape(spelt_out(text))
