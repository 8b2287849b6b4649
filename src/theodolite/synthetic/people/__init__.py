"""People in many builds, clothes and postures. They need the `face` extra."""

from theodolite.synthetic.people.figure import read_figure
from theodolite.synthetic.people.person import Person, random_person

__all__ = ["Person", "random_person", "read_figure"]
