"""These names have moved to node.py. This module goes once its last importer has followed."""

from netready.policy.node import override_reason, override_until

__all__ = ["override_reason", "override_until"]
