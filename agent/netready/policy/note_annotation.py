"""These names have moved to notes.py. This module goes once its last importer has followed."""

from netready.policy.notes import outline, to_publish

__all__ = ["outline", "to_publish"]
