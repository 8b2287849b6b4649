"""Point clouds whose surface is known by construction."""

import numpy as np

from theodolite.geometry.mesh import unit

BALL = 4 / 3 * np.pi


def ball(count=4000, seed=0):
    """On the unit sphere, so the points are also their normals."""
    return unit(np.random.default_rng(seed).normal(size=(count, 3)))


def ring(count=6000, radius=1.0, tube=0.3, seed=0):
    """A torus about z, of volume 2 pi^2 radius tube^2."""
    around, across = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, count))
    reach = radius + tube * np.cos(across)
    return np.c_[reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)]


def off_ring(points, radius=1.0, tube=0.3):
    return np.abs(np.hypot(np.hypot(*points[:, :2].T) - radius, points[:, 2]) - tube)


def room(size=(8, 5, 2.8), tripod=(2, 1.5, 1.4), step_deg=0.7, noise=0.003):
    """What a scanner sees in even steps of angle, less the floor under it."""
    azimuth, elevation = np.radians(np.mgrid[0:360:step_deg, -60:90:step_deg]).reshape(2, -1)
    level = np.cos(elevation)
    rays = np.c_[level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)] + 1e-9
    reach = ((np.where(rays > 0, size, 0) - tripod) / rays).min(axis=1)
    return rays * (reach + np.random.default_rng(0).normal(0, noise, len(rays)))[:, None]


def stockpile(count=40_000, noise=0.02, shape="cone"):
    """A heap on 40 m of open ground, and its volume."""
    rng = np.random.default_rng(0)
    places = rng.uniform(-20, 20, (count, 2))
    out = np.hypot(*(places - [2, -1]).T)
    heights, volume = {
        "cone": (6 * np.maximum(1 - out / 10, 0), 200 * np.pi),
        "mound": (5 * np.exp(-(out**2) / 40), 200 * np.pi),
    }[shape]
    return np.c_[places, heights] + rng.normal(0, noise, (count, 3)), volume
