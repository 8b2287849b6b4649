import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.scenes import save, texture
from theodolite import Camera, TheodoliteError
from theodolite.io.images import read_image, upright_camera

PICTURE = texture(12, 20)


def save_turned(path, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    return path


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_exif_rotation_is_applied(tmp_path, dtype):
    grey = PICTURE[..., 0]
    stored = np.rot90(grey).astype(dtype) * (257 if dtype == np.uint16 else 1)
    assert_array_equal(read_image(save_turned(tmp_path / "a.png", stored, 6))[..., 0], grey)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_intrinsics_turn_with_the_picture(tmp_path, orientation):
    stored = np.zeros((12, 20), np.uint8)
    stored[3, 5], stored[3, 6] = 255, 100  # The principal point, and its neighbour along x.
    path = save_turned(tmp_path / "a.png", stored, orientation)

    camera, seen = upright_camera(Camera(fx=30, fy=40, cx=5, cy=3), path), read_image(path)[..., 0]

    assert seen[int(camera.cy), int(camera.cx)] == 255
    assert camera.size == seen.shape
    assert camera.fx == (30 if 100 in seen[int(camera.cy)] else 40)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_sixteen_bit_colour_is_scaled_and_not_clipped(tmp_path, suffix, bits):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.uint16(PICTURE[..., ::-1] / 255 * (2**bits - 1)))
    assert_allclose(read_image(tmp_path / f"a{suffix}"), PICTURE, atol=1)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", ".png"), ("LA", ".png"), ("P", ".png"), ("RGBA", ".png"), ("CMYK", ".tif")],
)
def test_other_modes_become_rgb(tmp_path, mode, suffix):
    levels = np.uint8([[0, 51, 255]]).repeat(2, axis=0)
    Image.fromarray(levels).convert("RGB").convert(mode).save(tmp_path / f"a{suffix}")
    assert_array_equal(read_image(tmp_path / f"a{suffix}"), np.dstack([levels] * 3))


def test_transparent_pixels_are_black():
    assert read_image(np.uint8([[[200, 100, 50, 255], [200, 100, 50, 0]]])).tolist() == [
        [[200, 100, 50], [0, 0, 0]]
    ]


def test_any_file_name(tmp_path):
    assert_array_equal(read_image(save(tmp_path / "café 写真 [1] $x.PNG", PICTURE)), PICTURE)


def test_floats_from_zero_to_one_and_no_others():
    assert_array_equal(read_image(PICTURE / 255), PICTURE)
    with pytest.raises(TheodoliteError, match="between 0 and 1"):
        read_image(PICTURE.astype(float))
    with pytest.raises(TheodoliteError, match=r"shape \(3, 12, 20\)"):
        read_image(PICTURE.transpose(2, 0, 1))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", texture(200, 200))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(TheodoliteError, match=rf"a\{suffix} .* truncated"):
        read_image(path)


@pytest.mark.parametrize("size", [b"12000 9000", b"16320 12240"])
def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path, size):
    (tmp_path / "a.pgm").write_bytes(b"P5 %b 255 " % size)
    with pytest.raises(TheodoliteError, match="pgm is over the limit of 100 megapixels"):
        read_image(tmp_path / "a.pgm")
