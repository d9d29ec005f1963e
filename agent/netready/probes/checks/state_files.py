"""Are the files that plugins keep on the node usable?"""

from netready.cni import flannel
from netready.cni.gojson import Invalid
from netready.model import Result, failed, passed, warned
from netready.probes.context import Context
from netready.text import listed


def flannel_subnet(context: Context) -> Result:
    path = flannel.subnet_file((context.call or context.main).plugin)
    text, node = context.host.text(path), context.host.node()
    remedy = "See whether flannel's pod on this node is running, and read its log: it writes this file."
    if text is None:
        if node and not node.pod_cidrs:
            remedy = (
                "The Node has no pod CIDR, which flannel needs: "
                "run the controller manager with --allocate-node-cidrs."
            )
        return failed("SubnetFileMissing", f"{path} does not exist", remedy, path=path)
    try:
        lease = flannel.parse_lease(text)
    except Invalid as error:
        return failed("SubnetFileInvalid", f"flannel cannot use {path}: {error}", remedy, path=path)
    return passed(f"{path} gives {listed(lease.subnets)}")


def empty_cache(context: Context) -> Result:
    for directory in ("/var/lib/cni/results", "/var/lib/cni/flannel"):
        if names := context.host.empty_files(directory):
            message = f"{directory} holds empty files, which can keep old pods from being removed"
            return warned("CacheFileEmpty", message, "Delete the empty files.", files=list(names[:10]))
    return passed("no cached result is empty")
