"""Stand-ins for Claude Code and Codex, which refuse the flags and the input that the real programs refuse.

`StandIn` installs this file under a program's name. Each start plays the next list of steps in its script:

    ["say", text]  ["use", tool, input]  ["sh", command]  ["print", line]  ["fail", message]  ["cost", dollars]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

PYTHON = Path(shutil.which("python3", path=os.defpath) or sys.executable).resolve()  # the sandbox shows the system's
SCRIPT, LOG = Path("script.json"), Path("log.jsonl")  # in the workspace, which a sandbox shows too


class StandIn:
    def __init__(self, name, folder, workspace):
        self.path, self.workspace = folder / f"stand-in-{name}", workspace
        self.path.write_text(f"#!{PYTHON} -IS\n{Path(__file__).read_text()}")
        self.path.chmod(0o755)
        workspace.mkdir(exist_ok=True)
        self.config = {"command": [str(self.path)], "preset": name, "calls_per_minute": 1000}

    def script(self, *starts, version="2.1.300"):
        (self.workspace / SCRIPT).write_text(json.dumps({"starts": starts, "version": version}))

    def logged(self, kind):
        file = self.workspace / LOG
        entries = map(json.loads, file.read_text().splitlines() if file.exists() else ())
        return [entry[kind] for entry in entries if kind in entry]


def log(**entry):
    with LOG.open("a") as file:
        file.write(json.dumps(entry) + "\n")


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def need(condition, complaint):
    if not condition:
        sys.exit(f"Error: {complaint}")


def session_file(folder, resumed, complaint):
    file = Path(os.environ["HOME"], folder, resumed or str(uuid.uuid4()))
    need(file.exists() or not resumed, f"{complaint} {resumed}")
    file.parent.mkdir(exist_ok=True)
    return file, json.loads(file.read_text()) if resumed else 0


def steps(prompt, options):
    """Play the steps that both programs share, and yield the rest."""
    need(prompt.strip(), "No prompt was provided")
    log(prompt=prompt, options=vars(options), env=dict(os.environ), pid=os.getpid())
    script = json.loads(SCRIPT.read_text())
    start = script["starts"].pop(0)
    SCRIPT.write_text(json.dumps(script))
    for kind, *details in start:
        if kind == "sh":
            if code := subprocess.run(details[0], shell=True, stdin=subprocess.DEVNULL).returncode:
                sys.exit(code)
        elif kind == "print":
            print(details[0], flush=True)
        else:
            yield kind, details


def claude_code():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("-p", "--verbose", "--strict-mcp-config"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--model", "--setting-sources", "--permission-prompt-tool"):
        parser.add_argument(flag)
    parser.add_argument("--input-format", choices=["stream-json"], required=True)
    parser.add_argument("--output-format", choices=["stream-json"], required=True)
    parser.add_argument("--permission-mode", choices=["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"])
    parser.add_argument("--max-budget-usd", type=float)
    parser.add_argument("--resume", type=lambda text: str(uuid.UUID(text)))
    options = parser.parse_args()
    need("CLAUDECODE" not in os.environ, "Claude Code cannot be launched inside another session")
    need(options.p and options.verbose, "--output-format=stream-json requires --print and --verbose")
    need(options.max_budget_usd > 0, "--max-budget-usd must be a positive number")
    file, before = session_file(".claude", options.resume, "No conversation found with session ID:")
    first = json.loads(sys.stdin.readline())
    need((first["type"], first["message"]["role"]) == ("user", "user"), "Expected a user message")

    version = json.loads(SCRIPT.read_text())["version"]
    emit("system", subtype="init", session_id=file.name, claude_code_version=version)
    cost, result = 0.125, {"subtype": "success", "is_error": False, "result": ""}
    for kind, details in steps(first["message"]["content"], options):
        emit("assistant", message={"role": "assistant", "content": [{"type": "text", "text": "Working."}]})
        if kind == "say":
            result["result"] = details[0]
        elif kind == "fail":
            result |= {"is_error": True, "result": details[0]}
        elif kind == "cost" and (cost := details[0]) > options.max_budget_usd:
            result = {"subtype": "error_max_budget_usd", "is_error": True, "errors": ["Reached maximum budget"]}
            break
        elif kind == "use" and ask(options, *details).get("interrupt"):
            result = {"subtype": "error_during_execution", "is_error": True, "errors": ["Interrupted"]}
            break
    file.write_text(json.dumps(before + cost))
    total = before + cost if int(version.split(".")[2]) >= 277 else cost
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 20}
    emit("result", **result, session_id=file.name, total_cost_usd=total, usage=usage)
    need(not sys.stdin.read(), "Unexpected input")  # like the real one, it runs until its input is closed
    sys.exit(result["is_error"])


def ask(options, tool, given):
    need(options.permission_prompt_tool == "stdio", "Nobody answers permission prompts")
    name = str(uuid.uuid4())
    emit("control_request", request_id=name, request={"subtype": "can_use_tool", "tool_name": tool, "input": given})
    line = json.loads(sys.stdin.readline())
    heading = (line["type"], line["response"]["subtype"], line["response"]["request_id"])
    need(heading == ("control_response", "success", name), "Unexpected control response")
    answer = line["response"]["response"]
    if answer["behavior"] == "allow":
        log(ran=answer["updatedInput"])
    else:
        need(answer["behavior"] == "deny", "Invalid behavior")
        log(denied=answer["message"])
    return answer


def codex():
    need(sys.argv[1] == "exec", "stdin is not a terminal")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--json", action="store_true", required=True)
    parser.add_argument("--skip-git-repo-check", action="store_true")
    parser.add_argument("-c", action="append")
    parser.add_argument("-m")
    parser.add_argument("words", nargs="+")
    options = parser.parse_args(sys.argv[2:])
    need(options.skip_git_repo_check, "Not inside a trusted directory and --skip-git-repo-check was not specified")
    resumed = options.words[1] if options.words[0] == "resume" else None
    need(options.words == (["resume", resumed, "-"] if resumed else ["-"]), "unexpected argument")
    file, turns = session_file(".codex", resumed, "thread/resume failed: no rollout found for thread id")
    file.write_text(json.dumps(turns := turns + 1))
    emit("thread.started", thread_id=file.name)
    emit("turn.started")
    for kind, details in steps(sys.stdin.read(), options):
        if kind == "fail":
            emit("turn.failed", error={"message": details[0]})
            sys.exit(1)
        emit("item.completed", item={"id": "item_0", "type": "agent_message", "text": details[0]})
    usage = {"input_tokens": 1000 * turns, "cached_input_tokens": 400 * turns, "output_tokens": 50 * turns}
    emit("turn.completed", usage=usage)


if __name__ == "__main__":
    codex() if sys.argv[0].endswith("codex") else claude_code()
