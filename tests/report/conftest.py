import os
import shutil

import numpy as np
import pandas as pd
import pytest

FLAGS = ["--disable-gpu", "--disable-quic"]  # Playwright itself turns off the browser's background networking
SCREENS = {
    "desktop": {"viewport": {"width": 1100, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The browser tests need chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def browse(browser):
    """Opens a page offline, and returns it once drawn. Its `complaints` and `requests` fill as it is used."""
    contexts = []

    def open_page(path, screen="desktop"):
        contexts.append(browser.new_context(offline=True, **SCREENS[screen]))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.complaints, page.requests = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error.message))
        page.on("request", lambda request: page.requests.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("drawn")
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture(scope="session")
def prices():
    """Makes a dated table of random prices."""

    def make(periods=60, assets=3):
        names = [f"T{number}" for number in range(assets)] if isinstance(assets, int) else assets
        steps = np.random.default_rng(0).normal(2e-4, 0.015, (periods + 1, len(names)))
        return pd.DataFrame(
            np.exp(steps.cumsum(axis=0)), pd.date_range("1990-01-01", periods=periods + 1), names
        )

    return make
