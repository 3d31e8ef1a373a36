"""Crewline as it is installed: from a wheel, from a Git URL, and in a checkout. Nothing here needs the network."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestrator.store import migrate
from orchestrator.store.backends import backend_for
from tests.support import board

ROOT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", ".gitignore", "orchestrator", "bot", "migrations", "docs")


def run(*command, cwd, succeeds=True, **env):
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "PIP_CONFIG_FILE": os.devnull, **env}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=180)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def copy(names, folder):
    folder.mkdir()
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


def venv_with_only_the_dependencies(folder):
    """It links to this environment's packages, but not to Crewline's own metadata or the path of the checkout."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for found in (entry for place in site.getsitepackages() for entry in Path(place).glob("*")):
        ours = "crewline" in found.name or found.name in ("orchestrator", "bot", "__pycache__")
        if not (ours or found.suffix == ".pth" or (packages / found.name).exists()):
            (packages / found.name).symlink_to(found)
    return folder / "bin" / "python"


def pip(python):
    """An environment made by uv has no pip, so there it runs from the wheel that comes with Python."""
    if find_spec("pip"):
        return python, "-m", "pip"
    return python, next(Path(find_spec("ensurepip").origin).parent.glob("_bundled/pip-*.whl")) / "pip"


def as_wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    for command in ("init", "add .", "-c user.name=Test -c user.email=test@example.com commit -m Test"):
        run("git", *command.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_installed_outside_the_checkout_it_runs_a_task_and_shows_it_on_the_board(crew, tmp_path, package):
    source, python = copy(SOURCES, tmp_path / "source"), venv_with_only_the_dependencies(tmp_path / "venv")
    run(*pip(python), "install", "--no-index", "--no-deps", "--no-build-isolation", package(source), cwd=tmp_path)
    shutil.rmtree(source)
    where = "import bot, orchestrator.store.migrate as m, orchestrator.agents.tools.manual as d; "
    where += "print(bot.__file__, m.SCRIPTS, next(d.PAGES.glob('*.md')), sep='\\n')"
    for path in run(python, "-c", where, cwd=tmp_path).splitlines():
        assert Path(path).resolve().is_relative_to((tmp_path / "venv").resolve())

    crew.program = [str(python.with_name("crewline"))]
    del crew.config["agents"]["clawdy"]
    crew.script("jim", ["[DONE:prices] Bolts cost 12 cents."])
    crew.start().owner.say("@jim [TASK:prices] Fetch the price list.")
    crew.tg.wait_for("prices is DONE", "Bolts cost 12 cents.", timeout=120)  # a busy machine loads an SDK slowly
    owner = board.sign_in(crew)
    page = owner.get("/board/tasks/prices").text
    assert "Bolts cost 12 cents." in page
    static = [path.name for path in (ROOT / "orchestrator/board/static").iterdir()]
    assert {owner.get(f"/board/static/{name}").status_code for name in static} == {200}
    assert crew.stop() == 0


def test_alembic_upgrades_the_configured_database_in_a_checkout(new_database):
    url = new_database()
    run(sys.executable, "-m", "alembic", "upgrade", "head", cwd=ROOT, CREWLINE_DATABASE_URL=url)
    engine = backend_for(url).engine
    with engine.connect() as connection:
        assert migrate.is_current(connection) and sa.inspect(connection).has_table("tasks")
    engine.dispose()


def test_alembic_explains_a_database_that_it_cannot_open(tmp_path):
    url = f"sqlite:///{tmp_path}/missing/crewline.db"
    said = run(sys.executable, "-m", "alembic", "upgrade", "head", cwd=ROOT, succeeds=False, CREWLINE_DATABASE_URL=url)
    (line,) = said.splitlines()
    assert "Check CREWLINE_DATABASE_URL" in line


def test_the_locks_name_no_url_and_test_what_is_run():
    runtime, dev = ((ROOT / name).read_text() for name in ("requirements.lock", "requirements-dev.lock"))
    assert "://" not in runtime + dev
    runtime_pins, dev_pins = ({line.split()[0] for line in lock.splitlines()} for lock in (runtime, dev))
    assert runtime_pins <= dev_pins
