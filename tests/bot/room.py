"""What the tests of the Telegram front end share."""

from orchestrator.service import home
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from tests.servers.models import call
from tests.support.crew import eventually

SPEND = call("spend", amount="100.00", payee="Acme", purpose="bolts")


def heard(crew):
    """Wait until everything said so far is handled."""
    eventually(lambda: not crew.tg.unconfirmed and not crew.read(db.updates.count, ~db.updates.c.handled))


def settled(crew):
    """Wait until it is answered too."""
    heard(crew)
    eventually(lambda: not crew.read(db.outbox.count, db.outbox.c.pending))


def shown(crew, words):
    return [message for message in crew.tg.messages if words in message.text]


def task_texts(crew):
    heard(crew)
    return [task.text for task in crew.read(db.tasks.all)]


def write(crew, operation, *arguments):
    """Change the database from outside, as the command line does."""
    with home.opened(load(crew.env)) as (_, database):
        return database.write(operation, *arguments)
