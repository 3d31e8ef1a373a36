"""The `python` that agents get: Crewline's own interpreter, with its libraries for documents and charts."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from orchestrator.settings.tools import WORKBENCH_COMMANDS

LIBRARIES = ("openpyxl", "docx", "pptx", "reportlab", "matplotlib", "numpy", "PIL", "pypdfium2", "anydoc")
INSTALLED = (
    "`python` has openpyxl, python-docx, python-pptx, reportlab, matplotlib, numpy, Pillow and pypdfium2 installed, "
    "so it can total spreadsheets, draw charts, and write xlsx, docx, pptx and PDF files. Do not count on pandas. "
    "Any other package needs an environment of its own: python -m venv .venv && .venv/bin/pip install NAME. "
    "Nothing here calculates a sheet's formulas, and a phone shows them empty, so write computed values. "
    'For letters beyond Western ones in a PDF, register the font matplotlib.font_manager.findfont("DejaVu Sans").'
)


@dataclass(frozen=True)
class Workbench:
    env: dict[str, str]  # the given variables, with this Python first on PATH
    needs: list[Path]  # what a sandbox must show for it


@contextmanager
def set_up(env: Mapping[str, str], *, wanted: bool = True) -> Iterator[Workbench]:
    """A virtual environment for one command, made of links.

    Crewline's own would not do: it may be no virtual environment, share its folder with `.env`, or reach its
    interpreter through links in the user's home. And it would put `crewline` and its tools on PATH.
    """
    if not wanted:
        yield Workbench(dict(env), [])
        return
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    libraries = _library_folders()
    with tempfile.TemporaryDirectory(prefix="workbench-") as name:
        (programs := Path(name, "bin")).mkdir()
        for command in WORKBENCH_COMMANDS:
            (programs / command).symlink_to(interpreter)
        settings = f"home = {interpreter.parent}\ninclude-system-site-packages = true\n"
        Path(name, "pyvenv.cfg").write_bytes(os.fsencode(settings))
        (site := Path(sysconfig.get_path("purelib", "venv", {"base": name}))).mkdir(parents=True)
        # As a line of code, since Python reads a plain path in this file in the encoding of the locale.
        (site / "workbench.pth").write_text(f"import sys; sys.path += {list(map(str, libraries))!a}\n")
        standard = [Path(sys.base_prefix, folder) for folder in ("lib", sys.platlibdir)]
        path = os.pathsep.join([str(programs), env.get("PATH", os.defpath)])
        yield Workbench({**env, "PATH": path}, [Path(name), interpreter, *standard, *libraries])


def _library_folders() -> list[Path]:
    """Where the libraries and all that they need are installed. Finding one does not load it."""
    found = [Path(spec.origin).parent.parent for name in LIBRARIES if (spec := find_spec(name)) and spec.origin]
    sites = [Path(folder) for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages")]
    return list(dict.fromkeys(folder.resolve() for folder in (*found, *sites)))
