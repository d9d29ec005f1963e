"""admissionPolicy.oneSlotPerNode, on an API server of its own, since a reinstall can spoil its cache."""

import contextlib

from fulllab import helm
from fulllab.helm import NAMESPACE
from fulllab.tokens import ALLOWED, Token, slot, turn
from lab.accounts import LEASES
from lab.controlplane import ControlPlane
from lab.nodeobject import NODES
from lab.switch import Switch
from lab.waiting import wait_for

VALUES = {"admissionPolicy": {"oneSlotPerNode": True}, "cleanup": {"enabled": False}}
REFUSED = "only one slot"


def installed(plane):
    helm.install(plane, VALUES)
    plane.api.delete(f"/api/v1/namespaces/{NAMESPACE}/pods/own?gracePeriodSeconds=0")
    token = Token(plane, "own")
    wait_for(lambda: "a netready agent" in token.attempt("POST", LEASES, slot("other")), "the policies")
    return token


def claim(token, number):
    return token.attempt("POST", LEASES, slot("own", f"netready-slot-{number}"))


def replace(token, name):
    version = token.api.get(f"{LEASES}/{name}")["metadata"]["resourceVersion"]
    return token.attempt("PUT", f"{LEASES}/{name}", slot("own", name, resourceVersion=version))


def test_a_token_gets_one_slot_also_after_a_reinstall():
    with contextlib.closing(Switch()) as switch, contextlib.closing(ControlPlane(switch).start()) as plane:
        plane.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        plane.api.create(NODES, {"metadata": {"name": "own"}})
        token = installed(plane)
        token.api.create(LEASES, turn("own", "netready-trial-0"))
        wait_for(lambda: claim(token, 0) == ALLOWED, "a first claim, with no slot in use")

        token.api.create(LEASES, slot("own", "netready-slot-0"))
        plane.api.create(LEASES, slot("other", "netready-slot-1"))

        wait_for(lambda: REFUSED in claim(token, 2), "a second claim to be refused")
        assert REFUSED in replace(token, "netready-slot-1")
        assert replace(token, "netready-slot-0") == ALLOWED
        assert token.attempt("POST", LEASES, turn("own")) == ALLOWED

        helm.helm("uninstall", "netready", f"--namespace={NAMESPACE}", kubeconfig=plane.kubeconfig)
        as_agent = f"--as=system:serviceaccount:{NAMESPACE}:netready"
        touch = ("label", "node/own", "a=b", "--dry-run=server", as_agent, "--as-group=system:masters")
        wait_for(lambda: plane.kubectl(*touch, check=False).returncode == 0, "the policies to go")
        plane.api.delete(LEASES)
        token = installed(plane)

        wait_for(lambda: claim(token, 2) == ALLOWED, "the old slot to be forgotten")
        token.api.create(LEASES, slot("own", "netready-slot-2"))
        wait_for(lambda: REFUSED in claim(token, 0), "the new slot to count")
