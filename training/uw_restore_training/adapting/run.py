"""What both kinds of adaptation share: the size of their frames, and where their results go."""

from pathlib import Path

from uw_restore_core.atomic import atomic_path

FRAME_SIZE = 256


def run_folder(output: Path) -> Path:
    return output.with_name(f"{output.stem}_adaptation")


def publish(trained: Path, output: Path) -> None:
    with atomic_path(output) as temporary:
        temporary.write_bytes(trained.read_bytes())
