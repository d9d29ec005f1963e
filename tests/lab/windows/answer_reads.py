"""Answers the reads on standard input, for a host whose system drive is the directory that is named."""

import asyncio
import json
import sys

from netready.host.system import this_machine
from netready.host.view import as_key, encode_answer


async def main():
    machine = this_machine(sys.argv[1], lambda: None, watch=False)
    keys = map(as_key, json.load(sys.stdin))
    json.dump([encode_answer(machine.cache.answer(key, set())) for key in keys], sys.stdout)


asyncio.run(main())
