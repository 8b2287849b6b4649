"""Predictors can be pickled, as `multiprocessing` needs. Pose has its own test."""

import pickle

import numpy as np
from skimage import data

from tests.scenes import box_on_wall
from theodolite import Face, Normals, Stereo


def copied(predictor):
    return pickle.loads(pickle.dumps(predictor))


def test_stereo():
    stereo, (left, right, _) = Stereo(), box_on_wall(height=96, width=160)
    found = copied(stereo).predict(left, right).disparity
    assert np.array_equal(found, stereo.predict(left, right).disparity)


def test_normals(tiny_run):
    normals, image = Normals(weights=tiny_run("normals")), data.cat()
    assert np.array_equal(copied(normals).predict(image).normals, normals.predict(image).normals)


def test_face():
    face, image = Face(), data.astronaut()[:280, 100:360]
    assert np.array_equal(copied(face).predict(image).vertices, face.predict(image).vertices)
