"""Runs a credential plugin, such as `aws eks get-token` or kubelogin."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import subprocess

import msgspec
from msgspec import Struct

from netready.kube.kubeconfig import document
from netready.kube.kubeconfig.document import Cluster, Exec
from netready.kube.kubeconfig.grant import Grant
from netready.model import Json
from netready.util.errors import UserError
from netready.util.timetext import parse_timestamp

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_EXTENSION = "client.authentication.k8s.io/exec"
_MAX_BYTES = 1024 * 1024


class _Status(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: str | None = None


class _Answer(Struct, rename="camel"):
    status: _Status
    api_version: str = ""


class _Allowed(Struct):
    command: str = ""
    # What kubectl 1.35 called it.
    name: str = ""


class _Preferences(Struct, rename="camel"):
    credential_plugin_policy: str = ""
    credential_plugin_allowlist: list[_Allowed] = []


async def run(plugin: Exec, cluster: Cluster, authority: bytes | None) -> Grant:
    if plugin.api_version not in (_V1, _V1BETA1):
        raise UserError(f"its exec plugin's apiVersion must be {_V1} or {_V1BETA1}")
    if not plugin.command:
        raise UserError("its exec plugin has no command")
    program = shutil.which(plugin.command)
    if not program:
        hint = f". {' '.join(plugin.install_hint.split())}" if plugin.install_hint else ""
        raise UserError(f"its exec plugin failed: {plugin.command} is not found, or not executable{hint}")
    _check_allowed(program)
    interactive = _is_interactive(plugin)
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = json.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    environment = os.environ | {one.name: one.value for one in plugin.env} | {"KUBERNETES_EXEC_INFO": request}
    try:
        return _grant(await _output([program, *plugin.args], environment, interactive), plugin.api_version)
    except (UserError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"its exec plugin failed: {plugin.command}: {cause}") from error


def _is_interactive(plugin: Exec) -> bool:
    # Only v1beta1 may leave it out, but doing so is harmless.
    mode = plugin.interactive_mode or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise UserError("its exec plugin's interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise UserError("its exec plugin must ask questions, and standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _check_allowed(program: str) -> None:
    """A kuberc can limit which programs a kubeconfig may run."""
    path = os.environ.get("KUBERC") or os.path.expanduser("~/.kube/kuberc")
    if path == "off" or os.environ.get("KUBECTL_KUBERC") == "false" or not os.path.exists(path):
        return
    preferences = document.read(path, _Preferences, "kuberc")
    policy = preferences.credential_plugin_policy or "AllowAll"
    allowed = {shutil.which(one.command or one.name) for one in preferences.credential_plugin_allowlist}
    if policy != "AllowAll" and not (policy == "Allowlist" and program in allowed):
        raise UserError(f"the credentialPluginPolicy in {path} does not allow its exec plugin, {program}")


def _cluster_info(cluster: Cluster, authority: bytes | None) -> Json:
    given = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority or b"").decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((one.extension for one in cluster.extensions if one.name == _EXTENSION), None)
    return {key: value for key, value in given.items() if value} | {"config": config}


async def _output(command: list[str], environment: dict[str, str], interactive: bool) -> bytes:
    """Its standard error is ours, for a prompt or a link to log in at. So a person may take their time."""
    process = await asyncio.create_subprocess_exec(
        *command, env=environment, stdin=None if interactive else subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    assert process.stdout
    try:
        await process.stdout.readexactly(_MAX_BYTES)
    except asyncio.IncompleteReadError as whole:
        if code := await process.wait():
            raise UserError(f"it exited with code {code}") from None
        return whole.partial
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
    raise UserError("it prints without end")


def _grant(output: bytes, api_version: str) -> Grant:
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except msgspec.DecodeError:
        # The output is never quoted, as it may be a bare token.
        raise UserError("what it prints is not an ExecCredential with a status, in JSON") from None
    status = answer.status
    if answer.api_version != api_version:
        raise UserError(f"it answers in {answer.api_version or 'no apiVersion'}, not in {api_version}")
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise UserError("it gives only one of a certificate and its key")
    if not status.token and not status.client_key_data:
        raise UserError("it gives neither a token nor a certificate")
    client = f"{status.client_certificate_data}\n{status.client_key_data}" if status.client_key_data else ""
    return Grant(status.token or "", client.encode(), parse_timestamp(status.expiration_timestamp))
