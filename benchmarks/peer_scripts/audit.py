"""Times one tool's selection rate, TPR and FPR for each attribute and their intersection."""

import json
import resource
import sys
import timeit
from collections.abc import Callable

import pandas as pd

GROUPS = ["race", "sex", "age"]
Rates = dict[str, list[float]]
Timed = tuple[Callable[[], object], Callable[..., Rates]]


def fairkeep(frame: pd.DataFrame) -> Timed:
    from fairkeep.fairness import audit

    return (
        lambda: audit(frame, GROUPS, "hired", 1, outcome="qualified", favorable_outcome=1),
        lambda result: {
            "/".join(g.by.values()): [g.selection_rate.value, g.tpr.value, g.fpr.value]
            for g in result.groups
        },
    )


def aequitas(frame: pd.DataFrame) -> Timed:
    from aequitas.group import Group

    # Aequitas has no intersections, so it is handed that column ready made, untimed.
    table = frame.assign(cell=frame["race"] + "/" + frame["sex"] + "/" + frame["age"])
    table = table.rename(columns={"hired": "score", "qualified": "label_value"})
    table = table.astype(dict.fromkeys([*GROUPS, "cell"], object))
    return (
        lambda: Group().get_crosstabs(table, attr_cols=[*GROUPS, "cell"])[0],
        lambda result: {g.attribute_value: [g.pprev, g.tpr, g.fpr] for g in result.itertuples()},
    )


def fairlearn(frame: pd.DataFrame) -> Timed:
    from fairlearn import metrics

    rates = {
        "selection": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
    }

    def by(names: list[str]) -> pd.DataFrame:
        return metrics.MetricFrame(
            metrics=rates,
            y_true=frame["qualified"],
            y_pred=frame["hired"],
            sensitive_features=frame[names],
        ).by_group

    return (
        lambda: [by(names) for names in (*([name] for name in GROUPS), GROUPS)],
        lambda tables: {
            group if isinstance(group, str) else "/".join(group): list(row)
            for table in tables
            for group, row in table.iterrows()
        },
    )


if __name__ == "__main__":
    tool, path = sys.argv[1:]
    work, read = globals()[tool](pd.read_parquet(path))
    results = []
    repeats = 1 if tool == "fairlearn" else 5
    seconds = min(timeit.repeat(lambda: results.append(work()), number=1, repeat=repeats))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps({"seconds": seconds, "peak_gb": peak, "rates": read(results[0])}))
