from orchestrator.agents.providers.base import Reply, Said, ToolCall, ToolResult
from orchestrator.agents.providers.history import GO_ON, NO_OUTPUT, NO_RESULT, tidy


def calling(*ids):
    return Reply("", tuple(ToolCall(each, "spend", "{}") for each in ids))


def test_results_follow_their_calls_and_a_missing_one_is_an_error():
    turns = [Said("Go."), calling("a", "b", "c"), Said("Hurry."), ToolResult("c", ""), ToolResult("a", "paid")]
    results = [ToolResult("a", "paid"), ToolResult("b", NO_RESULT, failed=True), ToolResult("c", NO_OUTPUT)]
    assert tidy(turns, "m") == [*turns[:2], *results, Said("Hurry.")]


def test_calls_that_share_an_id_keep_their_own_results():
    _, reply, *results = tidy([calling("a", "a"), ToolResult("a", "one"), ToolResult("a", "two")], "m")
    assert results == [ToolResult("a", "one"), ToolResult(reply.calls[1].id, "two")]


def test_a_result_without_its_call_is_still_told():
    [said] = tidy([Said("Go."), Reply(" "), ToolResult("a", "paid")], "m")
    assert said == Said("Go.\n\nResult of an earlier call:\npaid")


def test_the_model_neither_starts_nor_ends_the_history():
    assert tidy([Reply("One."), Reply("Two.")], "m") == [GO_ON, Reply("One."), GO_ON, Reply("Two."), GO_ON]
