"""The report, in a real browser with no network."""

import io
import os
import re
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import sync_playwright

from theodolite.geometry.mesh import Mesh
from theodolite.pipelines.report import Animation, ColourBar, Section, encode_report

NAME = '<b id="bold">é & "x".png'
RED = 230, 0, 0


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")) and "CI" not in os.environ:
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_context(offline=True, viewport={"width": 700, "height": 1400}).new_page()
        browser.close()


def pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"), float)


def shares_of_red_and_blue(viewer):
    red, _, blue = pixels(viewer).T / 255
    return np.mean(red - blue > 0.4), np.mean(blue - red > 0.4)


def test_names_stay_text_and_the_mesh_turns_under_the_mouse(page, tmp_path):
    ball = trimesh.creation.icosphere(3)
    colours = np.where(ball.vertices[:, 2:] > 0, RED, [0, 0, 230]).astype(np.uint8)
    section = Section(
        title=NAME,
        pictures={NAME: np.zeros((30, 90, 3), np.uint8)},
        bars={NAME: ColourBar((5, 1), " m")},
        figures={NAME: NAME},
        mesh=Mesh(vertices=ball.vertices, faces=np.int32(ball.faces), colours=colours),
    )
    (file := tmp_path / "report.html").write_bytes(encode_report(NAME, [section], {NAME: NAME}))
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.on("pageerror", lambda error: errors.append(error))

    page.goto(file.as_uri())

    assert (page.title(), page.inner_text("body").count(NAME)) == (NAME, 7)
    assert page.locator("#bold").count() == 0
    assert page.evaluate("document.images[0].naturalWidth") == 90
    assert page.locator(".bar span").all_inner_texts() == ["1 m", "2 m", "3 m", "4 m", "5 m"]
    bar = pixels(page.locator(".bar"))[3]
    ends = ColourBar((5, 1)).colourise(np.array([[1.0, 5.0]]))[0]
    assert bar[[1, -2]] == pytest.approx(ends, abs=12)
    viewer = page.locator("iframe")
    assert any(shares_of_red_and_blue(viewer)[0] > 0.15 for _ in range(30))
    red, blue = shares_of_red_and_blue(viewer)
    assert 0 < blue < 0.1 * red  # From an angle, a sliver of the back shows.
    x, y = viewer.bounding_box()["x"], viewer.bounding_box()["y"] + 220
    page.mouse.move(x + 60, y)
    page.mouse.down()
    page.mouse.move(x + 600, y, steps=8)
    page.mouse.up()
    assert any(shares_of_red_and_blue(viewer)[1] > 0.1 for _ in range(30))
    assert set(asked) <= {"file", "data", "blob"}
    assert errors == []


def test_the_mesh_opens_whole_and_large(page, tmp_path):
    box = trimesh.creation.box((2, 1, 30)).apply_translation([0, 0, 40])
    mesh = Mesh(vertices=box.vertices, faces=np.int32(box.faces), colours=np.uint8([RED] * 8))
    report = encode_report("A box", [Section(title="Box", mesh=mesh, up="-y")], {})
    (file := tmp_path / "report.html").write_bytes(report)

    page.goto(file.as_uri())

    viewer = page.locator("iframe")
    assert any(shares_of_red_and_blue(viewer)[0] > 0.01 for _ in range(30))
    covered = (np.abs(pixels(viewer) - RED) < 30).all(axis=2)
    rows, columns = np.nonzero(covered)
    reach = np.abs(2 * np.column_stack([rows, columns]) / covered.shape - 1).max()
    assert 0.9 < reach < 0.97


def test_an_animation_plays_and_follows_its_slider(page, tmp_path):
    rod = np.array([[[x, 0, 0], [x, 1, 0]] for x in np.linspace(-1, 1, 30)])
    rod[15] = np.nan
    figures = {f"</script>{NAME}": (10, rod), "late": (50, rod[:1])}
    animation = Animation(figures=figures, limbs=[(0, 1)], colours=["#f00"] * 2, rate=10)
    section = Section(title="Motion", animation=animation, table=[[NAME]])
    (file := tmp_path / "report.html").write_bytes(encode_report("", [section], {}))
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(file.as_uri())
    viewer = page.frame_locator("iframe")
    viewer.locator("output", has_text=re.compile("frame [2-5]")).wait_for()

    def red_columns(frame):
        viewer.get_by_label("Frame").fill(str(frame))
        viewer.locator("output", has_text=f"frame {frame}, {frame / 10:.2f} s").wait_for()
        red, _, blue = pixels(page.locator("iframe")).T / 255
        return np.nonzero(red - blue > 0.4)[0]

    assert red_columns(10).max() < 250 < 400 < red_columns(39).min()
    assert red_columns(25).size == 0
    assert viewer.locator(".name").first.text_content() == f"</script>{NAME}"
    assert (page.inner_text("td"), viewer.locator("button").inner_text()) == (NAME, "Play")
    assert not errors
