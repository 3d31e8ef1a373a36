"""From a bot with no owner to one with an owner and a home."""

import re
import sys
from datetime import timedelta

import pytest

from orchestrator.ledger.team import places, tokens
from orchestrator.ledger.upkeep import pairing
from orchestrator.ledger.upkeep.pairing import Guess
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from tests.bot.room import SPEND, heard, settled, shown, task_texts, write
from tests.support.crew import eventually

OTHER_GROUP = -1004000000002


@pytest.fixture
def crew(crew):
    del crew.env["TELEGRAM_USER_ID"], crew.env["TELEGRAM_GROUP_ID"]
    crew.script("jim", lambda seen: "[DONE] Counted.")
    crew.tg.add_chat(OTHER_GROUP)
    return crew


@pytest.fixture
def links(capsys):
    """Waits for the next links on standard output: the one for a group, and the private one."""
    seen = []

    def fresh():  # readouterr() would empty the buffer, and lose what the service prints at that moment
        found = re.findall(r"https://t\.me/\S+", sys.stdout.getvalue())[len(seen) :]
        seen.extend(found)
        return found

    return lambda: eventually(fresh)


def paired(crew, links):
    crew.serve().owner.open_link(links()[0])
    return crew.tg.wait_for("Paired")


def guess(desk, user, code):
    return desk.write(pairing.redeem, "chat", user, tokens.digest(code))


def test_a_code_works_once_for_half_an_hour_and_ends_the_one_before(desk):
    old, late = desk.write(pairing.issue, "chat"), desk.write(pairing.issue, "chat")
    assert guess(desk, "ann", old) is Guess.WRONG
    desk.advance("30m")
    assert guess(desk, "ann", late) is Guess.WRONG
    code = desk.write(pairing.issue, "chat")
    desk.advance("29m")
    assert (guess(desk, "ann", code), guess(desk, "bob", code)) == (Guess.RIGHT, Guess.WRONG)
    assert desk.read(pairing.owner, "chat") == "ann"


def test_guessing_is_limited_for_a_while_and_never_shuts_out_anyone_else(desk):
    code = desk.write(pairing.issue, "chat")
    assert [guess(desk, "eve", str(n)) for n in range(6)] == [Guess.WRONG] * 5 + [Guess.IGNORED]
    assert guess(desk, "eve", code) is Guess.IGNORED
    desk.advance("10m")
    assert guess(desk, "eve", "again") is Guess.WRONG
    assert [guess(desk, f"sock{n}", "x") for n in range(30)].count(Guess.WRONG) == 19
    assert guess(desk, "ann", code) is Guess.RIGHT


def test_whoever_opens_the_group_link_owns_the_bot_also_after_a_restart(crew, new_database, links):
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    crew.serve()
    group_link, private_link = links()
    crew.owner.open_link(group_link)
    crew.tg.member.open_link(private_link)
    welcome = crew.tg.wait_for("Owner is the owner", "This group is home", "Europe/Berlin", "/timezone")
    assert welcome.chat_id == crew.tg.group_id
    settled(crew)
    crew.stop()
    crew.tg.member.say("/task jim count for the stranger")
    crew.serve().owner.say("/task jim count")
    crew.tg.wait_for("Counted.")
    assert (task_texts(crew), shown(crew, "Privacy"), crew.tg.refusals) == (["count"], [], [])
    stored = [crew.read(table.all) for table in (db.updates, db.tokens, db.preferences, db.messages, db.events)]
    assert group_link.partition("=")[2] not in repr(stored)


def test_a_paired_owner_and_a_member_can_send_files(crew, links):
    crew.config["telegram"]["members"] = [crew.tg.member.id]
    paired(crew, links)
    for person in (crew.owner, crew.tg.member):
        person.send_file("document", b"bolts", f"{person.name}.txt", "/task jim count these")
        eventually(lambda name=person.name: list(crew.workspace.rglob(f"*{name}.txt")))


def test_until_then_nothing_is_obeyed_or_delivered_and_nothing_is_lost(crew, links):
    crew.env["TELEGRAM_GROUP_ID"] = str(crew.tg.group_id)
    crew.serve()
    link = links()[1]
    write(crew, lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("count early")))
    crew.owner.say("/task jim count in the group")
    crew.owner.say("/task jim count in private", chat=crew.owner.id)
    eventually(lambda: crew.read(db.tasks.first).state == "DONE")
    assert (task_texts(crew), crew.tg.messages) == (["count early"], [])
    crew.owner.open_link(link)
    assert crew.tg.wait_for("Paired", "as TELEGRAM_GROUP_ID says").chat_id == crew.owner.id
    assert crew.tg.wait_for("Counted.").chat_id == crew.tg.group_id


@pytest.mark.parametrize("how", ["adds the bot", "follows the offered link", "follows the spent link"])
def test_the_private_chat_is_home_until_the_owner_chooses_a_group(crew, links, how):
    crew.serve()
    spent, private_link = links()
    crew.owner.open_link(private_link)
    offered = re.search(r"https://\S+", crew.tg.wait_for("Paired", "News comes to this chat").text)[0]
    crew.tg.member.open_link(offered, OTHER_GROUP)
    crew.owner.say("/start", chat=OTHER_GROUP)
    heard(crew)
    write(crew, lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("count")))
    assert crew.tg.wait_for("Counted.").chat_id == crew.owner.id
    crew.owner.add_bot() if how == "adds the bot" else crew.owner.open_link(spent if "spent" in how else offered)
    settled(crew)
    (welcome,) = (message for message in crew.tg.messages if "Paired" in message.text and message.chat_id < 0)
    assert (welcome.chat_id, "This group is home" in welcome.text) == (crew.tg.group_id, True)
    assert not [message for message in crew.tg.messages if message.chat_id == OTHER_GROUP]


def test_only_the_home_link_moves_the_home_and_waiting_cards_follow(crew, links):
    crew.script("jim", [SPEND, "[DONE] Bought."])
    paired(crew, links)
    crew.owner.say("/task jim buy bolts")
    card = crew.tg.wait_for("$100.00", button="Approve")
    crew.owner.add_bot(OTHER_GROUP)
    crew.owner.say("/start", chat=OTHER_GROUP)
    settled(crew)
    assert {message.chat_id for message in crew.tg.messages} == {card.chat_id}
    crew.owner.say("/start home", chat=OTHER_GROUP)
    moved = crew.tg.wait_until(
        lambda: [m for m in crew.tg.messages if m.chat_id == OTHER_GROUP and "Deny" in m.buttons]
    )
    crew.owner.say("/task jim work in the old group")
    crew.owner.tap(moved[0], "Approve")
    assert (crew.tg.wait_for("Bought.").chat_id, task_texts(crew)) == (OTHER_GROUP, ["buy bolts"])


def test_a_forward_or_an_anonymous_admin_cannot_pair_and_a_link_that_a_group_saw_ends(crew, links):
    crew.serve()
    seen, private_link = links()
    crew.tg.member.say(f"/start {seen.partition('=')[2]}", chat=crew.tg.member.id, forwarded=True)
    crew.owner.open_link(seen, anonymous=True)
    crew.tg.wait_for("posted anonymously", "it has ended")
    fresh = links()[1]
    crew.tg.member.open_link(private_link)
    assert crew.tg.wait_for("wrong, used or expired").chat_id == crew.tg.member.id
    crew.owner.open_link(fresh)
    crew.tg.wait_for("Owner is the owner")


def test_a_guesser_gets_five_answers_and_the_owner_still_pairs(crew, links):
    crew.serve()
    group_link, private_link = links()
    crew.owner.say("/start", chat=crew.owner.id)
    crew.tg.wait_for("no owner yet")
    for number in range(8):
        crew.tg.member.say(f"/start guess{number}", chat=crew.tg.member.id)
    crew.tg.member.open_link(private_link)
    crew.owner.open_link(group_link)
    crew.tg.wait_for("Owner is the owner")
    crew.tg.wait_until(lambda: len(shown(crew, "wrong, used or expired")) == 5)


def test_an_expired_link_says_so_and_a_pipe_gets_no_new_one(crew, links, monkeypatch, caplog):
    monkeypatch.setattr(pairing, "LIFETIME", timedelta(0))
    crew.serve().owner.open_link(links()[1])
    crew.tg.wait_for("wrong, used or expired", "crewline pair")
    eventually(lambda: "The pairing link has expired" in caplog.text)
    monkeypatch.setattr(pairing, "LIFETIME", timedelta(minutes=30))
    piped = crew.cli("pair")
    assert (piped.returncode, piped.stdout, "needs a terminal" in piped.stderr) == (1, "", True)


def test_pairing_again_replaces_the_owner_and_the_group_that_they_chose(crew, links):
    crew.serve().tg.member.open_link(links()[0], OTHER_GROUP)
    crew.tg.wait_for("Member is the owner")
    printed = crew.cli("pair", CREWLINE_OWNER_TOKEN=write(crew, tokens.issue_owner_token)).stdout
    assert f"in place of user {crew.tg.member.id}" in printed
    crew.owner.open_link(re.findall(r"https://\S+", printed)[1])
    crew.tg.wait_for("Owner is the owner", "News comes to this chat")
    crew.tg.member.say("/task jim count", chat=OTHER_GROUP)
    assert task_texts(crew) == []


@pytest.mark.parametrize(("status", "warnings"), [("member", 1), ("administrator", 0)])
def test_privacy_mode_gets_its_cure_in_the_group_once(crew, links, status, warnings):
    crew.tg.privacy_mode, crew.tg.bot_status = True, status
    paired(crew, links)
    eventually(lambda: crew.read(db.preferences.count, db.preferences.c.name == "privacy:telegram"))
    settled(crew)
    crew.stop()
    crew.serve().owner.say("/task jim count")
    crew.tg.wait_for("Counted.")
    assert [message.chat_id for message in shown(crew, "/setprivacy")] == [crew.tg.group_id] * warnings


def test_configured_ids_skip_pairing_and_win_over_stored_ones(crew, links, capsys):
    paired(crew, links)
    crew.stop()
    capsys.readouterr()
    code, other = write(crew, pairing.issue, "telegram"), crew.tg.second_owner
    crew.env |= {"TELEGRAM_USER_ID": str(other.id), "TELEGRAM_GROUP_ID": str(OTHER_GROUP)}
    crew.serve().owner.say(f"/start {code}", chat=crew.owner.id)
    crew.owner.say("/task jim count for the old owner", chat=OTHER_GROUP)
    other.say("/start home")
    other.say("/task jim count in the old group")
    other.say("/task jim count", chat=OTHER_GROUP)
    crew.tg.wait_for("TELEGRAM_GROUP_ID sets the home")
    assert (task_texts(crew), len(shown(crew, "Paired"))) == (["count"], 1)
    assert "t.me" not in capsys.readouterr().out


def test_a_new_bot_keeps_the_owner_and_shows_open_cards_again(crew, links, caplog):
    crew.script("jim", [SPEND, "[DONE] Bought."])
    paired(crew, links)
    crew.owner.say("/task jim buy bolts")
    old = crew.tg.wait_for("$100.00", button="Approve")
    settled(crew)
    crew.stop()
    crew.env["TELEGRAM_BOT_TOKEN"] = crew.tg.token = "8000000002:TEST-token-of-another-bot_000000000"
    crew.serve()
    (new,) = crew.tg.wait_until(lambda: [m for m in crew.tg.messages if "Deny" in m.buttons and m is not old])
    crew.owner.tap(new, "Approve")
    crew.tg.wait_for("Bought.")
    assert "Add it to your group" in caplog.text
