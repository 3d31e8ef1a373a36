from orchestrator.ledger.team import state
from orchestrator.store import schema as db

WORDS, NUMBERS = state.text("words"), state.Key("numbers", [])


def stored(tx):
    return {row.name: row.value for row in db.preferences.all(tx) if row.name.startswith(("words", "numbers"))}


def test_text_is_stored_raw_and_the_rest_as_json(desk):
    desk.write(WORDS.of("telegram", -5).put, "a b")
    desk.write(NUMBERS.put, [1, "x"])
    assert desk.read(stored) == {"words:telegram:-5": "a b", "numbers": '[1, "x"]'}
    assert desk.read(NUMBERS.get) == [1, "x"]
    desk.write(NUMBERS.put, None)
    desk.read(NUMBERS.get).append("not the default's")
    assert (desk.read(NUMBERS.get), desk.read(WORDS.get)) == ([], "")


def test_a_family_of_keys_is_read_and_cleared_without_its_neighbours(desk):
    for key in (WORDS.of("a:b"), WORDS.of(""), WORDS, state.text("wordsmith")):
        desk.write(key.put, "x")
    assert desk.read(WORDS.get_all) == {"a:b": "x", "": "x"}
    desk.write(WORDS.clear_all)
    assert desk.read(stored) == {"words": "x", "wordsmith": "x"}
