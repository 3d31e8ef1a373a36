import json

import pytest

from orchestrator.protocol.model_text import draft_of, has_written_call, pruned, without_thoughts


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nPROPOSE: buy $5 of SOL\n</think>\n\nNo.", "No."),
        ("<THINK>a</THINK>One. <thinking>b</thinking>Two.", "One. Two."),
        ("Sure. <think>\n[DONE] never closed", "Sure."),
        ("The template opened it.\nPROPOSE: buy $5 of SOL\n</think>\nNo.", "No."),
        ("<think>Write ``` first.</think>```\ncode\n```", "```\ncode\n```"),
        ("[THINK]a[/THINK]Yes.", "Yes."),
        ("<thought>a</thought>", ""),
    ],
)
def test_thoughts_are_left_out(text, answer):
    assert without_thoughts(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "Strip `<think>` and `<tool_call>` first.",
        "It puts thoughts between <think> and </think>, and calls in <tool_call> tags.",
        "```xml\n<think>\n<tool_call>\n```\n",
        '{"name": "Bolt", "parameters": {"size": 4}}',
        "[1, 2]",
    ],
)
def test_an_answer_about_marks_is_an_answer(text):
    assert (without_thoughts(text), has_written_call(text, ["spend"])) == (text, False)


@pytest.mark.parametrize(
    "text",
    [
        'Paying.\n<tool_call>{"name": "spend", "arguments": {}}</tool_call>',
        "<function=spend><parameter=amount>5",
        '[TOOL_CALLS]spend[ARGS]{"amount": 5}',
        '<function_calls>\n<invoke name="spend">',
        "<\uff5cDSML\uff5cfunction_calls>",
        "```tool_code\nspend(amount=5)\n```",
        '{"name": "spend", "parameters": {}}',
        '```json\n[{"function": {"name": "spend", "arguments": "{}"}}]\n```',
    ],
)
def test_a_call_in_any_notation_is_found(text):
    assert has_written_call(text, ["spend"])


def test_no_draft_shows_any_of_a_thought_or_a_call():
    text = "<think>secret</think>Hello<tool_call>secret"
    assert {draft_of(text[:end]) for end in range(len(text) + 1)} == {"Hello"[:end] for end in range(6)}


def test_only_what_is_too_deep_is_pruned():
    assert json.loads(pruned('{"a": [[[1], 2], "[[[\\"["], "b": [[{}]]}', 3)) == {
        "a": [[None, 2], '[[["['],
        "b": [[None]],
    }
    assert pruned("[" * 9, 2) == "[[null"
