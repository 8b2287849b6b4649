"""One stereo method in a process of its own: `peer`, `sgbm`, `matcher` or `network`.

A scale may follow the last two.
"""

import sys
import time
import warnings
from functools import cache

import numpy as np
from measuring import peak_megabytes, serve

BEGAN = time.perf_counter()


def sgbm(left, right, disparities):
    """OpenCV's plain SGBM in its fastest setting: 3-way mode, grey views and no filter."""
    import cv2

    left, right = (v if v.ndim == 2 else cv2.cvtColor(v, cv2.COLOR_RGB2GRAY) for v in (left, right))
    return sgbm_matcher(disparities).compute(left, right) / np.float32(16)


@cache
def sgbm_matcher(disparities):
    import cv2

    return cv2.StereoSGBM.create(
        numDisparities=disparities, blockSize=5, P1=200, P2=800, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY
    )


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


def main(method, scale=1):
    peer = {"peer": sgbm_wls, "sgbm": sgbm}.get(method)
    if not peer:
        from theodolite import Stereo

        stereo = Stereo(method=method, device="cpu", scale=float(scale))
        warnings.simplefilter("ignore")

    def answer(file, disparities, frames=1, out=None, follows=False):
        """Only a peer is told the range. Several `frames` are one camera's, panning.

        With `out`, a peer's map is saved there and nothing is timed. A pair that `follows` is the
        next frame of the last one's camera.
        """
        left, right = np.load(file)
        if out:
            return np.save(out, peer(left, right, disparities))
        if not (peer or follows):
            stereo.reset()
        seconds = cpu_seconds = 0
        for frame in range(frames):
            views = np.roll(left, frame % 40, axis=0), np.roll(right, frame % 40, axis=0)
            began, cpu_began = time.perf_counter(), time.process_time()
            peer(*views, disparities) if peer else stereo.predict(*views)
            seconds += time.perf_counter() - began
            cpu_seconds += time.process_time() - cpu_began
        age, peak = time.perf_counter() - BEGAN, peak_megabytes()
        return {"seconds": seconds, "cpu_seconds": cpu_seconds, "age": age, "peak": peak}

    serve(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
