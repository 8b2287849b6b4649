"""Random people, with varied body shapes, clothes and postures. They need the `face` extra."""

from theodolite.synthetic.people.figure import read_figure
from theodolite.synthetic.people.person import PosedPerson, random_person

__all__ = ["PosedPerson", "random_person", "read_figure"]
