"""The one kind of error that Fairkeep shows to its users."""


class FairkeepError(ValueError):
    """A problem that the user can fix.

    The message is one line that names the cause and the fix. It reaches logs, alerts and
    Prefect's database, so it never quotes an id or a row about a person.
    """
