"""The error that users are meant to read."""


class InputError(ValueError):
    """Input or settings that cannot be used. The message names the cause and, where there is one, the fix."""
