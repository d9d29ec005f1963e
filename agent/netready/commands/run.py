"""Implements the command `netready run`, with its flags."""

import asyncio
import gc
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from netready.commands.shared import flags
from netready.names import DEFAULT_LISTEN
from netready.util import logs
from netready.util.errors import UserError


def _lease_count(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]?|100", text):
        raise ArgumentTypeError(f"{text!r} is not a number from 1 to 100")
    return int(text)


def _trial_interval(text: str) -> float:
    if (seconds := flags.duration(text)) < 60:
        raise ArgumentTypeError("must be at least 1m")
    return seconds


def _canary_interval(text: str) -> float:
    if not 0.05 <= (seconds := flags.duration(text)) <= 600:
        raise ArgumentTypeError("must be between 50ms and 10m")
    return seconds


def _dns_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"([\w-]{1,63}(\.|\Z))*", text, re.ASCII):
        raise ArgumentTypeError(f"{text!r} is not a DNS name")
    return text


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_own_kubeconfig(parser)
    flags.add_host_flags(parser)
    flags.add_address(parser, "--listen", f"default: {DEFAULT_LISTEN}", default=DEFAULT_LISTEN)
    flags.add_address(parser, "--metrics-listen", "a second listener, for /metrics alone")
    parser.add_argument("--canary", action="store_true", help="measure with this node's canary pod")
    parser.add_argument(
        "--canary-interval",
        type=_canary_interval,
        default="5s",
        metavar="TIME",
        help="between two exchanges with each peer (default: 5s)",
    )
    flags.add_address(parser, "--canary-service", "a TCP Service (default: the kubernetes Service)")
    flags.add_address(parser, "--canary-external", "a TCP server outside the cluster that pods must reach")
    parser.add_argument(
        "--canary-dns-name",
        type=_dns_name,
        default="kubernetes.default.svc",
        metavar="NAME",
        help="default: kubernetes.default.svc; empty for none",
    )
    parser.add_argument("--trials", action="store_true", help="ask for a trial pod when the node is in doubt")
    parser.add_argument(
        "--trial-service",
        type=flags.object_name,
        metavar="NAME",
        help="the Service, in the agent's namespace, that selects the trial pods",
    )
    parser.add_argument(
        "--trial-turns",
        type=_lease_count,
        default=10,
        metavar="N",
        help="how many nodes may run a trial at once (default: 10)",
    )
    parser.add_argument(
        "--trial-interval", type=_trial_interval, metavar="TIME", help="also run a trial this often"
    )
    parser.add_argument("--dry-run", action="store_true", help="write nothing to the cluster")
    parser.add_argument(
        "--clean-up",
        action="store_true",
        help="with --dry-run, first remove what an earlier agent left on this Node; "
        "never use it beside an agent that writes",
    )
    parser.add_argument(
        "--lift-startup-taints",
        action="store_true",
        help="with --clean-up, also lift start-up taints from a Node that no agent has written to",
    )
    parser.add_argument(
        "--state-dir",
        type=flags.directory,
        metavar="DIR",
        help="keeps the last good config and the API server's addresses",
    )
    parser.add_argument(
        "--survive-bad-config",
        action="store_true",
        help="with a bad config, run and change no taint instead of exiting",
    )
    flags.add_log_format(parser)
    flags.add_log_level(parser)


def main(arguments: Namespace) -> int:
    # These imports are late, because other commands import this module only for its flags, even on machines
    # that have no netlink.
    from netready.commands.shared.credentials import own_credentials
    from netready.daemon import agent
    from netready.engine.formats import parse_settings
    from netready.profiles.reloading import ConfigFile
    from netready.proof.agent.canary import ProofOptions
    from netready.proof.agent.dependencies import Needs
    from netready.proof.agent.trials import TrialOptions

    # What has been imported lives as long as the process, so the garbage collector need not scan it.
    gc.collect()
    gc.freeze()
    logs.configure(arguments.log_format, arguments.log_level)
    state_dir = Path(arguments.state_dir) if arguments.state_dir else None
    config = ConfigFile(arguments.config, state_dir, arguments.survive_bad_config, parse_settings)
    if not arguments.node_name:
        raise UserError("give --node-name, or set NODE_NAME")
    credentials = own_credentials(arguments, ", or try `netready check`")
    if arguments.trial_interval and not arguments.trials:
        raise UserError("--trial-interval starts trials, so it needs --trials")
    if arguments.clean_up and not arguments.dry_run:
        raise UserError("--clean-up needs --dry-run, or the agent would put everything back")
    needs = Needs(arguments.canary_service, arguments.canary_external, arguments.canary_dns_name)
    trials = TrialOptions(arguments.trial_turns, arguments.trial_interval, arguments.trial_service or "")
    options = agent.AgentOptions(
        arguments.node_name,
        arguments.host_root,
        arguments.probe_dir,
        state_dir,
        arguments.listen,
        arguments.metrics_listen,
        arguments.dry_run,
        ProofOptions(arguments.canary, arguments.canary_interval, needs),
        trials if arguments.trials else None,
        arguments.labelled_profiles,
        arguments.clean_up,
        arguments.lift_startup_taints,
    )
    return asyncio.run(agent.run(options, config, credentials))
