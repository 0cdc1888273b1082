"""Erases the rows that are past retention, and keeps their counts."""

from datetime import date, timedelta

from duckdb import DuckDBPyConnection

from ..fairness.attributes import FEWEST_ROWS, is_category
from ..fairness.labels import label_key
from ..settings import Monitor
from . import traces
from .counting import count_labels
from .ingest.feeds import feeds_of, label_fields, replaced
from .metadata import StoreMetadata
from .readers.probabilities import AREA_BAND
from .store import literal, quoted, request_scrub, scalar
from .sums import SumColumns


def horizon(metadata: StoreMetadata, today: date) -> date | None:
    """The first day whose rows are kept."""
    # A run dated ahead, perhaps by a slip, must not destroy rows that are still due to be kept.
    today = min(today, date.today())
    return today - timedelta(metadata.retention_days) if metadata.retention_days else None


def expire(
    con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata, before: date | None
) -> int:
    """Deletes the rows of earlier days, and returns the number of decisions among them."""
    expired = others = 0
    if before:
        traces.clear(monitor, before)
        old = f"WHERE time < '{before}'"
        if last := scalar(con, f"SELECT max(time)::DATE FROM decisions {old}"):
            metadata.kept_from = max(last + timedelta(1), metadata.kept_from or date.min)
            expired = scalar(con, f"DELETE FROM decisions {old}")
        others = sum(
            scalar(con, f"DELETE FROM {table} {old}")
            for table in (replaced("decisions"), "quarantine")
        )
        for feed in feeds_of(monitor)[1:]:
            others += scalar(
                con,
                f"""DELETE FROM {feed.table} f
                WHERE NOT EXISTS (FROM decisions d WHERE d.{feed.join_key} = f.key) AND (
                    matched
                    OR reading IN (
                        SELECT number FROM readings WHERE written < epoch(DATE '{before}')
                    )
                )""",
            )
            others += scalar(
                con,
                f"DELETE FROM {replaced(feed.table)} "
                f"WHERE key NOT IN (SELECT key FROM {feed.table})",
            )
    if expired or others or metadata.blurred_to != metadata.kept_from:
        _blur(con, monitor, metadata)
        request_scrub(con)
    return expired


def _blur(con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata) -> None:
    """Removes from the expired days' counts the numbers and labels that could identify a person."""
    days = (
        f"day >= '{metadata.blurred_to or date.min}' AND day < '{metadata.kept_from or date.min}'"
    )
    con.execute(
        f"""UPDATE histogram SET score = bin.mean FROM (
            SELECT score_bin, if(sum(n) < {FEWEST_ROWS}, score_bin, sum(score * n) / sum(n)) AS mean
            FROM histogram GROUP BY score_bin
        ) bin
        WHERE histogram.score_bin = bin.score_bin AND n < {FEWEST_ROWS} AND {days}"""
    )
    labels = {}
    for name, field in label_fields(monitor).items():
        column, held = quoted(name), {} if field.vocabulary else metadata.labels.get(name, {})
        labels[name] = column
        if rare := [value for value, n in held.items() if not is_category(label_key(value), n)]:
            is_rare = f"{column} IN (SELECT unnest([{', '.join(map(literal, rare))}]))"
            labels[name] = f"if({is_rare}, NULL, {column})"
            for table in ("counts", "histogram"):
                con.execute(f"UPDATE {table} SET {column} = NULL WHERE {days} AND {is_rare}")
    for table in ("counts", "histogram"):
        _pool_sums(con, monitor, metadata, table, days, labels)
    count_labels(con, monitor, metadata)
    metadata.blurred_to = metadata.kept_from


def _pool_sums(
    con: DuckDBPyConnection,
    monitor: Monitor,
    metadata: StoreMetadata,
    table: str,
    days: str,
    labels: dict[str, str],
) -> None:
    """Gives the people of a small cell the mean sums of its week's small cells, which keeps totals.

    Where those too are few, their amounts are dropped. Dropping probabilities would bias the rates,
    so they are pooled by decision alone, or else take their band's mean, which only narrows a gap.
    `labels` are the expressions for a cell's labels as they will be once it has expired.
    """
    sums, since = SumColumns.of(monitor), metadata.blurred_to or date.min
    fields = label_fields(monitor)
    band = f"coalesce({quoted(AREA_BAND)}, -1)" if sums.banded else "0"
    verdicts = [quoted(name) for name, field in fields.items() if field.vocabulary]
    wide = ", ".join(["selected", "yearweek(day)", band, *verdicts])
    cell = [*labels.values(), *map(quoted, sums.keys)]
    cell += [f"{quoted(name)} IS NULL" for name in sums.lists]
    narrow = ", ".join([wide, *cell, *["score_bin"] * (table == "histogram")])
    nearby = f"day >= DATE '{since}' - 6 AND day < DATE '{metadata.kept_from or date.min}' + 6"
    for name, pairs in sums.lists.items():
        column, enough = quoted(name), f"sum(n) >= {FEWEST_ROWS}"
        mean = f"[{', '.join(f'sum({column}[{k + 1}]) / sum(n)' for k in range(len(pairs)))}]"
        # The first day of a week to expire fixes the mean, so that no two means can be compared.
        earlier = f"any_value(list_transform({column}, lambda x: x / n)) FILTER (day < '{since}')"
        pooled = f"coalesce({earlier}, {mean}) AS mean FROM small"
        wider = "wides.mean, bands.mean, (FROM everyone)" if name == sums.products else "NULL"
        con.execute(
            f"""WITH known AS (SELECT rowid AS place, * FROM {table} WHERE {column} IS NOT NULL),
            small AS (
                SELECT *, hash({narrow}) AS narrow, hash({wide}) AS wide, {band} AS band
                FROM known WHERE n < {FEWEST_ROWS} AND {nearby}
            ),
            narrows AS (SELECT narrow, {pooled} GROUP BY narrow HAVING {enough}),
            wides AS (
                SELECT wide, {pooled} ANTI JOIN narrows USING (narrow) GROUP BY wide HAVING {enough}
            ),
            bands AS (SELECT {band} AS band, {mean} AS mean FROM known GROUP BY 1 HAVING {enough}),
            everyone AS (SELECT {mean} FROM known HAVING {enough}),
            means AS (
                SELECT place, coalesce(narrows.mean, {wider}) AS mean
                FROM small LEFT JOIN narrows USING (narrow) LEFT JOIN wides USING (wide)
                    LEFT JOIN bands USING (band)
                WHERE {days}
            )
            UPDATE {table} SET {column} = list_transform(mean, lambda x: x * n)
            FROM means WHERE {table}.rowid = place"""
        )
