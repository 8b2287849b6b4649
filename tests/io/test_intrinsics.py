import warnings

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from PIL.TiffImagePlugin import IFDRational

from theodolite import TheodoliteError, TheodoliteWarning
from theodolite.io.calibration.intrinsics import (
    as_camera,
    field_of_view_deg,
    find_camera,
    read_intrinsics,
)

MATRIX = [[70.5, 0, 41.25], [0, 71, 28], [0, 0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "70.5,71,41.25,28",
        "\ufeff70.5, 71, 41.25, 28\r\n\r\n",
        "70.5\t71\t41.25\t28",
        "70,5;71;41,25;28",
        "My camera\ncx,cy,fx,fy\n41.25,28,70.5,71\n",
        "FX = 70.5\nFY = 71\nCX = 41.25\nCY = 28",
        "70.5 0 41.25\n0 71 28\n0 0 1",
        "70.5 0 0\n0 71 0\n41.25 28 1",
        str(np.array(MATRIX)),
    ],
)
def test_intrinsics_are_read_as_people_write_them(tmp_path, text):
    (path := tmp_path / "k.txt").write_text(text, "utf-8")
    assert read_intrinsics(path).matrix.tolist() == MATRIX


def test_the_order_is_given_then_a_file_then_exif_then_a_guess(tmp_path):
    photo, exif = tmp_path / "a_img.jpg", Image.Exif()

    def found(given=None):
        camera, origin, _ = find_camera(photo, (60, 90), given)
        return origin, round(camera.fx, 1)

    Image.new("RGB", (90, 60)).save(photo)
    assert field_of_view_deg(find_camera(photo, (60, 90)).camera) == pytest.approx(60)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 24
    Image.new("RGB", (90, 60)).save(photo, exif=exif)
    assert found() == ("exif", 60)
    (tmp_path / "intrinsics.txt").write_text("61,61,45,30")
    assert found() == ("file", 61)
    np.save(tmp_path / "a_intrins.npy", MATRIX)
    assert found() == ("file", 70.5)
    assert found((63, 63, 45, 30)) == ("given", 63)


def test_a_caption_beside_a_photo_is_passed_over(tmp_path):
    Image.new("RGB", (90, 60)).save(photo := tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("2 cats on 1 sofa")
    with pytest.warns(TheodoliteWarning, match="passed over"):
        assert find_camera(photo, (60, 90)).origin == "guess"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0 0.51 0.48 0.2 0.3",
        "56 0.5 0.5 0.2 0.3\n0 0.1 0.1 0.1 0.1\n",
        "3 0.1 0.1 0.9 0.1 0.9 0.9 0.1 0.9",
        "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1",
        "0.8 -0.6 0 2\n0.6 0.8 0 1\n0 0 1 0\n0 0 0 1",
        "0 0 40 50",
        "1403636579.76",
    ],
)
def test_labels_and_poses_beside_a_photo_are_not_ours(tmp_path, text):
    Image.new("RGB", (90, 60)).save(photo := tmp_path / "a.png")
    (tmp_path / "a.txt").write_text(text)
    (tmp_path / "intrinsics.txt").write_text("61,61,45,30")
    with warnings.catch_warnings(action="error"):
        assert find_camera(photo, (60, 90)).camera.fx == 61


@pytest.mark.parametrize(
    "text",
    ["70,71,45", "70,71,4S,30", "70,-71,45,30", "70 nan 45 30", "70 0 45\n0 71", "fx=70\nfy=?"],
)
def test_damaged_intrinsics_beside_a_photo_are_named(tmp_path, text):
    Image.new("RGB", (90, 60)).save(photo := tmp_path / "a.png")
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(TheodoliteError, match=r"a\.txt"):
        find_camera(photo, (60, 90))


@pytest.mark.parametrize(
    ("focal_mm", "per_inch", "stated_width", "sensor_mm", "is_assumed"),
    [
        (18, IFDRational(5184000, 907), 5184, 23.04, False),
        (18, IFDRational(5184000, 907), 800, 23.04, False),
        (50, 4438.356, 3888, 22.25, False),
        (50, 4438.356, 1600, 22.3, True),
        (18, 4438.356, 320, 22.3, True),
        (5, 16393.44, 1024, 6.2, True),
        (16, IFDRational(1024000, 209), 1024, 5.31, False),
    ],
)
def test_a_resized_photo_keeps_its_field_of_view(
    focal_mm, per_inch, stated_width, sensor_mm, is_assumed
):
    photo, tag = Image.new("RGB", (90, 60)), ExifTags.Base
    photo.getexif()[tag.Make] = "Canon"
    photo.getexif().get_ifd(ExifTags.IFD.Exif).update(
        {
            tag.FocalLength: focal_mm,
            tag.FocalPlaneXResolution: per_inch,
            tag.ExifImageWidth: stated_width,
        }
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        camera = find_camera(photo, (60, 90)).camera
    assert camera.fx == pytest.approx(90 * focal_mm / sensor_mm, rel=0.002)
    assert len(caught) == is_assumed


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_principal_point_turns_with_its_pixel(tmp_path, orientation):
    stored, exif = Image.new("L", (90, 60)), Image.Exif()
    stored.putpixel((41, 28), 255)
    exif[0x0112] = orientation
    stored.save(photo := tmp_path / "a.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(photo)))
    camera = find_camera(photo, upright.shape, (70, 72, 41, 28)).camera
    assert [[camera.cy, camera.cx]] == np.argwhere(upright).tolist()
    assert camera.fx == (70 if orientation < 5 else 72)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("0,70,45,30", "fx=0"),
        ("70,-70,45,30", "fy=-70"),
        ("70,70,nan,30", "cx=nan"),
        ("70,70,45", "found 3"),
        ("0.8,0.8,0.5,0.5", "in pixels"),
        ("70,70,4500,30", "cx=4500"),
    ],
)
def test_impossible_intrinsics_are_refused_by_name(given, named):
    with pytest.raises(TheodoliteError, match=named):
        find_camera(None, (60, 90), given)


@pytest.mark.parametrize(
    "text", ["camera,fx,fy,cx,cy\nleft,500,501,320,240", "fx;fy;cx;cy;note\n500;501;320;240;as new"]
)
def test_a_column_of_words_is_passed_over(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert as_camera(tmp_path / "a.csv") == as_camera([500, 501, 320, 240])
