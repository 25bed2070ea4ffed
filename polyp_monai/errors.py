"""Errors that the user can fix. The command line prints them without a traceback."""

import errno


class PolypError(ValueError):
    """Something is wrong with the data, the model or the run folder; the message names it."""


class UsageError(PolypError):
    """A setting or an argument is wrong."""


class MediaError(PolypError):
    """One file cannot be used. A batch reports it and goes on."""


class NotEndoscopyError(MediaError):
    """A sound file that holds something else, such as a CT slice. A batch names and skips it."""


def is_disk_full(error: BaseException) -> bool:
    """Whether a write failed for want of room or quota, in a file or in a SQLite database."""
    no_room = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return no_room or getattr(error, "sqlite_errorname", None) == "SQLITE_FULL"
