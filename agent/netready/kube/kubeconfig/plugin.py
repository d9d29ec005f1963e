"""Runs a credential plugin, such as `aws eks get-token` or kubelogin.

The two runners in the `kubernetes` package are not used. They hide a plugin's prompts and login links when
the output is piped, ignore interactiveMode, read without limit, and leave the plugin running when cancelled.
All of that lies in one method, so a correction would replace the whole runner.

host/linux/process.py does not fit either. It cuts a command off from the terminal and working directory, and
kills whatever the command leaves behind, which here may be the browser that a login has opened.
"""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import subprocess

import msgspec
from msgspec import Struct

from netready.kube.credentials import IssuedCredential
from netready.kube.kubeconfig import document
from netready.kube.kubeconfig.document import ClusterEntry, ExecConfig
from netready.model import Json
from netready.util.errors import UserError
from netready.util.timetext import parse_timestamp

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_EXTENSION = "client.authentication.k8s.io/exec"
_MAX_BYTES = 1024 * 1024


class _ExecCredentialStatus(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: str | None = None


class _ExecCredential(Struct, rename="camel"):
    status: _ExecCredentialStatus
    api_version: str = ""


class _AllowlistEntry(Struct):
    command: str = ""
    # In kubectl 1.35, the field `command` was called `name`.
    name: str = ""


class _Kuberc(Struct, rename="camel"):
    credential_plugin_policy: str = ""
    credential_plugin_allowlist: list[_AllowlistEntry] = []


async def run(plugin: ExecConfig, cluster: ClusterEntry, authority: bytes | None) -> IssuedCredential:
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
    variables = {variable.name: variable.value for variable in plugin.env}
    environment = os.environ | variables | {"KUBERNETES_EXEC_INFO": request}
    try:
        return _credential(
            await _output([program, *plugin.args], environment, interactive), plugin.api_version
        )
    except (UserError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"its exec plugin failed: {plugin.command}: {cause}") from error


def _is_interactive(plugin: ExecConfig) -> bool:
    # kubectl refuses a v1 exec plugin that lacks interactiveMode. netready assumes IfAvailable, which is the
    # default in v1beta1.
    mode = plugin.interactive_mode or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise UserError("its exec plugin's interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise UserError("its exec plugin must ask questions, and standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _check_allowed(program: str) -> None:
    """Obeys kubectl's preferences file, the kuberc, which can limit what a kubeconfig may run."""
    path = os.environ.get("KUBERC") or os.path.expanduser("~/.kube/kuberc")
    if path == "off" or os.environ.get("KUBECTL_KUBERC") == "false" or not os.path.exists(path):
        return
    preferences = document.read(path, _Kuberc, "kuberc")
    policy = preferences.credential_plugin_policy or "AllowAll"
    allowlist = preferences.credential_plugin_allowlist
    allowed = {shutil.which(entry.command or entry.name) for entry in allowlist}
    if policy != "AllowAll" and not (policy == "Allowlist" and program in allowed):
        raise UserError(f"the credentialPluginPolicy in {path} does not allow its exec plugin, {program}")


def _cluster_info(cluster: ClusterEntry, authority: bytes | None) -> Json:
    given = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority or b"").decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((entry.extension for entry in cluster.extensions if entry.name == _EXTENSION), None)
    return {key: value for key, value in given.items() if value} | {"config": config}


async def _output(command: list[str], environment: dict[str, str], interactive: bool) -> bytes:
    """Returns what the plugin prints.

    The plugin shares netready's standard error, where it may show a prompt or a login link. There is no
    time limit, because a person may be answering.
    """
    process = await asyncio.create_subprocess_exec(
        *command, env=environment, stdin=None if interactive else subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    assert process.stdout
    try:
        await process.stdout.readexactly(_MAX_BYTES)
    except asyncio.IncompleteReadError as ended:
        if code := await process.wait():
            raise UserError(f"it exited with code {code}") from None
        return ended.partial
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
    raise UserError("it prints without end")


def _credential(output: bytes, api_version: str) -> IssuedCredential:
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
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
    return IssuedCredential(status.token or "", client.encode(), parse_timestamp(status.expiration_timestamp))
