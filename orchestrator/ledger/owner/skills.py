"""The skills. Their folder is outside the database, so a change waits here until a service has made it."""

import json
import secrets
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from dataclasses import replace as changed
from datetime import timedelta
from typing import Any, Literal

from orchestrator.ledger.journal import events, outbox, receipts
from orchestrator.ledger.owner import changes
from orchestrator.ledger.owner.changes import Arguments, Change, Do, Wording, tells
from orchestrator.ledger.owner.settings import ELSEWHERE_AFTER_SECONDS, MAX_WAITING, files
from orchestrator.ledger.owner.table import Asker, Effect, OnDisk, operation
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import state
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line, plain
from orchestrator.settings.edits import Edit
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import front_matter, library, packages
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Attachment
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

PACKAGES = "skill-packages"
PACKAGE_LASTS = timedelta(days=30)
WHAT_IT_MEANS = "Every agent can load it, and will follow it. It grants no tool, key or host."


@dataclass(frozen=True)
class SkillView:
    name: str
    description: str
    lacks: list[str]  # such as "the program gh"
    warnings: list[str]
    fault: str  # why it cannot be used; empty if it can

    @property
    def remark(self) -> str:
        lacking = f"It needs {', '.join(self.lacks)}." if self.lacks else ""
        unusable = f"Not loaded. {self.fault}" if self.fault else ""
        return " ".join(filter(None, [unusable, lacking, *self.warnings]))


@dataclass(frozen=True)
class SkillChange:
    """Something for a service to do."""

    kind: Literal["write", "fetch", "install", "remove"]
    subject: str  # a skill's name, or what to fetch, or the id of what was fetched
    text: str = ""  # of a SKILL.md
    names: tuple[str, ...] = ()  # the only ones to fetch, or those that may be replaced
    id: str = ""
    project: str = ""
    place_id: int = 0
    asker: str = ""
    since: float = 0
    where: str = ""  # the home that was asked
    card: str = ""


@dataclass(frozen=True)
class Fetched:
    """Skills that were fetched for the owner to look at."""

    archive: bytes  # a zip of exactly what would be installed
    names: list[str]
    replaces: list[str]
    remarks: list[str]
    text: str  # for the card
    whole_text: str  # if the card cannot show it


WAITING = state.Key[list[SkillChange]](
    "skills:waiting",
    [],
    lambda text: [SkillChange(**one | {"names": tuple(one["names"])}) for one in json.loads(text)],
    lambda waiting: json.dumps(waiting, default=asdict),
)


def views(settings: Settings) -> list[SkillView]:
    return [
        SkillView(one.name, settings.redact(one.description), library.lacks(one, settings), [*one.warnings], one.fault)
        for one in library.installed(settings)
    ]


@operation(Effect.LOOK, "/skills", Rank.MEMBER)
def list_skills(tx: Tx, asker: Asker) -> OnDisk[list[SkillView]]:
    """List the skills, each with what it needs and this machine lacks."""
    return OnDisk(asker.project, views)


@operation(Effect.WIDEN, "/skills/add")
def add_skill(
    tx: Tx, asker: Asker, text: str, name: str = "", description: str = "", replace: bool | None = None
) -> SkillChange:
    """Save how a job is done, as a skill for all agents. `name` is like weekly-report, `description` says when to use
    it, and `text` has the steps, in under 2,000 characters. Set `replace` to false to keep any skill of that name."""
    text = plain(text).strip()
    given = front_matter.parse(text) if front_matter.HEAD.match(text) else None
    name = front_matter.usable_name(name) or (given.name if given else "")
    if not (name and text and (given or description.strip())):
        raise CrewlineError("A skill needs a name, a description that says when to use it, and its steps.")
    text = f"{text}\n" if given else front_matter.compose(name, one_line(description, 1024), text)
    packages.parsed(text.encode(errors="replace"))
    files(tx).refuse_secrets(Edit(text=text))
    is_there = packages.folder_of(files(tx).last_good, name) is not None
    if is_there and replace is False:
        raise CrewlineError(f"Another skill is installed under the name {name} by now. Ask again.")
    return _queue(tx, asker, SkillChange("write", name, text, (name,) if is_there else ()))


@operation(Effect.STEER, "/skills/fetch", Rank.CAPTION)
def fetch_skills(tx: Tx, asker: Asker, source: str, only: tuple[str, ...] = ()) -> SkillChange:
    """Get skills from a Git address, or from a folder, zip or SKILL.md in the workspace, and show them on a card.
    Nothing is installed before the card is approved. `only` picks some by name."""
    if ":" in source:  # only an owner makes Crewline call an address
        asker.sender.require(Rank.OWNER)
    if not source.strip():
        raise CrewlineError("Give a Git address, or a path in the workspace.")
    return _queue(tx, asker, SkillChange("fetch", source.strip(), names=tuple(only)))


@operation(Effect.WIDEN, "/skills/install")
def install_skills(tx: Tx, asker: Asker, package: str) -> SkillChange:
    """Install what `fetch_skills` has put on a card. `package` is the id that it answered with."""
    return _queue(tx, asker, SkillChange("install", package, names=tuple(_package(tx, package)["replaces"])))


@operation(Effect.WIDEN, "/skills/remove")
def remove_skill(tx: Tx, asker: Asker, name: str) -> SkillChange:
    """Remove a skill."""
    return _queue(tx, asker, SkillChange("remove", library.find(files(tx).last_good, name).folder.name))


@tells(add_skill)
def _add(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    change: SkillChange = do()
    asks = f"{'Replace' if change.names else 'Add'} the skill {change.subject}"
    author = f"{asker.sender.voice} wrote it. " if asker.sender.voice else ""
    facts = author + ("Its other files stay, if it has any. " if change.names else "") + WHAT_IT_MEANS
    return _worded(change, asks, facts, change.text.strip(), {"replace": bool(change.names)})


@tells(install_skills)
def _install(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    shown = _package(tx, given["package"])
    asks = f"Add the skill {shown['names'][0]}" if len(shown["names"]) == 1 else f"Add {len(shown['names'])} skills"
    return _worded(do(), asks, "\n".join([*shown["remarks"], WHAT_IT_MEANS]), shown["text"], {})


@tells(remove_skill)
def _remove(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    change: SkillChange = do()
    return _worded(change, f"Remove the skill {one_line(change.subject)}", "", "", {"name": change.subject})


def _worded(change: SkillChange, asks: str, facts: str, text: str, pinned: Arguments) -> Wording:
    def link(tx: Tx, card: Approval) -> None:
        WAITING.put(tx, [changed(one, card=card.key) if one.id == change.id else one for one in WAITING.get(tx)])

    return Wording(asks, asks, facts, text, pinned, later=link)


def _queue(tx: Tx, asker: Asker, change: SkillChange) -> SkillChange:
    if len(waiting := WAITING.get(tx)) >= MAX_WAITING:
        raise CrewlineError(f"{MAX_WAITING} changes are still to be made. Check that `crewline run` is up.")
    change = changed(change, id=secrets.token_hex(8), project=asker.project, place_id=asker.place(tx).id)
    change = changed(change, asker=asker.name, since=tx.now.timestamp(), where=tx.files.where if tx.files else "")
    WAITING.put(tx, [*waiting, change])
    return change


def _package(tx: Tx, package: str) -> dict[str, Any]:
    if (found := receipts.find(tx, PACKAGES, package)) is None:
        raise CrewlineError("Those skills are not at hand any more. Fetch them again, with /skills add.")
    return found


def archive_of(tx: Tx, package: str) -> bytes:
    return b64decode(_package(tx, package)["archive"])


def next_for(tx: Tx) -> SkillChange | None:
    """What this service is to do now."""
    here, overdue = ("", tx.files.where if tx.files else ""), tx.now.timestamp() - ELSEWHERE_AFTER_SECONDS
    return next((one for one in WAITING.get(tx) if one.where in here or one.since < overdue), None)


def _take(tx: Tx, change: SkillChange) -> SkillChange | None:
    waiting = WAITING.get(tx)
    WAITING.put(tx, [one for one in waiting if one.id != change.id] or None)
    return next((one for one in waiting if one.id == change.id), None)


def offer(tx: Tx, change: SkillChange, fetched: Fetched) -> None:
    """Put what was fetched on a card, once. A yes installs these very bytes, whatever becomes of their source."""
    if _take(tx, change) is None:
        return
    kept = asdict(fetched) | {"archive": b64encode(fetched.archive).decode(), "whole_text": ""}
    receipts.keep(tx, PACKAGES, change.id, kept, PACKAGE_LASTS)
    if fetched.whole_text:
        file = Attachment(name="skills.txt", content=fetched.whole_text.encode())
        outbox.add_file(tx, change.place_id, Priority.DECISION, file, "📎 The whole text of what would be added")
    asker = Asker(Sender(change.asker, Rank.CAPTION), change.project, db.places.get(tx, change.place_id))
    changes.propose(tx, asker, Change(install_skills.name, {"package": change.id}))


def finish(tx: Tx, change: SkillChange, outcome: str, *, made: bool) -> None:
    """Say what became of a change, once."""
    if (ours := _take(tx, change)) is None:
        return
    said = outcome if made else f"Nothing changed. {outcome}"
    if ours.card:
        changes.finish(tx, approvals.by_key(tx, ours.card), said, made=made)
    else:
        headline = f"🔧 {change.asker} asked to change the skills"
        events.record(tx, db.places.get(tx, change.place_id), EventKind.CHANGED, headline, said, tell=Priority.ANSWER)
