"""Stand-ins for Claude Code and Codex, for what the real ones in tests/programs cannot be made to do: crash, fall
silent, or be an older version.

`StandIn` installs this file under a program's name. Each start plays the next list of steps in its script:

    ["say", text]  ["use", tool, input]  ["sh", command]  ["print", line]  ["fail", message]  ["cost", dollars]
"""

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


def session_file(flag):
    resumed = sys.argv[sys.argv.index(flag) + 1] if flag in sys.argv else None
    file = Path(os.environ["HOME"], resumed or str(uuid.uuid4()))
    return file, json.loads(file.read_text()) if resumed else 0


def steps(prompt):
    """Play the steps that both programs share, and yield the rest."""
    log(prompt=prompt, arguments=sys.argv[1:], env=dict(os.environ), pid=os.getpid())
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
    file, before = session_file("--resume")
    first = json.loads(sys.stdin.readline())
    if first["type"] == "control_request":  # for Crewline's tools
        emit("control_response", response={"subtype": "success", "request_id": first["request_id"], "response": {}})
        first = json.loads(sys.stdin.readline())
    version = json.loads(SCRIPT.read_text())["version"]
    emit("system", subtype="init", session_id=file.name, claude_code_version=version)
    cost, result = 0.125, {"subtype": "success", "is_error": False, "result": ""}
    for kind, details in steps(first["message"]["content"]):
        emit("assistant", message={"role": "assistant", "content": [{"type": "text", "text": "Working."}]})
        if kind == "say":
            result["result"] = details[0]
        elif kind == "fail":
            result |= {"is_error": True, "result": details[0]}
        elif kind == "cost":
            cost = details[0]
        elif kind == "use" and ask(*details).get("interrupt"):
            result = {"subtype": "error_during_execution", "is_error": True, "errors": ["Interrupted"]}
            break
    file.write_text(json.dumps(before + cost))
    total = before + cost if int(version.split(".")[2]) >= 277 else cost
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 20}
    emit("result", **result, session_id=file.name, total_cost_usd=total, usage=usage)
    sys.stdin.read()  # like the real one, it runs until its input is closed
    sys.exit(result["is_error"])


def ask(tool, given):
    emit("control_request", request_id="1", request={"subtype": "can_use_tool", "tool_name": tool, "input": given})
    answer = json.loads(sys.stdin.readline())["response"]["response"]
    if answer["behavior"] == "allow":
        log(ran=answer["updatedInput"])
    else:
        log(denied=answer["message"])
    return answer


def codex():
    file, turns = session_file("resume")
    file.write_text(json.dumps(turns := turns + 1))
    emit("thread.started", thread_id=file.name)
    for kind, details in steps(sys.stdin.read()):
        emit("turn.started")
        if kind == "fail":
            emit("turn.failed", error={"message": details[0]})
            sys.exit(1)
        emit("item.completed", item={"id": "item_0", "type": "agent_message", "text": details[0]})
    usage = {"input_tokens": 1000 * turns, "cached_input_tokens": 400 * turns, "output_tokens": 50 * turns}
    emit("turn.completed", usage=usage)


if __name__ == "__main__":
    codex() if sys.argv[0].endswith("codex") else claude_code()
