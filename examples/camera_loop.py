"""Print the distance straight ahead, frame after frame, from a side-by-side stereo camera.

python examples/camera_loop.py rig.yaml 0            # the first USB camera
python examples/camera_loop.py rig.yaml drive.mp4    # or a recording of it
"""

import sys

import cv2
import numpy as np

from theodolite import Stereo

calibration, source = sys.argv[1:]
stereo = Stereo(calibration=calibration, method="matcher")  # Made once, for all the frames.
camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
if not camera.isOpened():
    sys.exit(f"cannot open {source}")

while (frame := camera.read()[1]) is not None:
    result = stereo.predict(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    height, width = result.depth.shape
    middle = np.s_[height // 3 : -height // 3, width // 3 : -width // 3]
    depths = result.depth[middle][result.confidence[middle] > 0.5]
    depths = depths[np.isfinite(depths)]
    print(f"{np.median(depths):.2f} m" if depths.size else "nothing seen", flush=True)
camera.release()
