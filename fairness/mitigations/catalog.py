"""The remedies that a monitor may list, and what each one needs. Light enough for the settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    """What must be known of a mitigation before it is run."""

    name: str
    refits: bool
    """Trains a model, so it needs features and outcomes; otherwise it works on the logged score."""
    needs_attribute: bool
    """Reads a protected attribute at decision time, so it needs a `legal_basis`."""


REMEDIES = {
    remedy.name: remedy
    for remedy in (
        Remedy("reweighing", refits=True, needs_attribute=False),
        Remedy("thresholds", refits=False, needs_attribute=True),
    )
}
