"""Changing the team, its rules and the other settings. Each command only draws up a card."""

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word, propose
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import settings, team_settings
from orchestrator.protocol import assignments
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION, lower
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

AGENT = """\
/agent add writer role="Writes the posts" — with the lead's model, unless you give model=…
/agent set writer tools=files,fetch max_tasks=2 — the value default removes a setting
/agent allow writer example.com — its sandbox may reach that host too
/agent remove writer"""
HOOK = """\
/hook add issues verify=github events=issues.opened text="Draft an answer." — or verify=stripe, or bearer
/hook set issues agent=jim max_per_hour=50
/hook remove issues"""
RULES = "/rules add TEXT adds a rule, /rules remove NUMBER takes one out, and /rules set TEXT replaces them all."
SETTINGS = "Name keys of crewline.toml, as in /settings tasks.timeout=20m money.owner_above=30. default removes one."

group = Group("Settings")


@group.command("/agent add|set|allow|remove name [key=value …]", "Add, change or remove an agent")
def _agent(tx: Tx, message: Incoming, text: str) -> None:
    verb, rest = first_word(text)
    name, wanted = first_word(rest)
    if name and verb.lower() == "add":
        propose(tx, message, team_settings.add_agent, name=name, settings=wanted)
    elif name and verb.lower() in ("set", "change"):
        propose(tx, message, team_settings.change_agent, name=name, settings=wanted)
    elif name and verb.lower() == "allow":
        propose(tx, message, team_settings.allow_hosts, name=name, hosts=wanted)
    elif name and verb.lower() in ("remove", "delete") and not wanted:
        propose(tx, message, team_settings.delete_agent, name=name)
    else:
        raise CrewlineError(AGENT)


@group.command("/rules [add|remove|set …]", "Show the team's rules, or change them")
def _rules(tx: Tx, message: Incoming, text: str) -> Card | None:
    verb, words = first_word(text)
    if not verb:
        rules = [f"{at}. {rule}" for at, rule in enumerate(settings.show_settings(tx, message.asker).rules, 1)]
        return Card("The team's rules", "\n".join([*(rules or ["There are none yet."]), "", RULES]))
    if words and verb.lower() in ("add", "remove"):
        propose(tx, message, team_settings.change_rules, **{verb.lower(): words})
    elif words and verb.lower() == "set":
        propose(tx, message, settings.change_settings, file=CONSTITUTION, text=words)
    else:
        raise CrewlineError(RULES)
    return None


@group.command("/hook [add|set|remove name key=value …]", "List the webhooks, or change one")
def _hook(tx: Tx, message: Incoming, text: str) -> Card | None:
    settings.show_settings.check(message.asker)
    verb, rest = first_word(text)
    (name, wanted), verb, hooks = first_word(rest), verb.lower(), tx.config.hooks
    if not verb:
        lines = [f"/hooks/{key} ({one.verify}) → {one.agent}: {one_line(one.text, 100)}" for key, one in hooks.items()]
        return Card("Hooks", "\n".join([*(lines or ["There are none yet."]), "", HOOK]))
    name = lower(name)
    if verb == "add" and wanted:
        propose(tx, message, team_settings.add_hook, name=name, settings=wanted)
        return None
    if verb in ("remove", "delete") and name in hooks and not wanted:
        keys: dict[str, object] = {f"hooks.{name}": None}
    elif wanted and verb in ("set", "change") and name in hooks:
        given = assignments.read(wanted, team_settings.LISTS)
        keys = {f"hooks.{name}.{key.lower()}": value for key, value in given.items()}
    else:
        raise CrewlineError(f"The hooks are: {', '.join(hooks) or 'none'}. Write it like one of these:\n{HOOK}")
    propose(tx, message, settings.change_settings, keys=keys)
    return None


@group.command("/settings key=value …", "Change any other setting")
def _settings(tx: Tx, message: Incoming, text: str) -> None:
    if not (keys := assignments.read(text, team_settings.LISTS)):
        raise CrewlineError(SETTINGS)
    propose(tx, message, settings.change_settings, keys=keys)
