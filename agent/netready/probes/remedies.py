"""Builds the shell and kubectl commands that a failing probe suggests to the operator in its remedy.

The agent may not list pods, so a command finds the CNI's pod by the label in the CNI's profile.
"""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from functools import partial

from netready.cni.chain import INTERFACE_PLUGINS, MULTUS_TYPES
from netready.host.facts import MAIN_TABLE, Route, Rule
from netready.model import K3S_SERVICE, PodAdvice, RemedyPiece, Result, family_of, parse_range, with_remedy
from netready.probes.context import Context, if_recorded
from netready.profiles import template
from netready.profiles.values import each
from netready.util.commands import (
    ON_NODE,
    Part,
    filled,
    joined,
    on_node,
    parts,
    quoted,
    shortened,
    with_kubectl,
)

# k3s keeps the CNI config of its embedded flannel at this path below its data directory, which can be moved.
_K3S_CONF_DIR = "/agent/etc/cni/net.d"
# If a vendor's remedy says "restart the CNI's pod on this node" or "read its log", a kubectl command is added
# for it. The match runs to the end of that sentence, where the command is inserted.
_VENDOR_PHRASE = re.compile(
    r"(?:(?P<restart>[Rr]estart the CNI's pod on this node)|read its log).*?(?:\.(?=\s)|$)"
)
_VENDOR_POD = re.compile(r"(the CNI's|flannel's) pod on this node")
_QUOTES_CLOSED = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*+""", re.DOTALL)
# Probes named node/*, canary/* and trial/* belong to no particular CNI. Their remedies point to the pod of
# whichever CNI provides the primary network.
_GENERIC_OWNERS = ("node", "canary", "trial")
KUBE_PROXY = "k8s-app=kube-proxy"
# `kubectl logs` and `kubectl exec` can neither select by node nor look in every namespace, so the pods are
# listed first and piped to them.
_FOR_EACH = " --no-headers -o custom-columns=:metadata.namespace,:metadata.name | xargs -r -L 1 "
# This script deletes a CNI's pod only if its DaemonSet would replace it on a tainted node. It reads the
# tolerations of the DaemonSet's template, because the DaemonSet controller ignores those that admission added
# to the pod.
_DELETE_IF_REPLACED = (
    " --no-headers -o 'custom-columns=:metadata.namespace,:metadata.name,"
    ':metadata.ownerReferences[?(@.kind=="DaemonSet")].name\' | '
    '(grep . || echo "Found no such pod on this node, so none was restarted." >&2) | '
    "while read -r ns pod owner; do "
    'has=$(kubectl get ds -n "$ns" "$owner" --ignore-not-found -o \'jsonpath={{range '
    '.spec.template.spec.tolerations[?(@.operator=="Exists")]}}<{{.key}}:{{.effect}}>{{end}}\'); '
    'for key in KEYS; do echo "$has" | grep -qE "<($key)?:(NoSchedule)?>" || '
    '{{ echo "Kept $pod: it has no DaemonSet that tolerates $key. See netready preflight."; continue 2; }}; '
    'done; kubectl delete pod -n "$ns" "$pod"; done'
)
_ONLY_IF_REPLACED = "Delete it only if a DaemonSet owns it, and tolerates netready's taints."


def is_k3s(context: Context) -> bool:
    """Whether k3s runs flannel inside its own process, which leaves no pod to restart."""
    runtime, calls = context.cni.runtime, context.cni.chain.calls
    own_directory = bool(runtime and runtime.conf_dir.endswith(_K3S_CONF_DIR))
    return own_directory and all(call.plugin.type == "flannel" for call in calls[:1])


def of_profile(context: Context, remedy: str) -> str:
    """Expands each ${fact} in a profile's remedy. A command or passage with a missing fact is left out."""
    pieces = []
    for part in parts(remedy):
        with contextlib.suppress(template.MissingFact):
            pieces.append(
                template.expand_known(str(part), context.fact, partial(_quoted_fact, bool(part.place)))
            )
    return shortened(joined(*pieces))


def _quoted_fact(in_command: bool, value: str, before: str) -> str:
    """Shell-quotes the value of a ${fact} for a remedy.

    If the profile has put its own quotes around the fact in a command, the two sets of quotes would cancel
    out. A value that needs quoting is then treated as missing.
    """
    word = quoted(value)
    if in_command and word != value and not _QUOTES_CLOSED.fullmatch(before.partition("`")[2]):
        raise template.MissingFact(value)
    return word


def with_pod_commands(result: Result, owner: str, context: Context) -> Result:
    """Adds a kubectl command to each sentence of a remedy that says to restart the CNI's pod or read its log.

    `owner` is the first part of the probe's name, which is usually the name of its profile. Linux commands
    are left out on a Windows node.
    """
    pieces = result.remedy_pieces or tuple(_pieces_of_vendor_remedy(result.remedy))
    if not context.host.conventions().has_linux_tools:
        pieces = tuple(piece for piece in pieces if not str(piece).startswith(ON_NODE))
    if not any(isinstance(piece, PodAdvice) for piece in pieces):
        return with_remedy(result, shortened(joined(*pieces))) if result.remedy_pieces else result
    finished = (_with_command(p, owner, context) if isinstance(p, PodAdvice) else p for p in pieces)
    return with_remedy(result, shortened(joined(*finished)))


def _pieces_of_vendor_remedy(remedy: str) -> Iterator[RemedyPiece]:
    """Splits a vendor's plain-text remedy at the phrases that ask for a command on the CNI's pod."""
    for part in parts(remedy):
        if part.place:
            yield str(part)
            continue
        start = 0
        for phrase in _VENDOR_PHRASE.finditer(part.text):
            words, start = part.text[start : phrase.end()].strip(), phrase.end()
            yield PodAdvice(
                "restart" if phrase["restart"] else "log", words, _VENDOR_POD.sub(K3S_SERVICE, words)
            )
        yield part.text[start:].strip()


def _with_command(advice: PodAdvice, owner: str, context: Context) -> str:
    restarts = advice.action == "restart"
    if is_k3s(context) and owner in (*_GENERIC_OWNERS, "flannel"):
        command = "systemctl try-restart" if restarts else "journalctl --no-pager -n 100 -u"
        return joined(advice.words_for_k3s, on_node(f"{command} 'k3s*.service'"))
    if selector := _selector(owner, context):
        return joined(advice, (restart if restarts else log_of)(context, selector))
    if not advice.names_the_pod:
        return advice.words
    return joined(advice, (restart_by_hand if restarts else among_pods_here)(context))


def _selector(owner: str, context: Context) -> str | None:
    if owner not in _GENERIC_OWNERS:
        return next((profile.pod_selector for profile, _ in context.profiles if profile.name == owner), None)
    if not context.cni.selection.network:
        # No profile applies to a config that cannot be loaded, but a file name such as 10-calico.conflist may
        # tell which CNI wrote it.
        files = [posixpath.basename(rejection.file) for rejection in context.cni.selection.rejected[:1]]
        return selector_of(context, *(re.sub(r"^\d+-|\.\w+$", "", file) for file in files))
    for call in context.cni.chain.calls:
        # Multus only delegates, so the pod to restart is that of the CNI to which it delegates.
        if not call.primary or call.plugin.type in MULTUS_TYPES:
            continue
        for profile, matched in context.profiles:
            if matched is call and profile.pod_selector:
                return profile.pod_selector
    return None


def _on_pods_here(context: Context, selector: str, rest: str, fields: str = "") -> str:
    """Writes a kubectl command for this node's pods. With no cluster there is no node name and no command."""
    node = context.host.node()
    if not node:
        return ""
    template = f"kubectl get pod -A{' -l {1}' if selector else ''} --field-selector {{0}}{rest}"
    return with_kubectl(template, f"spec.nodeName={node.name}{fields}", selector)


def pods_here(context: Context, selector: str = "") -> str:
    return _on_pods_here(context, selector, " -o wide")


def pending_pods_here(context: Context) -> str:
    return _on_pods_here(context, "", " -o wide", ",status.phase=Pending")


def restart(context: Context, selector: str) -> str:
    """Writes a command that deletes the pod only if its DaemonSet tolerates all of netready's taints."""
    taints, networks = context.settings.taints, context.settings.networks
    keys = (*taints.all_startup_keys, *taints.keys.by_scope().values(), *(n.key for n in networks if n.taint))
    guarded = _DELETE_IF_REPLACED.replace("KEYS", " ".join(map(quoted, dict.fromkeys(keys))))
    return _on_pods_here(context, selector, guarded)


def selector_of(context: Context, *names: str) -> str | None:
    """Finds a pod's selector by the name of its profile or plugin, even if the profile does not apply."""
    for profile in context.known_profiles:
        # Many CNIs are built on bridge or ptp, so those plugins identify no particular CNI.
        plugins = {plugin for match in each(profile.match) for plugin in each(match.plugin_type)}
        plugins.difference_update(INTERFACE_PLUGINS)
        if profile.pod_selector and not {profile.name, *plugins}.isdisjoint(names):
            return profile.pod_selector
    return None


def restart_of(context: Context, name: str) -> str:
    selector = selector_of(context, name)
    return restart(context, selector) if selector else restart_by_hand(context)


def restart_by_hand(context: Context) -> str:
    """Writes the advice to pick the CNI's pod from this node's pods, for when its label is not known."""
    return joined(_ONLY_IF_REPLACED, among_pods_here(context))


def among_pods_here(context: Context) -> str:
    listing = pods_here(context)
    return listing and f"It is among this node's pods. {listing}"


def log_of(context: Context, selector: str) -> str:
    return for_each_pod(context, selector, "kubectl logs --all-containers --ignore-errors --tail=50 -n")


def for_each_pod(context: Context, selector: str, command: str) -> str:
    """Runs a command for each matching pod on this node, with the pod's namespace and name appended."""
    return _on_pods_here(context, selector, _FOR_EACH + command)


def show_nodes(names: list[str], output: str = "wide") -> str:
    return with_kubectl("kubectl get node -o {}" + " {}" * len(names), output, *names)


def drop_annotation(context: Context, key: str) -> str:
    node = context.host.node()
    return with_kubectl("kubectl annotate node {} {}", node.name, f"{key}-") if node else ""


def dotted(path: str) -> str:
    """Spells a path under /proc/sys as sysctl(8) does, where a dot in a link's name becomes a slash."""
    return path.translate(str.maketrans("./", "/."))


def set_sysctls(value: object, *paths: str) -> str:
    # sysctl(8) ends a name at the first = and expands globs, so a name with those characters is written
    # through /proc/sys instead.
    if any(character in path for path in paths for character in "=*?[\\"):
        writes = (f"echo {{0}} > {{{number}}}" for number in range(1, len(paths) + 1))
        return on_node(" && ".join(writes), value, *(f"/proc/sys/{path}" for path in paths))
    return on_node("sysctl -w" + " {}" * len(paths), *(f"{dotted(path)}={value}" for path in paths))


def set_link(name: str, *settings: object) -> str:
    return on_node("ip link set dev {}" + " {}" * len(settings), name, *settings)


def unless_in_use(uses: str, deletion: str) -> str:
    """Guards a deletion with `uses`, a shell command that prints whatever still needs the thing.

    The check runs when the operator pastes the command, which may be long after the probe ran.
    """
    return all_of(
        [f"if {uses} | grep .; then echo 'Kept it, as that shows it to be in use.'; else {deletion}; fi"]
    )


def delete_idle_link(name: str) -> str:
    """Writes a command that deletes an interface only if unused, as it may be the node's bond or VLAN."""
    uses = filled(
        "{{ ip -o address show dev {0} scope global; ip -o link show master {0}; "
        "ip -o link show dev {0} | grep ' master '; ip -d -o link | grep -F {1} | grep -v ' veth '; }}",
        name,
        f"@{name}:",
    )
    return unless_in_use(uses, filled("ip link delete dev {}", name))


def show_link(name: str) -> str:
    return on_node("ip -d link show dev {}", name)


def delete_route(context: Context, route: Route) -> str:
    """Writes a command that deletes a route, or "" if that is unsafe, as with several next hops."""
    if route.kind != "unicast" or len(route.hops) != 1:
        return ""
    hop = route.hops[0]
    if not hop.gateway and if_recorded(lambda: _is_the_node_network(context, route), False):
        return ""
    words = [route.prefix, *via(route.prefix, hop.gateway), "dev", hop.link]
    if route.table != MAIN_TABLE:
        words += ["table", str(route.table)]
    if route.metric:
        words += ["metric", str(route.metric)]
    deletion = filled("ip route delete" + " {}" * len(words), *words)
    if hop.gateway:
        return all_of([deletion])
    # The command keeps a bridge's route while the bridge has ports, or containers on docker0 would be cut
    # off.
    return unless_in_use(filled("ip -o link show master {}", hop.link), deletion)


def _is_the_node_network(context: Context, route: Route) -> bool:
    return any(
        route.leaves_by(address.link) and parse_range(address.cidr) == parse_range(route.prefix)
        for address in context.held_addresses()
    )


def via(to: str, gateway: str) -> list[str]:
    if not gateway:
        return []
    return ["via", gateway] if family_of(gateway) == family_of(to) else ["via", "inet6", gateway]


def all_of(commands: list[str]) -> str:
    """Joins shell commands, whose values are quoted already, into one command to run on the node."""
    return str(Part(ON_NODE, " && ".join(commands)))


def pin_neighbour(ip: str, mac: str, link: str) -> str:
    """Gives a shell command for all_of() that adds a permanent neighbour entry."""
    return filled("ip neighbour replace {} lladdr {} dev {} nud permanent", ip, mac, link)


def pin_fdb(mac: str, link: str, remote: str) -> str:
    """Gives a shell command for all_of() that adds a permanent FDB entry."""
    return filled("bridge fdb replace {} dev {} dst {} self permanent", mac, link, remote)


def prefer_main(context: Context, table: int) -> str:
    """Writes an `ip rule` command that puts main's routes, other than its default route, ahead of `table`."""
    rules: tuple[Rule, ...] = if_recorded(lambda: context.host.rules(context.family), ())
    priorities = [rule.priority for rule in rules if rule.table == table]
    if min(priorities, default=0) < 2:
        return ""
    command = f"ip -{context.family} rule add priority {{}} lookup main suppress_prefixlength 0"
    return on_node(command, min(priorities) - 1)


def set_aside(file: str) -> str:
    """Writes a command that renames a CNI config, so that the runtime ignores it but it can be put back."""
    return on_node("mv -- {} {}", file, f"{file}.off")


def remount(path: str, options: str) -> str:
    return on_node('mount -o {} "$(findmnt -fno TARGET -T {})"', f"remount,{options}", path)
