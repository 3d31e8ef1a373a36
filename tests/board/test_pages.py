"""What the pages give to whom, and what they make of bad input."""

import re
import signal
import subprocess

import pytest

from orchestrator.board import actions, prose
from orchestrator.ledger.owner import changes, scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.store import schema as db
from tests.servers.models import call
from tests.support import board
from tests.support.crew import Caller, eventually

SPEND = call("spend", amount="100.00", payee="<i>Example</i> Hosting", purpose="a year")
PAGES = ("", "tasks", "new", "tasks/server", "money", "schedules", "team")
DOWNLOADS = ("money/audit.csv", "file?path=a.txt", "sent/1/1", "tasks/server/diff")


def post(client, path, /, **fields):
    answer = client.post(f"/board/{path}", data=fields, headers={"Accept": "application/json"})
    assert answer.status_code == 200, answer.text
    return answer.json()


def buttons(client, path=""):
    """The chat's buttons on a page: their data, by label."""
    found = re.findall(r'<button name="data" value="(.*?)".*?>(.*?)</button>', client.get(f"/board/{path}").text)
    return {label: data for data, label in found}


def waiting_for_a_yes(crew):
    crew.script("jim", [SPEND, "[DONE] Settled."])
    crew.serve().owner.say("@jim [TASK:server] Renew it.")
    return crew.tg.wait_for("Hosting", button="Approve")


def test_each_has_the_rights_of_their_rank_and_a_stranger_none(crew):
    sender = board.member(crew)
    crew.config["projects"] = {"shop": {}}
    waiting_for_a_yes(crew)
    owner, member, stranger = board.sign_in(crew), board.sign_in(crew, sender), board.stranger(crew)
    approve = buttons(owner)["Approve $100.00"]
    assert {stranger.get(f"/board/{path}").status_code for path in (*PAGES, *DOWNLOADS)} == {401}
    assert {stranger.post(f"/board/{path}").status_code for path in ("press", "resume", "do/pause")} == {401}

    for path in PAGES:
        assert "<i>" not in owner.get(f"/board/{path}").text
        answer = member.get(f"/board/{path}")
        assert answer.status_code == (403 if path == "money" else 200)
        offered = set(re.findall(r'action="/board/(?:do/)?(\w+)"', answer.text))
        assert offered <= {"tasks", "add_task", "message_task"} and "API_KEY" not in answer.text
    assert {member.get(f"/board/{path}").status_code for path in (*DOWNLOADS, "tasks?project=shop")} == {403}
    assert "Only an owner" in post(member, "press", data=approve)["said"]
    refused = {one.name for one in actions.FORMS if "Only an owner" in post(member, f"do/{one.name}")["said"]}
    assert {one.name for one in actions.FORMS} - refused == {"add_task", "message_task", "follow_up"}
    assert post(member, "do/add_task", text="Count.", name="count", start="in 1 day")["ok"]
    assert crew.read(db.tasks.last).requester == "member" and crew.payments == []


def test_the_first_decision_counts(crew):
    card, owner = waiting_for_a_yes(crew), board.sign_in(crew)
    approve = buttons(owner)["Approve $100.00"]
    crew.owner.tap(card, "Deny")
    crew.tg.wait_for("Denied")
    assert post(owner, "press", data=approve)["said"].startswith("Already settled")
    assert crew.payments == [] and buttons(owner) == {}


def test_cards_of_every_project_are_on_home_and_a_receipt_has_its_undo(crew):
    crew.config["projects"] = {"shop": {}}
    crew.config["agents"]["clawdy"]["project"] = "shop"
    crew.script("clawdy", [SPEND, "[DONE] Settled."])
    owner = board.sign_in(crew.serve())
    assert post(owner, "do/add_task?project=shop", text="Renew.", name="server")["go"].endswith("server?project=shop")
    crew.tg.wait_for("Hosting", button="Approve")
    hurry = changes.Change("update_task", {"name": "server", "priority": "high"})
    crew.write(lambda tx: changes.make_at_once(tx, Asker(board.OWNER, "shop"), hurry, db.runs.first(tx)))
    shown = buttons(owner)
    assert list(shown) == ["Approve $100.00", "Deny", "Undo"]
    assert "server" not in owner.get("/board/tasks").text and "server" in owner.get("/board/tasks?project=shop").text
    post(owner, "press?project=shop", data=shown["Undo"])
    assert crew.read(db.tasks.last).priority == "normal" and "Undo" not in buttons(owner)
    crew.owner.say("/pause shop")
    eventually(lambda: ">Resume<" in owner.get("/board/?project=shop").text)
    post(owner, "resume?project=shop")
    assert {one.mode for one in crew.read(db.projects.all)} == {"normal"}


def test_a_hooks_flood_is_one_card(crew):
    crew.env["HOOK_SECRET"] = "a-secret-of-the-hook"
    hook = {"agent": "jim", "text": "start=tomorrow Look.", "verify": "bearer", "secret_env": "HOOK_SECRET"}
    crew.config["hooks"] = {"shop": hook | {"max_per_hour": 1}}
    owner, sender = board.sign_in(crew.serve()), crew.caller(crew.env["HOOK_SECRET"])
    for number in range(3):
        sender.post("/hooks/shop", json={"order": number})
    card, shown = crew.tg.wait_for("Stored: 2", button="Drop"), buttons(owner)
    assert list(shown) == card.buttons
    post(owner, "press", data=shown["Drop"])
    crew.tg.wait_until(lambda: not card.buttons)


def test_a_result_that_nobody_could_check_is_accepted(crew):
    crew.script("jim", ["[DONE] It is **seven**."])
    crew.script("clawdy", lambda _: "Hm.")
    owner = board.sign_in(crew.serve())
    post(owner, "do/add_task", text="Count.", name="count", reviewer="clawdy")
    crew.tg.wait_for("count is BLOCKED and needs you")
    page = owner.get("/board/tasks/count").text
    assert "<strong>seven</strong>" in page
    assert "is accepted" in post(owner, "press", data=buttons(owner, "tasks/count")["Accept this result"])["said"]
    crew.tg.wait_for("count is DONE")


def test_bad_input_is_named_and_a_pasted_key_goes_no_further(crew):
    owner = board.sign_in(crew.serve())
    wrong = {
        "tasks/nothing": "no task",
        "tasks/%00": "no task",
        "tasks?since=soon": "is no day",
        "tasks?before=99999999999999999999": "before",
        "tasks?limit=-1": "limit is",
        "tasks?project=farm": "no project",
        "money?days=400": "1 to 31",
        "money?before=x": "no request",
        "file?path=../.env": "outside the workspace",
        "sent/99999999999999999999/1": "no task",
        "elsewhere": "Not found",
    }
    for path, cause in wrong.items():
        answer = owner.get(f"/board/{path}")
        assert answer.status_code in (400, 404) and cause in answer.text, path
    assert owner.get("/board/tasks", params={"q": '"><i>\0%', "agent": "\0"}).text.count("<i>") == 0
    assert owner.post("/board/do/change_settings").status_code == 404

    said = post(owner, "do/add_task", text=f"Use {crew.models.key} for it.", start="in 1 day")["said"]
    assert "had a key in it" in said and crew.read(db.tasks.last).text == "Use [secret] for it."
    crew.write(lambda tx: db.tasks.update_all(tx, text=crew.models.key, result=f"`{crew.models.key}`"))
    assert crew.models.key not in owner.get("/board/tasks").text + owner.get("/board/tasks/1").text


def test_saving_a_schedule_does_not_make_an_agents_words_the_owners(crew):
    owner = board.sign_in(crew.serve())
    crew.write(lambda tx: scheduling.add_schedule(tx, Asker.crewline("default"), "every day at 8", "Look.\nTwice."))
    fields = {"id": "1", "when": "9:00", "text": "Look.\r\nTwice.", "shown.text": "Look.\r\nTwice."}
    assert post(owner, "do/change_schedule", **fields)["ok"] and crew.read(db.schedules.first).outside


def test_a_page_that_is_up_to_date_is_not_drawn_again(crew):
    owner = board.sign_in(crew.serve())

    def ask_again():
        return owner.get("/board/", headers={"X-Board-Version": owner.get("/board/").headers["X-Board-Version"]})

    eventually(lambda: ask_again().status_code == 204)
    version = owner.get("/board/").headers["X-Board-Version"]
    post(owner, "do/pause")
    assert ">Resume<" in owner.get("/board/", headers={"X-Board-Version": version}).text


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("<img src=x onerror=go()>", "<p>&lt;img src=x onerror=go()&gt;</p>"),
        ("[a](javascript:go()) b", "<p>[a](javascript:go()) b</p>"),
        ("[a](/board/sign-in?code=1) [b](//far.example)", "<p>a b</p>"),
        ("![a](data:image/png;base64,AAAA) ![](/board/file?path=a)", "<p>[Picture: a] [Picture: unnamed]</p>"),
        ("![a](https://far.example/a.png)", '<p><a href="https://far.example/a.png" {away}>[Picture: a]</a></p>'),
        (
            "[![a](https://x.example/a)](https://y.example)",
            '<p><a href="https://y.example" {away}>[Picture: a]</a></p>',
        ),
        ("# Title", '<h3 class="h1">Title</h3>'),
    ],
)
def test_markdown_loads_nothing_and_leads_only_elsewhere(markdown, html):
    assert prose.as_html(markdown).strip() == html.format(away='rel="noopener noreferrer nofollow" target="_blank"')


def test_the_demo_shows_a_lively_board_with_no_keys_and_leaves_the_home_alone(crew):
    with crew.launch("demo", "--board", stdout=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True) as demo:
        try:
            link = next(line.strip() for line in demo.stdout if line.startswith("http"))
            with Caller(int(re.search(r":(\d+)/", link)[1]), "none") as client:
                assert client.post(link).status_code == 303
                assert {"Approve $100.00", "Playful", "Retry"} <= set(buttons(client))
                assert "The most on one day was $35.00" in client.get("/board/money").text
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0 and not (crew.home / "crewline.db").exists() and crew.models.requests == []
