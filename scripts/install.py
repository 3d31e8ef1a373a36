"""Makes .venv hold this checkout and a lock file's packages. It does nothing if it already does.

    python3 scripts/install.py requirements.lock

Any Python 3 can run this far enough to be told that it is too old.
"""

import hashlib
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
NO_VENV = "This Python lacks its venv module or pip. On Debian and Ubuntu, run: sudo apt install python3-venv"


def works(*command: object) -> bool:
    try:
        return subprocess.call(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def make_venv() -> None:
    if not works(PYTHON, "-c", NEW_ENOUGH):
        if not works(sys.executable, "-c", NEW_ENOUGH):
            found = "Crewline needs Python 3.11 or later, and this is " + sys.version.split()[0]
            sys.exit(found + ". Install a newer one and name it, as in: make run PYTHON=python3.13")
        if not works(sys.executable, "-c", "import venv, ensurepip"):
            sys.exit(NO_VENV)
        if not works(sys.executable, "-m", "venv", "--clear", VENV):
            sys.exit(str(VENV) + " cannot be made. Check that the folder is writable and that its disk has room.")
    if not works(PYTHON, "-m", "pip", "--version") and not works(PYTHON, "-m", "ensurepip"):  # uv leaves pip out
        sys.exit(NO_VENV)


def install(lock: Path) -> None:
    # The path counts too, since a venv that has been moved still points to where it was.
    sources = (ROOT / "pyproject.toml").read_bytes() + lock.read_bytes() + bytes(ROOT)
    stamp, wanted = VENV / (lock.name + ".installed"), hashlib.sha256(sources).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    make_venv()
    print("Installing " + lock.name + " into .venv. The first time takes a minute or two.", file=sys.stderr)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input", "--no-deps"]
    if subprocess.call([*pip, "--compile", "-r", str(lock), "-e", str(ROOT)], stdin=subprocess.DEVNULL):
        sys.exit("The packages could not be installed. Check pip's message above and the network, then try again.")
    works(PYTHON, "-m", "compileall", "-q", ROOT / "orchestrator", ROOT / "bot")  # only for a quicker first start
    stamp.write_text(wanted)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that pip is stopped too
    try:
        install(ROOT / sys.argv[1])
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next make starts the installation again.")
