"""Repositories in the chat: the command, and the buttons under a change."""

import re

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word, propose
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import repos
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.work import merges
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options
from orchestrator.store.states import BranchState
from orchestrator.store.tx import Tx

TAP = r"branch:(\d{1,18}):([0-9a-f]{12}):(merge|push|discard)"
MAX_TYPED = 2000
SHOWN_AGAIN = 10
USAGE = """\
/repo add shop git@example.com:me/shop.git — or a folder on this machine; branch=NAME is optional
/repo remove shop
/task repo=shop Fix the total — works on a branch of its own"""

group = Group("Repositories")


@group.command("/repo [add name address|remove name]", "Show the repositories and unmerged branches, or change them")
def _repo(tx: Tx, message: Incoming, text: str) -> Card | None:
    verb, rest = first_word(text)
    name, rest = first_word(rest)
    rest = re.sub(r"(?is)^(.*\S)\s+(branch=\S+)$", r"\2 \1", rest.strip()[:MAX_TYPED])
    options, rest = split_options(rest, ("branch", "path", "url"))
    address = options.get("path") or options.get("url") or rest.strip("\"'“”")
    if verb.lower() in ("", "list"):
        return _list(tx, message.asker)
    if verb.lower() == "add" and address:
        propose(tx, message, repos.add_repo, name=name, address=address, branch=options.get("branch", ""))
    elif verb.lower() == "remove" and name and not address:
        propose(tx, message, repos.remove_repo, name=name)
    else:
        raise CrewlineError(USAGE)
    return None


def _list(tx: Tx, asker: Asker) -> Card:
    found, lines = repos.list_repos(tx, asker), []
    for name in dict.fromkeys([*found.repos, *(branch.repo for branch in found.branches)]):
        lines.append(name)
        for branch in (one for one in found.branches if one.repo == name):
            lines.append(f"  {branch.name}: {'waits for you' if branch.state is BranchState.READY else 'in progress'}")
    for branch in [one for one in found.branches if one.state is BranchState.READY][:SHOWN_AGAIN]:
        merges.show_again(tx, branch.task_id, asker.place(tx))
    return Card("Repositories", "\n".join([*(lines or ["There are none yet."]), "", USAGE]))


def press(tx: Tx, asker: Asker, task_id: str, commit: str, action: str) -> str:
    if action == "discard":
        return f"{repos.discard_task(tx, asker, f'#{task_id}', commit).name} is discarded."
    if action == "push":
        return f"Pushing {repos.push_task(tx, asker, f'#{task_id}', commit).name}."
    return f"Merging {repos.merge_task(tx, asker, f'#{task_id}', commit).name}."
