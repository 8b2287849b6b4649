"""Random worlds: rooms, streets and countryside, and close views of objects, people and houses."""

from theodolite.synthetic.worlds.clutter import cluttered_scene
from theodolite.synthetic.worlds.subjects import (
    facade_world,
    gallery_world,
    portrait_world,
    product_world,
)
from theodolite.synthetic.worlds.world import World, random_world

__all__ = [
    "World",
    "cluttered_scene",
    "facade_world",
    "gallery_world",
    "portrait_world",
    "product_world",
    "random_world",
]
