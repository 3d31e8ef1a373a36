"""The keys of the agents' models, and the hooks' secrets. One can be replaced, and never read."""

import re
from dataclasses import dataclass

from orchestrator.ledger.journal import events
from orchestrator.ledger.owner.settings import files
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.runs import outages
from orchestrator.ledger.team import roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import MIN_SECRET
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

MAX_KEY = 4000
OVERRULED = "{} is also set in Crewline's environment, which wins after a restart. Take it out there."


@dataclass(frozen=True)
class KeyView:
    variable: str
    agents: list[str]
    trouble: list[str]  # the outages of the accounts that it opens
    hooks: tuple[str, ...] = ()


@operation(Effect.LOOK, "/keys")
def list_keys(tx: Tx, asker: Asker) -> list[KeyView]:
    """List the variables that hold the keys of the project's models and hooks, and who uses each."""
    users: dict[str, dict[str, None]] = {}
    trouble: dict[str, dict[str, None]] = {}
    for name, agent in roster.configured(tx, asker.project).items():
        for model in roster.models_of(tx, asker.project, name) if agent.model else ():
            route = outages.route_of(model)
            users.setdefault(route.key, {})[name] = None
            known = (one for one in outages.on(tx, route) if not outages.is_forgotten(tx, one))
            trouble.setdefault(route.key, {}).update(dict.fromkeys(map(outages.headline, known)))
    hooks: dict[str, tuple[str, ...]] = {}
    for name, hook in tx.config.hooks.items():
        if tx.config.agents[hook.agent].project == asker.project:
            hooks[hook.secret_env] = (*hooks.get(hook.secret_env, ()), name)
    of_models = [KeyView(variable, list(names), list(trouble[variable])) for variable, names in users.items()]
    return of_models + [KeyView(variable, [], [], names) for variable, names in hooks.items()]


@operation(Effect.WIDEN, "/keys", secret=True)
def replace_key(tx: Tx, asker: Asker, variable: str, key: str) -> str:
    """Put a model's new key, or a hook's secret, into this machine's .env. It is used at once."""
    if variable not in (known := [one.variable for one in list_keys(tx, asker)]):
        raise CrewlineError(f"Name a variable that holds a key: {', '.join(known) or 'no agent has one'}.")
    key = re.sub(rf"^(?:export )?{re.escape(variable)} ?= ?", "", key.strip()).strip("\"'“”‘’")
    if not re.fullmatch(rf"[!-~]{{{MIN_SECRET},{MAX_KEY}}}", key):
        raise CrewlineError("That is no key. Paste all of it, as one word with no spaces or line breaks.")
    if "[secret]" in key:  # the API has cut it out, as it does with every secret that it knows
        raise CrewlineError("Crewline has had that secret before. Make a new key.")
    events.announce(tx, asker.project, EventKind.SETTINGS, f"🔑 {asker.name} replaced {variable}")
    is_overruled = files(tx).replace_key(variable, key)  # last, as no rollback takes it back
    said = f"{variable} is replaced. Work that waits for it goes on within a minute."
    return f"{said} {OVERRULED.format(variable)}" if is_overruled else said
