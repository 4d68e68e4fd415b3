"""A minimal kind of model for tests. Its folder holds one text file, which sets its name and behaviour."""

import hashlib
import os
import sys
import time

from classifier.model_kinds import ModelKind
from classifier.network.packages import Package


class Brightness(ModelKind):
    code, description = "brightness", "The image's mean brightness"
    scores_images = True
    marker_files = ("brightness.txt",)

    def open(self, folder):
        text = (folder / "brightness.txt").read_text()
        return Package(text, hashlib.sha256(text.encode()).hexdigest(), self.marker_files, {"edema": 0.5})

    def load(self, folder, imagenet):
        behaviour = (folder / "brightness.txt").read_text()

        def score(radiograph):
            BEHAVIOURS.get(behaviour, int)()
            return {"edema": radiograph.display().mean() / (25 if behaviour == "exaggerates" else 255)}

        return score


def report_surroundings():
    has_secret = "CXRWEB_DATA_DIR" in os.environ
    raise RuntimeError(f"Django: {'django' in sys.modules}, settings: {has_secret}")


BEHAVIOURS = {"aborts": os.abort, "sleeps": lambda: time.sleep(600), "reports": report_surroundings}


def write(folder, behaviour="works"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "brightness.txt").write_text(behaviour)
    return folder
