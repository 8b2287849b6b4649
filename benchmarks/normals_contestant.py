"""Normals by this checkout, or by the one whose `src` folder is given. It answers with seconds."""

import sys
from functools import cache

import numpy as np
from measuring import serve, timed
from PIL import Image


@cache
def predictor(**options):
    from theodolite import Normals

    return Normals(device="cpu", **options)


def answer(path, output=None, intrinsics=None, **options):
    image, normals = np.array(Image.open(path)), predictor(**options)
    result, seconds = timed(lambda: normals.predict(image, intrinsics=intrinsics))
    if output:
        np.save(output, result.normals)
    return seconds


if __name__ == "__main__":
    sys.path[:0] = sys.argv[1:]
    serve(answer)
