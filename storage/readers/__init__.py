"""Readers for decision logs. `read_frame` and ingest share every step."""

from .frame import read_frame

__all__ = ["read_frame"]
