"""`fairkeep init`: drafts the settings from a log."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..fairness.attributes import FEWEST_ROWS
from ..fairness.errors import FairkeepError
from .console import say
from .options import column_option, config_option, config_path

if TYPE_CHECKING:
    from ..storage.readers.profile import ColumnProfile

_FAVORABLE_OPTIONS = {"decision": "favorable", "outcome": "favorable_outcome"}
_FILES_COMPARED = 5


@click.command()
@click.argument("file")
@column_option("--decision", help="The decision.")
@click.option(
    "--favorable",
    multiple=True,
    metavar="VALUE",
    help="A decision that is good news; for a score alone, low or high.",
)
@click.option("--unfavorable", multiple=True, metavar="VALUE", help="A decision that is bad news.")
@click.option("--ignore", multiple=True, metavar="VALUE", help="A value that is no decision.")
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
    favorable is never guessed: give --favorable, or add it to the draft. A HMDA loan register is
    recognised, with its codes.

    \b
    Example:
      fairkeep init logs/2026-03-04.csv --decision hired --favorable yes --group race --group sex
    """
    from ..settings import load_settings
    from ..storage.readers.columns import column_key
    from ..storage.readers.files import list_files
    from ..storage.readers.profile import ids_return, profile_columns
    from .hmda import hmda_options

    path = config_path(config)
    if path.exists():
        raise FairkeepError(f"{path} exists; edit it, or name another file with --config")
    if not (files := list_files([file], Path.cwd())):
        raise FairkeepError(f"no file matches {file}; name a log of decisions")
    names = [name.strip() for name in header.split(",")] if header else None
    rows, columns = profile_columns(files[-1].address, names, told["date_format"])

    actions = next((c.values for c in columns if column_key(c.name) == "action taken"), ())
    if hmda := hmda_options([column.name for column in columns], actions):
        if told["favorable"] or column_key(told["decision"] or "action taken") != "action taken":
            hmda = {key: hmda[key] for key in ("id", "time", "groups", "unknown")}
        told |= {key: value for key, value in hmda.items() if not told.get(key)}
    latest = [file.address for file in files[-_FILES_COMPARED:]]
    draft = SettingsDraft(
        columns, told, lambda id, time: ids_return(latest, id, time, names), bool(hmda)
    )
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


class SettingsDraft:
    """The lines of one monitor. What is not known is left as a comment, and listed in `open`."""

    def __init__(
        self,
        columns: list[ColumnProfile],
        told: dict[str, Any],
        ids_return: Callable[[str, str], bool],
        is_hmda: bool,
    ) -> None:
        self.columns, self.told, self.ids_return, self.is_hmda = columns, told, ids_return, is_hmda
        self.lines: list[str] = []
        self.open: list[str] = []
        self.parts: dict[str, str] = {}

    def fill(self) -> None:
        parts = (*_FAVORABLE_OPTIONS, "id", "time", "score", "person", "groups", "features")
        named = {part: self._named(part) for part in parts}
        if time := self._one("time", named["time"], '"..."  # the column with its date or time'):
            self.set("date_format", time.date_format)
            if time.date_error:
                self._ask("date_format", f'"..."  # {time.date_error}')
        self._id(named, time)
        groups = named["groups"] or self._suggested("groups")
        if groups:
            self.set("groups", [column.name for column in groups])
            numeric = [c for c in groups if c.quartiles and not c.values]
            unknown = {c.name: self.told.get("unknown", {}).get(c.name) for c in groups}
            self.set("bands", {c.name: self._edges(c) for c in numeric if not unknown[c.name]})
            self.set("unknown", {name: codes for name, codes in unknown.items() if codes})
        else:
            self._ask("groups", '["..."]  # the columns of protected attributes')
        end = " ".join(map(str, self.told["favorable"])).lower()
        if named["score"] and not named["decision"] and end in ("low", "high"):
            self._one("score", named["score"])
            self.set("favorable", end)
        elif self._verdict("decision", named["decision"], needed=not named["score"]):
            self._one("score", named["score"])
        elif named["score"]:
            self._one("score", named["score"])
            self._ask("favorable", '"low" or "high"  # the good end of the score')
        elif scores := self._suggested("score", 1):
            self.lines.append(f"# score = {_toml(scores[0].name)}")
        self._verdict("outcome", named["outcome"], needed=False)
        self._one("person", named["person"])
        self.set("features", [column.name for column in named["features"]])
        if not named["features"]:
            self.lines.append("# features = []  # the model's inputs, to explain drift and retrain")

    def _id(self, named: dict[str, list[ColumnProfile]], time: ColumnProfile | None) -> None:
        # The public HMDA files have no id, though some of their columns look like one.
        found = named["id"] or ([] if self.is_hmda else self._suggested("id", 1))
        if not found:
            self.lines.append('# id = "..."  # lets a decision be corrected, or be sent twice')
        elif named["id"] or not (time and self.ids_return(found[0].name, time.name)):
            self.set("id", found[0].name)
        else:
            self.lines.append(f"# {_toml(found[0].name)} comes again on later days, so it is no id")
            named["person"] = named["person"] or found
            self.parts[found[0].name] = "person"

    def _edges(self, column: ColumnProfile) -> list[float]:
        # In the United States, age is protected from 40 in employment, and from 62 in credit.
        if re.search(r"\bage\b", column.name.lower().replace("_", " ")):
            return [62 if self.is_hmda else 40]
        return [*column.quartiles]

    def set(self, key: str, value: object) -> None:
        if value:
            self.lines.append(f"{key} = {_toml(value)}")

    def _ask(self, key: str, hint: str) -> None:
        self.lines.append(f"# {key} = {hint}")
        self.open.append(key)

    def _named(self, part: str) -> list[ColumnProfile]:
        from ..storage.readers.columns import locate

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

    def _suggested(self, part: str, most: int = 3) -> list[ColumnProfile]:
        from ..storage.readers.profile import suggest

        free = [column for column in self.columns if column.name not in self.parts]
        found = [] if part == "person" else suggest(free, part)[:most]
        self.parts |= {column.name: part for column in found}
        return found

    def _one(
        self, part: str, named: list[ColumnProfile], hint: str | None = None
    ) -> ColumnProfile | None:
        column = next(iter(named or self._suggested(part, 1)), None)
        if column:
            self.set(part, column.name)
        elif hint:
            self._ask(part, hint)
        return column

    def _verdict(self, part: str, named: list[ColumnProfile], needed: bool) -> ColumnProfile | None:
        option = _FAVORABLE_OPTIONS[part]
        favorable = self.told[option]
        column = next(iter(named or self._suggested(part, 1)), None)
        if column and favorable:
            lists = {"favorable": favorable}
            lists |= {
                key: self.told[key] for key in ("unfavorable", "ignore") if part == "decision"
            }
            self._list_values(part, column, lists)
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
                self.lines.append(f"# {part} = {hint}  # else the score's median selects")
        return column

    def _list_values(
        self, part: str, column: ColumnProfile, lists: dict[str, tuple[Any, ...]]
    ) -> None:
        """Writes what the values mean, and asks about any whose meaning would be a guess."""
        from ..fairness.data import UNKNOWN
        from ..settings import Favorable
        from ..storage.readers.vocabulary import Vocabulary

        table = {"column": column.name} | {key: list(held) for key, held in lists.items() if held}
        told = Vocabulary.of(Favorable.model_validate(table), None)
        if all(told.verdict(value) != 1 for value in column.values) and not self.is_hmda:
            told.verdicts(dict.fromkeys(column.values, FEWEST_ROWS))
        unsure = UNKNOWN if told.unfavorable else 0
        others = [value for value in column.values if told.verdict(value) == unsure]
        self.set(part, table)
        if len(others) > (0 if told.unfavorable else 1):
            self.lines[-1] += (
                f"  # add under unfavorable or ignore: {', '.join(map(_toml, others))}"
            )
            self.open.append(f"the other values of the {part}")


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
