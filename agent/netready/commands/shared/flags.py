"""The flags that several commands take, and the parsers of their values."""

import argparse
import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from netready.names import DEFAULT_LISTEN, PROFILE_SELECTOR
from netready.profiles.values import check_api_url
from netready.util.errors import UserError
from netready.util.timetext import Duration


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    is_host = re.fullmatch(r"\[?[\w:.]*:[\w:.%-]*\]?|([\w-]{1,63}\.)*[\w-]{1,63}\.?", host, re.ASCII)
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535 or not is_host or len(host) > 253:
        raise argparse.ArgumentTypeError(f"{text!r} is not an address and port such as {DEFAULT_LISTEN}")
    return host.strip("[]"), int(port)


def object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: lower-case letters, digits, - and ."
        )
    return text


def not_empty(text: str) -> str:
    """Refuses an empty value. Otherwise `--as "$WHO"` with WHO unset would act with the user's own rights."""
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def duration(text: str) -> float:
    try:
        return float(Duration.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def port_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def count(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 999999")
    return int(text)


def node_name(text: str) -> str:
    return object_name(text.removeprefix("node/"))


def api_url(text: str) -> str:
    try:
        check_api_url(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def directory(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text}: no such directory")
    return text


_LIKE_KUBECTL = (
    "These may stand before or after the command. Kubeconfigs, credential plugins, the oidc "
    "provider and proxies work as in kubectl, and what cannot be honoured is refused. Unlike kubectl, it "
    "stops where there is no context or user, refuses an empty --as and a redirect, reads only the plugin "
    "policy of a kuberc, takes no proxy for a pod's service account, and renews no OIDC token through a "
    "SOCKS proxy."
)
_BEFORE, _AFTER = "before_", "after_"
_NAME = {"metavar": "NAME", "type": not_empty}
_FILE = {"metavar": "FILE", "type": not_empty}
_OVERRIDES: dict[str, tuple[str, dict[str, Any]]] = {
    "as_user": ("--as", _NAME | {"help": "the user to impersonate"}),
    "as_groups": ("--as-group", _NAME | {"action": "append", "help": "and a group; may be repeated"}),
    "as_uid": ("--as-uid", {"metavar": "UID", "type": not_empty}),
    "cluster": ("--cluster", _NAME),
    "user": ("--user", _NAME),
    "server": ("-s --server", {"metavar": "URL", "type": not_empty}),
    "token": ("--token", {"metavar": "TOKEN", "type": not_empty}),
    "client_certificate": ("--client-certificate", _FILE),
    "client_key": ("--client-key", _FILE),
    "certificate_authority": ("--certificate-authority", _FILE),
    "tls_server_name": ("--tls-server-name", _NAME),
    # A flag with an optional value would swallow the next word, so `=true` is declared as a second name.
    "insecure_skip_tls_verify": (
        "--insecure-skip-tls-verify=true --insecure-skip-tls-verify",
        {"action": "store_true"},
    ),
    "request_timeout": (
        "--request-timeout",
        {"metavar": "TIME", "type": duration, "help": "default: 1m; 0 for none"},
    ),
}


def add_log_level(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log-level",
        type=str.lower,
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="default: info",
    )


def add_own_kubeconfig(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--kubeconfig",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="credentials (default: the pod's service account)",
    )


def add_host_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--node-name",
        type=object_name,
        default=os.environ.get("NODE_NAME") or None,
        metavar="NAME",
        help="this machine's Node (default: $NODE_NAME)",
    )
    add("--config", type=not_empty, metavar="FILE", help="the agent's settings")
    add(
        "--probe-dir",
        type=directory,
        action="append",
        default=[],
        metavar="DIR",
        help="drop-in profiles, besides the host's {/etc,/run}/netready/profiles.d; may be repeated",
    )
    add(
        "--labelled-profiles",
        action="store_true",
        help=f"also those in the ConfigMaps labelled {PROFILE_SELECTOR}, in the credentials' namespace",
    )
    add(
        "--host-root",
        default="/",
        metavar="DIR",
        help="where the host's files are (default: /); if only some are mounted, list them in "
        "$NETREADY_HOST_MOUNTS, with colons",
    )


def add_kubectl_flags(command: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    """Adds kubectl's connection flags, which may stand before the command or after it."""
    group = command.add_argument_group("as with kubectl", _LIKE_KUBECTL)
    add = partial(group.add_argument, default=default)
    add(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, ~/.kube/config, then the pod's service account",
    )
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("-n", "--namespace", type=object_name, metavar="NAME", help="default: the context's")
    # argparse lets a subcommand overwrite the main parser's values, which would lose an earlier --as-group.
    # The flags before and after the command are therefore stored under different names.
    place = _AFTER if default is argparse.SUPPRESS else _BEFORE
    for field, (flags, options) in _OVERRIDES.items():
        group.add_argument(*flags.split(), dest=place + field, default=argparse.SUPPRESS, **options)


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the given kubectl flags that override a part of the kubeconfig."""
    given: dict[str, Any] = {}
    for place in (_BEFORE, _AFTER):
        for field in _OVERRIDES:
            value = getattr(arguments, place + field, None)
            if isinstance(value, list):
                value = given.get(field, []) + value
            if value is not None:
                given[field] = value
    return given


def overrides_on_a_node(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the kubectl flags, such as --token, that were given to a command that runs on a node.

    On a node, a kubeconfig is used only if --kubeconfig names it, so those flags are refused without it.
    """
    given = overrides(arguments)
    refuse(given.keys() & {"request_timeout"}, "is only for commands that work on a cluster")
    if not arguments.kubeconfig:
        refuse([*given, *(["context"] if arguments.context else [])], "needs --kubeconfig here")
    return given


def refuse(fields: Iterable[str], why: str) -> None:
    """Raises an error that names the first of these flags, which would otherwise be silently ignored."""
    for field in sorted(fields):
        flag = _OVERRIDES[field][0].split()[-1] if field in _OVERRIDES else f"--{field.replace('_', '-')}"
        raise UserError(f"{flag} {why}")


def add_cluster_flags(command: argparse.ArgumentParser) -> None:
    add_kubectl_flags(command)
    command.add_argument(
        "--api-server", type=api_url, metavar="URL", help="an address to try before the usual one"
    )
    command.add_argument(
        "--config",
        type=not_empty,
        metavar="FILE",
        help="the agents' settings (default: from their ConfigMap)",
    )


def add_address(command: argparse.ArgumentParser, flag: str, meaning: str, **options: Any) -> None:
    command.add_argument(flag, type=host_and_port, metavar="HOST:PORT", help=meaning, **options)


def add_log_format(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--log-format", type=str.lower, choices=("text", "json"), default="text", help="default: text"
    )


def add_listen(command: argparse.ArgumentParser) -> None:
    add_address(command, "--listen", f"the running agent's (default: {DEFAULT_LISTEN})")


def add_output(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", type=str.lower, choices=("text", "json"), default="text", help="default: text"
    )


def add_verbose(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-v", "--verbose", action="store_true", help="show the probes that pass or are skipped too"
    )


def _selector(text: str) -> str:
    # An empty selector matches every Node, but it more likely comes from an unset shell variable.
    if not text.strip():
        raise argparse.ArgumentTypeError("the selector is empty")
    return text


def add_selector(command: argparse.ArgumentParser) -> None:
    command.add_argument("-l", "--selector", type=_selector, metavar="LABELS", help="such as pool=blue")


def add_optional_node(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "node",
        nargs="?",
        type=node_name,
        metavar="node/NAME",
        help="through a port-forward (default: this machine)",
    )
    add_kubectl_flags(command)


def default_to_the_agents(command: argparse.ArgumentParser) -> None:
    """Leaves --host-root unset, so that local_agent.adopt_flags() can tell that the user did not give it."""
    command.epilog = "In the agent's pod, the flags that are left out are the agent's own."
    command.set_defaults(host_root=None)
