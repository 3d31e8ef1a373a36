"""Signs a test in to the board of a service that `crew` runs, by a real link."""

from orchestrator.board.access.visitors import Visitor
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import sessions

OWNER = Sender("the terminal", Rank.OWNER)


def member(crew):
    """Make someone a member, before the service starts. Returns the sender for `link` and `sign_in`."""
    crew.config["telegram"]["members"] = [4242]
    return Sender("Member (4242)", Rank.MEMBER, person="4242")


def link(crew, sender=OWNER):
    """For a browser: go there, and press the button "Sign in"."""
    return f"http://127.0.0.1:{crew.port}{crew.write(lambda tx: sessions.issue_link(tx, sender))}"


def stranger(crew):
    """An HTTP client with no session, which waits for the service to listen."""
    client = crew.caller("none")
    del client.headers["Authorization"]
    return client


def sign_in(crew, sender=OWNER):
    """An HTTP client with a session, which sends the cross-site token in its header."""
    client = stranger(crew)
    client.get("/board/sign-in")
    answer = client.post("/board/sign-in", data={"code": link(crew, sender).rpartition("=")[2]})
    assert answer.status_code == 303, answer.text
    (secret,) = client.cookies.values()
    client.headers["X-CSRF-Token"] = Visitor(sender, secret, None).csrf
    return client
