"""netready canary"""

import os
import signal
import sys
from argparse import Namespace

from netready.proof.pod.lean import without_typing_extensions
from netready.util import logs
from netready.util.errors import UserError

with without_typing_extensions():
    from netready.proof.pod.canary import Canary
    from netready.proof.pod.survey import CanaryOptions


def main(arguments: Namespace) -> int:
    logs.configure(arguments.log_format, "info")
    interval = arguments.interval
    if not 0.05 <= interval <= 600:
        raise UserError("--interval: must be between 50ms and 10m")
    if not (uid := os.environ.get("POD_UID")):
        raise UserError("set POD_UID to the pod's metadata.uid, by which the agent knows its canary")
    # As the first process of a container, it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        canary = Canary(
            CanaryOptions(
                arguments.agent,
                uid,
                arguments.port,
                interval,
                arguments.service,
                arguments.dns_name,
                arguments.external,
            )
        )
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on UDP port {arguments.port}: {error}") from error
    canary.run()
    return 0
