"""Keeps the API server's own addresses in the ConfigMap that agents mount."""

from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.kube.api_servers import ADDRESSES_KEY, addresses_in


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    addresses = " ".join(address for found in fleet.api_server_slices for address in addresses_in(found))
    # An API server removes itself from the EndpointSlice as it stops. An empty slice is ignored, because a
    # cluster's only API server comes back at the same address.
    if addresses:
        for config_map in fleet.api_server_maps:
            if config_map["data"].get(ADDRESSES_KEY) != addresses:
                plan.api_servers.append((config_map, addresses))
