"""The layouts of recordings. Opening a folder decodes no frame, so its files can be empty."""

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.files import save_video
from theodolite import Camera, TheodoliteError, TheodoliteWarning
from theodolite.io.sequences import open_recording

DEPTH = np.arange(1000, 1000 + 48 * 64, dtype=np.uint16).reshape(48, 64)
COLOUR = np.dstack([DEPTH % 200, DEPTH * 0 + 7, DEPTH * 0 + 90]).astype(np.uint8)


def make(folder, *names, **texts):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)
    return folder


def frames(recording):
    return [(c.time, *(view and view.name for view in c.read())) for c in recording.captures()]


def test_tum_pairs_by_time_and_knows_its_scale_and_camera(tmp_path):
    colours, depths = ["10.00", "10.03", "10.06"], ["10.01", "10.05", "10.08", "10.50"]
    folder = make(
        tmp_path / "rgbd_dataset_freiburg3_desk",
        *(f"rgb/{time}.png" for time in colours),
        *(f"depth/{time}.png" for time in depths),
        rgb="# timestamp filename\n" + "".join(f"{t} rgb/{t}.png\n" for t in colours),
        depth="".join(f"{t} depth/{t}.png\r\n" for t in depths),
    )
    with pytest.warns(TheodoliteWarning, match="1 of 4 depth maps, such as 10.50.png"):
        recording = open_recording(folder)
    assert frames(recording)[:2] == [
        (10.01, "10.00.png", "10.01.png"),
        (10.05, "10.06.png", "10.05.png"),
    ]
    assert (recording.depth_scale, recording.intrinsics.fx) == (5000, 535.4)


@pytest.mark.parametrize(
    ("colour", "depth", "focal_length"),
    [
        ("frame-{:06}.color.png", "frame-{:06}.depth.png", 585),
        ("image/{:05}.jpg", "depth/{:05}.png", None),
        ("Color/rgb_{}.JPG", "Depth/depth_{:03}.PNG", None),
        ("rgb/00000{0:02}-000000{0:02}0000.jpg", "depth/00000{0:02}-000000{0:02}0900.png", 525),
    ],
)
def test_colour_and_depth_are_paired_in_order(tmp_path, colour, depth, focal_length):
    pairs = [(colour.format(n), depth.format(n)) for n in (8, 9, 10)]
    recording = open_recording(make(tmp_path, *np.ravel(pairs)))
    names = [tuple(name.rpartition("/")[2] for name in pair) for pair in pairs]
    assert [frame[1:] for frame in frames(recording)] == names
    assert (recording.intrinsics and recording.intrinsics.fx) == focal_length
    assert (recording.depth_scale, bool(recording.assumption)) == (1000, bool(focal_length))


def test_a_folder_of_depth_alone_has_no_colour(tmp_path):
    make(tmp_path, "depth/1.png", "depth/2.png", intrinsics="1")
    for path in tmp_path, tmp_path / "depth":
        recording = open_recording(path)
        assert frames(recording) == [(None, None, "1.png"), (None, None, "2.png")]
        assert recording.intrinsics == tmp_path / "intrinsics.txt"


def test_folders_that_share_no_names_are_refused(tmp_path):
    with pytest.raises(TheodoliteError, match="do not pair up"):
        open_recording(make(tmp_path, "rgb/a.png", "rgb/b.png", "depth/1.png", "depth/2.png"))


def test_kitti_has_its_times_and_calibration(tmp_path):
    files = [f"image_{side}/00000{n}.png" for side in (0, 1) for n in (0, 1)]
    recording = open_recording(make(tmp_path, *files, times="0.0\n1.04e-01\n", calib=""))
    assert [frame[0] for frame in frames(recording)] == [0, 0.104]
    assert recording.calibration == [tmp_path / "calib.txt"]


def test_euroc_counts_nanoseconds_and_names_a_dropped_frame(tmp_path):
    first, second = "data/1403636579763555584.png", "data/1403636579813555456.png"
    sensors = [f"mav0/cam{side}/sensor.yaml" for side in (0, 1)]
    make(tmp_path, f"mav0/cam0/{first}", f"mav0/cam1/{first}", f"mav0/cam0/{second}", *sensors)
    recording = open_recording(tmp_path)
    whole, dropped = recording.captures()

    assert whole.time == pytest.approx(1403636579.763556, abs=1e-6)
    assert whole.read() == (tmp_path / "mav0/cam0" / first, tmp_path / "mav0/cam1" / first)
    assert recording.calibration == [tmp_path / name for name in sensors]
    with pytest.raises(TheodoliteError, match="the other camera has no view"):
        dropped.read()


def test_a_video_has_the_times_of_its_frames(tmp_path):
    save_video(tmp_path / "both.mp4", [np.hstack([COLOUR, COLOUR])] * 3)
    times = [capture.time for capture in open_recording(tmp_path / "both.mp4").captures()]
    rate = cv2.VideoCapture(str(tmp_path / "both.mp4")).get(cv2.CAP_PROP_FPS)
    assert times == pytest.approx(np.arange(3) / rate, abs=1e-5)


def save_bag(path, images, infos):
    """`images` maps topics to (encoding, pixels, delay), and `infos` to (focal length, Tx)."""
    is_old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_old else Stores.ROS2_HUMBLE)
    plugin = rosbag2.StoragePlugin["MCAP" if "mcap" in path.name else "SQLITE3"]
    writer = (
        rosbag1.Writer(path) if is_old else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    )
    connections = {}

    def write(topic, kind, nanoseconds, **fields):
        kind = f"sensor_msgs/msg/{kind}"
        stamp = store.types["builtin_interfaces/msg/Time"](100, nanoseconds)
        header = store.types["std_msgs/msg/Header"](*[0] * is_old, stamp, "camera")
        message = store.types[kind](header=header, **fields)
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=store)
        data = (store.serialize_ros1 if is_old else store.serialize_cdr)(message, kind)
        writer.write(connections[topic], 101 * 10**9 + nanoseconds, data)

    with writer:
        for topic, (focal, shift) in infos.items():
            p = np.array([[focal, 0, 31.5, shift], [0, focal, 23.5, 0], [0, 0, 1, 0]])
            arrays = {
                "d": np.zeros(5),
                "k": p[:, :3].ravel(),
                "r": np.eye(3).ravel(),
                "p": p.ravel(),
            }
            arrays = {name.upper() if is_old else name: value for name, value in arrays.items()}
            roi = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
            sizes = {"height": 48, "width": 64, "binning_x": 0, "binning_y": 0, "roi": roi}
            write(topic, "CameraInfo", 0, distortion_model="plumb_bob", **sizes, **arrays)
        for number in range(3):
            for topic, (encoding, pixels, delay) in images.items():
                time = number * 33_000_000 + delay
                if "ompressed" in encoding:
                    data = (
                        bytes(12 * ("Depth" in encoding))
                        + cv2.imencode(".png", pixels)[1].tobytes()
                    )
                    data = np.frombuffer(data, np.uint8)
                    write(topic, "CompressedImage", time, format=encoding, data=data)
                else:  # Each row has four bytes of padding.
                    rows = np.pad(pixels.reshape(48, -1).view(np.uint8), ((0, 0), (0, 4)))
                    sizes = {"height": 48, "width": 64, "step": rows.shape[1], "is_bigendian": 0}
                    write(topic, "Image", time, encoding=encoding, data=rows.ravel(), **sizes)
    return path


@pytest.mark.parametrize(
    ("name", "colour", "depth"),
    [
        ("old.bag", ("bgr8", COLOUR[..., ::-1].copy()), ("16UC1", DEPTH)),
        ("sqlite", ("rgb8", COLOUR), ("32FC1", DEPTH.astype(np.float32) / 1000)),
        (
            "mcap",
            ("rgb8; png compressed bgr8", COLOUR[..., ::-1]),
            ("16UC1; compressedDepth", DEPTH),
        ),
    ],
)
def test_a_bag_gives_its_aligned_depth_its_colour_and_their_camera(tmp_path, name, colour, depth):
    images = {
        "/camera/depth/image_rect_raw": ("16UC1", DEPTH * 0, 0),
        "/camera/infra1/image_rect_raw": ("mono8", COLOUR[..., 1].copy(), 0),
        "/camera/aligned_depth_to_color/image_raw": (*depth, 0),
        "/camera/color/image_raw": (*colour, 4_000_000),
    }
    infos = {"/camera/depth/camera_info": (40, 0), "/camera/color/camera_info": (60, 0)}
    path = save_bag(tmp_path / name, images, infos)
    recording = open_recording(next(path.glob("*.mcap")) if name == "mcap" else path)
    captures = list(recording.captures())

    assert recording.intrinsics == Camera(fx=60, fy=60, cx=31.5, cy=23.5, size=(48, 64))
    assert [capture.time for capture in captures] == pytest.approx(
        [100, 100.033, 100.066], abs=1e-6
    )
    assert np.array_equal(captures[2].read()[0], COLOUR)
    assert np.array_equal(captures[2].read()[1], depth[1])


def test_unaligned_depth_is_resampled_into_the_colour_camera(tmp_path):
    images = {"/depth/image": ("16UC1", DEPTH, 0), "/rgb/image": ("rgb8", COLOUR, 0)}
    infos = {"/depth/camera_info": (30, 0), "/rgb/camera_info": (60, 0)}
    depth = next(open_recording(save_bag(tmp_path / "a.bag", images, infos)).captures()).read()[1]
    assert (depth[0, 0], depth[47, 63]) == (DEPTH[12, 16], DEPTH[35, 47])


def test_a_stereo_bag_has_its_baseline_and_its_faults_are_named(tmp_path):
    images = {f"/{side}/image_rect": ("rgb8", COLOUR, 0) for side in ("left", "right")}
    infos = {"/left/camera_info": (60, 0), "/right/camera_info": (60, -7.2)}
    recording = open_recording(path := save_bag(tmp_path / "a.bag", images, infos))
    assert (recording.is_stereo, len(list(recording.captures()))) == (True, 3)
    assert recording.calibration.baseline == pytest.approx(0.12)

    with pytest.raises(TheodoliteError, match="topics are: /left/image_rect, /right/image_rect"):
        open_recording(path, topics=["/depth"])
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(TheodoliteError, match="cannot be read as a ROS bag"):
        open_recording(path)


def test_a_bag_whose_topics_are_out_of_step_is_refused(tmp_path):
    images = {"/depth/image": ("16UC1", DEPTH, 0), "/rgb/image": ("rgb8", COLOUR, 500_000_000)}
    with pytest.raises(TheodoliteError, match="do not pair up"):
        list(open_recording(save_bag(tmp_path / "a.bag", images, {})).captures())
