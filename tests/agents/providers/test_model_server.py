"""The other tests prove little unless the loopback server really refuses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
USER = {"role": "user", "content": "Hi."}
ASSISTANT = {"role": "assistant", "content": "Hello."}
BASE = {
    MESSAGES: {"max_tokens": 9, "messages": [USER]},
    RESPONSES: {"store": False, "input": [USER]},
    CHAT: {"messages": [USER]},
}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]}
FUNCTION = {"name": "f", "arguments": "{}"}
CHAT_CALL = {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": FUNCTION}]}
CHAT_TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}


@pytest.fixture
def post(server):
    server.script("m", lambda seen: "Hello.")
    headers = {"authorization": f"Bearer {server.key}", "anthropic-version": "2026-10-21"}
    with httpx2.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client:
        yield lambda path, headers=None, **body: client.post(
            path, headers=headers, json={"model": "m", **BASE[path], **body}
        )


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        *((path, {"headers": {"authorization": "Bearer wrong"}}, "Incorrect API key") for path in BASE),
        *((path, {"colour": "red"}, "Extra inputs") for path in BASE),
        *((path, {"model": "other"}, "does not exist") for path in BASE),
        (MESSAGES, {"headers": {"anthropic-version": ""}}, "anthropic-version"),
        (MESSAGES, {"temperature": 0}, "temperature"),
        (MESSAGES, {"tool_choice": {"type": "any"}}, "Forced"),
        (MESSAGES, {"messages": [{"role": "user", "content": " "}]}, "non-empty"),
        (MESSAGES, {"messages": [USER, ASSISTANT]}, "prefill"),
        (MESSAGES, {"messages": [USER, USE, USER]}, "No tool result"),
        (MESSAGES, {"messages": [RESULT]}, "No tool call"),
        (MESSAGES, {"messages": [USER, USE, RESULT, USE, RESULT]}, "unique"),
        (RESPONSES, {"input": [USER, {"type": "function_call", "call_id": "a", **FUNCTION}]}, "No tool result"),
        (RESPONSES, {"input": [{"type": "function_call_output", "call_id": "a", "output": ""}]}, "No tool call"),
        (RESPONSES, {"input": [USER, {"type": "reasoning", "id": "rs", "summary": []}, USER]}, "not persisted"),
        (RESPONSES, {"tools": [CHAT_TOOL]}, "Missing required"),
        (CHAT, {"messages": [USER, CHAT_CALL, USER]}, "No tool result"),
        (CHAT, {"messages": [{"role": "tool", "tool_call_id": "a", "content": "ok"}]}, "No tool call"),
        (CHAT, {"messages": [USER, {"role": "assistant", "content": ""}, USER]}, "needs content"),
        (CHAT, {"tools": []}, "empty array"),
        (CHAT, {"model": "gpt-5.6-terra", "tools": [CHAT_TOOL]}, "/v1/responses"),
        (CHAT, {"model": "gpt-6-luna", "max_tokens": 9}, "max_completion_tokens"),
    ],
)
def test_it_refuses(server, post, path, change, reason):
    assert post(path).status_code == 200
    assert post(path, **change).is_client_error
    [refusal] = server.refusals
    assert reason in refusal.reason


@pytest.mark.parametrize(
    ("first", "change"),
    [(USER, {"system": "New."}), (USER, {"tools": []}), ({"role": "user", "content": "Edited."}, {})],
)
def test_thinking_is_bound_to_what_came_before(post, first, change):
    reply = {"role": "assistant", "content": post(MESSAGES).json()["content"]}
    assert post(MESSAGES, messages=[USER, reply, USER]).status_code == 200
    assert "different conversation" in post(MESSAGES, messages=[first, reply, USER], **change).text


def test_reasoning_and_what_it_led_to_come_back_together(post):
    reasoning, message = post(RESPONSES).json()["output"]
    assert post(RESPONSES, input=[USER, reasoning, message, USER]).status_code == 200
    assert "following item" in post(RESPONSES, input=[USER, reasoning, USER]).text
    assert "its reasoning item" in post(RESPONSES, input=[USER, message, USER]).text


def test_a_list_runs_out_and_a_faulty_script_is_noticed(server, post):
    server.script("m", ["One.", lambda seen: 1 / 0])
    assert [post(CHAT).status_code for _ in range(3)] == [200, 400, 404]
    assert "ZeroDivisionError" in server.refusals[0].reason


def test_a_script_that_blocks_holds_up_no_other_request(server, post):
    both = threading.Barrier(2)
    server.script("m", lambda seen: str(both.wait(60)))
    with ThreadPoolExecutor() as pool:
        assert [response.status_code for response in pool.map(post, [CHAT, MESSAGES])] == [200, 200]
