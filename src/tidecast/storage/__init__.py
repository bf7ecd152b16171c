"""Persistent state: the object store, the lake and the ledger."""
