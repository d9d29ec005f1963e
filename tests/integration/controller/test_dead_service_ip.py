"""An agent and a controller that start while nothing answers at the Service IP."""

from lab.accounts import NAMESPACE
from lab.waiting import wait_for

MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "api-servers"}


def test_both_reach_the_api_server_by_its_own_address(lab, tmp_path):
    (node,) = lab.add_nodes(1)
    ip, port = str(node.gateways[4]), lab.control_plane.port
    if not any(found["metadata"]["name"] == "kubernetes" for found in lab.api.get(SLICES)["items"]):
        endpoints = {"addressType": "IPv4", "ports": [{"port": port}], "endpoints": [{"addresses": [ip]}]}
        lab.api.create(SLICES, {"metadata": {"name": "kubernetes"}, **endpoints})
    lab.api.create(MAPS, {"metadata": {"name": "netready-api-servers", "labels": LABELS}})
    try:
        (tmp_path / "seed").write_text(f"{ip}:{port}")
        dead = {"port": 1, "environment": {"NETREADY_API_SERVERS": str(tmp_path)}}
        controller = lab.start_controller(node, **dead).wait_until_leading()
        data = wait_for(
            lambda: lab.api.get(f"{MAPS}/netready-api-servers").get("data"),
            "the addresses",
            explain=controller.log,
        )
        (tmp_path / "seed").unlink()
        (tmp_path / "addresses").write_text(data["addresses"])
        lab.start_agent(node, **dead).wait_until_ready()
    finally:
        lab.api.delete(f"{MAPS}/netready-api-servers")
