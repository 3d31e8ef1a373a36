import subprocess

import pytest


class Remote:
    """A bare Git repository."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--bare", "--initial-branch=main")

    def git(self, *arguments, at=None):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        done = subprocess.run(["git", *identity, *arguments], cwd=at or self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def show(self, name="registry/agent-registry.json"):
        return self.git("show", f"main:{name}")


@pytest.fixture
def remote(tmp_path):
    return Remote(tmp_path / "registry.git")
