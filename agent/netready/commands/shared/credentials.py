"""Chooses the credentials of the agent and of the controller."""

from argparse import Namespace

from netready.commands.shared import flags
from netready.kube.credentials import Credentials, InCluster, Kubeconfig
from netready.util.errors import UserError


def own_credentials(arguments: Namespace, other_advice: str = "") -> Credentials:
    """Returns the pod's service account, unless --kubeconfig is given."""
    if not arguments.kubeconfig and not InCluster.available():
        raise UserError(f"not in a pod with a service account: give --kubeconfig{other_advice}")
    overrides = flags.overrides_on_a_node(arguments)
    return (
        Kubeconfig(arguments.kubeconfig, arguments.context, overrides)
        if arguments.kubeconfig
        else InCluster()
    )
