"""Which taint belongs to which conditions. All that needs to know asks this table."""

from msgspec import Struct

from netready import names
from netready.model import Json
from netready.policy.node import keys_of, taints_of
from netready.policy.records import renamed_on
from netready.profiles.settings import Settings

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
    # Empty for a secondary network's.
    scopes: tuple[str, ...] = ()

    def is_on(self, node: Json) -> bool:
        """Also under the key that it had before the operator renamed it."""
        return _carries(node, self.key, self.scopes)


def is_steered(node: Json, settings: Settings) -> bool:
    """Whether the Node carries the soft taint."""
    return settings.taints.steers and _carries(node, settings.taints.keys.suspect, ("suspect",))


def _carries(node: Json, key: str, scopes: tuple[str, ...]) -> bool:
    renamed = renamed_on(node)
    former_keys = (renamed.get(scope, names.PREFIX + scope) for scope in scopes)
    return not keys_of(taints_of(node)).isdisjoint((key, *former_keys))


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
            tuple(scopes),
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
