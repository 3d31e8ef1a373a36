"""Confines a program with bubblewrap: it sees the system's programs and the workspace, and little else."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store")
# Not all of /etc, where services keep their passwords.
ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "nsswitch.conf", "localtime"),
    *("os-release", "mime.types", "fonts", "hosts", "resolv.conf", "services", "protocols", "ca-certificates"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
)
# What installed tools keep outside /usr and cannot start without. Not files for a user's passwords, such as Maven's
# settings.xml, npmrc, pip.conf and gitconfig.
OF_TOOLS = (
    *("java*", "maven/m2.conf", "maven/logging", "maven/toolchains.xml", "m2.conf", "gradle", "groovy", "ant.conf"),
    *("python3*", "perl", "R", "php", "php.d", "php.ini", "mono", "dotnet", "gdb", "vim", "chromium", "chromium.d"),
    *("texmf", "ImageMagick-*", "ghostscript", "libreoffice", "xml", "sgml", "groff", "papersize", "magic", "terminfo"),
    *("timezone", "locale.alias", "debian_version", "gai.conf", "host.conf", "pki/java"),
)
TOOL_DATA = ("/var/lib/texmf", "/var/lib/ghostscript", "/var/lib/libreoffice", "/var/lib/gems", "/var/cache/fontconfig")
ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
PRIVATE = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
PROBE_SECONDS = 10
APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")  # on from Ubuntu 24.04
APPARMOR_COMMANDS = (
    "sudo apt install apparmor-profiles",
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/",
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict",
)

log = logging.getLogger(__name__)


@cache
def available() -> bool:
    """Whether bubblewrap works. Containers and some distributions deny it the namespaces that it needs."""
    if not shutil.which("bwrap"):
        return False
    with tempfile.TemporaryDirectory() as home:
        (workspace := Path(home, "workspace")).mkdir()
        argv = wrap(["/bin/sh", "-c", ":"], workspace, Path(home), network=False)
        try:
            tried = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            return False
    if tried.returncode:
        log.warning("bubblewrap does not work here: %s", tried.stderr.decode(errors="replace").strip())
    return tried.returncode == 0


def cure() -> str:
    """What would give this machine a sandbox, when it has none."""
    if not shutil.which("bwrap"):
        return "Install bubblewrap (Linux only), and allow it user namespaces."
    with suppress(OSError):
        if APPARMOR_RULE.read_text().strip() == "1":
            commands = " && ".join(APPARMOR_COMMANDS)
            return f"AppArmor denies bubblewrap user namespaces. Allow them, and restart Crewline: {commands}"
    return "bubblewrap is installed, but this system denies it user namespaces, as most containers do. Allow them."


def wrap(
    argv: Sequence[str],
    workspace: Path,
    home: Path,
    *,
    network: bool,
    read_only: Sequence[Path] = (),
    writable: Sequence[Path] = (),
) -> list[str]:
    """The command line that runs `argv` confined, in the workspace, with the environment that it is started with.

    Crewline's `home` and the user's look empty, but for the paths in them that are named here.
    """
    etc = [*(Path("/etc", name) for name in ETC), *(found for name in OF_TOOLS for found in Path("/etc").glob(name))]
    shown = [*map(Path, (*SYSTEM, *TOOL_DATA)), *etc, *read_only]
    binds = _binds(shown, "--ro-bind") | _binds([*writable, workspace], "--bind")
    hidden = _hidden([home.absolute(), Path(os.path.expanduser("~"))], binds) - {workspace.resolve()}  # noqa: PTH111
    mounts: dict[Path, tuple[str, ...]] = {at: (how, str(source)) for at, (how, source) in binds.items()}
    mounts |= dict.fromkeys(hidden, ("--tmpfs",))
    line = [shutil.which("bwrap") or "/usr/bin/bwrap", *ISOLATION, *(["--share-net"] if network else []), *PRIVATE]
    for at in sorted(mounts):  # a folder before what is in it
        line += [*mounts[at], str(at)]
    for at in (*sorted(hidden), Path("/")):
        line += ["--remount-ro", str(at)]
    return [*line, "--chdir", str(workspace.resolve()), "--", *argv]


def _binds(paths: Sequence[Path], how: str) -> dict[Path, tuple[str, Path]]:
    """The mounts, by mount point. A link is bound under both names, unless a bound folder already shows it."""
    binds = {}
    present = [path.absolute() for path in paths if os.access(path, os.F_OK)]
    shown = {*present, *map(Path, SYSTEM)}
    for path in present:
        real = path.resolve()
        binds[real] = how, real
        if shown.isdisjoint(path.parents):
            binds[path] = how, real
    return binds


def _hidden(homes: Sequence[Path], binds: dict[Path, tuple[str, Path]]) -> set[Path]:
    """Every place where a home would show. Some system accounts have a home, such as /, that cannot be covered."""
    needed = {Path(name).resolve() for name in (*SYSTEM, "/", "/tmp", "/dev", "/usr/bin", "/usr/sbin")}
    real = {home.resolve() for home in homes if os.access(home, os.F_OK)} - needed
    bound = ((at, source, home) for at, (_, source) in binds.items() for home in real)
    return real | {at / home.relative_to(source) for at, source, home in bound if home.is_relative_to(source)}
