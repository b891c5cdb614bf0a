import html
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

# Runs once the page is drawn. It picks every figure of every menu, hovers over each, and notes what it sees.
PROBE = """<script>
(async () => {
  await drawn;
  const pause = () => new Promise((resume) => setTimeout(resume, 60));
  const texts = (root, selector) => [...root.querySelectorAll(selector)].map((each) => each.textContent);
  const figures = [];
  for (const figure of document.querySelectorAll("figure")) {
    if (figure.hidden) {
      const select = figure.parentElement.querySelector("select");
      select.selectedIndex = [...figure.parentElement.querySelectorAll("figure")].indexOf(figure);
      select.dispatchEvent(new Event("change"));
      await pause();
    }
    const plot = figure.querySelector(".plot");
    const size = plot._fullLayout._size;
    const { xaxis } = plot._fullLayout;
    const topRow = { xval: xaxis.p2c(size.w / 2), yval: 0 };
    Plotly.Fx.hover(plot, plot.data[0].type === "heatmap" ? topRow : [{ curveNumber: 0, pointNumber: 0 }]);
    await pause();
    figures.push({
      title: figure.querySelector("h3").textContent,
      marks: plot.querySelectorAll(".cartesianlayer :is(.js-line, .point, image)").length,
      labels: texts(plot, ".legendtext, .xtick, .ytick, .annotation-text"),
      hovers: texts(plot, ".hovertext .nums"),
      width: size.w,
    });
  }
  const seen = {
    figures,
    text: document.querySelector("main").innerText,
    foreign: document.querySelectorAll("main :is(img, i, u, svg a:not([class]))").length,
    overflow: document.documentElement.scrollWidth > document.documentElement.clientWidth,
  };
  document.body.textContent = "PROBE" + JSON.stringify(seen) + "PROBE";
})();
</script>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --virtual-time-budget=60000 "
    "--window-size=1100,900 --dump-dom"
)


@pytest.fixture
def browse(tmp_path):
    """Opens a report in Chromium, and returns its figures as drawn, its text and its console's messages."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("The report's browser tests need chromium on PATH.")

    def run(report):
        probed = tmp_path / "probed.html"
        probed.write_text(report.read_text("utf-8") + PROBE, "utf-8")
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        command = [
            browser,
            *FLAGS.split(),
            *as_root,
            f"--user-data-dir={tmp_path / 'profile'}",
            probed.as_uri(),
        ]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)
        console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
        found = re.search("<body>PROBE(.*)PROBE", done.stdout, re.DOTALL)
        assert found, f"The page did not finish: {console}"
        return SimpleNamespace(**json.loads(html.unescape(found[1])), console=console)

    return run


@pytest.fixture
def prices():
    """Makes a dated table of random prices."""

    def make(periods=60, assets=3):
        names = [f"T{number}" for number in range(assets)] if isinstance(assets, int) else assets
        steps = np.random.default_rng(0).normal(2e-4, 0.015, (periods + 1, len(names)))
        return pd.DataFrame(
            np.exp(steps.cumsum(axis=0)), pd.date_range("1990-01-01", periods=periods + 1), names
        )

    return make
