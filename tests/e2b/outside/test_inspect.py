"""Inspect AI's self-check of a sandbox, over its own adapter for E2B."""

import e2b
import pytest
from inspect_ai.util._sandbox.self_check import *
from inspect_sandboxes.e2b._single_env import E2BSingleServiceEnvironment


@pytest.fixture
async def sandbox_env():
    async with await e2b.AsyncSandbox.create() as sandbox:
        yield E2BSingleServiceEnvironment(sandbox)
