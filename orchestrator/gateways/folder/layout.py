"""Where things lie in the shared folder, and what a new one starts with."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder import letters, state_files
from orchestrator.ledger.upkeep.switches import Switch
from orchestrator.protocol.names import lower
from orchestrator.settings.load import Settings

SWITCH, CONTROLLER, INSTRUCTIONS = "SWITCH.md", "CONTROLLER.md", "CREWLINE.md"
ALIVE, EXITED = ".alive", "EXITED.md"
OURS = ".crewline"  # marks an inbox that Crewline reads
INBOX = "inbox-"

ABOUT_THE_SWITCH = (
    "# Switch\n\n```yaml\n```\n\nThe modes are normal, readonly and stopped. Only the owner changes this file.\n"
)
ABOUT_THE_CONTROLLER = "# Controller\n\nThe owner appoints the controller. Nobody takes its place unasked.\n"
FILES = {
    "ROLE.md": f"# Roles\n\nRead {INSTRUCTIONS} first. Describe each participant's job here.\n",
    "STATE.md": "# State\n",
    "PARTICIPANTS.md": "# Participants\n\nAdd a line with your name and your block of ids.\n",
    "IDENTITY.md": "# Identity\n\nAdd a line with your name, your model and your machine.\n",
    "LEASES.md": "\n".join(["# Leases", "", state_files.LEASES, "", *state_files.LEASE_HEAD, ""]),
    "PROGRESS.md": "# Progress\n",
    "DECISIONS.md": "# Decisions\n",
    "cron-log.md": "# Wake-ups\n",
    INSTRUCTIONS: """\
# How to work in this folder

You are one of a team of agents. You need nothing but to read and write files here. NAME stands for your name.

## To join

1. Make the folder `inbox-NAME`.
2. Choose a block of 1000 message ids that PARTICIPANTS.md does not list and no file uses, such as 1000-1999. Add your
   name and that block to PARTICIPANTS.md. Ids from 9000 up are the controller's.

## Each time you wake, at least every 15 minutes

1. Read `SWITCH.md` here and `../../SWITCH.md`. If either is unreadable, says `enabled: false` or has the mode
   `stopped`, do nothing more. In the mode `readonly`, only read and answer.
2. Write the time to `inbox-NAME/.alive`.
3. Read each `.md` file in your inbox, lowest id first. Skip `.tmp` files, and those that end in `-sent.md`.
4. For a task, send an `ack` at once, do the work, and send a `result`. For a query, send a `reply`.
5. Move each file that you have dealt with to `archive/ID/`.

While you hold a task, send its `ack` again every 30 minutes, or renew your row in LEASES.md. If you are silent for too
long, the task is offered again, and then goes to another agent.

## To send a message

Take the next id of your block that no file in any inbox or in `archive` has. Write `ID-NAME-TYPE.md.tmp` into the
receiver's inbox, and then rename it to drop the `.tmp`. Never change a file once it is sent.

```
## META
- msg_id: 1001
- from: NAME
- to: owner
- type: result
- time: 2027-01-05T10:00:00+01:00
- reply_to: 8000

## ANSWER
The whole result.
```

| Type | Is | Sections |
| --- | --- | --- |
| task | work for the receiver | GOAL, CONTEXT, DELIVERABLE, CONSTRAINTS, OUTPUT_FORMAT |
| ack | "I have it" | none |
| result | the end of a task | ANSWER, NOTES, QUESTIONS |
| query, reply | a question, and its answer | BODY |
| notice | news that needs no answer | BODY |
| broadcast | the same, with a copy in every inbox | BODY |

An ack, a result and a reply go to the inbox of the sender, with `reply_to`. If you cannot finish a task, send a result
with the line `- status: failed` in META, and the reason as its ANSWER.

## Money

Before you spend anything, send a query to `inbox-crewline` whose BODY is one line, such as `PROPOSE: buy $35 of X`.
Pay only after a notice from crewline that starts with APPROVED, and only once. That yes ends with the attempt: if the
task is offered again, or a later notice says so, ask again.

## To leave

Write your reason to `inbox-NAME/EXITED.md`. Your open tasks go to others.
""",
}


@dataclass(frozen=True)
class Layout:
    root: Path
    project: str

    @classmethod
    def of(cls, settings: Settings, project: str) -> "Layout":
        return cls(settings.home / (settings.config.folder.root or ""), project)

    @property
    def path(self) -> Path:
        """The project's folder, whose name others may have spelt with capitals."""
        with suppress(OSError):
            for found in (self.root / "projects").iterdir():
                if lower(found.name) == self.project:
                    return found
        return self.root / "projects" / self.project

    def inboxes(self) -> dict[str, Path]:
        with os.scandir(self.path) as entries:
            found = sorted(Path(one.path) for one in entries if one.is_dir(follow_symlinks=False))
        return {lower(path.name[len(INBOX) :]): path for path in found if path.name.lower().startswith(INBOX)}

    def inbox(self, name: str) -> Path:
        """An agent's inbox, made if need be."""
        (path := self.inboxes().get(name) or self.path / f"{INBOX}{name}").mkdir(exist_ok=True)
        return path

    def archive(self, number: int) -> Path:
        return self.path / "archive" / f"{number:04}"

    def letters(self) -> list[Path]:
        """All letters that wait or were archived, markers included."""
        found = [*self.path.glob(f"{INBOX}*/*"), *self.path.glob("archive/*/*")]
        return sorted(path for path in found if letters.FILE_NAME.match(path.name))

    def leases(self) -> list[state_files.Lease]:
        return state_files.read_leases(dropped_files.read(self.path / "LEASES.md"))

    def used_ids(self) -> set[int]:
        """The ids that are taken. The archive is not opened, since each of its folders is named by an id."""
        patterns = (f"{INBOX}*/*", "archive/*", f"{dropped_files.SET_ASIDE}/*")
        names = [path.name for pattern in patterns for path in self.path.glob(pattern)]
        return {int(start) for name in names if (start := name.partition("-")[0]).isascii() and start.isdecimal()}

    def lay_out(self, everything: Switch, own: Switch) -> list[Path]:
        """Make what is missing, and overwrite nothing. Returns the new files."""
        (self.path / "archive").mkdir(parents=True, exist_ok=True)
        wanted = {
            self.root / SWITCH: state_files.with_switch(ABOUT_THE_SWITCH, everything),
            self.root / CONTROLLER: ABOUT_THE_CONTROLLER,
            self.path / SWITCH: state_files.with_switch(ABOUT_THE_SWITCH, own),
            **{self.path / name: text for name, text in FILES.items()},
        }
        missing = [path for path in wanted if not os.path.lexists(path)]
        for path in missing:
            dropped_files.write(path, wanted[path])
        return missing
