import threading

from orchestrator.store import schema as db
from tests.servers.models import Answer, Streamed, call


def sent(crew, method):
    return [one.params for one in crew.tg.calls if one.method == method]


def until_tried(crew, method, answer):
    return lambda _: crew.tg.wait_until(lambda: sent(crew, method)) and answer


def test_a_group_sees_typing_in_the_topic_that_asked_and_nothing_is_streamed(crew):
    crew.script("jim", [until_tried(crew, "sendChatAction", "Hello.")])
    crew.serve().owner.say("Hi", topic=55)
    crew.tg.wait_for("Hello.")
    assert sent(crew, "sendChatAction")[0] == {"chat_id": crew.tg.group_id, "action": "typing", "message_thread_id": 55}
    assert "stream" not in crew.requests("jim")[0].body
    assert not sent(crew, "sendMessageDraft") and not crew.tg.refusals


def test_a_flood_wait_for_typing_holds_up_no_answer(crew):
    crew.tg.fail("sendChatAction", 429, retry_after=3600, times=None)
    crew.script("jim", [until_tried(crew, "sendChatAction", "Hello."), "Again."])
    crew.serve().owner.say("Hi")
    crew.tg.wait_for("Hello.")
    crew.owner.say("And?")
    crew.tg.wait_for("Again.")
    assert len(sent(crew, "sendChatAction")) == 1


def test_a_private_chat_sees_the_answer_grow_without_any_part_of_a_secret(crew):
    finish, key = threading.Event(), crew.models.key
    crew.script("jim", [Streamed(Answer(f"**Keys** are {key} and {key[:-1]}"), until=finish)])
    crew.serve().owner.say("Hi", chat=crew.owner.id)
    crew.tg.wait_until(lambda: any(one["text"] == "Keys are [secret] and" for one in sent(crew, "sendMessageDraft")))
    assert not crew.tg.messages
    finish.set()
    assert crew.tg.wait_for("Keys are [secret] and").chat_id == crew.owner.id
    assert key[:5] not in str(sent(crew, "sendMessageDraft")) and not crew.tg.refusals


def test_a_refused_draft_falls_back_to_typing(crew):
    finish = threading.Event()
    crew.tg.fail("sendMessageDraft", 400, "Bad Request: TEXTDRAFT_PEER_INVALID", times=None)
    crew.script("jim", [Streamed(Answer("One two three."), until=finish)])
    crew.serve().owner.say("Hi", chat=crew.owner.id)
    crew.tg.wait_until(
        lambda: "sendMessageDraft sendChatAction" in " ".join(c.method for c in crew.tg.calls if "send" in c.method)
    )
    finish.set()
    crew.tg.wait_for("One two three.")


def test_after_a_broken_stream_the_call_is_made_plainly_and_the_half_is_not_kept(crew):
    crew.script("jim", [Streamed(Answer("Half of it", [call("list_files")]), "close"), "All of it."])
    crew.serve().owner.say("Hi", chat=crew.owner.id)
    crew.tg.wait_for("All of it.")
    assert ["stream" in seen.body for seen in crew.requests("jim")] == [True, False]
    assert "Half" not in str(crew.read(db.steps.all))
    lost, answered = crew.read(db.calls.all)
    assert lost.cost > answered.cost > 0
