import concurrent.futures
import os
import textwrap

import numpy as np
import pytest

import tfrush
from tests.support.files import NUMBER, framed, numbered, numbered_files, numbers, resources, run, settles, until_error

SHUFFLES = pytest.mark.parametrize("shuffle", [False, "global", "blocks"])
OPEN = 'ds = tfrush.read(sys.argv[1], {**NUMBER, "raw": tfrush.Raw("int64", (1000,))}, batch_size=50, threads=2)\n'


@pytest.fixture
def folder(tmp_path):
    numbered_files(tmp_path, [900, 100, 1000], ["none", "gzip"], lambda number: np.full(1000, number).tobytes())
    return tmp_path


def run_on(folder, code):
    return run(OPEN + textwrap.dedent(code), folder)


def test_hundreds_of_epochs_are_flat(folder):
    code = """
        # Spare buffers grow to the most that was ever read ahead. A small budget lets the first epochs reach that.
        ds = ds.replace(memory="4MiB")
        ways = [ds, ds.replace(shuffle="global"), ds.replace(shuffle="blocks"), ds.map(dict), ds.replace(mmap=True)]
        start, resident = resources(), []
        for epoch in range(800):
            assert sum(1 for _ in itertools.islice(ways[epoch % 5], 20 if epoch % 2 else None)) == 40 - epoch % 2 * 20
            assert settles(lambda: resources() == start)
            resident.append(memory("VmRSS"))
        # Spares also come and go by a few megabytes, whereas a leak would raise the lowest point.
        print(min(resident[400:]) - min(resident[120:200]))
    """
    assert int(run_on(folder, code)) < 8 << 20


@SHUFFLES
@pytest.mark.parametrize("batch_size", [None, 50])
def test_kept_arrays_never_change(folder, shuffle, batch_size):
    specs = {**NUMBER, "raw": tfrush.Raw("int64", (1000,))}
    ds = tfrush.read(folder, specs, batch_size=batch_size, shuffle=shuffle, epochs=4, memory="1MiB")
    kept = [(batch["n"].copy(), batch["raw"][..., 5:]) for at, batch in enumerate(ds) if at % 7 == 0]
    assert len(kept) > 20 and all((n == raw.T).all() for n, raw in kept)


def test_keeping_labels_keeps_no_images(folder):
    code = """
        before = memory("VmRSS")
        labels = [batch["n"] for batch in ds.replace(epochs=50)]
        print(len(labels), memory("VmRSS") - before)
    """
    count, grown = map(int, run_on(folder, code).split())
    assert count == 2000 and grown < 60 << 20  # The images are 800 MB.


def test_close_and_a_dropped_iterator_free_threads_and_files(folder):
    ds, before = tfrush.read(folder, NUMBER, epochs=None, threads=3), resources()
    for way in (ds, ds.map(dict)):
        with iter(way) as iterator:
            next(iterator)
            assert resources()[0] > before[0]
        assert settles(lambda: resources() == before) and list(iterator) == []
        next(iter(way))
        assert settles(lambda: resources() == before)


def test_fork_after_and_during_a_read(folder):
    code = """
        for way in (ds, ds.replace(shuffle=True), ds.map(dict)) * 5:
            live = iter(way.replace(epochs=None))
            kept = next(live)
            if (child := os.fork()) == 0:
                try:
                    for _ in range(1000):
                        next(live)
                except RuntimeError as error:
                    assert "fork" in str(error) and (kept["raw"].T == kept["n"]).all()
                    assert sorted(numbers(way)) == list(range(2000))
                    del kept, live
                    sys.exit(0)
                sys.exit(1)
            assert os.waitpid(child, 0)[1] == 0
            assert len(numbers(itertools.islice(live, 80))) == 4000
        print("done")
    """
    assert run_on(folder, code) == "done"


def test_exit_with_live_iterators(folder):
    code = """
        endless = ds.replace(epochs=None)
        live = [iter(endless), iter(endless.map(dict)), iter(endless.replace(shuffle=True))]
        for way in (endless, endless.map(dict)):
            threading.Thread(target=lambda way=way: all(way), daemon=True).start()
        print(len([next(iterator) for iterator in live]))
        time.sleep(0.1)
    """
    assert [run_on(folder, code) for _ in range(3)] == ["3"] * 3


def test_threads_share_one_iterator(folder):
    iterator = iter(tfrush.read(folder, NUMBER, batch_size=3, epochs=3))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        taken = [number for part in pool.map(numbers, [iterator] * 4) for number in part]
    assert sorted(taken) == sorted(list(range(2000)) * 3)


@pytest.mark.parametrize("wait", ["next(iter(ds))", "next(iter(ds.map(bytes)))", "list(ds)"])
def test_ctrl_c_ends_a_wait(tmp_path, wait):
    os.mkfifo(tmp_path / "silent")
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ds = tfrush.records(sys.argv[1])
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted", end=" ")
        print(settles(lambda: resources()[0] == 0))
    """
    assert run(code, tmp_path / "silent", timeout=60) == "interrupted True"


def shrink(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path):
    path.write_bytes(framed(numbered(number, bytes(8000)) for number in range(5000, 7000)))


def replace(path):
    overwrite(path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)


@SHUFFLES
@pytest.mark.parametrize("change", [shrink, overwrite, replace, os.unlink])
def test_a_file_that_changes_during_a_read(tmp_path, shuffle, change):
    [path] = numbered_files(tmp_path, [2000], raw=lambda _: bytes(8000))
    ds = tfrush.read(path, NUMBER, batch_size=10, shuffle=shuffle, memory="64KiB", threads=1)
    expected, iterator = numbers(ds.replace()), iter(ds)
    first = next(iterator)
    change(path)
    taken, error = until_error(iterator)
    taken = numbers([first, *taken])
    assert taken == (expected[: len(taken)] if error else expected)
    assert error is None or str(path) in str(error)
