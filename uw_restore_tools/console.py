"""What a run says to its user: lines of text, and an exit status."""

import re

from rich.console import Console

EXIT_FAILED = 1
EXIT_SALVAGED = 3

_UNSEEN = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def spelt_out(line: str) -> str:
    """With control characters and undecodable bytes as escapes, so that a file's name stays text."""
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), line)


def say(text: str, stderr: bool = False) -> None:
    """Print a line verbatim, whatever brackets or control characters the file names in it hold."""
    text = "\n".join(map(spelt_out, text.split("\n")))
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
