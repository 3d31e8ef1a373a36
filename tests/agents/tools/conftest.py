from contextlib import AsyncExitStack

import pytest

from tests.support.bench import Bench


@pytest.fixture
async def bench(tmp_path):
    async with AsyncExitStack() as stack:
        yield Bench(tmp_path / "home", stack)
