"""These names have moved to node.py. This module goes once its last importer has followed."""

from netready.policy.node import causes_on

__all__ = ["causes_on"]
