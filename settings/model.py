"""Every key of `fairkeep.toml`, with its type and default. docs/settings.md explains them."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    model_validator,
)

from ..fairness.errors import FairkeepError
from ..fairness.mitigations.catalog import check_permitted
from ..fairness.tolerance import FOUR_FIFTHS, MOST_ATTRIBUTES, Definition, Tolerance


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise FairkeepError(f'{name!r} is no time zone; use one like "America/New_York"') from None
    return name


def _variable(name: str) -> str:
    # The value stays out of the message: it may be the secret itself, pasted by mistake.
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise FairkeepError("give the name of an environment variable here, not the address itself")
    return name


def _estimator(address: str) -> str:
    if not re.fullmatch(r"[\w.]+:\w+|models:/[\w. -]+(@[\w-]+|/\w+)", address):
        raise FairkeepError('write "module:name", or an MLflow address like "models:/name@alias"')
    return address


def _alias(address: str) -> str:
    if not re.fullmatch(r"models:/[\w. -]+@[\w-]+", address):
        raise FairkeepError('write an MLflow address with an alias, like "models:/name@approved"')
    return address


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Values = Annotated[
    tuple[Annotated[str, BeforeValidator(lambda value: str(value))], ...], BeforeValidator(_listed)
]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Variable = Annotated[str, AfterValidator(_variable)]
Days = Annotated[int, Field(ge=1, le=36_500)]


class Section(BaseModel):
    """A table of the file: unknown keys are errors, and nothing changes after loading."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Query(Section):
    """A SQL source."""

    url_env: Variable
    query: str
    cursor: str | None = None
    """The column that grows as rows are written; the monitor's `time` by default."""
    lookback_days: Annotated[int, Field(ge=0)] = 3


Source = Annotated[
    Annotated[Names, Tag("<files>")] | Annotated[Query, Tag("<query>")],
    Discriminator(lambda value: "<query>" if isinstance(value, dict | Query) else "<files>"),
]
"""Files, folders, globs or fsspec addresses; or a query."""


class Favorable(Section):
    """A column, and which of its values are good for the person."""

    column: str
    favorable: Annotated[Values, Field(min_length=1)]
    unfavorable: Values | None = None
    ignore: Values = ()
    """The values that are neither, such as a withdrawal."""

    @model_validator(mode="after")
    def _each_value_has_one_meaning(self) -> Self:
        lists = (self.favorable, self.unfavorable or (), self.ignore)
        values = [value for listed in lists for value in {v.strip().casefold() for v in listed}]
        if twice := [value for value in values if values.count(value) > 1]:
            raise FairkeepError(f"{twice[0]!r} is in two lists; keep it in one")
        return self


class Outcome(Favorable):
    """What really happened."""

    source: Source | None = None
    key: Literal["id", "person"] = "id"
    horizon_days: Annotated[int, Field(ge=0, le=36_500)] = 0


class Attributes(Section):
    """A separate feed of protected attributes."""

    source: Source
    key: Literal["id", "person"] = "id"
    columns: Names | None = None
    """The `groups` that this feed holds; all of them by default."""


class Cutoff(Section):
    """The scores that count as selected, for a log with no decision column."""

    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise FairkeepError("give exactly one of at_least and at_most")
        return self


class Alerts(Section):
    """The environment variables that hold each channel's address. An unset one is not used."""

    slack_env: Variable = "FAIRKEEP_SLACK_WEBHOOK"
    teams_env: Variable = "FAIRKEEP_TEAMS_WEBHOOK"
    webhook_env: Variable = "FAIRKEEP_WEBHOOK"
    email_env: Variable = "FAIRKEEP_EMAIL"
    remind_days: Days = 7

    @property
    def variables(self) -> dict[str, str]:
        """Each channel's variable."""
        return {key.removesuffix("_env"): name for key, name in self if key.endswith("_env")}


class Monitor(Section):
    """One model's decisions, and what to do when they become unfair."""

    logs: Source
    id: str | None = None
    time: str
    groups: Annotated[Names, Field(min_length=1, max_length=MOST_ATTRIBUTES)]
    decision: Favorable | None = None
    score: str | None = None
    cutoff: Cutoff | None = None
    favorable: Literal["low", "high"] | None = None
    """The good end of a score that comes with no decision or cutoff."""
    features: Names = ()
    outcome: Outcome | None = None
    attributes: Attributes | None = None
    bands: dict[str, Annotated[tuple[float, ...], Field(min_length=1)]] = {}
    person: str | None = None
    version: str | None = None
    segment: str | None = None
    recommendation: Favorable | None = None

    timezone: TimeZone = "UTC"
    date_format: str | None = None
    header: Names | None = None
    missing: Values | None = None
    unknown: dict[str, Values] = {}
    """For an attribute, further values that mean it was not given."""
    max_bad_share: Annotated[float, Field(ge=0, le=1)] = 0.02
    retention_days: Days | None = None

    tolerance: Tolerance = FOUR_FIFTHS
    false_alarm_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    window_days: Days = 90
    stale_after_days: Days = 4

    remedies: Names = ("reweighing",)
    legal_basis: str | None = None
    estimator: Annotated[str, AfterValidator(_estimator)] | None = None
    allow_scorecard: bool = False
    """Whether a repair may replace the `estimator`'s model family with the scorecard."""
    max_accuracy_loss: Annotated[float, Field(ge=0, le=1)] = 0.02
    max_value_loss: Annotated[float, Field(ge=0, le=1)] = 0.1
    selection_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    single_reviewer: bool = False
    register_as: Annotated[str, AfterValidator(_alias)] | None = None
    """The alias in an MLflow registry that follows the approved policy."""

    _name: str = PrivateAttr("")
    _root: Path = PrivateAttr(Path())
    _state: Path = PrivateAttr(Path())
    _alerts: Alerts = PrivateAttr(default_factory=Alerts)
    _dashboard_url: str = PrivateAttr("")

    @property
    def name(self) -> str:
        return self._name

    @property
    def root(self) -> Path:
        """The folder of the settings file, to which paths are relative."""
        return self._root

    @property
    def store(self) -> Path:
        """The monitor's DuckDB file."""
        return self._state / f"{self._name}.duckdb"

    @property
    def folder(self) -> Path:
        """Where the monitor's policies and published figures are kept."""
        return self._state / self._name

    @property
    def policies(self) -> Path:
        """The folder that a serving system gives to `load_policy`."""
        return self.folder / "policies"

    @property
    def alerts(self) -> Alerts:
        return self._alerts

    @property
    def dashboard_url(self) -> str:
        return self._dashboard_url

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    @model_validator(mode="after")
    def _columns_fit(self) -> Self:
        if self.decision is None and self.score is None:
            raise FairkeepError('add decision = { column = "...", favorable = "..." }, or a score')
        if self.cutoff and (self.decision or not self.score):
            raise FairkeepError("cutoff is for a log with a score and no decision; remove it")
        if self.favorable and (self.decision or self.cutoff):
            raise FairkeepError("favorable is for a score with no decision or cutoff; remove it")
        if not self.id and isinstance(self.logs, Query):
            raise FairkeepError('a query gives the same rows more than once; add id = "..."')
        for key, names in (("groups", self.groups), ("features", self.features)):
            if len({name.strip().casefold() for name in names}) < len(names):
                raise FairkeepError(f"{key} names a column twice; list each once")
        fed = self.attributes.columns if self.attributes else None
        for key, names in {
            "bands": self.bands,
            "unknown": self.unknown,
            "attributes.columns": fed or (),
        }.items():
            if strays := [name for name in names if name not in self.groups]:
                raise FairkeepError(f"{key} names {strays[0]!r}, which is not in groups; add it")
        for name, edges in self.bands.items():
            if list(edges) != sorted(set(edges)):
                raise FairkeepError(f"the bands of {name!r} must rise, as in [25, 40, 65]")
        for feed in (self.outcome, self.attributes):
            if feed and feed.source and not getattr(self, feed.key):
                raise FairkeepError(f'a feed joined by {feed.key} needs it: add {feed.key} = "..."')
        for told in (self.decision, self.outcome):
            if told and told.column in self.features:
                raise FairkeepError(
                    f"{told.column!r} is not known before the decision; remove it from features"
                )
        return self

    @model_validator(mode="after")
    def _tolerances_are_measurable(self) -> Self:
        for definition in self.tolerance.limits:
            if definition.needs_outcomes and not self.outcome:
                raise FairkeepError(f"the tolerance {definition} needs an outcome; add one")
            if definition is Definition.INDIVIDUAL_FAIRNESS and not self.features:
                raise FairkeepError(f"the tolerance {definition} needs features; list them")
        return self

    @model_validator(mode="after")
    def _remedies_are_allowed(self) -> Self:
        check_permitted(self.remedies, self.legal_basis)
        return self


class Settings(Section):
    """A whole `fairkeep.toml`."""

    monitors: Annotated[dict[str, Monitor], Field(min_length=1)]
    state: Path = Path(".fairkeep")
    schedule: str = "0 2 * * *"
    schedule_timezone: TimeZone = "UTC"
    dashboard_url: Annotated[str, Field(pattern=r"^https?://[\w.:\[\]-]+/?$")] = (
        "http://127.0.0.1:8642"
    )
    dask_scheduler: str | None = None
    alerts: Alerts = Alerts()

    _path: Path = PrivateAttr(Path("fairkeep.toml"))

    @property
    def path(self) -> Path:
        """The file that these settings came from."""
        return self._path

    @model_validator(mode="after")
    def _names_suit_files(self) -> Self:
        for name in self.monitors:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
                raise FairkeepError(f"rename the monitor {name!r}: use letters, digits, - and _")
        if len({name.lower() for name in self.monitors}) < len(self.monitors):
            raise FairkeepError("two monitors' names differ only in case; rename one")
        return self

    @model_validator(mode="after")
    def _each_alias_has_one_use(self) -> Self:
        aliases = [each.register_as for each in self.monitors.values() if each.register_as]
        uses = [*aliases, *(each.estimator for each in self.monitors.values())]
        if shared := [alias for alias in aliases if uses.count(alias) > 1]:
            raise FairkeepError(
                f"register_as = {shared[0]!r} is also an estimator or another monitor's alias; "
                "give it an alias of its own"
            )
        return self

    def at(self, path: Path) -> Self:
        """These settings with their paths made absolute, as if read from the file at `path`."""
        path = path.absolute()
        located = self.model_copy(
            update={"state": path.parent / self.state.expanduser()}, deep=True
        )
        located._path = path
        for name, monitor in located.monitors.items():
            monitor._name, monitor._root, monitor._state = name, path.parent, located.state
            monitor._alerts, monitor._dashboard_url = self.alerts, self.dashboard_url.rstrip("/")
        return located

    def monitor(self, name: str) -> Monitor:
        if name not in self.monitors:
            raise FairkeepError(f"no monitor {name!r}; choose from {', '.join(self.monitors)}")
        return self.monitors[name]

    def chosen(self, names: Sequence[str]) -> list[Monitor]:
        """The named monitors, or all of them where none is named."""
        return [self.monitor(name) for name in names or self.monitors]

    def owner(self, id: str) -> Monitor:
        """The monitor of a change or an incident, whose id is like `hiring-c1` or `hiring-i1`."""
        name = id.rpartition("-")[0]
        if name not in self.monitors:
            raise FairkeepError(f"no change or incident {id!r}; `fairkeep status` lists them")
        return self.monitors[name]
