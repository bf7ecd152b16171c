"""Headless Chromium, which can resolve no host but loopback."""

from contextlib import contextmanager

from servers import require_program

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def open_browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=require_program("chromium"), args=CHROMIUM_FLAGS)
        yield chromium.new_page(viewport={"width": 1400, "height": 1900})
        chromium.close()
