"""`fairkeep init`: drafts the settings from a log."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..fairness.errors import FairkeepError
from .console import say
from .options import column_option, config_option, config_path

if TYPE_CHECKING:
    from ..storage.reading.survey import Column

_FAVORABLE_OPTIONS = {"decision": "favorable", "outcome": "favorable_outcome"}


@click.command()
@click.argument("file")
@column_option("--decision", help="The decision.")
@click.option("--favorable", multiple=True, metavar="VALUE", help="A decision that is good news.")
@column_option(
    "--group", "groups", multiple=True, help="A protected attribute; repeat for several."
)
@column_option("--id", help="What identifies one decision.")
@column_option("--time", help="When it was made.")
@column_option("--score", help="The model's score.")
@column_option("--outcome", help="What really happened.")
@click.option("--favorable-outcome", multiple=True, metavar="VALUE", help="A good outcome.")
@column_option(
    "--feature", "features", multiple=True, help="An input of the model; repeat for several."
)
@column_option("--person", help="Who it is about, where people come back.")
@click.option("--name", help="The monitor's name.  [default: from the file's]")
@click.option("--header", metavar="A,B,...", help="The column names, for a file without them.")
@click.option("--date-format", metavar="FORMAT", help="As in %d/%m/%Y.")
@config_option
def init(file: str, config: Path | None, name: str | None, header: str | None, **told: Any) -> None:
    """Draft fairkeep.toml from a log file or a folder of them.

    Columns that you do not name are suggested from their names and values. Which value is
    favorable is never guessed: give --favorable, or add it to the draft.

    \b
    Example:
      fairkeep init logs/2026-03-04.csv --decision hired --favorable yes --group race --group sex
    """
    from ..settings import load_settings
    from ..storage.reading.files import list_files
    from ..storage.reading.survey import survey

    path = config_path(config)
    if path.exists():
        raise FairkeepError(f"{path} exists; edit it, or name another file with --config")
    if not (files := list_files([file], Path.cwd())):
        raise FairkeepError(f"no file matches {file}; name a log of decisions")
    names = [name.strip() for name in header.split(",")] if header else None
    rows, columns = survey(files[-1].address, names, told["date_format"])

    draft = Draft(columns, told)
    draft.set("logs", _logs(file, path))
    draft.set("header", names)
    draft.fill()
    text = "\n".join([f"[monitors.{_key(name or _name(file))}]", *draft.lines, ""])
    with path.open("x", encoding="utf-8") as out:
        out.write(text)
    try:
        if not draft.open:
            load_settings(path)
    except FairkeepError:
        path.unlink()
        raise

    say(f"{files[-1].name}: looked at {rows:,} rows\n")
    width = max(len(column.name) for column in columns)
    for column in columns:
        held = ", ".join(column.values) or f"{column.kind}, {column.distinct:,} distinct"
        missing = f" ({column.missing:,} missing)" if column.missing else ""
        say(f"  {column.name:<{width}}  {draft.parts.get(column.name, ''):<9} {held}{missing}")
    say(f"\nWrote {path}:\n\n{text}")
    if draft.open:
        say(f"Fill in {', '.join(draft.open)} there, then: fairkeep run")
    else:
        say("Check it, then: fairkeep run")


class Draft:
    """The lines of one monitor. What is not known is left as a comment, and listed in `open`."""

    def __init__(self, columns: list[Column], told: dict[str, Any]) -> None:
        self.columns, self.told = columns, told
        self.lines: list[str] = []
        self.open: list[str] = []
        self.parts: dict[str, str] = {}

    def fill(self) -> None:
        parts = (*_FAVORABLE_OPTIONS, "id", "time", "score", "person", "groups", "features")
        named = {part: self._named(part) for part in parts}
        self._one("id", named["id"], '"..."  # the column that identifies one decision')
        if time := self._one("time", named["time"], '"..."  # the column with its date or time'):
            self.set("date_format", time.date_format)
            if time.doubt:
                self._ask("date_format", f'"..."  # {time.doubt}')
        groups = named["groups"] or self._suggested("groups")
        if groups:
            self.set("groups", [column.name for column in groups])
            self.set("bands", {c.name: _edges(c) for c in groups if c.quartiles and not c.values})
        else:
            self._ask("groups", '["..."]  # the columns of protected attributes')
        # A score alone says that high is favorable, so only the user may choose that.
        if (
            self._verdict("decision", named["decision"], needed=not named["score"])
            or named["score"]
        ):
            self._one("score", named["score"])
        elif scores := self._suggested("score", 1):
            self.lines.append(f"# score = {_toml(scores[0].name)}  # alone, high is favorable")
        self._verdict("outcome", named["outcome"], needed=False)
        self._one("person", named["person"])
        self.set("features", [column.name for column in named["features"]])
        if not named["features"]:
            self.lines.append("# features = []  # the model's inputs, to explain drift and retrain")

    def set(self, key: str, value: object) -> None:
        if value:
            self.lines.append(f"{key} = {_toml(value)}")

    def _ask(self, key: str, hint: str) -> None:
        self.lines.append(f"# {key} = {hint}")
        self.open.append(key)

    def _named(self, part: str) -> list[Column]:
        from ..storage.reading.sheet import locate

        given = self.told[part]
        try:
            found = locate(
                [c.name for c in self.columns], [given] if isinstance(given, str) else given or ()
            )
        except FairkeepError as error:
            raise FairkeepError(f"the log: {error}") from None
        columns = [self.columns[places[0]] for places in found.values()]
        self.parts |= {column.name: part for column in columns}
        return columns

    def _suggested(self, part: str, most: int = 3) -> list[Column]:
        from ..storage.reading.survey import suggest

        free = [column for column in self.columns if column.name not in self.parts]
        found = [] if part == "person" else suggest(free, part)[:most]
        self.parts |= {column.name: part for column in found}
        return found

    def _one(self, part: str, named: list[Column], hint: str | None = None) -> Column | None:
        column = next(iter(named or self._suggested(part, 1)), None)
        if column:
            self.set(part, column.name)
        elif hint:
            self._ask(part, hint)
        return column

    def _verdict(self, part: str, named: list[Column], needed: bool) -> Column | None:
        from ..storage.reading.vocabulary import Vocabulary

        option = _FAVORABLE_OPTIONS[part]
        favorable = self.told[option]
        column = next(iter(named or self._suggested(part, 1)), None)
        if column and favorable:
            Vocabulary(column.name, favorable, None, None).check(column.values)
            self.set(part, {"column": column.name, "favorable": list(favorable)})
        elif favorable:
            raise FairkeepError(f"name the column of that favorable value with --{part}")
        elif column:
            choices = " or ".join(map(_toml, column.values)) or '"..."'
            line = f"{part} = {{ column = {_toml(column.name)} }}  # add: favorable = {choices}"
            # A decision is left in, so that no run starts without it; a suggested outcome is not.
            self.lines.append(line if named or part == "decision" else f"# {line}")
            self.open += [f"the favorable {part}"] * (bool(named) or part == "decision")
        else:
            hint = '{ column = "...", favorable = "..." }'
            if needed:
                self._ask(part, hint)
            elif part == "decision":
                self.lines.append(f"# {part} = {hint}  # else scores above the median are selected")
        return column


def _edges(column: Column) -> list[float]:
    # Forty is where age discrimination law in the United States begins to protect.
    return (
        [40]
        if re.search(r"\bage\b", column.name.lower().replace("_", " "))
        else [*column.quartiles]
    )


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_key(key)} = {_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _logs(file: str, settings: Path) -> str:
    """The file as the settings must name it, or a glob if it seems one of a series."""
    if "://" in file:
        return file
    path = Path(file).expanduser()
    if path.is_file():
        series = re.sub(r"\d[\d_T-]{4,}\d", "*", path.name)
        if series == path.name and path.absolute().parent.name.lower() in ("log", "logs"):
            series = f"*{path.suffix}"
        path = path.with_name(series)
    if path.is_absolute() and not path.is_relative_to(settings.absolute().parent):
        return path.as_posix()
    return Path(os.path.relpath(path, settings.parent)).as_posix()


def _name(file: str) -> str:
    words = re.findall(r"[a-z]+", Path(file).name.lower().partition(".")[0])
    return "-".join(word for word in words if word not in ("log", "logs"))[:40] or "decisions"
