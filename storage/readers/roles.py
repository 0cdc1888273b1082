"""Suggests what a log's columns are, from their names and profiles."""

import re

from .columns import column_key
from .profile import ColumnProfile

_NAMES = {
    "id": r"(.* )?(id|uuid|key|ref|reference|number|no)",
    "time": r".*(decided|decision|screening|scored|timestamp).*",
    "groups": r"(.* )?(race|ethnicity|ethnic|sex|gender|age|disability|disabled|veteran|religion"
    r"|nationality|marital)( .*)?|group",
    "decision": r"(.* )?(decision|hired|approved|accepted|selected|offered|admitted|granted|denied"
    r"|rejected|shortlisted|advanced|action taken|prediction)|action",
    "score": r"(.* )?(score|probability|proba)",
    "outcome": r"(.* )?(outcome|qualified|repaid|default|defaulted|label|target|recid)",
    "surname": r"(.* )?(surname|last ?name|family name|lname)",
    "zip": r"(.* )?(zip|zip ?code|zip5|zcta5?|postal code)",
    "amount": r"(.* )?(rate|apr|rate spread|price|premium|fee|limit|salary|pay|wage|compensation)",
    "rank": r"(.* )?(rank|ranking)",
    "segment": r"(.* )?(requisition|req|posting|vacancy)( (id|number|no|code))?|job (id|number)",
}
_STAGES = ("screen", "shortlist", "assess", "interview", "onsite", "stage", "offer", "hire")
"""In their usual order."""
_RACES = {
    "White": "white",
    "Black": "black|african american",
    "Hispanic": "hispanic|latino|hisp",
    "Asian": "asian|api|aapi",
    "Native American": "native|aian|american indian",
    "Multiracial": "multi|multiple|multiracial|2prace",
    "Other": "other",
}


def suggest(columns: list[ColumnProfile], role: str) -> list[ColumnProfile]:
    """The columns that could have the role, the likeliest first."""
    named = [column for column in columns if re.fullmatch(_NAMES[role], _words(column.name))]
    match role:
        case "id":
            unique = [c for c in [*named, *columns] if c.unique]
            return [c for c in unique if c in named or c.kind == "text"] or [
                c for c in named if _words(c.name) == "id"
            ]
        case "time":
            dates = sorted(
                (c for c in [*named, *columns] if c.kind == "dates"), key=lambda c: c.by_period
            )
            return [c for c in dates if not re.search(r"birth|\bdob\b", _words(c.name))]
        case "groups":
            # An age in bands is kept in preference to the same age in years.
            banded = {_words(c.name).split()[0] for c in named if c.kind == "text"}
            unbanded = [c for c in named if c.kind == "numbers" and _words(c.name) not in banded]
            return [c for c in named if c in unbanded or (c.kind == "text" and c.distinct <= 50)]
        case "score":
            numbers = [c for c in named if c.kind == "numbers"]
            return sorted(numbers, key=lambda c: _words(c.name) not in ("score", "model score"))
        case "amount" | "rank":
            return [c for c in named if c.kind == "numbers" and c.distinct > 2]
        case "surname" | "zip":
            return named
        case "segment":
            return [c for c in named if c.distinct > 1 and not c.unique]
        case _:
            return [c for c in named if c.values]


def suggest_stages(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """The columns that could be a funnel's stages. Each is blank for more people than the last."""
    found = []
    for column in columns:
        name = _words(column.name)
        places = [at for at, stem in enumerate(_STAGES) if re.search(rf"\b{stem}(?!er\b)", name)]
        if places and 0 < len(column.values) <= (2 if column.kind == "numbers" else 6):
            found += [(column.missing, places[0], name, column)] * (column.kind != "dates")
    return [column for *_, column in sorted(found, key=lambda each: each[:3])] * (len(found) > 1)


def suggest_probabilities(columns: list[ColumnProfile]) -> dict[str, ColumnProfile]:
    """Each race's column, if several are named for races and hold more than 0 and 1."""
    found = {}
    for race, names in _RACES.items():
        for column in columns:
            name = _words(column.name)
            # Census shares of the area, such as `tract_pct_white`, are not about the person.
            about_area = re.search(r"tract|area|county|population|zip", name)
            is_share = column.kind == "numbers" and column.distinct > 2
            if is_share and not about_area and re.search(rf"\b(p|pr|prob)?({names})\b", name):
                found.setdefault(race, column)
    return found if len(found) > 1 else {}


def _words(name: str) -> str:
    return column_key(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", name))
