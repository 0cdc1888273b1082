"""The settings for a loan register under the US Home Mortgage Disclosure Act, from 2018 on."""

from typing import Any

from ..storage.readers.columns import column_key

_ATTRIBUTES = (
    {"derived race": [], "applicant race 1": [6, 7]},
    {"derived ethnicity": [], "applicant ethnicity 1": [3, 4]},
    {"derived sex": [], "applicant sex": [3, 4]},
    {"applicant age above 62": [], "applicant age": []},
)
"""Each attribute's columns, the best first, with the codes for not provided or applicable."""

# Approved: 1 originated, 2 not accepted. 3 is denied. No credit decision: 4 withdrawn,
# 5 incomplete, 6 purchased. Requests for preapproval, 7 and 8, are another decision.
_ACTIONS = {"favorable": [1, 2], "unfavorable": [3], "ignore": [4, 5, 6, 7, 8]}


def hmda_options(names: list[str], actions: tuple[str, ...]) -> dict[str, Any]:
    """What `init` would have to be told about such a file; nothing for any other.

    `actions` are the values of the column `action_taken`.
    """
    columns = {column_key(name): name for name in names}
    found = [next((key for key in each if key in columns), None) for each in _ATTRIBUTES]
    if not actions or not set(actions) <= set("12345678") or not any(found):
        return {}
    codes = {key: listed for each in _ATTRIBUTES for key, listed in each.items()}
    return {
        "decision": columns["action taken"],
        **{name: tuple(values) for name, values in _ACTIONS.items()},
        "id": columns.get("uli"),
        "time": columns.get("action taken date") or columns.get("activity year"),
        "groups": tuple(columns[key] for key in found if key),
        "unknown": {columns[key]: codes[key] for key in found if key and codes[key]},
    }
