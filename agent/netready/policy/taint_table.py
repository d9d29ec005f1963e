"""Which taint belongs to which conditions. All that needs to know asks this table."""

from collections.abc import Set

from msgspec import Struct

from netready import names
from netready.config.settings import Settings

_MEANINGS = {
    "host": "the node itself is cut off",
    "cni": "pods cannot be created",
    "datapath": "pods start but cannot talk",
}


class FaultTaint(Struct, frozen=True):
    """A NoSchedule taint that the agent adds while one of its conditions is False."""

    key: str
    conditions: tuple[str, ...]
    meaning: str
    # If the operator has renamed it: the default keys, one of which a Node may still carry.
    former_keys: tuple[str, ...] = ()

    def is_among(self, keys: Set[str]) -> bool:
        return not keys.isdisjoint((self.key, *self.former_keys))


def scope_taints(settings: Settings) -> list[FaultTaint]:
    """The taints for a fault of the pod network, which the budget caps. Scopes may share one key."""
    scopes_by_key: dict[str, list[str]] = {}
    for scope, key in settings.taints.keys.by_scope().items():
        scopes_by_key.setdefault(key, []).append(scope)
    return [
        FaultTaint(
            key,
            tuple(condition for scope in scopes for condition in names.SCOPES[scope]),
            " or ".join(_MEANINGS[scope] for scope in scopes),
            tuple(names.PREFIX + scope for scope in scopes if names.PREFIX + scope != key),
        )
        for key, scopes in scopes_by_key.items()
    ]


def network_taints(settings: Settings) -> list[FaultTaint]:
    """The taints of those secondary networks that ask for one."""
    return [
        FaultTaint(network.key, (network.key,), "a secondary network is down")
        for network in settings.networks
        if network.taint
    ]


def fault_taints(settings: Settings) -> dict[str, FaultTaint]:
    return {taint.key: taint for taint in (*scope_taints(settings), *network_taints(settings))}
