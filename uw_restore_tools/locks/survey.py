"""One colour correction for a whole survey, kept in a file so that reruns and other machines apply the same."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from uw_restore_core.atomic import NOTHING, atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock
from uw_restore_core.restorer import Restorer
from uw_restore_tools.console import say
from uw_restore_tools.footage import Footage
from uw_restore_tools.locks.grey_card import Box, GreyCard
from uw_restore_tools.locks.turning import turn_of, turned, turned_lock
from uw_restore_tools.photos.reader import read_photo

_PHOTOS, _FRAMES = 64, 32


def survey_lock(path: Path, photos: Sequence[Path], restorer: Restorer, grey: Box | None = None) -> Lock:
    """The correction stored in ``path``, which is first fitted to photos from all over the survey if it is absent.

    ``grey`` marks a grey card in the first photo.
    """
    if grey and not photos:
        raise RestoreError("--grey marks a card in the first photo, and there is none. Name the card's photo first.")
    card = GreyCard(photos[0], grey) if grey else None
    if lock := _stored(path):
        if card and not card.is_neutral_under(lock):  # If it is, this is a rerun.
            raise RestoreError(
                f"{path} exists, and was not made with {card.name}. A stored lock is never changed: "
                "name a new one, or leave out --grey."
            )
        return lock
    say(f"Fitting one correction to {min(len(photos), _PHOTOS)} photos, to be stored in {path}.", stderr=True)
    lock = _fit_to_photos(photos, restorer)
    if card:
        say(f"Making {card.name} neutral.", stderr=True)
    return _store(card.neutralised(lock) if card else lock, path)


def footage_lock(path: Path, recordings: Sequence[Footage], restorer: Restorer) -> Lock:
    """The same, fitted to frames from all over these recordings."""
    if lock := _stored(path):
        return lock
    say(f"Fitting one correction to frames from all over the footage, to be stored in {path}.", stderr=True)
    return _store(restorer.fit_lock(_sample_frames(recordings)), path)


def refuse_new_lock(path: Path, output: Path) -> None:
    """For an output folder whose results are to stay."""
    if not path.exists():
        raise RestoreError(
            f"{output} holds results made without {path}, which is new, so their colours would not match. "
            "Name a new output folder, or pass --overwrite."
        )


def _stored(path: Path) -> Lock | None:
    if path.suffix.lower() != ".json":
        raise RestoreError(f"--lock {path} does not name a .json file. Write, for example, --lock survey.json.")
    if not path.exists():
        return None
    lock = Lock.read(path)
    say("\n".join(notices(lock, path)), stderr=True)
    return lock


def notices(lock: Lock, path: Path) -> list[str]:
    """What a command says when it applies a stored lock."""
    applying = f"Applying the correction stored in {path}; --model, --strength and --clarity do not change it."
    return [applying, lock.terms_warning] if lock.terms_warning else [applying]


def _store(lock: Lock, path: Path) -> Lock:
    with atomic_path(path, only_over=NOTHING) as temporary:
        lock.write(temporary)
    return lock


def _fit_to_photos(paths: Sequence[Path], restorer: Restorer) -> Lock:
    """They are all laid as the first is, since that is how a mask for them was drawn."""
    turns: list[int] = []

    def sampled() -> Iterator[Array]:
        for index in np.linspace(0, len(paths) - 1, min(len(paths), _PHOTOS)).round().astype(int):
            with suppress(RestoreError):  # A bad file is reported when its turn comes to be restored.
                photo = read_photo(paths[index])
                turns.append(turn := turn_of(photo))
                scene = photo.scene()
                yield scene if turn == turns[0] else turned(turned(scene, turn, back=True), turns[0])

    return turned_lock(restorer.fit_lock(sampled()), turns[0], back=True)


def _sample_frames(recordings: Sequence[Footage]) -> Iterator[Array]:
    for footage in recordings:
        with suppress(RestoreError, OSError):  # Likewise.
            yield from (glimpse.frames[-1].rgb for glimpse in footage.glimpses(-(-_FRAMES // len(recordings))))
