"""Every command and flag, as --help gives them."""

import argparse

from manual.markdown import codes, page, table
from netready.commands.parser import GROUPS, parser

_SHARED = "as with kubectl"


def commands_page():
    root = parser("netready")
    commands = commands_of(root)
    by_task = [(task, ", ".join(f"[{name}](#{name})" for name in names)) for task, names in GROUPS.items()]
    parts = ["# Commands", table(("Task", "Commands"), by_task)]
    for name, command in commands.items():
        shared = _group(command)
        own = [action for action in command._actions if not shared or action not in shared._group_actions]
        parts += [f"## {name}", command.description, command.epilog, _arguments(own)]
        parts.append(shared and "It also takes [kubectl's flags](#kubectls-flags).")
    parts += ["## kubectl's flags", _group(root).description, _arguments(_group(root)._group_actions)]
    return page("netready's --help", *parts)


def commands_of(root):
    return next(action.choices for action in root._actions if isinstance(action, argparse._SubParsersAction))


def _group(command):
    return next((group for group in command._action_groups if group.title == _SHARED), None)


def _arguments(actions):
    rows = [(_spelling(action), action.help or "") for action in actions if action.dest != "help"]
    return table(("Argument", "Meaning"), rows)


def _spelling(action):
    value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
    if not action.option_strings:
        return codes([value + "..." * (action.nargs in ("*", "+"))])
    *short, last = action.option_strings
    return codes([*short, last if action.nargs == 0 else f"{last} {value}"])
