"""Marks the cases that are known to fail. docs/e2b.md gives the reasons; one that starts to pass fails the run."""

import os

import pytest

# Without these, the SDK would call E2B.
assert os.environ["E2B_API_URL"] and os.environ["E2B_SANDBOX_URL"] and os.environ["E2B_DOMAIN"].endswith(".invalid")

KNOWN_FAILURES = {
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in KNOWN_FAILURES:
            item.add_marker(pytest.mark.xfail(reason=KNOWN_FAILURES[item.name], strict=True))
