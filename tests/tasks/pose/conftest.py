import json

import cv2
import numpy as np
import pytest

from theodolite.tasks.pose.data.generated import draw_stick_figure
from theodolite.tasks.pose.skeleton import JOINTS


@pytest.fixture
def coco(tmp_path):
    """A COCO folder with four stick figures, and a function that rewrites its annotations."""
    root, rng = tmp_path / "coco", np.random.default_rng(0)
    (root / "train").mkdir(parents=True)
    (root / "annotations").mkdir()
    document = {"images": [], "annotations": [], "categories": [{"id": 1, "keypoints": JOINTS}]}
    for number in range(1, 5):
        figure = draw_stick_figure(rng)
        cv2.imwrite(str(root / f"train/{number}.png"), figure.image[..., 2::-1])
        document["images"].append({"id": number, "file_name": f"{number}.png"})
        keypoints = (figure.joints * [1, 1, 2]).ravel().tolist()
        document["annotations"].append(
            {"id": 10 + number, "image_id": number, "category_id": 1, "keypoints": keypoints}
        )

    def write(change=lambda _: None):
        change(document)
        (root / "annotations/person_keypoints_train.json").write_text(json.dumps(document))
        return root

    return write
