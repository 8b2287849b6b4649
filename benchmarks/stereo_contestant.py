"""One stereo method in a process of its own: `peer`, `matcher` or `network`."""

import sys
import time
import warnings

import numpy as np
from measuring import peak_megabytes, serve

BEGAN = time.perf_counter()


def sgbm_wls(left, right, disparities):
    """OpenCV's best classical pipeline. Both sides are padded, so that it fills the frame."""
    import cv2

    matcher = cv2.StereoSGBM.create(
        numDisparities=disparities,
        blockSize=5,
        P1=600,
        P2=2400,
        disp12MaxDiff=1,
        preFilterCap=15,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    mirror = cv2.ximgproc.createRightMatcher(matcher)
    smoother = cv2.ximgproc.createDisparityWLSFilter(matcher)
    smoother.setLambda(200)
    smoother.setSigmaColor(1.5)
    left, right = (
        cv2.copyMakeBorder(view, 0, 0, disparities, disparities, cv2.BORDER_REPLICATE)
        for view in (left, right)
    )
    smooth = smoother.filter(matcher.compute(left, right), left, None, mirror.compute(right, left))
    return smooth[:, disparities:-disparities] / 16


def main(method):
    if method != "peer":
        from theodolite import Stereo

        stereo = Stereo(method=method, device="cpu")
        warnings.simplefilter("ignore")

    def answer(file, disparities, frames=1, out=None):
        """Only the peer is told the range. Several `frames` are one camera's, panning.

        With `out`, the peer's map is saved there and nothing is timed.
        """
        left, right = np.load(file)
        if out:
            return np.save(out, sgbm_wls(left, right, disparities))
        if method != "peer":
            stereo.reset()
        seconds = 0
        for frame in range(frames):
            views = np.roll(left, frame % 40, axis=0), np.roll(right, frame % 40, axis=0)
            began = time.perf_counter()
            sgbm_wls(*views, disparities) if method == "peer" else stereo.predict(*views)
            seconds += time.perf_counter() - began
        return {"seconds": seconds, "age": time.perf_counter() - BEGAN, "peak": peak_megabytes()}

    serve(answer)


if __name__ == "__main__":
    main(sys.argv[1])
