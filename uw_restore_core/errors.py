"""The one exception that users are meant to see."""


class RestoreError(Exception):
    """A fault the user can mend. Its message names the input, the problem and the remedy."""


class MaskError(RestoreError):
    """The mask does not suit the frame. Reloading the model would not help."""

    camera = 0
    """Whose, in a group."""
