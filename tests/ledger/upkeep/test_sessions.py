"""When the board's links and sessions end."""

from dataclasses import replace

import pytest

from orchestrator.ledger.team import authority, tokens
from orchestrator.ledger.team.authority import Forbidden, Rank, Sender
from orchestrator.ledger.upkeep import pairing, restoring, sessions
from orchestrator.store import schema as db
from tests.support.desk import OWNER


def code_for(desk, sender=OWNER):
    return desk.write(sessions.issue_link, sender).rpartition("=")[2]


def sign_in(desk, sender=OWNER):
    secret = desk.write(sessions.redeem, code_for(desk, sender))
    assert desk.read(sessions.signed_in, secret).rank is sender.rank
    return secret


def test_links_and_sessions_expire_and_neither_serves_as_the_other(desk):
    code, secret = code_for(desk), sign_in(desk)
    assert desk.read(sessions.signed_in, code) is desk.write(sessions.redeem, secret) is None
    desk.advance("10m")
    assert desk.write(sessions.redeem, code) is None and desk.read(sessions.signed_in, secret)
    desk.advance("7d")
    assert desk.read(sessions.signed_in, secret) is None


@pytest.mark.parametrize("rank", [Rank.AGENT, Rank.CAPTION, Rank.SCRIPT])
def test_only_owners_and_members_get_a_link(desk, rank):
    with pytest.raises(Forbidden):
        code_for(desk, Sender("someone", rank, person="1"))


def test_a_session_ends_for_good_with_its_persons_rank(desk):
    desk.configure(telegram={"members": [2]})
    desk.write(sessions.follow_owners, [1, 3])
    owner, member = sign_in(desk, replace(OWNER, person="1")), sign_in(desk, Sender("Two", Rank.MEMBER, person="2"))
    staying = sign_in(desk, replace(OWNER, person="3"))
    desk.configure(telegram={"members": [1]})
    desk.write(sessions.follow_owners, [3])
    desk.configure(telegram={"members": [2]})
    desk.write(sessions.follow_owners, [1, 3])
    assert [bool(desk.read(sessions.signed_in, one)) for one in (owner, member, staying)] == [False, False, True]


def test_a_session_ends_when_another_pairs_or_its_token_is_replaced(desk):
    desk.write(pairing.OWNER.of("telegram").put, "1")
    desk.write(tokens.issue_owner_token)
    secrets = sign_in(desk, replace(OWNER, person="1")), sign_in(desk, authority.TOKEN_HOLDER)
    desk.write(pairing.OWNER.of("telegram").put, "2")
    desk.write(tokens.issue_owner_token)
    assert [desk.read(sessions.signed_in, one) for one in secrets] == [None, None]


def test_a_restore_revives_no_session_link_or_launch(desk):
    desk.write(sessions.follow_owners, [1])
    code, secret, backup_at = code_for(desk), sign_in(desk), desk.now
    backup = desk.rows(db.sessions)
    desk.say("/board signout")
    desk.advance("1m")
    desk.write(restoring.restore, backup_at, lambda tx: [db.sessions.add(tx, one) for one in backup])
    assert desk.read(sessions.signed_in, secret) is desk.write(sessions.redeem, code) is None
    with pytest.raises(Forbidden):
        desk.write(sessions.launch, "1", "One", backup_at, "proof")
