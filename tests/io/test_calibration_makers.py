"""The calibrations of Kalibr, EuRoC, ZED, OAK and ROS, each written as its own tool writes it."""

import json
import re
from array import array
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

from tests.io.test_calibration import SAVED_AS, measured, read
from tests.rigs import Cameras, distance_to_plane, rotation
from theodolite import Stereo, TheodoliteError, TheodoliteWarning
from theodolite.io.calibration import read_rig

RADTAN = Cameras()
FISHEYE = Cameras(
    D1=np.array([[0.03, -0.01, 0.002, 0]]), D2=np.array([[0.02, 0.01, 0, 0.001]]), fisheye=True
)


def pose(turn, shift):
    return np.block([[turn, np.reshape(shift, (3, 1))], [np.eye(4)[3]]])


RIGHT_FROM_LEFT = pose(RADTAN.R, RADTAN.T)
BODY_FROM_LEFT = pose(rotation(0.3, -1, 1.5), [0.1, -0.2, 0.3])
BODY_FROM = BODY_FROM_LEFT, BODY_FROM_LEFT @ np.linalg.inv(RIGHT_FROM_LEFT)


def sides(cameras):
    return [(cameras.M1, cameras.D1.ravel()), (cameras.M2, cameras.D2.ravel())]


def pinhole(matrix):
    return matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def assert_same_cameras(rig, cameras):
    """Check a rig against the true cameras, whatever rectification it chose."""
    for lens, (matrix, distortion) in zip(rig.lenses, sides(cameras), strict=True):
        assert lens.camera.matrix == pytest.approx(matrix)
        assert np.trim_zeros(lens.distortion, "b") == pytest.approx(np.trim_zeros(distortion, "b"))
        assert lens.fisheye == cameras.fisheye
    left, right = (lens.rectified_from_camera for lens in rig.lenses)
    assert right.T @ left == pytest.approx(cameras.R, abs=1e-6)
    assert right.T @ [-rig.baseline, 0, 0] == pytest.approx(cameras.T.ravel(), abs=1e-6)


def camchain(cameras=RADTAN, link="T_cn_cnm1", order=(0, 1), **changes):
    chain = {}
    for number, side in enumerate(order):
        matrix, distortion = sides(cameras)[side]
        links = {"T_imu_cam": BODY_FROM[side], "T_cam_imu": np.linalg.inv(BODY_FROM[side])}
        links["T_cn_cnm1"] = links["T_cam_imu"] @ BODY_FROM[1 - side]
        chain[f"cam{number}"] = {
            "camera_model": "pinhole",
            "intrinsics": pinhole(matrix),
            "distortion_model": "equidistant" if cameras.fisheye else "radtan",
            "distortion_coeffs": distortion[:4].tolist(),
            "resolution": [320, 240],
            **({link: links[link].tolist()} if number or link != "T_cn_cnm1" else {}),
            **changes,
        }
    return yaml.safe_dump(chain, default_flow_style=None)


def sensor(side):
    matrix, distortion = sides(RADTAN)[side]
    entries = {
        "sensor_type": "camera",
        "T_BS": {"cols": 4, "rows": 4, "data": BODY_FROM[side].ravel().tolist()},
        "resolution": [320, 240],
        "camera_model": "pinhole",
        "intrinsics": pinhole(matrix),
        "distortion_model": "radial-tangential",
        "distortion_coefficients": distortion[:4].tolist(),
    }
    return yaml.safe_dump(entries, default_flow_style=None)


def zed(cameras=RADTAN, names=("k1", "k2", "p1", "p2", "k3"), finer=False):
    """The true cameras are those of the mode VGA. HD has other numbers."""
    lines = []
    for side, (matrix, distortion) in zip(("LEFT", "RIGHT"), sides(cameras), strict=True):
        bend = sorted(f"{name}={value}" for name, value in zip(names, distortion, strict=True))
        for mode, scale in ("HD", 2), ("VGA", 1):
            values = zip(("fx", "fy", "cx", "cy"), pinhole(matrix * scale), strict=True)
            lines += [f"[{side}_CAM_{mode}]", *(f"{name}={value}" for name, value in values)]
            lines += ["k1=0.5", "k2=0.5"] if finer else bend
        lines += [f"[{side}_DISTO]", *bend] if finer else []
    lines += ["[STEREO]", "Baseline=100", "TY=2", "TZ=1", "RX_HD=0", "CV_HD=0", "RZ_HD=0"]
    return "\n".join([*lines, "RX_VGA=0.02", "CV_VGA=0.015", "RZ_VGA=-0.02", ""])


def oak(cameras=RADTAN, links=None, **changes):
    """Sockets 1 and 2 are the stereo pair, and 0 is the colour camera."""
    colour_from_left = pose(rotation(0.01, 0.1, 0), [-0.04, 0, 0.01])
    from_left = {0: colour_from_left, 1: np.eye(4), 2: RIGHT_FROM_LEFT}
    data = []
    for socket, target in (links or {1: 2, 2: 0, 0: -1}).items():
        matrix, distortion = sides(cameras)[socket == 2]
        step = from_left.get(target, np.eye(4)) @ np.linalg.inv(from_left[socket])
        extrinsics = {
            "rotationMatrix": step[:3, :3].tolist() if target >= 0 else [],
            "translation": dict(zip("xyz", 100 * step[:3, 3], strict=True)),
            "specTranslation": {"x": -7.5, "y": 0, "z": 0},
            "toCameraSocket": target,
        }
        camera = {
            "cameraType": int(cameras.fisheye),
            "distortionCoeff": np.pad(distortion, (0, 14 - len(distortion))).tolist(),
            "intrinsicMatrix": matrix.tolist(),
        }
        data += [
            [socket, camera | {"extrinsics": extrinsics, "width": 320, "height": 240} | changes]
        ]
    pair = {"leftCameraSocket": 1, "rightCameraSocket": 2}
    return json.dumps({"cameraData": data, "stereoRectificationData": pair}, indent="\t")


def messages(cameras=RADTAN, **more):
    """Two `camera_info` messages in ROS 1's spelling."""
    lenses = cameras.M1, cameras.D1, cameras.M2, cameras.D2
    if cameras.fisheye:
        flag = cv2.CALIB_ZERO_DISPARITY
        found = cv2.fisheye.stereoRectify(*lenses, (320, 240), cameras.R, cameras.T, flag)
        for side in range(2):  # As ROS's calibrator does.
            found[2 + side][:, :3] = lenses[2 * side] @ found[side]
    else:
        found = cv2.stereoRectify(*lenses, (320, 240), cameras.R, cameras.T, alpha=0)
    model = "equidistant" if cameras.fisheye else "plumb_bob"
    return [
        {"height": 240, "width": 320, "distortion_model": model, **more}
        | {n: m.ravel().tolist() for n, m in zip("KDRP", (*lens, *found[i:4:2]), strict=True)}
        for i, lens in enumerate(sides(cameras))
    ]


@pytest.mark.parametrize("cameras", [RADTAN, FISHEYE])
@pytest.mark.parametrize("link", ["T_cn_cnm1", "T_cam_imu", "T_imu_cam"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_camchain_gives_its_cameras_whichever_is_first(tmp_path, cameras, link, order):
    assert_same_cameras(read(tmp_path, camchain(cameras, link, order)), cameras)


@pytest.mark.parametrize("name", ["mav0/cam{}/sensor.yaml", "cam{}_sensor.yaml"])
@pytest.mark.parametrize("header", ["", "%YAML:1.0\n"])
def test_eurocs_files_are_read_in_either_order_or_from_one_name(tmp_path, name, header):
    paths = [tmp_path / name.format(side) for side in range(2)]
    for side, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + sensor(side))
    for given in paths, paths[::-1], paths[:1], paths[1:]:
        assert_same_cameras(read_rig(given), RADTAN)


@pytest.mark.parametrize("form", sorted(set(SAVED_AS) - {"commas"}))
def test_zeds_section_is_the_one_for_the_pictures(tmp_path, form):
    assert_same_cameras(read(tmp_path, SAVED_AS[form](zed()), size=(376, 672)), RADTAN)
    assert read(tmp_path, zed(), size=(720, 1280)).lenses[0].camera.fx == 600
    with pytest.raises(TheodoliteError, match="1280 x 720, 672 x 376, and these are 640 x 360"):
        read(tmp_path, zed(), size=(360, 640))


def test_zeds_finer_models_are_used(tmp_path):
    bend = np.array([[0.2, 0.05, 0.001, 0.002, 0.01, 0.3, 0.04, 0.02]])
    rational = Cameras(D1=bend, D2=bend / 2)
    text = zed(rational, ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"), finer=True)
    assert_same_cameras(read(tmp_path, text, size=(376, 672)), rational)
    text = zed(FISHEYE, ("k1", "k2", "k3", "k4"))
    assert_same_cameras(read(tmp_path, text, size=(376, 672)), FISHEYE)


@pytest.mark.parametrize("cameras", [RADTAN, FISHEYE])
@pytest.mark.parametrize("links", [{1: 2, 2: 0, 0: -1}, {2: 1, 1: -1}, {1: 0, 2: 0, 0: -1}])
def test_oaks_cameras_may_be_linked_in_any_way(tmp_path, cameras, links):
    assert_same_cameras(read(tmp_path, oak(cameras, links)), cameras)


def test_oaks_wider_mode_is_the_middle_rows(tmp_path):
    (tmp_path / "oak.json").write_text(oak())
    stereo = Stereo(calibration=tmp_path / "oak.json", method="matcher")
    result = stereo.predict(*(view[30:-30] for view in RADTAN.wall(1.5)))
    assert result.rig.lenses[0].camera.cy == 88
    assert distance_to_plane(result.points.positions) == pytest.approx(1.5, rel=0.02)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("rows_a_matrix", [1, 3])
def test_kittis_rows_need_no_labels(tmp_path, form, rows_a_matrix):
    left = [700.5, 0, 600.5, 0, 0, 700.5, 180.5, 0, 0, 0, 1, 0]
    rows = np.reshape([left, [*left[:3], -350.25, *left[4:]]], (2 * rows_a_matrix, -1))
    text = "\n".join(" ".join(f"{value:e}" for value in row) for row in rows)
    rig = read(tmp_path, SAVED_AS[form](text))
    assert (rig.focal_length, rig.baseline, rig.principal_point) == (700.5, 0.5, (600.5, 180.5))


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_opencvs_matrices_may_be_plain_lists(tmp_path, dump):
    lists = {name: getattr(RADTAN, name).tolist() for name in ("M1", "D1", "M2", "D2", "R", "T")}
    assert_same_cameras(read(tmp_path, dump(lists), size=(240, 320)), RADTAN)


def test_ros_files_may_have_opencvs_header_and_tags(tmp_path):
    paths = RADTAN.save_ros(tmp_path)
    for path in paths:
        text = re.sub(r"(matrix:)\n", r"\1 !!opencv-matrix\n", path.read_text())
        path.write_text(f"%YAML:1.0\n---\n{text}")
    assert_same_cameras(read_rig(paths), RADTAN)


def as_ros_2(message):
    fields = {name.lower(): np.array(v) if name in "KRP" else v for name, v in message.items()}
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False)
    return SimpleNamespace(**fields | {"d": array("d", message["D"])}, roi=roi, binning_x=0)


@pytest.mark.parametrize("form", [dict, lambda message: SimpleNamespace(**message), as_ros_2])
def test_camera_info_is_taken_from_memory(form):
    assert measured(RADTAN, [*map(form, messages())]) == pytest.approx(1.5, rel=0.01)
    with pytest.raises(TheodoliteError, match="give the left and the right"):
        Stereo(calibration=form(messages()[0]), method="matcher")


@pytest.mark.parametrize("binning", [(0, 0), (2, 2), (1, 2)])
def test_a_region_of_interest_is_a_crop_and_binning_a_resize(binning):
    roi = {"x_offset": 20, "y_offset": 40, "width": 240, "height": 180}
    infos = messages(roi=roi, binning_x=binning[0], binning_y=binning[1])
    size = np.array([240, 180]) // np.maximum(binning, 1)
    crops = (view[40:220, 20:260] for view in RADTAN.wall(1))
    stereo = Stereo(calibration=infos, method="matcher")
    result = stereo.predict(*(cv2.resize(c, size, interpolation=cv2.INTER_AREA) for c in crops))
    assert result.rig.focal_length == pytest.approx(infos[0]["P"][0] * size[0] / 240)
    assert result.drift < 0.3
    assert distance_to_plane(result.points.positions) == pytest.approx(1, rel=0.015)
    assert stereo.predict(*RADTAN.wall(1)).rig.principal_point[0] == infos[0]["P"][2]


def test_the_baseline_of_ros_fisheye_files_is_recovered_or_given():
    left, right = messages(FISHEYE)
    with pytest.warns(TheodoliteWarning, match="It is 0.1 m if") as said:
        assert measured(FISHEYE, [right, left]) == pytest.approx(1.5, rel=0.01)
    assert len(said) == 1
    assert read_rig([left, right | {"baseline": 0.07}]).baseline == 0.07


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (camchain(camera_model="ds"), "camera model 'ds' is not supported"),
        (camchain(distortion_model="fov"), "distortion model 'fov' is not supported"),
        (camchain(order=(0,)), "describes one camera"),
        (camchain(intrinsics=[300, 300]), "intrinsics of cam0 should be 4 numbers"),
        (camchain()[:-5], "truncated"),
        (sensor(0), "give cam0's and cam1's"),
        (zed().replace("Baseline", "B"), "STEREO has no Baseline"),
        (oak(cameraType=2), "'equirectangular' is not supported"),
        (oak(links={1: -1, 2: -1}), "do not link"),
        (oak()[:500], "truncated"),
        ("700 0 600 0 0 700 180 0 0 0 1 0\n700 0 600 -350", "no p1; the file may be truncated"),
    ],
    ids=range(11),
)
def test_a_file_is_blamed_for_its_own_fault(tmp_path, text, cause):
    with pytest.raises(TheodoliteError, match=f"calib.txt: .*{cause}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x89PNG\xff",
        b"fx: 500\nk1: 0.1\nk2: 0.01\np1: 0.001\np2: 0.002\n",
        b"%YAML:1.0\nLEFT.K: !!opencv-matrix\n  rows: 1\n  cols: 1\n  dt: d\n  data: [1]\n",
        b"1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 0.8\n",
        b"R: 1 0 0 0 1 0 0 0 1\nT: 0.1 0.2 0.3\n",
        b'{"cam0": {"camera_type": "ds"}, "distortion_model": "none"}',
    ],
)
def test_a_file_of_another_kind_is_told_the_kinds(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(TheodoliteError, match=r"These are read: .*Kalibr.*ZED"):
        read_rig([tmp_path / "file"])


@pytest.mark.parametrize(
    ("name", "baseline"),
    [
        ("SN1010.conf", 0.12),
        ("oak.json", 0.0738),
        ("kitti_bare.txt", 0.5372),
        ("rtabmap/stereo_left.yaml", 0.1197),
    ],
)
def test_real_files_give_their_baselines(reference, name, baseline):
    rig = read_rig([reference / "data/calibration" / name])
    assert rig.baseline == pytest.approx(baseline, abs=1e-4)


def test_a_real_oak_is_rectified_as_its_maker_does(reference):
    path = reference / "data/calibration/oak.json"
    theirs = json.loads(path.read_text())["stereoRectificationData"]
    for lens, side in zip(read_rig([path]).lenses, ("Left", "Right"), strict=True):
        expected = np.array(theirs[f"rectifiedRotation{side}"])
        assert lens.rectified_from_camera == pytest.approx(expected, abs=1e-6)


def test_both_euroc_calibrations_give_one_cloud(reference):
    folder = reference / "data/calibration/euroc"
    first, second = (
        Stereo(calibration=folder / name, method="matcher").predict(
            folder / "left.png", folder / "right.png"
        )
        for name in ("cam0_sensor.yaml", "camchain.yaml")
    )
    assert "baseline 0.1101 m" in first.summary()
    assert first.drift < 0.5
    assert len(first.points) > 200_000
    np.testing.assert_allclose(first.points.positions, second.points.positions, atol=0.001)
