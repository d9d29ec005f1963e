"""Checks the files that CNI plugins keep on the node: flannel's subnet file, and cached results."""

from netready.cni import chain
from netready.cni.gojson import Invalid
from netready.model import K3S_SERVICE, PodAdvice, Reason, Result, passed
from netready.probes.context import Context
from netready.util.commands import on_node
from netready.util.text import listed

_SEE_FLANNEL = "See whether {} is running, and read its log: it writes the subnet file."

SUBNET_FILE_MISSING = Reason(
    "SubnetFileMissing",
    "flannel has not written its subnet file.",
    PodAdvice("log", _SEE_FLANNEL.format("flannel's pod on this node"), _SEE_FLANNEL.format(K3S_SERVICE)),
)
SUBNET_FILE_INVALID = Reason(
    "SubnetFileInvalid", "The flannel plugin cannot use its subnet file.", SUBNET_FILE_MISSING.advice
)
CACHE_FILE_EMPTY = Reason(
    "CacheFileEmpty",
    "Warning: empty cache files can keep old pods from being removed.",
    "Delete the empty files.",
    only_a_risk=True,
)


def flannel_subnet(context: Context) -> Result:
    """flannel's subnet file exists, and its plugin can use it."""
    path = chain.flannel_subnet_file((context.call or context.main).plugin)
    text, node = context.host.text(path), context.host.node()
    if text is None:
        reason = SUBNET_FILE_MISSING
        if node and not node.pod_cidrs:
            reason = reason.with_remedy(
                "The Node has no pod CIDR, which flannel needs: "
                "run the controller manager with --allocate-node-cidrs."
            )
        return reason.failed(f"{path} does not exist", subject=[path], path=path)
    try:
        lease = chain.parse_flannel_lease(text)
    except Invalid as error:
        return SUBNET_FILE_INVALID.failed(f"flannel cannot use {path}: {error}", path=path)
    return passed(f"{path} gives this node the pod range {listed(lease.subnets)}")


def empty_cache(context: Context) -> Result:
    """Warns of empty files among the cached CNI results, which can keep old pods from being removed."""
    for directory in ("/var/lib/cni/results", "/var/lib/cni/flannel"):
        if names := context.host.empty_files(directory):
            message = f"{directory} holds empty files, which can keep old pods from being removed"
            # The remedy deletes only empty files older than a minute, because a file that is being written is
            # empty for a moment.
            cure = on_node("find {} -maxdepth 1 -type f -empty -mmin +1 -print -delete", f"{directory}/")
            return CACHE_FILE_EMPTY.then(cure).warned(message, files=list(names[:10]))
    return passed(
        "the CNI's cache in /var/lib/cni has no empty file, which could keep an old pod from being removed"
    )


BUILTINS = {"flannel-subnet": flannel_subnet, "empty-cache": empty_cache}
