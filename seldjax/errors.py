"""The error that a user can fix."""

import errno

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(ValueError):
    """A bad file or setting. The message names it, the cause and the remedy, in a line or two.

    The command line prints it without a traceback and exits 2.
    """


def require(holds: bool, message: str) -> None:
    """Raises `UserError` with `message` unless the condition holds."""
    if not holds:
        raise UserError(message)


def first_line(error: BaseException) -> str:
    """Returns the start of what another library's error says."""
    return (str(error).strip() or repr(error)).splitlines()[0][:200]
