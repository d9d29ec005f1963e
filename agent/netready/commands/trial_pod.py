"""netready trial-pod"""

import os
import signal
import sys
from argparse import Namespace

from netready.proof.pod.dependencies import kubernetes_service
from netready.proof.pod.lean import without_typing_extensions
from netready.util.errors import UserError

with without_typing_extensions():
    import msgspec

    from netready.proof.pod.trial import TrialPod, summary


def main(arguments: Namespace) -> int:
    if not (uid := os.environ.get("POD_UID")):
        raise UserError("set POD_UID to the pod's metadata.uid, by which the agent knows its trial pod")
    # As the first process of a container, it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    result = TrialPod(arguments.agent, uid, arguments.port, arguments.service or kubernetes_service()).run()
    print(summary(result))
    with open(arguments.result_file, "wb") as file:
        file.write(msgspec.json.encode(result))
    # Whatever it found: the kubelet would run a failed init container again.
    return 0
