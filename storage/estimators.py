"""A team's fitted estimator as bytes, through skops: loading runs no code that the file chooses."""

import hashlib
import io
import json
from collections.abc import Collection
from importlib.metadata import packages_distributions
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import skops.io
from numpy.lib.recfunctions import repack_fields

from ..fairness.errors import FairkeepError

# What the usual pipelines and boosting libraries hold beyond the types that skops trusts by itself.
# These are named one by one: a whole package would also admit every function that it imports.
_TRUSTED = frozenset(
    {
        "collections.OrderedDict",
        "functools.partial",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "numpy.dtype",
        "numpy.number",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
    }
)


def dump_estimator(estimator: object) -> bytes:
    """The same bytes for the same fitted estimator.

    skops names objects and files by their addresses in memory, which also record which equal values
    happen to be shared. Objects need no names, and files are named by their content.
    """
    files: dict[str, bytes] = {}
    try:
        dumped = skops.io.dumps(estimator)
        # A lambda, for one, dumps well and then cannot be loaded.
        load_estimator(dumped, None)
    except Exception as error:
        raise FairkeepError(
            f"skops cannot save the estimator ({type(error).__name__}); build it from classes and "
            "functions that can be imported by name"
        ) from None
    saved = ZipFile(io.BytesIO(dumped))

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node:
            node.pop("__id__", None)
        if "__loader__" in node and "file" in node:
            content, suffix = saved.read(node["file"]), node["file"].rpartition(".")[2]
            content = _without_padding(content) if suffix == "npy" else content
            node["file"] = f"{hashlib.sha256(content).hexdigest()[:32]}.{suffix}"
            files[node["file"]] = content
        return node

    schema = json.loads(saved.read("schema.json"), object_hook=rename)
    out = io.BytesIO()
    with ZipFile(out, "w") as archive:
        for name, content in (("schema.json", json.dumps(schema)), *files.items()):
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return out.getvalue()


def load_estimator(content: bytes, trusted: Collection[str] | None = ()) -> Any:
    """`trusted` is None where the caller has vouched for these very bytes."""
    found = skops.io.get_untrusted_types(data=content)
    if trusted is not None and (strangers := sorted(set(found) - _TRUSTED - set(trusted))):
        raise FairkeepError(
            f"the policy's model holds types beyond the usual ones; if you trust them, "
            f"call load_policy(path, trusted={strangers})"
        )
    try:
        return skops.io.loads(content, trusted=found)
    except ModuleNotFoundError as error:
        raise FairkeepError(f"the policy's model needs {error.name}; install it") from None


def distributions(content: bytes) -> set[str]:
    """The installed distributions that loading these bytes needs."""
    modules = {name.partition(".")[0] for name in skops.io.get_untrusted_types(data=content)}
    providers = packages_distributions()
    return {name for module in ("sklearn", "skops", *modules) for name in providers.get(module, ())}


def _without_padding(content: bytes) -> bytes:
    """A tree's nodes have unused bytes between fields, which hold whatever was in memory."""
    array = np.load(io.BytesIO(content))
    if not array.dtype.names:
        return content
    clean = np.zeros(array.shape, array.dtype)
    clean[...] = repack_fields(array)
    out = io.BytesIO()
    np.save(out, clean)
    return out.getvalue()
