"""Decides whether a profile's `match`, or a probe's `when`, holds on this node."""

import logging
import posixpath
import traceback
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address, ip_network

from netready.host.facts import READ_HUNG, Pending, Unreadable
from netready.probes.context import Context
from netready.profiles import template
from netready.profiles.document import Match, Matches
from netready.profiles.values import Patterns, each, fits

log = logging.getLogger(__name__)


def first_match(context: Context, matches: Matches, in_doubt: bool = False) -> Context | None:
    """Returns the context narrowed to the first CNI plugin for which one of the matches holds, or None.

    With `in_doubt`, a match whose reads fail counts as holding. If no match holds but one has met a hung file
    system, the context is returned with that error in `undecided`.
    """
    undecided = None
    for match in each(matches):
        for candidate in _candidates(context, match):
            try:
                if _holds(candidate, match):
                    return candidate
            except template.MissingFact:
                continue
            except Exception as error:
                if isinstance(error, Unreadable) and error.reason == READ_HUNG:
                    undecided = replace(candidate, undecided=error.with_traceback(None))
                    continue
                # A value in one vendor's profile must not stop the plan for all other profiles. An error that
                # no bad value explains is logged, but without its message, which may quote a secret.
                if not isinstance(error, Unreadable | Pending | ValueError):
                    where = "".join(traceback.format_tb(error.__traceback__))
                    log.error("a match raised %s: %s", type(error).__name__, where)
                if in_doubt:
                    return candidate
    return undecided


def _candidates(context: Context, match: Match) -> Iterator[Context]:
    about_a_plugin = match.network_name or match.file_name or match.config or match.primary is not None
    if match.plugin_type is not None or (about_a_plugin and not context.call):
        yield from map(context.about, context.cni.chain.calls)
    else:
        yield context


def _holds(context: Context, match: Match) -> bool:
    if call := context.call:
        names = (
            (call.plugin.type, match.plugin_type),
            (call.network.name, match.network_name),
            (posixpath.basename(call.network.file), match.file_name),
        )
        if match.primary not in (None, call.primary) or not all(
            p is None or _fits(context, v, p) for v, p in names
        ):
            return False
    facts = match.facts | {f"config.{path}": patterns for path, patterns in match.config.items()}
    if isinstance(match.node_annotation, str):
        # The annotation's value is not needed. Reading it raises if a snapshot has left the annotation out,
        # and a replay would otherwise conclude that the Node has no such annotation.
        context.fact(f"node.annotations[{match.node_annotation}]")
        node = context.host.node()
        if not node or match.node_annotation not in node.annotations:
            return False
    else:
        facts |= {
            f"node.annotations[{key}]": patterns for key, patterns in (match.node_annotation or {}).items()
        }
    return (
        all(_fits(context, context.fact(path), patterns) for path, patterns in facts.items())
        and (not match.link_exists or any(map(context.host.link, context.links(match.link_exists))))
        and (not match.file_exists or any(map(context.host.stat, context.paths(match.file_exists))))
        and all(_link_holds(context, link, within) for link, within in match.link_holds.items())
    )


def _link_holds(context: Context, link: str, within: str) -> bool:
    try:
        network = ip_network(context.expand(within), strict=False)
    except ValueError:
        return False
    return any(
        ip_address(held.ip) in network
        for name in context.links(link)
        for held in context.host.addresses(name)
    )


def _fits(context: Context, value: str, patterns: Patterns) -> bool:
    return fits(value, context.patterns(patterns))
