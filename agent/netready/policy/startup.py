"""These names have moved to taints.py. This module goes once its last importer has followed."""

from netready.policy.taints import startup_keys_on

__all__ = ["startup_keys_on"]
