"""The one kind of error that Fairkeep shows to its users."""

import sys
from typing import Self


class FairkeepError(ValueError):
    """A problem that the user can fix, in one line that names the cause and the fix.

    `message` reaches logs, alerts, the ledger and Prefect's database, so it holds no text from a
    file. `quote` may name a file's columns or categories, and is shown on the terminal alone.

    `code` is the type and the function that made the error. It tells a new fault from the same one
    with another count, date or file name in its message.
    """

    def __init__(self, message: str, quote: str = "") -> None:
        super().__init__(message + quote)
        self.message, self.quote = message, quote
        frame = sys._getframe(1)
        while frame.f_back and frame.f_locals.get("self") is self:  # A subclass's constructor.
            frame = frame.f_back
        self.code = f"{type(self).__name__} in {frame.f_code.co_name}"

    def at(self, place: str) -> Self:
        """The same error, prefixed with where it arose."""
        return self._reworded(f"{place}: {self.message}", self.quote)

    def unquoted(self) -> Self:
        """The same error, with the quote left out of its text."""
        return self._reworded(self.message, "")

    def _reworded(self, message: str, shown_quote: str) -> Self:
        error = type(self)(message, shown_quote)
        vars(error).update(vars(self), message=message)
        return error
