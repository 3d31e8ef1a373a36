"""A key that is pasted into the chat goes no further."""

from bot.pasted_keys import Sieve
from orchestrator.protocol.text import Redactor
from tests.bot.room import settled, shown, task_texts

KEY = "sk-proj-" + "a1B2c3D4" * 5


def everything(crew):
    files = [path.read_bytes() for path in crew.home.rglob("*") if path.is_file()]
    return b"".join(files).decode(errors="replace") + repr([(one.system, one.last) for one in crew.models.requests])


def test_no_key_reaches_a_model_the_log_or_a_table(crew):
    crew.script("jim", lambda _: "[DONE] Fine.")
    crew.tg.bot_status = "administrator"
    crew.start()
    alone = crew.owner.say(f"OPENAI_API_KEY={KEY}")
    crew.tg.wait_for("had a key", "I have deleted it", ".env")
    assert alone.deleted and not crew.requests("jim")
    crew.tg.bot_status = "member"
    kept = crew.owner.say(f"/task jim try {KEY} on the shop")
    crew.tg.wait_for("I could not delete it")
    crew.owner.say("/task jim look at commit d64629b1c0ffee00d64629b1c0ffee00d64629b1", reply_to=kept)
    crew.owner.edit(crew.owner.say("/status"), f"or {KEY}")
    crew.owner.send_file("document", b"1", "a.txt", f"/task jim read with {KEY}")
    private = crew.owner.say(f"and {KEY}", chat=crew.owner.id)
    texts = task_texts(crew)
    settled(crew)
    assert texts[0] == "try [secret] on the shop" and "d64629b1c0ffee00" in texts[1] and len(texts) == 3
    assert (kept.deleted, private.deleted, len(shown(crew, "had a key"))) == (False, True, 5)
    crew.stop()
    assert "on the shop" in everything(crew) and KEY[8:] not in everything(crew)


def test_nor_from_the_console(crew):
    crew.script("jim", lambda _: "Fine.")
    done = crew.cli("console", input=f"{KEY}\nis {KEY} good?\n")
    assert done.stdout.count("had a key") == 2 and KEY not in done.stdout + done.stderr + everything(crew)
    assert len(crew.requests("jim")) == 1


def test_a_quotation_stays_where_its_words_are():
    text = f"😀 {KEY} said [AUTHORIZED:x] ok"
    marks = [{"type": "code", "offset": 3, "length": 20}, {"type": "blockquote", "offset": 57, "length": 14}]
    kept, _ = Sieve(None, None, None, Redactor([])).sift({"1": {"message": {"text": text, "entities": marks}}})
    message = kept["1"]["message"]
    words = [message["text"][mark["offset"] - 1 :][: mark["length"]] for mark in message["entities"]]
    assert words == ["[secret]", "[AUTHORIZED:x]"]


def test_a_key_that_is_quoted_without_its_name_is_cut_out_too():
    earlier = {"text": f"for the shop, SHOP_TOKEN={KEY[8:]}"}
    for quote, left in ((KEY[8:], "[secret]"), ("the shop", "the shop")):
        message = {"text": "this", "reply_to_message": earlier, "quote": {"text": quote, "position": 0}}
        kept, _ = Sieve(None, None, None, Redactor([])).sift({"1": {"message": message}})
        assert kept["1"]["message"]["quote"]["text"] == left


def test_a_long_message_is_still_joined_and_a_key_across_the_cut_is_cut_out(crew):
    crew.script("jim", lambda _: "[DONE] Fine.")
    crew.start()
    body = f"{KEY[8:]}\n" * 80
    private = f"-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----"
    for key, before_the_cut in ((KEY, 4), (KEY, 34), (private, 3000)):
        text = "/task jim ".ljust(4095 - before_the_cut, "x") + f" {key} and the end"
        crew.owner.say(text[:4096])
        crew.owner.say(text[4096:])
    texts = task_texts(crew)
    settled(crew)
    crew.stop()
    assert [text.lstrip("x").replace("[secret]" * 2, "[secret]") for text in texts] == [" [secret] and the end"] * 3
    assert KEY[-12:] not in everything(crew)
