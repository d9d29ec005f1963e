"""Picks the cluster and the user from the merged files and the flags, and refuses what contradicts itself.

The loader in the `kubernetes` package has no part in this. It knows nothing of kubectl's flags or of
impersonation, and it goes on as the anonymous user when a context names a user that does not exist.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec.structs import fields, replace

from netready.kube.credentials import IMPERSONATION, Flags
from netready.kube.kubeconfig.document import ClusterEntry, ContextEntry, MergedConfig, UserEntry
from netready.util.errors import UserError
from netready.util.text import listed

T = TypeVar("T")
Entry = TypeVar("Entry", ClusterEntry, UserEntry, ContextEntry)


@dataclass(frozen=True)
class Choice:
    """The context, cluster and user that a command will use, with the flags already applied."""

    context_name: str
    context: ContextEntry
    # The cluster's `server` has been checked, and always includes a scheme.
    cluster: ClusterEntry
    user: UserEntry
    user_file: Path | None


def choose(merged: MergedConfig, context_name: str | None, flags: Flags) -> Choice:
    name = context_name or merged.current_context
    context = _with_flags(_named(merged.contexts, "context", name) if name else ContextEntry(), flags)
    if not context.cluster and not flags.get("server"):
        raise UserError(_why_no_cluster(merged, name))
    cluster = _named(merged.clusters, "cluster", context.cluster) if context.cluster else ClusterEntry()
    cluster = _with_flags(_cleared_for_flags(cluster, flags), flags)
    user = _user(merged, context, cluster, flags)
    cluster = replace(cluster, server=_server(cluster, user))
    _check(cluster, user)
    if cluster.server.startswith("http://"):
        # Like kubectl, netready sends no credentials over plain HTTP. A `kubectl proxy` needs none.
        user = _with_flags(UserEntry(), {name: getattr(user, name) for name in IMPERSONATION})
    return Choice(name, context, cluster, user, merged.user_files.get(context.user))


def _why_no_cluster(merged: MergedConfig, context_name: str) -> str:
    if context_name:
        return f"the context {context_name} names no cluster"
    if merged.contexts:
        return f"it has no current context; give --context with one of {listed(merged.contexts)}"
    return "it is empty, or holds no context"


def _named(entries: dict[str, T], kind: str, name: str) -> T:
    if name not in entries:
        raise UserError(f"it has no {kind} named {name}" + (f", only {listed(entries)}" if entries else ""))
    return entries[name]


def _with_flags(entry: Entry, flags: Flags) -> Entry:
    return replace(entry, **{key.name: flags[key.name] for key in fields(entry) if flags.get(key.name)})


def _cleared_for_flags(cluster: ClusterEntry, flags: Flags) -> ClusterEntry:
    """Drops the settings that would clash with a flag.

    Either TLS flag replaces all of the file's TLS trust settings. The --server flag drops tls-server-name,
    because that name belongs to the file's server.
    """
    if flags.get("insecure_skip_tls_verify") or flags.get("certificate_authority"):
        cluster = replace(
            cluster, insecure_skip_tls_verify=False, certificate_authority="", certificate_authority_data=""
        )
    return replace(cluster, tls_server_name="") if flags.get("server") else cluster


def _user(merged: MergedConfig, context: ContextEntry, cluster: ClusterEntry, flags: Flags) -> UserEntry:
    # As in kubectl, a context that names an undefined user is an error, so that requests are not silently
    # anonymous. It is allowed only without --user, and if a flag gives a token or a certificate or the server
    # is plain HTTP.
    may_be_absent = not flags.get("user") and (
        flags.get("token") or flags.get("client_certificate") or cluster.server.startswith("http://")
    )
    absent = not context.user or (may_be_absent and context.user not in merged.users)
    user = UserEntry() if absent else _named(merged.users, "user", context.user)
    for name in ("client_certificate", "client_key"):
        if flags.get(name):
            user = replace(user, **{f"{name}_data": ""})
    return _with_flags(replace(user, token_file="") if flags.get("token") else user, flags)


def _server(cluster: ClusterEntry, user: UserEntry) -> str:
    server = cluster.server.strip()
    if not server:
        raise UserError("the context's cluster has no server")
    if "://" not in server:
        trusts = cluster.certificate_authority or cluster.certificate_authority_data
        server = f"{'https' if trusts or cluster.insecure_skip_tls_verify or user != UserEntry() else 'http'}://{server}"
    try:
        url = urlsplit(server)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    # These errors do not quote the URL, because a URL may hold a password.
    if not valid:
        raise UserError("the cluster's server is not a URL such as https://10.0.0.1:6443")
    if "@" in url.netloc:
        raise UserError("the cluster's server has a user name in its URL; move that to the user")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def _check(cluster: ClusterEntry, user: UserEntry) -> None:
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    clashes = {
        "certificate-authority and certificate-authority-data": (
            cluster.certificate_authority and cluster.certificate_authority_data
        ),
        "a certificate authority and insecure-skip-tls-verify": authority
        and cluster.insecure_skip_tls_verify,
        "client-certificate and client-certificate-data": user.client_certificate
        and user.client_certificate_data,
        "client-key and client-key-data": user.client_key and user.client_key_data,
        "a token and a username": (user.token or user.token_file) and (user.username or user.password),
        "exec and auth-provider": user.exec and user.auth_provider,
    }
    for both, found in clashes.items():
        if found:
            raise UserError(f"it gives both {both}; keep one")
    if (user.client_certificate or user.client_certificate_data) and not (
        user.client_key or user.client_key_data
    ):
        raise UserError("the user has a client certificate and no client-key")
