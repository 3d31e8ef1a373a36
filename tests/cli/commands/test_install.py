"""`crewline service install` under sudo. The unit itself is tested with the service that it runs."""

from types import SimpleNamespace

import pytest

from orchestrator.cli.commands import install
from orchestrator.protocol.errors import CrewlineError


def test_under_sudo_the_unit_has_the_users_name_and_that_users_home(tmp_path, monkeypatch, capsys):
    def unit():
        install.install(system=True, only_print=True)
        return capsys.readouterr().out

    monkeypatch.setattr(install.pwd, "getpwnam", {"ann": SimpleNamespace(pw_dir=str(tmp_path / "ann"))}.__getitem__)
    monkeypatch.setenv("SUDO_USER", "ann")
    assert "User=ann\n" in unit() and f'"CREWLINE_HOME={tmp_path}/ann/.crewline"' in unit()
    monkeypatch.setenv("CREWLINE_HOME", str(tmp_path / "given"))
    assert f'"CREWLINE_HOME={tmp_path}/given"' in unit()
    monkeypatch.setenv("SUDO_USER", "gone")
    with pytest.raises(CrewlineError, match="no such user"):
        unit()
