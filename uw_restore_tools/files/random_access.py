"""Reading from anywhere in a file, on every operating system."""

from typing import BinaryIO


def read_at(file: BinaryIO, size: int, start: int) -> bytes:
    """Up to ``size`` bytes. The file's position stays where it was."""
    position = file.tell()
    file.seek(start)
    data = file.read(size)
    file.seek(position)
    return data
