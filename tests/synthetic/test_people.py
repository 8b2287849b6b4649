from concurrent.futures import ThreadPoolExecutor

from theodolite.synthetic.people import figure


def test_threads_that_read_the_figure_at_once_share_one_copy():
    figure._read_figure.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        figures = list(pool.map(lambda _: figure.read_figure(), range(4)))
    assert len(set(map(id, figures))) == 1
