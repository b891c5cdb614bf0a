"""Makes report.png, the top of a report as Chromium shows it. Run: python docs/images/make_report.py"""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import driftwise as dw

PICTURE = Path(__file__).resolve().with_name("report.png")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --virtual-time-budget=20000 "
    "--window-size=1088,1290"
)


def main() -> None:
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        raise SystemExit("Install Chromium, and put it on PATH.")
    comparison = dw.compare(["min-variance", "risk-parity", "olmar"], "us-stocks", fee=0.0005)
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with TemporaryDirectory() as folder:
        page = dw.write_report(comparison, Path(folder, "report.html"), reruns=0)
        places = [f"--user-data-dir={folder}/profile", f"--screenshot={PICTURE}", page.as_uri()]
        subprocess.run([browser, *FLAGS.split(), *as_root, *places], check=True, capture_output=True)


if __name__ == "__main__":
    main()
