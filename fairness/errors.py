"""The one kind of error that Fairkeep shows to its users."""

from typing import Self


class FairkeepError(ValueError):
    """A problem that the user can fix, in one line that names the cause and the fix.

    `message` reaches logs, alerts, the ledger and Prefect's database, so it holds no text from a
    file. `quote` may name a file's columns or categories, and is shown on the terminal alone.
    """

    def __init__(self, message: str, quote: str = "") -> None:
        super().__init__(message + quote)
        self.message, self.quote = message, quote

    def at(self, place: str) -> Self:
        """The same error, prefixed with where it arose."""
        return type(self)(f"{place}: {self.message}", self.quote)

    def unquoted(self) -> Self:
        """The same error, with the quote left out of its text."""
        error = type(self)(self.message)
        error.quote = self.quote
        return error
