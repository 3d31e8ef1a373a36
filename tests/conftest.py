import gc
import os
import re
import sys
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.servers.postgres import Postgres, find_binaries
from tests.support import forks
from tests.support import offline as namespace
from tests.support.crew import Crew
from tests.support.databases import Reused
from tests.support.desk import Desk, copy_of_sqlite, migrated
from tests.support.real_programs import RealPrograms
from tests.support.thrift import freeze_libraries, share_work

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

REQUIRE_POSTGRES = os.environ.get("CREWLINE_TEST_POSTGRES") == "required"
OURS_OR_A_MODELS = re.compile(
    r"CREWLINE_|TELEGRAM_|ANTHROPIC_|OPENAI_|CLAUDE|CODEX|AGENT_|ACP_|COLLAB_|PG[A-Z]|(?i:.*_proxy$)"
    r"|.*_(API_KEY|BASE_URL)$"
)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Most of a slow test's time goes in waiting. The rules do not wait, so they run with `-n logical`."""
    cores = os.cpu_count() or 1
    return cores if config.option.numprocesses == "logical" else 2 * cores + 1


def pytest_configure():
    sys.dont_write_bytecode = False  # or every worker compiles every test on every run
    gc.set_threshold(20_000, 10, 10)
    share_work()
    if sys.platform == "linux":
        forks.share_server()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    if "offline" not in item.fixturenames:
        return None
    namespace.run(item, nextitem)
    return True


def pytest_runtest_setup():
    freeze_libraries()


@pytest.fixture(autouse=True)
def scrubbed_environment(monkeypatch, tmp_path_factory):
    for name in filter(OURS_OR_A_MODELS.match, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))


@pytest.fixture(scope="session")
def postgres():
    if (binaries := find_binaries()) is None:
        (pytest.fail if REQUIRE_POSTGRES else pytest.skip)("Postgres is not installed, so its tests did not run")
    with Postgres(binaries) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_kind(request):
    """A test that depends on this runs on both kinds."""
    return request.param


@pytest.fixture
def new_database(database_kind, request, tmp_path_factory):
    """Makes the URL of an empty database."""
    if database_kind == "postgres":
        return request.getfixturevalue("postgres").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('db')}/crewline.db"


@pytest.fixture(scope="session")
def blank_postgres(postgres):
    return migrated(postgres.create_database())


@pytest.fixture(scope="session")
def reused_postgres(postgres, blank_postgres):
    with closing(Reused(postgres, blank_postgres)) as reused:
        yield reused


@pytest.fixture
def desk(database_kind, request, tmp_path_factory):
    if database_kind == "postgres":
        url = request.getfixturevalue("reused_postgres").blank()
    else:
        url = copy_of_sqlite(tmp_path_factory)
    with Desk(url) as desk:
        yield desk


@pytest.fixture
def crew(tmp_path):
    with ExitStack() as stack:
        yield Crew(tmp_path / "home", stack)


@pytest.fixture
def other(tmp_path):
    """A second home, with servers of its own."""
    with ExitStack() as stack:
        yield Crew(tmp_path / "other" / "home", stack)


@pytest.fixture
def offline():
    """The whole test runs in a network namespace that has only loopback."""
    namespace.require()


@pytest.fixture
def real(offline, crew):
    """The pinned agent programs, for `crew`."""
    with ExitStack() as stack:
        yield RealPrograms(crew, stack)
