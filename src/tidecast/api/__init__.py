"""The HTTP forecast API. Its handlers only read."""
