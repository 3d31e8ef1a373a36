"""What other programs write to files."""

from orchestrator.gateways.logfile import CHUNK
from orchestrator.protocol import chatlog
from tests.fuzz import Parser

LOGS = (
    "2027-01-05 10:00:00 A -> B: [TASK:x] Do it.\nmore\r\n  indented\n2027-01-05 10:00:01 SYSTEM: up\n",
    "\ufeff2027-13-45 99:00:00 Jim → TEAM: a -> b: c\n0000-00-00 00:00:00\n",
)


def log(text):
    for encoding in ("utf-8", "utf-16-le"):
        for _, entry in chatlog.split(text.encode(encoding, errors="surrogatepass"), encoding):
            assert not entry.at or len(chatlog.split(chatlog.written(entry).encode(errors="replace"))) == 1


PARSERS = [Parser("chat.log", log, LOGS, CHUNK)]
