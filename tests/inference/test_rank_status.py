"""The exit status of one of two ranks, whose only input fails."""

from itertools import product

import numpy as np
import pytest

from tests.scenes import save, wall
from theodolite.inference.ranks import Ranks


@pytest.fixture
def first_of_two(monkeypatch):
    def initialise(self, alone=Ranks.__init__):
        alone(self)
        self.count = 2

    monkeypatch.setattr(Ranks, "__init__", initialise)


@pytest.mark.parametrize(
    ("command", "broken"),
    [("stereo", "0.png"), *product(["normals", "pose", "face"], ["0.png", "0.mp4"])],
)
def test_it_is_1_since_the_other_rank_has_results(cli, first_of_two, tmp_path, command, broken):
    save(tmp_path / "in/1.png", np.hstack(wall(4, 32, 64)))
    (tmp_path / "in" / broken).write_text("not a picture")

    status, _, said = cli(command, tmp_path / "in", "-o", tmp_path / "out")

    assert status == 1, said
    assert broken in said
