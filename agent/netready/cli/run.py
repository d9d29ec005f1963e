"""netready run"""

import asyncio
from argparse import Namespace
from pathlib import Path

from netready import daemon, logs
from netready.configfile import ConfigFile
from netready.kube.credentials import InCluster, Kubeconfig
from netready.model import UserError


def main(arguments: Namespace) -> int:
    logs.configure(arguments.log_format, arguments.log_level)
    state_dir = Path(arguments.state_dir) if arguments.state_dir else None
    config = ConfigFile(arguments.config, state_dir, arguments.survive_bad_config)
    if not arguments.node_name:
        raise UserError("give --node-name, or set NODE_NAME")
    if not arguments.kubeconfig and not InCluster.available():
        raise UserError("not in a pod with a service account: give --kubeconfig, or try `netready check`")
    credentials = Kubeconfig(arguments.kubeconfig, arguments.context) if arguments.kubeconfig else InCluster()
    options = daemon.Options(
        arguments.node_name,
        arguments.host_root,
        arguments.probe_dir,
        state_dir,
        arguments.listen,
        arguments.metrics_listen,
        arguments.canary_listen,
        arguments.dry_run,
    )
    return asyncio.run(daemon.run(options, config, credentials))
