"""Random worlds: furnished rooms, objects on tables, streets and countryside."""

from theodolite.synthetic.worlds.clutter import cluttered_scene
from theodolite.synthetic.worlds.world import World, random_world

__all__ = ["World", "cluttered_scene", "random_world"]
