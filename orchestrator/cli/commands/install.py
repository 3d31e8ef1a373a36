"""`crewline service install`"""

import getpass
import os
import pwd
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import VARIABLES, load
from orchestrator.settings.sources import Sources

app = typer.Typer(help="Keep Crewline running with systemd.", no_args_is_help=True)

MARK = "# Written by `crewline service install`."
UNIT = f"""\
{MARK} Put your own changes in `systemctl edit`.
[Unit]
Description=Crewline
After=network-online.target
Wants=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={{command}}
Environment={{environment}}
{{user}}Restart=always
RestartSec=5
WatchdogSec=180
WatchdogSignal=SIGKILL
TimeoutStartSec=600
TimeoutStopSec=60
# A stop lets a payment finish. Whatever is left after that is killed.
KillMode=mixed
UMask=0077

[Install]
WantedBy={{target}}
"""


@app.command()
def install(
    system: Annotated[bool, typer.Option("--system", help="For the whole machine, and not only your user.")] = False,
    worker: Annotated[bool, typer.Option("--worker", help="Run `crewline worker`.")] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Print the unit, and write nothing.")] = False,
) -> None:
    """Write a unit that restarts Crewline when it dies or hangs."""
    user, environ = _account(system=system)
    settings, sources, name = load(environ), Sources(environ), "crewline-worker" if worker else "crewline"
    command = [sys.executable, "-P", "-m", "orchestrator", "worker" if worker else "run"]
    environment = [f"CREWLINE_HOME={settings.home}", f"PATH={os.environ.get('PATH', os.defpath)}"]
    unit = UNIT.format(
        command=" ".join(map(_quoted, command)).replace("$", "$$"),
        environment=" ".join(map(_quoted, environment)),
        user=f"User={user}\n" if system else "",
        target="multi-user.target" if system else "default.target",
    )
    if only_print:
        return typer.echo(unit, nl=False)
    config = Path(sources.given.get("XDG_CONFIG_HOME") or Path(sources.user_home, ".config"))
    path = (Path("/etc/systemd/system") if system else config / "systemd" / "user") / f"{name}.service"
    try:
        if path.exists() and not path.read_text(errors="replace").startswith(MARK):
            raise CrewlineError(f"{path} is not one that Crewline wrote. Move it away, or use --print.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(unit)
    except OSError as error:
        raise CrewlineError(f"{path} cannot be written ({error.strerror}). Use --print, and put it there.") from None
    control = "systemctl" if system else "systemctl --user"
    steps = [f"{control} daemon-reload", f"{control} enable --now {name}"]
    steps += [] if system else ["loginctl enable-linger"]
    typer.echo("\n  ".join([f"{path} is written. To start it now and at every boot, run:\n", *steps]))
    if system and not settings.home.is_dir():
        typer.echo(f"\n{settings.home} is not there yet. If yours is elsewhere: sudo CREWLINE_HOME=PATH crewline ...")
    saved = sources.saved()
    if unsaved := [one for one in VARIABLES if one in sources.given and sources.given[one] != saved.get(one)]:
        typer.echo(f"\nThe unit does not see this shell's {', '.join(unsaved)}. Put them in {settings.home / '.env'}.")
    return None


def _account(*, system: bool) -> tuple[str, dict[str, str]]:
    """Who the unit runs as, and the environment to find that user's settings by. sudo puts root's HOME in it."""
    if not (system and (user := os.environ.get("SUDO_USER"))):
        return getpass.getuser(), dict(os.environ)
    try:
        return user, {**os.environ, "HOME": pwd.getpwnam(user).pw_dir}
    except KeyError:
        raise CrewlineError(f'SUDO_USER is "{one_line(user, 40)}", but there is no such user.') from None


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'
