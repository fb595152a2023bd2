import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


class Command:
    """Runs `tfrush` as a subprocess in a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, status=0, **options):
        command = [sys.executable, "-m", "tfrush", *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False, **options)
        out, error = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status and "Traceback" not in error, error
        return out + error if status else out

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).splitlines()[0])


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture
def photos(tmp_path):
    """Ten red cats and ten blue dogs, in class folders."""
    for name, colour in {"cat": (200, 0, 0), "dog": (0, 0, 200)}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(10):
            pixels = np.full((20 + number, 30, 3), colour, np.uint8)
            Image.fromarray(pixels).save(
                tmp_path / "photos" / name / f"{name}.{number}.{'png' if number % 2 else 'jpg'}"
            )
    return tmp_path / "photos"
