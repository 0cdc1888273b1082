"""Policy folders: immutable, named by their hash, and readable without Prefect or Evidently."""

import csv
import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..fairness.errors import FairkeepError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from ..fairness.policy import Policy

FORMAT = 1
POINTER = "current.json"
_SUMS = "SHA256SUMS"
_NAME_LENGTH = 16


def save_policy(policy: "Policy", parent: Path) -> tuple[Path, str]:
    """Writes the policy into a folder of its own under `parent`; gives that folder and its hash.

    The hash is that of the folder's SHA256SUMS, which lists the hash of every other file.
    """
    files = _files(policy)
    files[_SUMS] = "".join(f"{_hash(files[name])}  {name}\n" for name in sorted(files)).encode()
    sha256 = _hash(files[_SUMS])
    folder = parent / sha256[:_NAME_LENGTH]
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".writing-") as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir(mode=0o700)
        for name, content in files.items():
            _write(draft / name, content)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():
                raise
    verify_policy(folder, sha256)
    return folder, sha256


def verify_policy(folder: Path, sha256: str | None = None) -> str:
    """The folder's hash. Raises if any file was altered, or if the hash is not the given one."""
    return _hash(_read(folder, sha256)[_SUMS])


def set_current(parent: Path, sha256: str | None) -> None:
    """Makes `load_policy(parent)` give the saved policy with this hash; None withdraws it."""
    if sha256 is None:
        (parent / POINTER).unlink(missing_ok=True)
        return
    name = sha256[:_NAME_LENGTH]
    verify_policy(parent / name, sha256)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".writing-") as scratch:
        draft = Path(scratch) / POINTER
        _write(draft, json.dumps({"policy": name, "sha256": sha256}).encode())
        draft.replace(parent / POINTER)


def load_policy(
    path: str | Path, *, sha256: str | None = None, trusted: Collection[str] = ()
) -> "Policy":
    """The policy in a policy folder, or the approved one in a folder of policies.

    `sha256` insists on one policy. `trusted` names the types, beyond scikit-learn's own, that a
    team's estimator may contain.
    """
    folder, pointed = Path(path), None
    if (folder / POINTER).is_file():
        folder, pointed = _follow(folder)
    elif not (folder / "policy.json").is_file():
        raise FairkeepError(f"{folder} holds no approved policy; approve a change, or fix the path")
    files = _read(folder, pointed, sha256)

    def restore(node: dict[str, Any]) -> dict[str, Any]:
        if "inputs" in node and node.get("estimator") in files:
            from .estimators import load_estimator

            node["estimator"] = load_estimator(files[node["estimator"]], trusted)
        return node

    document = json.loads(files["policy.json"], object_hook=restore)
    if document.pop("format") > FORMAT:
        raise FairkeepError(f"{folder} was written by a newer Fairkeep; upgrade to load it")
    return replace(_adapter().validate_python(document), sha256=_hash(files[_SUMS]))


def _files(policy: "Policy") -> dict[str, bytes]:
    files: dict[str, bytes] = {}

    def store(estimator: object) -> str:
        from .estimators import dump_estimator

        content = dump_estimator(estimator)
        name = f"model-{_hash(content)[:8]}.skops"
        files[name] = content
        return name

    def with_files(model: Any) -> Any:
        is_team = hasattr(model, "estimator")
        return replace(model, estimator=store(model.estimator)) if is_team else model

    own_models = tuple(replace(own, model=with_files(own.model)) for own in policy.group_models)
    plain = replace(policy, model=with_files(policy.model), group_models=own_models)
    document = _adapter().dump_python(plain, mode="json", exclude={"sha256"})
    files["policy.json"] = _json({"format": FORMAT, **document})
    if policy.weights:
        files["weights.csv"] = _weights_csv(policy)
    if policy.model is None:
        from ..fairness.vectors import examples

        files["vectors.json"] = _json(examples(policy))
    return files


def _weights_csv(policy: "Policy") -> bytes:
    def text(value: str) -> str:
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

    attributes = list(dict.fromkeys(name for weight in policy.weights for name in weight.by))
    out = io.StringIO()
    rows = csv.writer(out, lineterminator="\n")
    rows.writerow([*map(text, attributes), "favorable", "weight"])
    for weight in policy.weights:
        group = [text(weight.by.get(name, "")) for name in attributes]
        rows.writerow([*group, weight.favorable, weight.weight])
    return out.getvalue().encode()


def _follow(parent: Path) -> tuple[Path, str]:
    try:
        pointer = json.loads((parent / POINTER).read_bytes())
        return parent / Path(pointer["policy"]).name, str(pointer["sha256"])
    except (ValueError, KeyError, TypeError):
        raise FairkeepError(f"{parent / POINTER} is damaged; restore it from a backup") from None


def _read(folder: Path, *expected: str | None) -> dict[str, bytes]:
    """The folder's files. Each is read once, so the bytes that are checked are the ones used."""

    def altered(name: str) -> FairkeepError:
        return FairkeepError(f"{folder / name} is altered or missing; restore it from a backup")

    def content(name: str) -> bytes:
        try:
            return (folder / name).read_bytes()
        except FileNotFoundError:
            raise altered(name) from None

    files = {_SUMS: content(_SUMS)}
    sha256 = _hash(files[_SUMS])
    listed = re.findall(r"^(\w{64})  ([\w.-]+)$", files[_SUMS].decode(errors="replace"), re.M)
    named = re.fullmatch(f"[0-9a-f]{{{_NAME_LENGTH}}}", folder.name)
    if named and not sha256.startswith(folder.name):
        raise altered(_SUMS)
    if any(wanted not in (None, sha256) for wanted in expected):
        raise FairkeepError(
            f"{folder} does not have the expected hash; restore the approved policy"
        )
    for digest, name in listed:
        files[name] = content(name)
        if _hash(files[name]) != digest:
            raise altered(name)
    if "policy.json" not in files:
        raise altered(_SUMS)
    return files


@cache
def _adapter() -> "TypeAdapter[Policy]":
    # Late, so that verifying and pointing do not wait for pandas.
    from pydantic import TypeAdapter

    from ..fairness.policy import Policy

    return TypeAdapter(Policy)


def _write(path: Path, content: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _json(document: object) -> bytes:
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
