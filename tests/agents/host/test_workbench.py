"""The sandbox's Python, wherever Crewline is installed."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from orchestrator.agents.host import workbench
from tests.support.bench import need_sandbox

ROOT = Path(__file__).parents[3]
SERVICE = """
import os, sys
from pathlib import Path
from orchestrator.agents.host import sandbox, workbench
home = Path(sys.argv[1])
with workbench.set_up({"PATH": os.defpath}) as python:
    line = sandbox.wrap(["sh", "-c", sys.argv[2]], home / "workspace", home, network=False, read_only=python.needs)
    sys.exit(__import__("subprocess").run(line, env=python.env).returncode)
"""


@pytest.mark.parametrize("place", ["crew/.venv", "crew", ".local/share/uv/tools/crewline", "Büro 2/.venv"])
def test_the_libraries_show_and_the_homes_do_not(tmp_path, place):
    need_sandbox()
    (tmp_path / "crew/workspace").mkdir(parents=True)
    for private in ("crew/.env", ".netrc"):
        (tmp_path / private).write_text("private")
    venv.create(prefix := tmp_path / place, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    (site / "only_here.py").touch()
    (site / "ours.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    script = f"python3 -c 'import only_here, reportlab, ssl, sqlite3' && find {tmp_path} -type f"
    argv = [prefix / "bin/python", "-c", SERVICE, tmp_path / "crew", script]
    done = subprocess.run(argv, env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sorted(Path(name).name for name in done.stdout.splitlines()) == ["only_here.py", "ours.pth"]


def test_the_service_loads_none_of_the_libraries(tmp_path):
    heavy = {*workbench.LIBRARIES, "chardet", "trafilatura", "lxml"}
    code = (
        "import sys, orchestrator.service.loops, orchestrator.agents.worker\n"
        "from orchestrator.agents.host import workbench\n"
        "from orchestrator.protocol.text import decode\n"
        "with workbench.set_up({}): decode(b'caf\\xe9')\n"
        f"print(*set(sys.modules) & {heavy})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
