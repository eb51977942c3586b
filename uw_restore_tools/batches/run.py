"""What a run says to its user: lines of text, and an exit status."""

from rich.console import Console

EXIT_FAILED = 1
EXIT_SALVAGED = 3


def say(text: str, stderr: bool = False) -> None:
    """Print a line verbatim, whatever brackets or undecodable bytes the file names in it hold."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
