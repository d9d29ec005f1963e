"""A real Prometheus on the lab's switch, which labels its targets as the chart's PodMonitor does."""

import contextlib
import http.client
import json
from urllib.parse import urlencode

import yaml

from lab import sandbox
from lab.process import Process, free_ports

JOB, METRICS_PORT = "netready", 20261


def agent_flags(node):
    return [f"--metrics-listen={node.addresses[4]}:{METRICS_PORT}"]


class Prometheus:
    def __init__(self, program, nodes, rules):
        directory = sandbox.scratch()
        targets = [
            {"targets": [f"{node.addresses[4]}:{METRICS_PORT}"], "labels": {"node": node.name}}
            for node in nodes
        ]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": JOB, "static_configs": targets}],
        }
        (directory / "config.yaml").write_text(yaml.safe_dump(config))
        (directory / "rules.yaml").write_text(yaml.safe_dump(rules))
        (self._port,) = free_ports(1)
        flags = [
            f"--config.file={directory}/config.yaml",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        self._process = Process([program, *flags], directory / "log", env={})
        self._process.wait_until(lambda: "Server is ready" in self._process.log(), "Prometheus")

    def get(self, route, **params):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        ) as connection:
            connection.request("GET", f"/api/v1/{route}?{urlencode(params)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", (params, answer)
        return answer["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def close(self):
        self._process.stop()
