"""Ultralytics reports its use unless it is told not to, so it gets settings of its own here."""

import os
import sys
from pathlib import Path

import pytest

SETTINGS = Path(__file__).parents[2] / "build" / "ultralytics"
SETTINGS.mkdir(parents=True, exist_ok=True)
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(SETTINGS))


@pytest.fixture(autouse=True, scope="session")
def ultralytics_without_sync():
    if ultralytics := sys.modules.get("ultralytics"):
        ultralytics.settings.update(sync=False)
