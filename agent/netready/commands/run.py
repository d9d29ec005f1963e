"""netready run"""

import asyncio
from argparse import Namespace
from pathlib import Path

from netready.commands.shared.flags import overrides_on_a_node
from netready.daemon import agent
from netready.engine.formats import parse_settings
from netready.kube.credentials import InCluster, Kubeconfig
from netready.profiles.reloading import ConfigFile
from netready.proof.agent.trials import TrialOptions
from netready.util import logs
from netready.util.errors import UserError


def main(arguments: Namespace) -> int:
    logs.configure(arguments.log_format, arguments.log_level)
    state_dir = Path(arguments.state_dir) if arguments.state_dir else None
    config = ConfigFile(arguments.config, state_dir, arguments.survive_bad_config, parse_settings)
    if not arguments.node_name:
        raise UserError("give --node-name, or set NODE_NAME")
    if not arguments.kubeconfig and not InCluster.available():
        raise UserError("not in a pod with a service account: give --kubeconfig, or try `netready check`")
    if (arguments.watch_pods or arguments.trial_interval) and not arguments.trial_listen:
        raise UserError("--watch-pods and --trial-interval start trials, so they need --trial-listen")
    if arguments.clean_up and not arguments.dry_run:
        raise UserError("--clean-up needs --dry-run, or the agent would put everything back")
    flags = overrides_on_a_node(arguments)
    credentials = (
        Kubeconfig(arguments.kubeconfig, arguments.context, flags) if arguments.kubeconfig else InCluster()
    )
    options = agent.AgentOptions(
        arguments.node_name,
        arguments.host_root,
        arguments.probe_dir,
        state_dir,
        arguments.listen,
        arguments.metrics_listen,
        arguments.canary_listen,
        arguments.dry_run,
        arguments.trial_listen,
        TrialOptions(arguments.trial_turns, arguments.trial_interval),
        arguments.watch_pods,
        arguments.labelled_profiles,
        arguments.clean_up,
        arguments.lift_startup_taints,
    )
    return asyncio.run(agent.run(options, config, credentials))
