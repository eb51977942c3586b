"""The live fields of a ``Look``, kept from one start of the relay to the next."""

import json
from pathlib import Path
from typing import Any

from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.live.controls import Controls
from uw_restore_core.look import SETTINGS, Look

_FORMAT_VERSION = 1
_LARGEST_FILE = 2**16


def read_settings(path: Path) -> dict[str, Any]:
    """What is stored there, or nothing if there is no file yet."""
    try:
        with path.open("rb") as file:
            stored = json.loads(file.read(_LARGEST_FILE))
        if not isinstance(stored, dict) or not isinstance(stored.get("look"), dict):
            raise ValueError('it has no "look"')
        if stored.get("format_version") != _FORMAT_VERSION:
            raise ValueError(f"its format_version is {stored.get('format_version')!r}, and this release reads 1")
        look = Controls(Look()).changed(stored["look"]).look
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise RestoreError(f"The settings in {path} cannot be read ({error.strerror}). Name another file.") from None
    except (ValueError, RecursionError, RestoreError) as error:
        why = str(error).rstrip(".")
        raise RestoreError(f"{path} does not hold the relay's settings ({why}). Mend it or name a new file.") from None
    return {name: getattr(look, name) for name in stored["look"] if name in SETTINGS}


def write_settings(path: Path, look: Look) -> None:
    live = {name: getattr(look, name) for name, setting in SETTINGS.items() if setting.live}
    try:
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps({"format_version": _FORMAT_VERSION, "look": live}, indent=2) + "\n")
    except OSError as error:
        raise RestoreError(f"{path} cannot be written ({error.strerror}). Check the disk.") from None
