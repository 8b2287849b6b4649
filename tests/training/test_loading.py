import itertools
import multiprocessing
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from tests.training import toy
from theodolite import TheodoliteError
from theodolite.training import prepare_files, read_prepared
from theodolite.training.loading import load_batches, to_device


def trace(folder, *layers, **changes):
    folder.mkdir()
    toy.run(folder, *layers, trace=str(folder), **changes)
    return toy.lines(folder, "trace-0.jsonl")


def joined(batches, name):
    return [value for batch in batches for value in batch[name]]


def test_batches_span_epochs_that_each_hold_every_sample_once(tmp_path):
    batches = trace(tmp_path / "run", steps=11)
    epochs = np.reshape(joined(batches, "index"), (4, 11))

    assert (np.sort(epochs) == np.arange(11)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4
    assert [batch["epoch"] for batch in batches] == [4 * step // 11 for step in range(11)]


def test_a_sample_and_its_augmentation_depend_on_its_position_alone(tmp_path):
    fours, sixes = trace(tmp_path / "4", steps=6), trace(tmp_path / "6", {"batch.size": 6}, steps=4)

    assert joined(fours, "index") == joined(sixes, "index")
    assert joined(fours, "own") == joined(sixes, "own")
    assert len(set(joined(fours, "own"))) == 24


def test_choices_for_a_batch_are_shared_by_its_samples(tmp_path):
    choices = [set(batch["shared"]) for batch in trace(tmp_path / "run")]
    assert [len(choice) for choice in choices] == [1] * 12
    assert len(set.union(*choices)) == 12


def test_a_length_in_epochs_is_rounded_up_even_for_less_than_a_batch(tmp_path):
    assert toy.run(tmp_path, samples=3, epochs=3).step == 3


def test_an_unreadable_sample_stops_the_run_by_name(tmp_path):
    with pytest.raises(TheodoliteError, match=r"sample 5 cannot be read: point-5\.npy is gone"):
        toy.run(tmp_path, missing=[5])


def test_skipping_unreadable_samples_is_counted_and_keeps_batches_whole(tmp_path, capsys):
    batches = trace(tmp_path / "run", missing=[5, 6], max_unreadable=2)

    assert {len(batch["index"]) for batch in batches} == {4}
    assert not {5, 6} & set(joined(batches, "index"))
    assert toy.lines(tmp_path / "run")[-1]["unreadable"] == 2
    assert capsys.readouterr().err.count("point-5.npy") == 1


def test_skipping_unreadable_samples_is_capped(tmp_path):
    with pytest.raises(TheodoliteError, match=r"max_unreadable \(now 2\)"):
        toy.run(tmp_path, missing=[1, 5, 6], max_unreadable=2)


def test_a_bug_in_a_data_set_is_not_taken_for_an_unreadable_sample(tmp_path):
    class Buggy(toy.Toy):
        def transform(self, item, draw):
            return item["misspelt"]

    with pytest.raises(KeyError, match="misspelt"):
        toy.run(tmp_path, recipe=Buggy, max_unreadable=9)


def test_preparing_goes_on_where_it_stopped(tmp_path):
    paths, made = [tmp_path / f"{index}.npz" for index in range(6)], []

    def make(index, broken=None):
        if index == broken:
            raise KeyboardInterrupt
        made.append(index)
        return {"square": np.array(index**2)}

    with pytest.raises(KeyboardInterrupt):
        prepare_files(paths, lambda index: make(index, broken=3), what="squares")
    prepare_files(paths, make, what="squares")

    assert sorted(made) == list(range(6))
    assert [read_prepared(path)["square"] for path in paths] == [0, 1, 4, 9, 16, 25]


def test_every_tensor_of_a_nested_batch_reaches_the_device():
    @dataclass
    class Sample:
        image: torch.Tensor

    Both = namedtuple("Both", "first second")
    one = torch.ones(1)

    moved = to_device({"a": [Both(one, Sample(one))], "name": "x"}, torch.device("meta"))

    assert moved["a"][0].first.is_meta
    assert moved["a"][0].second.image.is_meta
    assert moved["name"] == "x"


class LargeBatches:
    def __getitem__(self, key):
        return [torch.zeros(1 << 14) for _ in range(100)]


def test_workers_end_cleanly_while_they_send_batches_that_nobody_wants():
    others = set(multiprocessing.active_children())
    with load_batches(LargeBatches(), itertools.count(), torch.device("cpu"), 2) as batches:
        next(batches)
        workers = set(multiprocessing.active_children()) - others
    for worker in workers:
        worker.join(timeout=60)
    assert [worker.exitcode for worker in workers] == [0, 0]
