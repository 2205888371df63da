"""The error that commands show as one line, without a traceback."""


class InputError(ValueError):
    """A file or setting that the user can mend. The message names it and gives the cause."""


def one_line(error: Exception) -> str:
    """Another library's message, fit to quote in an `InputError`."""
    return " ".join(str(error).split())
