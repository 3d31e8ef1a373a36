"""The state that the shared folder holds: switches, leases, and our part of a file that others write to as well."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import groupby

from orchestrator.ledger.upkeep.switches import Switch
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.states import Mode

YAML = re.compile(r"^ {0,3}``` *+ya?ml[ \t]*+\n", re.IGNORECASE | re.MULTILINE)
SETTING = re.compile(r"^[ \t]*+(\w++)[ \t]*+[:：](.*)$", re.MULTILINE)
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
UNQUOTABLE = str.maketrans("", "", "`\"'”\\")
WRITTEN = {Mode.NORMAL: "normal", Mode.READONLY: "readonly", Mode.PAUSED: "stopped"}
MODES = {written: mode for mode, written in WRITTEN.items()}
LEASES = "## 活跃租约"
LEASE_HEAD = ["| task | holder | start | expiry | state | host |", "| --- | --- | --- | --- | --- | --- |"]
OUR_HOST = "crewline"
LEASE = timedelta(hours=2)
COLUMNS = {  # a title is the first of these that it matches
    "renewed": "续|renew|updated|更新",
    "expiry": "到期|过期|失效|expir|until",
    "start": "开始|领取时间|start|since",
    "state": "状态|stat",
    "host": "主机|宿主|host|machine",
    "holder": "谁|持有|认领|负责|holder|who|agent|owner",
    "task": "什么|任务|task|what",
}


@dataclass(frozen=True)
class Lease:
    task: str
    holder: str
    start: str
    expiry: str
    state: str
    host: str

    def has_expired(self, now: datetime, zone: tzinfo) -> bool:
        with suppress(ValueError, OverflowError):
            expiry = datetime.fromisoformat(self.expiry)
            return self.state.lower() != "done" and (expiry if expiry.tzinfo else expiry.replace(tzinfo=zone)) < now
        return False


def _yaml_span(text: str) -> tuple[int, int] | None:
    start = YAML.search(text)
    return (start.end(), end) if start and (end := text.find("```", start.end())) >= 0 else None


def read_switch(text: str) -> Switch:
    if (span := _yaml_span(text)) is None:
        raise CrewlineError("It has no yaml block.")
    block = text[span[0] : span[1]].replace("\xa0", " ")
    pairs = [(key.lower(), _value(value)) for key, value in SETTING.findall(block)]
    values = dict(pairs)
    if len({value for key, value in pairs if key == "enabled"}) != 1 or values["enabled"].lower() not in TRUTH:
        raise CrewlineError('It needs one line "enabled: true" or "enabled: false".')
    if (written := re.sub("[-_ ]", "", values.get("mode", "").lower()) or "normal") not in MODES:
        raise CrewlineError(f"Its mode must be one of {', '.join(MODES)}.")
    mode = MODES[written] if TRUTH[values["enabled"].lower()] else Mode.PAUSED
    return Switch(mode, *(one_line(values.get(key, "")) for key in ("updated_by", "updated_at", "reason")))


def _value(written: str) -> str:
    if (text := written.strip())[:1] in tuple("\"'“"):
        return re.split("[\"'”]", text[1:])[0]
    return f" {text}".partition(" #")[0].strip()


def with_switch(text: str, switch: Switch) -> str:
    """Write a switch into a file's first yaml block. All else stays."""
    words = {"updated_by": switch.by, "updated_at": switch.at, "reason": switch.reason}
    block = f"enabled: {json.dumps(switch.mode is not Mode.PAUSED)}\nmode: {WRITTEN[switch.mode]}\n"
    block += "".join(f'{key}: "{one_line(value).translate(UNQUOTABLE)}"\n' for key, value in words.items())
    if span := _yaml_span(text):
        return text[: span[0]] + block + text[span[1] :]
    return f"```yaml\n{block}```\n\n{text}"


def _table(lines: list[str]) -> range | None:
    """The lines of the table of leases. It is empty where the heading has no table yet."""
    wanted = LEASES.replace(" ", "")
    heading = next((at for at, line in enumerate(lines) if line.replace(" ", "").startswith(wanted)), None)
    if heading is None:
        return None
    start = next((at for at in range(heading + 1, len(lines)) if lines[at].lstrip()[:1] in ("|", "#")), len(lines))
    return range(start, next((at for at in range(start, len(lines)) if lines[at].lstrip()[:1] != "|"), len(lines)))


def _cells(line: str) -> list[str]:
    return [cell.strip(" `*") for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]


def _in_our_order(line: str) -> Lease:
    return Lease(*[*_cells(line), *[""] * 6][:6])


def _columns(head: str) -> dict[str, int]:
    """Where a table has each thing, going by its header."""
    columns: dict[str, int] = {}
    for at, title in enumerate(_cells(head)):
        if name := next((name for name, words in COLUMNS.items() if re.search(words, title, re.IGNORECASE)), None):
            columns.setdefault(name, at)
    return columns


def _lease(line: str, columns: dict[str, int]) -> Lease:
    ours = _in_our_order(line)
    if ours.host == OUR_HOST or "holder" not in columns or not columns.keys() & {"renewed", "expiry"}:
        return ours
    row = dict(enumerate(_cells(line)))
    cells = {name: row.get(columns.get(name, -1), "") for name in COLUMNS}
    renewed = cells.pop("renewed") or cells["start"]
    with suppress(ValueError, OverflowError):
        renewed = (datetime.fromisoformat(renewed) + LEASE).isoformat(" ", "minutes")
    return Lease(**cells | {"expiry": cells["expiry"] or renewed})


def read_leases(text: str) -> list[Lease]:
    """The rows of every table, whichever columns it has. One whose header is not understood has them in our order."""
    leases = []
    for is_table, lines in groupby(text.split("\n"), lambda line: line.lstrip().startswith("|")):
        if is_table:
            head, *rows = lines
            leases += [_lease(row, _columns(head)) for row in rows[1:]]
    return [lease for lease in leases if lease.holder.strip("-— ")]


def with_leases(text: str, ours: list[Lease]) -> str:
    """Replace the rows of the table of leases whose host is ours. All others stay."""
    lines = text.split("\n")
    if (table := _table(lines)) is None:
        return with_leases(f"{text.rstrip()}\n\n{LEASES}\n\n".lstrip(), ours) if ours else text
    kept = [lines[at] for at in table if _in_our_order(lines[at]).host != OUR_HOST]
    rows = [f"| {' | '.join(vars(lease).values())} |" for lease in ours]
    lines[table.start : table.stop] = [*kept, *rows] if kept or not rows else [*LEASE_HEAD, *rows, ""]
    return "\n".join(lines)


def with_block(text: str, name: str, body: str) -> str:
    """Replace our part of a file, which stands between two comments. Nothing outside them is touched."""
    start, end = f"<!-- {name}:START -->", f"<!-- {name}:END -->"
    block = f"{start}\n{body.strip().replace('<!--', '<!- -')}\n{end}"
    before, found, rest = text.partition(start)
    if not found:
        return f"{text.rstrip()}\n\n{block}\n".lstrip()
    return before + block + (rest.partition(end)[2] if end in rest else f"\n{rest}")
