"""The examples in the README and the manual.

Each command's flags are checked. It is also run, unless it trains for long or needs other people's
files. Each block of Python is run.
"""

import functools
import re
import shlex
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests import motions
from tests.clouds import ball
from tests.files import save_video
from tests.pipelines.scan.sequences import save_frames
from tests.processes import ROOT
from tests.rigs import Cameras
from tests.scenes import save, save_pair
from theodolite import Camera, PointCloud, cli

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_TESTS = "demo", "export", "fetch"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if "theodolite" in (words := shlex.split(line, comments=True)):
            yield words[0] == "theodolite", words[words.index("theodolite") + 1 :]


def can_run(words):
    named = [word for before, word in zip(["", *words], words, strict=False) if before != "-o"]
    files = [word for word in named if re.search(r"/|\.[a-z]\w+$", word)]
    slow = (
        words[0] in OTHER_TESTS
        or bool({"--adapt", "--steps"} & {*words})
        or (words[0] == "train" and "tiny" not in words)
    )
    return not slow and all(Path(file).exists() for file in files)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cameras, portrait = Cameras(), np.ascontiguousarray(data.astronaut()[:320, 60:380])
    cameras.save_opencv(tmp_path / "rig.yaml")
    save_pair(tmp_path, views := cameras.wall())
    save_video(tmp_path / "side-by-side.mp4", [np.hstack(views)] * 2)
    save_video(tmp_path / "clip.mp4", [portrait] * 2)
    lens = Camera(fx=400, fy=400, cx=160, cy=160, size=portrait.shape[:2])
    left, right = (replace(c, intrinsics=lens) for c in motions.cameras([(0, 0.9, 1)] * 2))
    right.camera_from_world[0, 3] -= 0.2  # Its shifted sensor sees the same picture at 1 m.
    motions.save_toml(
        Path("cameras.toml"), [left, replace(right, intrinsics=replace(lens, cx=240))]
    )
    for name in "cam1.mp4", "cam2.mp4":
        save_video(tmp_path / name, [portrait] * 2)
    for name in "photo.jpg", "photos/a.jpg":
        save(tmp_path / name, portrait)
    Image.fromarray(np.full((480, 640), 1500, np.uint16)).save("depth.png")
    bumps = 1500 + 100 * np.sin(np.indices((120, 160)) / 9).sum(axis=0)
    frame = portrait[:120, :160], bumps.astype(np.uint16)
    save_frames(tmp_path / "walk", [frame] * 2, Camera(fx=150, fy=150, cx=80, cy=60))
    PointCloud(positions=ball()).save("scan.ply")


@pytest.mark.parametrize("page", [p for p in PAGES if [*commands(p)]], ids=lambda page: page.stem)
def test_commands(page, users_files, monkeypatch):
    def checked(name, find=cli._command):
        return functools.wraps(find(name))(lambda *_, **__: 0)

    for alone, words in commands(page):
        if "--preset" in words:
            presets = import_module(f"theodolite.tasks.{words[1]}").PRESETS
            assert words[words.index("--preset") + 1] in presets
        with monkeypatch.context() as patch:
            if not (alone and can_run(words)):
                patch.setattr(cli, "_command", checked)
            assert cli.main(words) == 0, words


@pytest.mark.filterwarnings("ignore::theodolite.TheodoliteWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python(page, users_files):
    for block in blocks(page, "python"):
        exec(block, {})
        for name in re.findall(r'save\("(.*?)"', block):
            assert Path(name).stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings
            ], anchor
