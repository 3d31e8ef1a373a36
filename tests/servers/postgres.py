"""A throwaway PostgreSQL cluster on a loopback port."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

PLACES = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
]
SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
full_page_writes = off
shared_buffers = 32MB
max_connections = 300
autovacuum = off
jit = off
wal_level = minimal
max_wal_senders = 0
"""


def find_binaries() -> Path | None:
    """The folder of a whole server installation. Client packages ship only some of these programs."""
    needed = ("initdb", "pg_ctl", "postgres")
    return next((place for place in _places() if all((place / name).is_file() for name in needed)), None)


def _places() -> Iterator[Path]:
    if pg_ctl := shutil.which("pg_ctl"):
        yield Path(pg_ctl).resolve().parent
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        if answer.returncode == 0:
            yield Path(answer.stdout.strip())
    for pattern in PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


class Postgres:
    """Each instance has its own folder and port, so parallel test workers do not meet."""

    def __init__(self, binaries: Path, parent: Path | None = None):
        self._binaries, self._parent = binaries, parent
        self._numbers = itertools.count(1)
        self._account = _unprivileged_account() if os.geteuid() == 0 else {}

    def __enter__(self):
        # Root's own temporary folder may be closed to the account that runs the server.
        parent = self._parent or ("/tmp" if self._account else None)
        self._folder = Path(tempfile.mkdtemp(prefix="crewline-postgres-", dir=parent))
        try:
            if self._account:
                os.chown(self._folder, self._account["user"], self._account["group"])
            self._run("initdb", "--username=crewline", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
            with (self._folder / "data/postgresql.conf").open("a") as settings:
                settings.write(SETTINGS)
            self._start_on_a_free_port()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            if (self._folder / "data/postmaster.pid").exists():
                self._run("pg_ctl", "stop", "--mode=immediate")
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def create_database(self, like: str = "template1") -> str:
        """The URL of a new database: an empty one, or a copy of the one at the URL `like`."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return self._url(name)

    def restart(self, mode: str = "fast") -> None:
        """Drop every connection, and come back on the same port with the same data."""
        self._run("pg_ctl", "restart", f"--mode={mode}", "--log=log")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._run("pg_ctl", "stop", "--mode=fast")
        try:
            yield
        finally:
            self._run("pg_ctl", "start", "--log=log", f"--options=-p {self.port}")

    def _url(self, database: str) -> str:
        return f"postgresql://crewline@127.0.0.1:{self.port}/{database}"

    def _start_on_a_free_port(self, tries: int = 3) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        try:
            self._run("pg_ctl", "start", "--log=log", f"--options=-p {self.port}")
        except RuntimeError:
            if tries == 1:
                raise
            self._start_on_a_free_port(tries - 1)  # another process took the port after the probe

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._binaries / program, *arguments],
            cwd=self._folder,
            env={"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(self._folder / "data")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **self._account,
        )
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed:\n{done.stderr}{log.read_text() if log.exists() else ''}")


def _unprivileged_account() -> dict:
    """PostgreSQL refuses to run as root."""
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
