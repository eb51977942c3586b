"""What differs between PyAV 17, 18 and 19."""

import warnings
from fractions import Fraction
from typing import Any

import av

# Before 19, a tag that is not UTF-8 makes opening fail unless this is passed. From 19 on, passing it does.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
# Some options are for one kind of container, and the kind is known only once the file is open.
warnings.filterwarnings("ignore", "The demuxer did not use these options")


def open_input(source: Any, **options: Any) -> Any:
    """``av.open`` for reading, whatever the encoding of the file's tags."""
    return av.open(source, "r", **_LENIENT_TAGS, **options)


def tags_of(owner: Any) -> dict[str, str]:
    """A container's or a track's tags, with U+FFFD for each byte that is not UTF-8."""
    return {_readable(key): _readable(value) for key, value in owner.metadata.items()}


def fraction(ratio: Any) -> Fraction:
    """A time base or a rate, or 0 if it is unknown. PyAV 19 has a type of its own, which lacks some arithmetic."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def _readable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
