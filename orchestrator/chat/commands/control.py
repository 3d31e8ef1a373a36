"""Switches and preferences."""

from orchestrator.chat.commands.base import Group
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger import switches
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

group = Group("Control")


@group.command("/pause", "Start no model call, tool or payment")
def _pause(tx: Tx, message: Incoming, _: str) -> str:
    switches.set_mode(tx, message.place, Mode.PAUSED, message.sender.name)
    return "⏸ Paused. Nothing starts until you send /resume."


@group.command("/resume", "Go on after a pause")
def _resume(tx: Tx, message: Incoming, _: str) -> str:
    message.sender.require_owner()
    switches.set_mode(tx, message.place, Mode.NORMAL, message.sender.name)
    return "▶️ Resumed."
