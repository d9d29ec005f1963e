"""A new image under the first release's manifests, which refuse the soft taint and the DaemonSet's list."""

import contextlib
from pathlib import Path

from fulllab.helm import NAMESPACE
from fulllab.tokens import Token, slot
from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab.accounts import LEASES
from lab.cluster import Lab
from lab.waiting import wait_for

RBAC = "/apis/rbac.authorization.k8s.io/v1"
DAEMON_SETS = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets"
SOFT = {"spec": {"taints": [{"key": "netready/suspect", "effect": "PreferNoSchedule"}]}}


def test_the_agent_still_taints_lifts_and_publishes():
    with contextlib.closing(Lab()) as lab:
        for scope in ("clusterrole", f"namespaces/{NAMESPACE}/role", "namespaces/default/role"):
            lab.api.delete(f"{RBAC}/{scope}bindings/lab-agent")
        lab.control_plane.kubectl("apply", "--filename", Path(__file__).with_name("access-0.1.0.yaml"))
        node = lab.add_node(taints=[STARTUP_TAINT])
        token = Token(lab.control_plane, node.name)
        wait_for(lambda: "only NoSchedule" in token.patch(SOFT), "the policy for Nodes")
        wait_for(lambda: "a netready agent" in token.attempt("POST", LEASES, slot("other")), "that for slots")
        assert "cannot list" in token.attempt("GET", DAEMON_SETS)
        # With damping, so that the agent wants the soft taint before the hard one.
        agent = lab.agent(node, {"timing": {"failAfter": "1s", "recoverAfter": "1s"}})
        agent.install_token(token.text)
        agent.start().wait_until_ready()
        node.object.wait_for_taints()

        break_cni(node)

        wait_until_gated(node)
        assert (node.object.taints(), lab.slot_holders()) == ({CNI_TAINT}, [node.name])

        mend_cni(node)

        node.object.wait_for_taints()
        agent.wait_until_ready()
        wait_for(lambda: lab.slot_holders() == [], "the slot to be released")
        agent.wait_for_publishing("ok")
        assert "Traceback" not in agent.log()
