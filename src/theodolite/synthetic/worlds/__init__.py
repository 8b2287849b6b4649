"""Furnished rooms, things on tables, and streets and countryside, through many lenses."""

from theodolite.synthetic.worlds.world import World, random_world

__all__ = ["World", "random_world"]
