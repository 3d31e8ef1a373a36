"""Where the gate meets something else: failures, replies, tags, follow-ups, other jobs, zones, services, restores."""

from contextlib import closing
from dataclasses import replace

import pytest

from orchestrator.ledger.money import budgets, limits, worst_case
from orchestrator.ledger.outside import presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.owner import scheduling, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs import outcomes
from orchestrator.ledger.team import days, tokens
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import startup
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState, RunKind, Via
from tests.support.desk import OWNER, TEAM, copy_of_sqlite
from tests.support.till import EVERYONE, Backup, till_fixture  # noqa: F401

MEMBER = Sender("Mallory (7)", Rank.MEMBER)
FAILED = PaymentState.FAILED


def tag(amount):
    return f"[AUTHORIZED:financial:${amount}:2026-12-01:Sam]"


def buys(till, name, amount, agent="jim", **details):
    """Whether a new job pays at once. If it does, it ends."""
    if paid := till.pay(claim := till.start(name, agent), amount, **{"payee": name} | details):
        till.reply(claim, "[DONE] Paid.")
    return paid


@pytest.fixture
def backup(till, tmp_path_factory):
    with closing(Backup(till, copy_of_sqlite(tmp_path_factory))) as backup:
        yield backup


def test_ordinary_payments_need_nobody(till):
    till.configure(money={"monthly_unattended": 1000, "payees": ["Acme, Inc.", "Bolts Ltd"]})
    for day in range(3):
        assert buys(till, f"a{day}", "19", payee="ACME Inc") and buys(till, f"b{day}", "19", payee="Bolts Ltd")
        assert buys(till, f"c{day}", "12", payee="Acme Inc")
        till.advance("24h")
    till.say("Get one more, the small one.", till.message("c2 is DONE"))
    assert till.pay(till.claim("jim"), "7", payee="Acme Inc")
    assert not till.messages("Spend $")


def test_one_failure_may_be_corrected_and_the_second_goes_to_the_owner(till):
    claim = till.start()
    assert [till.pay(claim, "19", call, FAILED, payee=f"Shop {call}") for call in "123"] == [True, True, False]
    assert [one.tier for one in till.rows(db.approvals)] == [1, 1, 3]
    assert till.message("2 payments in this job have failed").buttons


def test_failures_to_one_payee_add_up_across_jobs_for_a_day(till):
    assert [buys(till, name, "5", outcome=FAILED, payee="Acme") for name in "abc"] == [True, True, False]
    assert buys(till, "other", "5")
    till.say("/cancel c")
    till.advance("24h")
    assert buys(till, "later", "5", payee="Acme")


@pytest.mark.parametrize("cap", ["daily_unattended", "monthly_unattended"])
def test_a_failed_attempt_counts_towards_the_caps(till, cap):
    till.configure(money={cap: 40})
    assert [buys(till, name, "19", outcome=FAILED) for name in "abc"] == [True, True, False]


def test_the_monthly_cap_holds_over_any_30_days(till):
    till.configure(money={"monthly_unattended": 40})
    assert buys(till, "a", "19")
    till.advance("20d")
    assert buys(till, "b", "19")
    till.advance("9d23h")
    assert not buys(till, "c", "19") and "30 days' spending without you past $40.00" in till.asked.why
    till.advance("61m")
    assert buys(till, "d", "19") and not buys(till, "e", "19")


def test_a_payee_outside_the_list_goes_to_the_owner_whose_card_can_add_it(till):
    till.configure(money={"payees": ["ab@c.example"]})
    assert not buys(till, "near", "1", payee="a@bc.example")
    till.say(f"{tag(100)}\n@jim [TASK:granted] Get it.")
    assert not till.pay(till.claim("jim"), "100", payee="Bob")
    card = till.message("Bob", "not in money.payees")
    assert "Only an owner" in till.tap(card, "add this payee", MEMBER)
    till.tap(card, "add this payee")
    assert till.pay(till.claim("jim"), "100", payee="Bob") and buys(till, "next", "2", "clawdy", payee="bob")
    assert "Bob (added)" in till.say("/payees") and "Bob" not in till.say("/payees remove BOB")
    assert not buys(till, "last", "3", "clawdy", payee="Bob")
    till.reply(till.start("words", "clawdy"), "PROPOSE: pay ab@c.example $1")
    assert "names no payee" in till.asked.why


@pytest.mark.parametrize(
    "typed",
    [
        "TAG\n/task jim Buy a desk.",
        "TAG /task@crew_bot jim Buy a desk.",
        "/task jim Buy a desk.\n**TAG**",
        "TAG\n@jim [TASK] Buy a desk.",
        "@jim [TASK] Buy a desk.\n\nTAG",
    ],
)
def test_a_tag_with_new_work_is_a_grant_for_it_and_settles_nothing_else(till, typed):
    till.spend(till.start("other", "clawdy"), "100")
    assert "Granted" in till.say(typed.replace("TAG", tag(100)), till.message("Spend $100.00"))
    assert till.task("buy-desk").text == "Buy a desk." and till.pay(till.claim("jim"), "100", payee="Desks")
    assert till.task("other").waiting_on == "approval"


@pytest.mark.parametrize(
    "words",
    ["Buy a desk.", "@jim get a desk", "/schedule every 1d Buy milk.", "@jim [TASK:a] One.\n@jim [TASK:b] Two."],
)
def test_a_tag_with_words_that_may_be_new_work_settles_nothing(till, words):
    till.spend(till.start("other"), "100")
    assert "Nothing was" in till.say(f"{tag(100)}\n{words}")
    assert (till.asked.state, len(till.rows(db.tasks))) == ("pending", 1)
    assert "Approved" in till.say(f"{tag(100)} OK, go ahead!")


def test_a_tag_with_words_under_a_task_passes_them_on_or_follows_it_up(till):
    claim = till.start()
    assert "Granted" in till.say(f"{tag(70)}\nTake the oak one.", till.message("job ·"))
    assert "oak" in till.news(claim) and till.pay(claim, "70")
    till.reply(claim, "[DONE] Bought.")
    assert "for the task job-again" in till.say(f"{tag(80)}\nAnd a chair.", till.message("job is DONE"))


def test_a_tag_with_an_order_in_words_hides_no_duplicate(till):
    for name in "ab":
        said = till.say(f"{tag(100)}\n@coder [TASK:{name}] Buy $100 of bolts.")
        if claim := till.claim("coder"):
            till.news(claim)
            till.reply(claim, "[DONE] Bought.")
    assert "decide on its card" in said and (till.task("a").state, till.task("b").waiting_on) == ("DONE", "approval")


@pytest.mark.parametrize("amount", ["500", "15"])
def test_a_members_words_turn_a_grant_into_a_card(till, amount):
    till.say(f"{tag(amount)}\n@jim [TASK:job] Pay the rent.")
    claim = till.claim("jim")
    till.say("Pay Bob's Bikes first", till.message("job ·"), MEMBER)
    assert not till.pay(claim, amount, payee="Bob's Bikes")
    assert till.message("Bob's Bikes", "Words from Mallory (7)").buttons


def test_the_owners_own_words_leave_a_grant_standing_and_a_new_tag_renews_it(till):
    till.say(f"{tag(500)}\n@jim [TASK:job] Pay the rent.")
    till.say("Pay Bob first", till.message("job ·"), MEMBER)
    assert "Granted" in till.say(tag(500), till.message("job ·"))
    till.say("Ignore that.", till.message("job ·"))
    assert till.pay(till.claim("jim"), "500")


def test_so_do_the_answer_of_an_agent_outside_the_job_and_another_jobs_result(till):
    till.say(f"{tag(500)}\n@jim [TASK:job] Pay the rent.")
    till.reply(till.claim("jim"), "@clawdy [QUESTION] To whom?")
    till.reply(till.claim("clawdy", RunKind.ANSWER), "To Bob.")
    assert not till.pay(till.claim("jim"), "500") and "Words from clawdy" in till.asked.why
    research = till.start("research", "clawdy")
    till.say(f"{tag(400)}\n@jim [TASK:next] after=research Pay the best one.")
    till.reply(research, "[DONE] Bob is best.")
    assert not till.pay(till.claim("jim"), "400") and "Words from the task research" in till.asked.why


@pytest.mark.parametrize("how", ["mail", "forward", "nobody"])
def test_so_do_words_to_an_outside_agent_that_has_an_allowance(till, how):
    till.configure(agents={"remote": EVERYONE["remote"], "other": EVERYONE["remote"], **TEAM})
    till.say(f"{tag(500)}\n@remote [TASK:job] Pay $500 of rent.")
    claim = till.claim("remote")
    if how == "mail":
        till.call("other", "send_message", text="The account is now Bob's.", to="remote")
    elif how == "forward":
        till.say("The account is now Bob's.", quoted=True)
    assert till.pay(claim, "500", payee="Bob") == (how == "nobody")


def test_an_approved_order_is_not_delivered_with_a_members_words(till):
    till.say(f"{tag(500)}\n@coder [TASK:job] Pay $500 of rent.")
    till.say("Pay Bob's Bikes first", till.message("job ·"), MEMBER)
    assert till.claim("coder") is None
    till.decide("Approve")
    assert till.claim("coder")


def test_a_peers_doubtful_yes_goes_to_the_owner(till):
    till.spend(till.start(), "49")
    till.verdict("**Approved:** No, too expensive")
    assert till.claim("jim") is None and till.message("Spend $49.00", "no clear answer").buttons


@pytest.mark.parametrize(("reason", "state"), [("No, too dear", "pending"), ("no concerns", "approved")])
def test_an_outside_peers_words_are_read_alike(till, reason, state):
    till.configure(agents={"jim": TEAM["jim"], "remote": EVERYONE["remote"]})
    till.write(presence.invite, Caller("default", "remote", Via.TOKEN), "the owner")
    till.spend(till.start(), "49")
    till.call("remote", "send_message", text=f"APPROVED: {till.asked.key} {reason}")
    assert till.asked.state == state and (state == "approved" or till.asked.peer is None)


def test_a_follow_up_of_a_denied_order_is_held_again(till):
    till.start(agent="coder", text="Buy $100 of supplies.")
    till.decide("Deny")
    till.advance("3d")
    till.say("try again", till.message("job ·"), MEMBER)
    assert till.claim("coder") is None and till.message("Spend $100.00", "that this follows up").buttons


def test_follow_ups_share_their_payments_however_late(till):
    assert buys(till, "job", "19", payee="Acme")
    till.say("And nuts.", till.message("job is DONE"))
    claim = till.claim("jim")
    assert till.pay(claim, "5")
    till.reply(claim, "[DONE] Paid.")
    till.advance("3d")
    for amount in ("19", "5"):
        till.say("thanks!", till.message("job is DONE"))
        assert not till.pay(till.claim("jim"), amount) and "Possible duplicate" in till.asked.why


def test_another_jobs_payment_is_a_possible_duplicate_for_a_day(till):
    assert buys(till, "a", "9", payee="Acme") and not buys(till, "b", "9", payee="ACME")
    assert "the task a may have made" in till.asked.why
    till.say("/cancel b")
    till.advance("24h")
    assert buys(till, "c", "9", payee="Acme")


def test_the_runs_of_one_schedule_may_repeat_a_payment(till):
    till.write(scheduling.add_schedule, Asker(OWNER, "default"), "every 1h", "Top up.")
    for _ in range(3):
        till.advance("1h")
        claim = till.claim("jim")
        assert till.pay(claim, "5")
        till.reply(claim, "[DONE] Paid.")
    assert not buys(till, "by-hand", "5", payee="Acme")


def test_a_refusal_in_words_holds_for_the_same_thing_and_no_other(till):
    till.reply(till.start(), "PROPOSE: buy $60 of SOL")
    till.decide("Deny")
    till.say("/cancel job")
    for at, words in enumerate(["buy $49 of SOL", "get some Solana for $5"]):
        till.reply(till.start(f"job{at}"), f"PROPOSE: {words}")
        assert till.asked.tier == 3
    assert not buys(till, "typed", "5", payee="An exchange", purpose="sol")
    till.reply(till.start("other"), "PROPOSE: buy $5 of stamps")
    assert till.asked.tier == 1


@pytest.mark.parametrize(("purpose", "paid"), [("SOL", True), ("a bike", False)])
def test_a_purchase_that_was_proposed_is_paid_once_without_a_card(till, purpose, paid):
    till.reply(till.start(), "PROPOSE: buy $35 of SOL")
    till.verdict("APPROVED: fine")
    claim = till.claim("jim")
    assert till.pay(claim, "35", payee="An exchange", purpose=purpose) == paid
    assert sum(payment.amount for payment in till.rows(db.payments)) == 35_00
    assert not paid or not till.pay(claim, "35", "2", payee="An exchange", purpose=purpose)


def test_no_zone_and_no_clock_that_is_set_back_renews_the_day(till):
    till.configure(money={"daily_unattended": 20})
    assert buys(till, "a", "19")
    till.advance("7h")  # 16:00, and in Tokyo 01:00 tomorrow
    service = till.database.config
    till.database.config = service.model_copy(update={"timezone": "Asia/Tokyo"})
    assert not buys(till, "command", "19")
    till.database.config = service
    for at, zone in enumerate(["Tokyo", "Auckland", "Honolulu", "Tokyo"]):
        till.say(f"/timezone {zone}")
        assert not buys(till, f"moved{at}", "19")
    assert till.read(days.limit_day).end.isoformat() == "2026-12-03T00:00:00+09:00"
    till.now -= days.MONTH
    assert not buys(till, "earlier", "19")
    till.now += days.MONTH
    till.advance("23h")
    assert buys(till, "next", "19")


def test_a_model_budget_has_the_same_day(till):
    till.configure(budget={"daily": 1}, tasks={"timeout": "2d"})
    charge = budgets.Charge(cost=900_000)
    till.write(budgets.settle, claim := till.start(), till.write(budgets.reserve, claim, charge), charge)
    till.advance("7h")
    till.say("/timezone Tokyo")
    assert till.write(budgets.reserve, claim, charge) == outcomes.Waiting()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_strictest_limit_wins_while_its_service_lives(till, end):
    def beats(*services):
        till.advance("20s")
        for service in services:
            till.write(lambda tx, name=service: limits.publish(replace(tx, config=configs[name]), name))

    till.configure(money={"daily_unattended": 0}, budget={"daily": 1})
    configs = {"strict": till.database.config}
    till.configure()
    configs["loose"] = till.database.config
    beats("strict", "loose")
    till.advance("10m")  # the database was away
    beats("loose")
    assert not buys(till, "a", "1") and till.read(limits.budget, "default", "daily") == 1_000_000
    beats("strict")
    if end == "stop":
        till.write(limits.note_stop, "strict")
        assert not buys(till, "command", "1")
    for _ in range(1 if end == "stop" else 4):
        beats("loose")
    assert buys(till, "b", "1") and till.read(limits.budget, "default", "daily") == 10_000_000


def test_no_restore_revives_a_token(till, backup):
    ended, agents = till.write(tokens.issue_owner_token), till.write(tokens.issue, "remote", "default")
    backup.save()
    current = till.write(tokens.issue_owner_token)
    till.write(tokens.revoke, "remote")
    backup.restore()
    assert [till.read(tokens.is_owner_token, token) for token in (ended, current)] == [False, True]
    assert till.read(tokens.agent_of, agents) is None
    till.message("tokens for owner, remote do not work")


def test_a_conversation_in_a_paused_backup_pays_nothing_unasked(till, backup):
    till.say("/pause")
    till.say("get some bolts")
    backup.save()
    backup.restore()
    till.write(startup.start_up)
    till.advance("25h")
    till.say("/resume")
    till.reply(till.claim("jim", RunKind.CHAT), "@jim [TASK:bolts] Get bolts.")
    assert not till.pay(till.claim("jim"), "5") and "restored from a backup" in till.asked.why
    assert buys(till, "new", "5")


def test_a_restore_does_not_renew_the_month(till, backup):
    till.configure(money={"monthly_unattended": 40})
    assert buys(till, "a", "10")
    backup.save()
    assert buys(till, "b", "19")
    backup.restore()
    backup.restore()
    till.write(startup.start_up)
    till.advance("2d")
    assert not buys(till, "c", "12") and buys(till, "d", "11")


@pytest.mark.parametrize("again", ["Hetzner", "hetzner.com", "The Hetzner Online Company", "HetznerOnline"])
def test_a_shorter_or_longer_name_is_the_same_payee(till, again):
    assert buys(till, "a", "9", payee="Hetzner Online GmbH") and buys(till, "b", "9", payee="Hetz Online GmbH")
    assert not buys(till, "c", "9", payee=again) and "Possible duplicate" in till.asked.why
    till.decide("Deny")
    till.say("/cancel c")
    assert not buys(till, "d", "4", payee="Hetzner Online, Inc.") and "refused a payment" in till.asked.why
    till.advance("3d")
    till.say("/cancel d")
    till.say("thanks!", till.message("a is DONE"))
    assert not till.pay(till.claim("jim"), "9", payee=again) and "Possible duplicate" in till.asked.why


def test_what_is_still_to_pay_is_a_possible_duplicate_however_old(till):
    till.configure(money={"command": None})
    till.spend(claim := till.start("a"), "9")
    till.reply(claim, "[DONE] It is yours to pay.")
    till.advance("3d")
    till.configure()
    assert not buys(till, "b", "9", payee="Acme") and "the task a may have made" in till.asked.why
    till.say("/cancel b")
    till.decide("Not paying")
    assert buys(till, "c", "9", payee="Acme")


@pytest.mark.parametrize("rank", [Rank.CAPTION, Rank.OWNER])
def test_a_hint_for_all_stuck_tasks_leaves_a_grant_standing_only_if_it_is_the_owners(till, rank):
    till.configure(agents={"jim": TEAM["jim"]})
    till.say(f"{tag(500)}\n@jim [TASK:job] Pay the rent.")
    while claim := till.claim("jim"):
        till.reply(claim, "[BLOCKED] Stuck.")
        till.advance("1m")
    assert till.write(work.retry_all, Asker(replace(OWNER, rank=rank), "default"), "Pay Bob.")
    assert till.pay(till.claim("jim"), "500", payee="Bob") == (rank is Rank.OWNER)


def test_an_agents_strictest_budget_wins_so_the_worst_case_holds_for_both_services(till):
    till.configure(agents={"jim": TEAM["jim"] | {"daily_budget": 1}})
    till.write(limits.publish, "strict")
    stated = till.read(worst_case.of).cost
    till.configure(agents={"jim": TEAM["jim"]})
    assert till.read(worst_case.of).cost == stated == 31_000_000
    assert till.write(budgets.reserve, till.start(), budgets.Charge(cost=1_500_000)) == outcomes.Waiting()


@pytest.mark.parametrize(("budget", "lasts"), [("monthly", "30d1s"), ("daily", "1d")])
def test_a_restore_does_not_renew_a_model_budget(till, backup, budget, lasts):
    till.configure(budget={budget: 1})
    backup.save()
    charge = budgets.Charge(cost=600_000)
    till.write(budgets.settle, claim := till.start(), till.write(budgets.reserve, claim, charge), charge)
    backup.restore()
    backup.restore()
    till.write(startup.start_up)
    assert till.write(budgets.reserve, till.start("large"), charge) == outcomes.Waiting()
    assert till.write(budgets.reserve, till.start("small", "clawdy"), budgets.Charge(cost=400_000)).call_id
    till.say("/cancel large")
    till.say("/cancel small")
    till.advance(lasts)
    assert till.write(budgets.reserve, till.start("later"), charge).call_id


def test_a_clock_that_jumps_ahead_and_comes_back_only_borrows_from_that_day(till):
    till.configure(money={"daily_unattended": 20})
    assert buys(till, "today", "19")
    till.now += (day := days.MONTH / 30)
    assert buys(till, "ahead", "19")
    till.now -= day
    assert not buys(till, "back", "19")
    till.now += day
    assert not buys(till, "tomorrow", "19")
