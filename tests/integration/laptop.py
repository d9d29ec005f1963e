"""A home directory with kubeconfigs, from which kubectl and netready each ask who they are."""

import base64
import contextlib
import json
import os
import shlex
from unittest import mock

import yaml

from lab import sandbox, tools
from lab.process import run
from netready.commands.parser import parser
from netready.commands.shared import cluster
from netready.util.errors import UserError

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"


def data_of(path):
    return base64.b64encode(path.read_bytes()).decode()


def credential(api_version=V1, **status):
    return json.dumps({"apiVersion": api_version, "kind": "ExecCredential", "status": status})


class Laptop:
    def __init__(self, control_plane):
        self.home = sandbox.scratch()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        self.flags = []
        self.cluster = {"server": control_plane.url, "certificate-authority": str(control_plane.ca_file)}

    def write(self, name, content, mode=0o600):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return path

    def document(self, user, cluster=None, name="a", **more):
        """A key of `cluster` that is None is left out."""
        merged = {key: value for key, value in (self.cluster | (cluster or {})).items() if value is not None}
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": merged}],
            "users": [{"name": name, "user": user}],
        } | more

    def configure(self, user, cluster=None, file=".kube/config", **more):
        return self.write(file, yaml.safe_dump(self.document(user, cluster, **more)))

    def plugin(self, script, file=".kube/bin/login", **more):
        """A user with this shell script as its plugin."""
        self.write(file, f"#!/bin/sh\n{script}\n", 0o700)
        return {"exec": {"apiVersion": V1, "command": "./bin/login", "interactiveMode": "IfAvailable"} | more}

    def printing(self, text, **more):
        return self.plugin(f"printf %s {shlex.quote(text)}", **more)

    def kubectl(self):
        """The user, or None if it fails."""
        review = self.write("review.json", json.dumps(REVIEW))
        command = [tools.path("kubectl"), *self.flags, "create", "--raw", REVIEWS, "-f", review]
        ended = run(*command, env=self.environment, cwd=self.home, input="", check=False)
        return json.loads(ended.stdout)["status"]["userInfo"] if ended.returncode == 0 else None

    def netready(self):
        """The user, or why it fails."""
        try:
            return self.within(who)
        except UserError as error:
            return str(error)

    def within(self, work):
        """Runs `work(api)` as a command would be run."""
        results = []

        async def keep(api, _arguments):
            results.append(await work(api))

        with mock.patch.dict(os.environ, self.environment, clear=True), contextlib.chdir(self.home):
            cluster.run(parser("netready").parse_args([*self.flags[:1], "nodes", *self.flags[1:]]), keep)
        return results[0]


async def who(api):
    return (await api.send("POST", REVIEWS, REVIEW))["status"]["userInfo"]
