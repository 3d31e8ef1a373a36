"""What other programs write to files."""

from orchestrator.gateways.discord import metaline
from orchestrator.gateways.dropped_files import MAX_BYTES
from orchestrator.gateways.folder import letters, state_files
from orchestrator.gateways.pair import log_format
from orchestrator.gateways.pair.logfile import CHUNK
from tests.support.fuzz import Parser

LOGS = (
    "2027-01-05 10:00:00 A -> B: [TASK:x] Do it.\nmore\r\n  indented\n2027-01-05 10:00:01 SYSTEM: up\n",
    "\ufeff2027-13-45 99:00:00 Jim → TEAM: a -> b: c\n0000-00-00 00:00:00\n",
)


def log(text):
    for encoding in ("utf-8", "utf-16-le"):
        for _, entry in log_format.split(text.encode(encoding, errors="surrogatepass"), encoding):
            assert not entry.at or len(log_format.split(log_format.written(entry).encode(errors="replace"))) == 1


LETTERS = (
    "# TASK-0042\n## META\n- msg_id: 1042\n- from: Ann-Lee\n- to: jim\n- type: task\n\n## GOAL\nCount.\n## CONTEXT\nx",
    "## META\n* **msg_id**： #7\n- from: 波 (desk)\n- type: result\n- reply_to: TASK-8000\n- status: failed\n---\nNo.",
)
SWITCHES = ('# On\n```yaml\nenabled: true # yes\nmode: "read-only"\nupdated_by: Ann\n```\n<!-- CREWLINE:START -->',)
LEASES = (
    f"# Leases\n{state_files.LEASES}\n| a | b |\n| --- |\n| 1 | Ann | 10:00 | 2027-01-05 12:00 | working | desk |\n",
)
POSTS = ("<@11> <@!22> Count.\n#meta task_id=tsk_1 type=TASK from=maya ref=a part=1/2", "```\nx\n`#meta a=b`\n```")


def letter(text):
    found = letters.read(text)
    assert letters.read(letters.written(letters.Letter(1, "a", "b", "task", {"GOAL": found.text}), "")).sender == "a"


def board(text):
    state_files.with_block(state_files.with_leases(text, state_files.read_leases(text)[:1]), "CREWLINE", text[:100])
    state_files.read_switch(text)


PARSERS = [
    Parser("chat.log", log, LOGS, CHUNK),
    Parser("META", letter, LETTERS, MAX_BYTES),
    Parser("SWITCH.md and LEASES.md", board, SWITCHES + LEASES, MAX_BYTES),
    Parser("#meta", lambda text: metaline.read(text).part, POSTS, 4000),
]
