"""The [hooks.NAME] sections of crewline.toml: which deliveries become tasks."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator

from orchestrator.protocol.names import lower
from orchestrator.settings.fields import Count, Section, Variable, by_name

MAX_TEXT = 5000  # the rest of a task's text is for the payload


def _text(written: str) -> str:
    if not written.strip():
        raise ValueError("is empty: say what the agent is to do with a delivery")
    if len(written) > MAX_TEXT:
        raise ValueError(f"has more than {MAX_TEXT:,} characters: put the rest in a workspace file")
    return written.strip()


class HookConfig(Section):
    agent: Annotated[str, AfterValidator(lower)]
    text: Annotated[str, AfterValidator(_text)]
    secret_env: Variable
    verify: Literal["github", "stripe", "bearer"]
    events: tuple[Annotated[str, AfterValidator(lower)], ...] = ()  # with none, every event counts
    spend: bool = False  # whether its jobs may pay within the tiers
    max_per_hour: Count = 20  # tasks that start without the owner

    def wants(self, event: str) -> bool:
        """Whether an event becomes a task. `issues` covers `issues.opened`. GitHub's ping counts only if named."""
        if not self.events:
            return not (self.verify == "github" and event == "ping")
        return any(fnmatchcase(event.lower(), one) or event.lower().startswith(f"{one}.") for one in self.events)


def _name(key: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name := lower(key)):
        raise ValueError('is not a usable name: use 1 to 40 of the letters a to z, digits, "-" and "_"')
    return name


Hooks = Annotated[dict[str, HookConfig], AfterValidator(lambda written: by_name(written, _name))]


def own_variable(name: str) -> str:
    """The variable for the secret of a hook that names none. It holds a random one until the owner gives theirs."""
    return f"HOOK_{name.upper().replace('-', '_')}_SECRET"


def allowed_by(before: Mapping[str, HookConfig], after: Mapping[str, HookConfig]) -> Iterator[str]:
    """What each new or changed hook allows, for its card."""
    for name, hook in after.items():
        if hook != before.get(name):
            pays = "can spend within the tiers without asking you" if hook.spend else "ask you before every payment"
            yield (
                f"Whoever has the secret in {hook.secret_env}, or can cause an event at its sender, can start up to "
                f"{hook.max_per_hour} tasks an hour for {hook.agent} at /hooks/{name}. They {pays}."
            )
