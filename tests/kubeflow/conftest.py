import builtins

import pytest


@pytest.fixture(autouse=True)
def restore_print(monkeypatch):
    """kfp's local runner replaces `print` to indent it, and its parallel tasks can leave the replacement installed."""
    monkeypatch.setattr(builtins, "print", builtins.print)
