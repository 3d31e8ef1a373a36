"""The real `crewline` process in a temporary home, with strict loopback servers for Telegram and the models."""

import asyncio
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from orchestrator.ledger.team import tokens
from orchestrator.service import home, loops, preflight
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from tests.servers.models import ModelServer
from tests.servers.serving import pauses
from tests.servers.telegram import TelegramServer
from tests.support import forks
from tests.support.thrift import share_statements, skip_syncing

MODELS = {"jim": "anthropic:claude-sonnet-5-5", "clawdy": "openai:gpt-6.1-terra", "local": "openai-chat:llama3"}
PAY = """\
import sys
with open("payments.jsonl", "a") as file:
    file.write(sys.stdin.read())
"""


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {inline(one)}" for key, one in value.items()) + "}"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list | tuple) else json.dumps(value)


def toml(table, path=()):
    plain = {key: value for key, value in table.items() if not isinstance(value, dict)}
    lines = [f"[{'.'.join(path)}]"] if path else []
    lines += [f"{key} = {inline(value)}" for key, value in plain.items() if value is not None]
    return "\n".join(lines + [toml(value, (*path, key)) for key, value in table.items() if key not in plain]) + "\n"


def eventually(check, timeout=30):
    """For what has no event to wait on, such as another process's files."""
    deadline, pause = time.monotonic() + timeout, pauses()
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(next(pause))
    return result


def reserved_port(stack):
    """A free loopback port. On Linux it stays bound without listening, so that no other test is given it, while a
    server that sets SO_REUSEADDR, as asyncio and uvicorn do, can still listen there."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return port


class Caller(httpx.Client):
    """Calls the service over HTTP, and waits for it to listen."""

    def __init__(self, port, token):
        self.token, self.url = token, f"http://127.0.0.1:{port}"
        transport = httpx.HTTPTransport(retries=7, verify=False)
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=self.url, headers=headers, timeout=90, transport=transport, trust_env=False)

    def ask(self, path, /, **arguments):
        return self._accepted(self.get(path, params=arguments))

    def do(self, path, key=None, /, **arguments):
        return self._accepted(self.post(path, json=arguments, headers={"Idempotency-Key": key} if key else {}))

    def _accepted(self, answer):
        assert answer.status_code == 200, answer.text
        return answer.json()


class Crew:
    """Change `config` and `env` as a user would. Then `start()` the process or, where signals, the log and the exit
    code do not matter, `serve()` the same service on a thread. Processes are forks: see `tests/support/forks.py`."""

    def __init__(self, folder, stack, quiet=False):
        self.home, self.process, self._served, self._stack = Path(folder), None, None, stack
        self.program, self.fork, self.port = [forks.CREWLINE], True, reserved_port(stack)
        self.tg, self.models = stack.enter_context(TelegramServer()), stack.enter_context(ModelServer())
        self.owner, self.workspace = self.tg.owner, self.home / "workspace"
        self.tg.before_reply = self._until_recorded
        if not quiet:
            stack.callback(self._finish)
        self.workspace.mkdir(parents=True)
        (self.home / "pay.py").write_text(PAY)
        self.config = {
            "timezone": "Europe/Berlin",
            "agents": {name: self.agent(MODELS[name]) for name in ("jim", "clawdy")},
            "tasks": {"retry_delay": "0.1s"},
            "money": {"command": [sys.executable, "pay.py"]},
            "telegram": {"pace": 0, "group_per_minute": 100_000},
        }
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.home.parent),
            "LANG": forks.LANG,
            "CREWLINE_HOME": str(self.home),
            "ACP_BRIDGE_PORT": str(self.port),
            "ANTHROPIC_API_KEY": self.models.key,
            "OPENAI_API_KEY": self.models.key,
            "TELEGRAM_BOT_TOKEN": self.tg.token,
            "TELEGRAM_API_URL": self.tg.url,
            "TELEGRAM_GROUP_ID": str(self.tg.group_id),
            "TELEGRAM_USER_ID": f"{self.owner.id}, {self.tg.second_owner.id}",
        }

    def agent(self, model):
        return {"model": model, "base_url": self.models.base_url(model), "calls_per_minute": 1000}

    def script(self, name, answers):
        """What an agent's model says: a list of answers, or a function of what it is sent."""
        agent = self.config["agents"].setdefault(name, self.agent(MODELS.get(name, f"openai-chat:{name}")))
        self.models.script(agent["model"].partition(":")[2], answers)

    def requests(self, name):
        model = self.config["agents"][name]["model"].partition(":")[2]
        return [seen for seen in self.models.requests if seen.model == model]

    def save(self):
        (self.home / "crewline.toml").write_text(toml(self.config))

    def launch(self, *arguments, **options):
        self.save()
        return self.popen(arguments, **options)

    def popen(self, arguments, env=None, **options):
        command = [*self.program, *arguments]
        return forks.popen(command, env=self.env | (env or {}), cwd=self.home.parent, fork=self.fork, **options)

    def start(self, *arguments, command="run"):
        with (self.home / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = self.launch(command, *arguments, brief=True, **streams)
        return self

    def serve(self):
        self.save()
        settings, stopping = load(self.env), Future()
        preflight.check_settings(settings)

        async def stopped():
            await asyncio.shield(asyncio.wrap_future(stopping))

        def run():
            with home.opened(settings) as (_, database):
                share_statements(database)
                skip_syncing(database)
                asyncio.run(loops.serve(settings, database, loops.installed_frontends(), until=stopped))

        thread = ThreadPoolExecutor(1)
        self._served = stopping, thread.submit(run)
        thread.shutdown(wait=False)
        return self

    def read(self, query, *arguments):
        """Look into the service's database."""
        with home.opened(load(self.env)) as (_, database):
            share_statements(database)
            return database.read(query, *arguments)

    def write(self, change):
        """Change the service's database, to skip what would take too long to wait for."""
        with home.opened(load(self.env)) as (_, database):
            return database.write(change)

    def stop(self, how=signal.SIGTERM):
        """Returns the process's exit code, or raises what stopped the service on the thread."""
        if self._served:
            (stopping, served), self._served = self._served, None
            stopping.set_result(None)
            return served.result(60)
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def cli(self, *arguments, input="", **env):
        self.save()
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(arguments, env, brief=True, text=True, **pipes) as process:
            try:
                output = process.communicate(input, timeout=90)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def at_once(self, commands, timeout=180, **env):
        """Run each list of arguments in a process of its own, all at the same time. Returns what `cli` would for
        each, in order. A dict at the end of a list holds variables for that process alone."""
        self.save()
        with ExitStack() as stack:
            started = []
            for command in commands:
                *arguments, own = command if isinstance(command[-1], dict) else (*command, {})
                out, err = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
                streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
                process = self.popen(arguments, env | own, brief=True, **streams)
                stack.enter_context(process)
                stack.callback(process.kill)
                if isinstance(process, forks.Fork):  # or the first would be done before the last began
                    process.send_signal(signal.SIGSTOP)
                started.append((process, out, err))
            for process, *_ in started:
                process.send_signal(signal.SIGCONT)
            deadline, done = time.monotonic() + timeout, []
            for process, out, err in started:
                code = process.wait(deadline - time.monotonic())
                out.seek(0)
                err.seek(0)
                done.append(subprocess.CompletedProcess(process.args, code, out.read(), err.read()))
            return done

    def invite(self, name, *options, **env):
        """An outside agent with a token of its own."""
        done = self.cli("agent", "invite", name, *options, **env)
        assert done.returncode == 0, done.stderr
        return self.caller(re.search(r"CREWLINE_TOKEN=(\S+)", done.stdout)[1])

    def owner_token(self):
        self.save()
        with home.opened(load(self.env)) as (_, database):
            return database.write(tokens.issue_owner_token)

    def caller(self, token):
        return self._stack.enter_context(Caller(self.port, token))

    def chat(self, name, *arguments, **options):
        """`crewline chat`, which must succeed. Returns what it printed, parsed if that is JSON."""
        done = self.cli("chat", *arguments, AGENT_CHAT_NAME=name, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    def json(self, *arguments):
        done = self.cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def task(self, name):
        return [task for task in self.json("task", "list") if task["name"] == name][-1]

    @property
    def payments(self):
        file = self.home / "payments.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def log(self):
        return (self.home / "log").read_text()

    def _until_recorded(self, message):
        """A test replies sooner than a person can: perhaps before the service has heard which id its message got."""
        c = db.posts.c
        with suppress(AssertionError):  # some messages are never recorded
            eventually(
                lambda: self.read(db.posts.count, c.chat == str(message.chat_id), c.message == str(message.id)), 5
            )

    def _finish(self):
        if self._served:
            self.stop()
        if self.process:
            self.process.kill()
            self.process.wait()
            print(self.log)  # shown when the test fails
            assert self.tg.token not in self.log and self.models.key not in self.log
        print(self.tg.transcript())
        assert self.models.key not in self.tg.transcript()
