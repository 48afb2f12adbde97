"""LangChain's standard tests of a sandbox, over its own adapter for E2B."""

# Without this package, the tests would be skipped.
import deepagents
import e2b
import pytest
from langchain_e2b import E2BSandbox
from langchain_tests import integration_tests


class TestSandbox(integration_tests.SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with e2b.Sandbox.create(timeout=1800) as sandbox:
            yield E2BSandbox(sandbox=sandbox)
