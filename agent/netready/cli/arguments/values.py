"""Parsers for the values of flags."""

import argparse
import os
import re

from netready.config.apiurl import check_api_url
from netready.names import DEFAULT_LISTEN
from netready.util.duration import Duration


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    is_host = re.fullmatch(r"\[?[\w:.]*:[\w:.%-]*\]?|([\w-]{1,63}\.)*[\w-]{1,63}\.?", host, re.ASCII)
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535 or not is_host or len(host) > 253:
        raise argparse.ArgumentTypeError(f"{text!r} is not an address and port such as {DEFAULT_LISTEN}")
    return host.strip("[]"), int(port)


def object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: lower-case letters, digits, - and ."
        )
    return text


def not_empty(text: str) -> str:
    """With an unset variable, `--as "$WHO"` would act with all of the user's own rights."""
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def duration(text: str) -> float:
    try:
        return float(Duration.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def port_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def count(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 999999")
    return int(text)


def turns(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]?|100", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 100")
    return int(text)


def trial_interval(text: str) -> float:
    if (seconds := duration(text)) < 60:
        raise argparse.ArgumentTypeError("must be at least 1m")
    return seconds


def node_name(text: str) -> str:
    return object_name(text.removeprefix("node/"))


def api_url(text: str) -> str:
    try:
        check_api_url(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def directory(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text}: no such directory")
    return text
