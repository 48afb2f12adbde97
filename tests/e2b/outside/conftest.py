"""Marks the cases that are known to fail. docs/e2b.md gives the reasons; one that starts to pass fails the run."""

import os

import pytest

# Without these, the SDK would call E2B.
assert os.environ["E2B_API_URL"] and os.environ["E2B_SANDBOX_URL"] and os.environ["E2B_DOMAIN"].endswith(".invalid")

KNOWN_FAILURES = {
    "test_exec_as_user": "it adds a user",
    "test_read_file_as_user": "it adds a user",
    "test_write_file_as_user": "it adds a user",
    "test_exec_as_nonexistent_user": "the adapter passes on the SDK's exception",
    "test_exec_permission_error": "the adapter never raises PermissionError",
    "test_read_file_not_allowed": "the adapter never raises PermissionError",
    "test_write_text_file_without_permissions": "a write replaces a read-only file",
    "test_write_binary_file_without_permissions": "a write replaces a read-only file",
    "test_exec_large_command": "Linux allows 128 KiB for one argument",
    "test_exec_timeout_not_raised_on_fast_signal_death": "E2B's protocol gives -1 for a signal",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in KNOWN_FAILURES:
            item.add_marker(pytest.mark.xfail(reason=KNOWN_FAILURES[item.name], strict=True))
