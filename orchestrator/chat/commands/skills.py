"""/skills: listing them, and drawing up the cards that add or remove one."""

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word, propose
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import settings, skills
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.skills import front_matter
from orchestrator.store.tx import Tx

HOW = """\
/skills add ADDRESS gets skills from Git. Names after the address pick some.
Or send a zip or a SKILL.md, with the caption /skills add.
Or type /skills add NAME when to use it, with the steps on the lines below.
Or tell the lead: "remember how you did that".
/skills remove NAME takes one out."""
ROOM = 3000  # characters for all the descriptions together

group = Group("Skills")


@group.command("/skills [add|remove …]", "List the agents' skills, or add or remove one")
def _skills(tx: Tx, message: Incoming, text: str) -> Card | str | None:
    verb, rest = first_word(text)
    if verb.lower() in ("", "list"):
        return _listing(skills.list_skills(tx, message.asker)(settings.files(tx).last_good))
    if verb.lower() == "add" and (rest or message.files):
        return _add(tx, message, rest.strip())
    if verb.lower() not in ("remove", "delete") or not rest:
        raise CrewlineError(HOW)
    propose(tx, message, skills.remove_skill, name=rest.strip())
    return None


def _listing(found: list[skills.SkillView]) -> Card:
    lines = []
    for skill in found:
        description = one_line(skill.description, min(max(ROOM // len(found), 40), 200))
        lines.append(f"• {skill.name}: {description}" if description else f"• {skill.name}")
        if skill.remark:
            lines.append(f"   ⚠️ {one_line(skill.remark, 300)}")
    return Card("Skills", "\n".join([*(lines or ["There are none yet."]), "", HOW]))


def _add(tx: Tx, message: Incoming, text: str) -> str | None:
    if message.files or "\n" not in text:
        words = text.replace(",", " ").split()
        for source in message.files or [words.pop(0) if words else ""]:
            skills.fetch_skills(tx, message.asker, source, tuple(words))
        return "Getting it. A card will show what would be added."
    if front_matter.HEAD.match(text):
        propose(tx, message, skills.add_skill, text=text)
    else:
        first, _, steps = text.partition("\n")
        name, description = first_word(first)
        propose(tx, message, skills.add_skill, text=steps, name=name, description=description.lstrip(":–—- "))
    return None
