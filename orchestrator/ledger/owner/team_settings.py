"""Agents, hooks and the team's rules, each as a change to the settings files."""

from typing import Any

from orchestrator.ledger.owner.changes import Arguments, Do, Wording, tells
from orchestrator.ledger.owner.settings import SettingsChange, change_settings, files, worded
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.team import roster
from orchestrator.protocol import assignments, names
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.hosts import read as read_hosts
from orchestrator.protocol.names import CONSTITUTION, DEFAULT_PROJECT
from orchestrator.protocol.text import one_line
from orchestrator.settings import hooks
from orchestrator.settings.agents import AgentConfig, model_id
from orchestrator.store.tx import Tx

LISTS = ("events", "tools", "env", "fallback", "members", "payees", "allow", "read_only", "hosts")


@operation(Effect.WIDEN, "/agents/add")
def add_agent(tx: Tx, asker: Asker, name: str, role: str = "", model: str = "", settings: str = "") -> SettingsChange:
    """Add a new agent to the team. `name` is one word, and `role` says in a sentence what it does. Leave `model` and
    `settings` out unless the owner gave them: it then gets the lead's model and tools. `settings` is such as
    "tools=files,fetch max_tasks=2"."""
    name, wanted = names.checked(names.agent_name, name.removeprefix("@")), _wanted(role, model, settings)
    if name in tx.config.agents or roster.find(tx, asker.project, name):
        raise CrewlineError(f"There is an agent called {name} already. Change it, or choose another name.")
    if asker.project != DEFAULT_PROJECT:
        wanted.setdefault("project", asker.project)
    if not (wanted.get("command") or wanted.get("external")):
        wanted = _from_the_lead(tx, asker.project, wanted) | wanted
    table = {f"agents.{name}.{key}": value for key, value in wanted.items() if value is not None}
    return change_settings(tx, asker, table)


@operation(Effect.WIDEN, "/agents/change")
def change_agent(
    tx: Tx, asker: Asker, name: str, role: str = "", model: str = "", settings: str = ""
) -> SettingsChange:
    """Change an agent's `role`, its `model` or its other `settings`, such as "tools=files,fetch max_tasks=2". Give only
    what is to change. The value "default" removes a setting."""
    name, wanted = _configured(tx, asker, name), _wanted(role, model, settings)
    if not wanted:
        raise CrewlineError('Say what is to change, such as role="Writes the posts".')
    agent = tx.config.agents[name]
    model = _model(wanted, agent) if agent.model and wanted.get("model") else ""
    if model and model == agent.model != (chosen := roster.config_of(tx, asker.project, name).model):
        raise CrewlineError(f"{name} was put on {chosen} in chat. /model {name} default takes it back to {model}.")
    if model and model != agent.model:
        # A price belongs to one model, and an address and a key to one provider.
        lapsed = ("price",) if _same_provider(model, agent) else ("price", "base_url", "api_key_env")
        wanted = dict.fromkeys(lapsed) | wanted
    if wanted.get("base_url", agent.base_url) != agent.base_url:
        wanted.setdefault("api_key_env", None)  # a key never follows to another host unasked
    return change_settings(tx, asker, {f"agents.{name}.{key}": value for key, value in wanted.items()})


@operation(Effect.WIDEN, "/agents/allow")
def allow_hosts(tx: Tx, asker: Asker, name: str, hosts: str) -> SettingsChange:
    """Let an agent's sandbox reach further `hosts`, such as "example.com *.example.org"."""
    name, wanted = _configured(tx, asker, name), read_hosts([hosts])
    if not wanted:
        raise CrewlineError("Name a host, such as example.com.")
    allowed = [*dict.fromkeys([*tx.config.agents[name].hosts, *wanted])]
    return change_settings(tx, asker, {f"agents.{name}.hosts": allowed})


@operation(Effect.WIDEN, "/agents/delete")
def delete_agent(tx: Tx, asker: Asker, name: str) -> SettingsChange:
    """Remove an agent from the team for good. Its open tasks go to the others."""
    keys: dict[str, Any] = {f"agents.{(name := _configured(tx, asker, name))}": None}
    for other, agent in tx.config.agents.items():
        keys |= {f"agents.{other}.{key}": None for key in ("backup", "reviewer") if getattr(agent, key) == name}
    return change_settings(tx, asker, keys)


@operation(Effect.WIDEN, "/rules/change")
def change_rules(tx: Tx, asker: Asker, add: str = "", remove: str = "") -> SettingsChange:
    """Change the standing rules that every agent follows. `add` is a new rule, in one sentence. `remove` is a few
    words of a rule to take out. Give both to replace one."""
    if not (add.strip() or remove.strip()):
        raise CrewlineError("Give a rule to add, or some words of one to remove.")
    lines = files(tx).read(CONSTITUTION).strip().split("\n")
    at = _rule(lines, remove.strip()) if remove.strip() else len(lines)
    lines[at : at + 1] = [add.strip()] if add.strip() else []
    return change_settings(tx, asker, file=CONSTITUTION, text="\n".join(lines))


@operation(Effect.WIDEN, "/hooks/add")
def add_hook(tx: Tx, asker: Asker, name: str, verify: str = "", text: str = "", settings: str = "") -> SettingsChange:
    """Have a webhook give a task at each delivery. `name` is one word. `verify` is "github", "stripe" or "bearer".
    `text` says what to do. `settings` is such as "agent=jim events=issues.opened" or "events=charge.failed"; name the
    events, or every one makes a task. The card tells the owner how to connect it. Never ask for its secret."""
    if (name := names.lower(name)) in tx.config.hooks:
        raise CrewlineError(f"There is a hook called {name} already. /hook set {name} key=value changes it.")
    wanted = {key: value for key, value in (("verify", verify.lower()), ("text", text)) if value}
    wanted |= _wanted("", "", settings)
    if not (wanted.get("verify") and wanted.get("text")):
        raise CrewlineError('A hook needs verify=github, verify=stripe or verify=bearer, and text="What to do."')
    if "agent" not in wanted:
        wanted["agent"] = roster.named(tx, asker.project, None).name
    wanted.setdefault("secret_env", hooks.own_variable(name))
    return change_settings(tx, asker, {f"hooks.{name}.{key}": value for key, value in wanted.items()})


@tells(add_hook)
def _hook(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    change, name = do(), names.lower(given["name"])
    address = f"{(tx.config.http.url or 'https://YOUR-HOST').rstrip('/')}/hooks/{name}"
    steps = [f"Afterwards, give the sender the address {address}, which it must be able to reach."]
    if (variable := change.keys[f"hooks.{name}.secret_env"]) == hooks.own_variable(name):
        is_stripe = change.keys[f"hooks.{name}.verify"] == "stripe"
        secret = "Copy the signing secret that Stripe shows" if is_stripe else "Give it a long random secret too"
        steps.append(f"{secret}, and paste that into {variable} on the board's Team page (/board), never in the chat.")
    return worded(change, f"Add the hook {name}", *steps)


@tells(add_agent)
def _add(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), f"Add the agent {names.lower(given['name']).removeprefix('@')}")


@tells(change_agent)
def _change(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), f"Change the agent {_configured(tx, asker, given['name'])}")


@tells(allow_hosts)
def _allow(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), f"Let {_configured(tx, asker, given['name'])} reach further hosts")


@tells(delete_agent)
def _delete(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    name = _configured(tx, asker, given["name"])
    return worded(do(), f"Remove the agent {name}", "Its open tasks go to the others.")


@tells(change_rules)
def _rules(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    return worded(do(), "Change the team's rules", "Every agent, in every project, follows them from its next task.")


def _wanted(role: str, model: str, settings: str) -> dict[str, Any]:
    given = {key: value.strip() for key, value in (("model", model), ("role", role)) if value.strip()}
    return given | {key.lower(): value for key, value in assignments.read(settings, LISTS).items()}


def _configured(tx: Tx, asker: Asker, name: str) -> str:
    if not name.strip():
        raise CrewlineError("Which agent? /agents lists them.")
    if (name := roster.named(tx, asker.project, name).name) not in tx.config.agents:
        raise CrewlineError(f"{name} joined from outside, so it is not in the settings. /remove takes it off the team.")
    return name


def _from_the_lead(tx: Tx, project: str, wanted: Arguments) -> dict[str, Any]:
    """What a new agent has unless it is given something else. A key comes only with its address."""
    ours = (one.name for one in roster.team(tx, project) if one.name in tx.config.agents)
    models = (roster.config_of(tx, project, name) for name in ours)
    if (lead := next((one for one in models if one.model), None)) is None:
        return {}
    model = _model(wanted, lead) if wanted.get("model") else lead.model or ""
    found: dict[str, Any] = {"model": model}
    if _same_provider(model, lead) and wanted.get("base_url", lead.base_url) == lead.base_url:
        found |= {"base_url": lead.base_url and files(tx).hide(lead.base_url), "api_key_env": lead.api_key_env}
        if lead.price and model == lead.model:
            found["price"] = {kind: float(amount) for kind, amount in lead.price if amount is not None}
    if lead.tools is not None:
        searches = model == lead.model or (tx.config.search.service and model.startswith("openai-chat:"))
        found["tools"] = [tool for tool in lead.tools if tool != "web_search" or searches]
    return found


def _model(wanted: Arguments, like: AgentConfig) -> str:
    at_a_server = like.base_url if (like.model or "").startswith("openai-chat:") else None
    try:
        return model_id(str(wanted["model"]), wanted.get("base_url") or at_a_server)
    except ValueError as error:
        raise CrewlineError(f"The model {error}.") from None


def _same_provider(model: str, agent: AgentConfig) -> bool:
    return model.partition(":")[0] == (agent.model or "").partition(":")[0]


def _rule(lines: list[str], words: str) -> int:
    """The line of the rule with this number, or of the only one with these words."""
    rules = [at for at, line in enumerate(lines) if line.strip()]
    found = [at for at in rules if words.casefold() in lines[at].casefold()]
    if words.isdecimal():
        found = [at for number, at in enumerate(rules, 1) if str(number) == words]
    if len(found) != 1:
        fault = "Several rules have" if found else "No rule has"
        raise CrewlineError(f'{fault} "{one_line(words, 60)}". Quote a part of just one, or give its number in /rules.')
    return found[0]
