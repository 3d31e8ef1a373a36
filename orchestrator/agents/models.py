"""A worker's connections to the models, each made when it is first needed."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from orchestrator.agents.providers.base import Provider, Usage
from orchestrator.agents.providers.endpoint import workspace_variable
from orchestrator.agents.providers.pricing import Pricing
from orchestrator.ledger.money.budgets import Charge
from orchestrator.ledger.runs import outages
from orchestrator.ledger.runs.outages import Route
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

Connect = Callable[[str, AgentConfig, Settings], Provider]
Credentials = tuple[str | None, ...]


@dataclass(frozen=True)
class Model:
    provider: Provider
    pricing: Pricing
    subscription: bool = False

    def charge(self, usage: Usage) -> Charge:
        if self.subscription:
            return Charge(covered=self.pricing.cost(usage))
        if self.pricing.known or usage.cost is not None:
            return Charge(cost=self.pricing.cost(usage))
        return Charge(unpriced=usage.input + usage.output)

    def least_charge(self, worst: Usage) -> Charge:
        """What must be free in a budget for a call to be made at all."""
        return self.charge(self.pricing.shortened(worst))

    def longest_reply(self, worst: Usage, reserved: Charge) -> int:
        """The tokens of output that a reservation covers. Each of them costs the same."""
        least, most = self.least_charge(worst).amount, self.charge(worst).amount
        if reserved.amount >= most:
            return worst.output
        shortest = self.pricing.shortened(worst).output
        return shortest + (worst.output - shortest) * (reserved.amount - least) // (most - least)


def credentials(route: Route, settings: Settings, *, renew: bool = False) -> Credentials:
    """The key and its workspace. With `renew`, a change in .env is taken up first."""
    variables = (route.key, workspace_variable(route.key))
    if renew:
        for variable in variables:
            settings.renew_key(variable)
    return tuple(map(settings.env.get, variables))


class Models:
    def __init__(self, connect: Connect) -> None:
        self._connect, self._loading = connect, asyncio.Lock()
        self._models: dict[Hashable, Model] = {}

    async def get(self, name: str, agent: AgentConfig, settings: Settings) -> Model:
        """An agent's connection. A new key or setting makes another, and the old stays open for calls under way."""
        if agent.command and settings.checkout:  # a program is bound to its folder, and checkouts come and go
            return await self._make(name, agent, settings)
        config, key = settings.config, credentials(outages.route_of(agent), settings)
        key += tuple(map(settings.env.get, agent.env))
        folder = settings.workspace if agent.command else None
        if (which := (name, agent, config.shell, config.tasks.timeout, key, folder)) not in self._models:
            async with self._loading:
                if which not in self._models:
                    self._models[which] = await self._make(name, agent, settings)
        return self._models[which]

    async def _make(self, name: str, agent: AgentConfig, settings: Settings) -> Model:
        """Connect to a model. An SDK takes seconds to import, so that happens off the event loop."""
        provider = await asyncio.to_thread(self._connect, name, agent, settings)
        return Model(provider, await asyncio.to_thread(Pricing, agent), agent.subscription)

    async def close(self) -> None:
        for model in self._models.values():
            await model.provider.close()
