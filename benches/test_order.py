"""What shuffling, indexing and resuming cost, and how well the shuffles mix."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfrush
from benches.timing import at_most, dataset, passes, seconds
from tests.support.files import run

NUMBER = {"n": tfrush.Fixed("int64")}


@pytest.mark.parametrize(
    ("name", "shuffle"), [("boards", "global"), ("pixels", "global"), ("vectors", "blocks"), ("boards_gzip", "blocks")]
)
def test_shuffle(race, workload, name, shuffle):
    load, paths = workload(name)
    in_order = dataset(load, paths)
    shuffled = in_order.replace(shuffle=shuffle)
    assert len(shuffled) == len(in_order)
    contenders = {shuffle: passes(shuffled, load.records), "file order": passes(in_order, load.records)}
    if shuffle == "global":
        contenders["mapped"] = passes(shuffled.replace(mmap=True), load.records)
    ratios = [(label, "file order", 0.7 if label == shuffle else None) for label in contenders if label != "file order"]
    race(contenders, ratios, rounds=5)


def test_global_shuffle_of_small_records(race, workload, tuned):
    """Data beyond half of `memory` takes a read for each record."""
    load, paths = workload("vectors")
    ds = dataset(load, paths, shuffle="global")
    assert ds.num_records == load.records
    readers = {
        "global": ds,
        "beyond memory": ds.replace(memory="64MiB"),
        "mapped": ds.replace(memory="64MiB", mmap=True),
    }
    contenders = {label: passes(reader, load.records) for label, reader in readers.items()}
    ratios = [(label, "tuned tf.data", 3 if label == "global" else None) for label in readers]
    race(contenders | {"tuned tf.data": at_most(tuned("vectors"), load.batch)}, ratios)


def test_index(race, workload, index_cache):
    load, paths = workload("boards")
    size = sum(map(len, tfrush.records(paths))) + 16 * load.records

    def build():
        shutil.rmtree(index_cache, ignore_errors=True)
        return size / 1e9 / seconds(lambda: tfrush.count(paths))

    def first_batch(step):
        ds = dataset(load, paths, shuffle="global")
        ds.set_epoch(0, step=step)
        return 1000 * seconds(lambda: next(iter(ds)))

    contenders = {
        "indexing, GB/s": build,
        "len, ms": lambda: 1000 * seconds(dataset(load, paths).__len__),
        "start, ms": lambda: first_batch(0),
        "resume at 90%, ms": lambda: first_batch(86),
    }
    race(contenders, unit="", rounds=9)


def test_classes_in_a_batch(race, scratch):
    """200,000 sorted records of 4 kB in 1,000 classes. tf.data's buffer gets the memory that tfrush reads ahead in."""
    columns = {"n": np.arange(200_000) // 200, "pad": np.broadcast_to(np.uint8(0), (200_000, 4000))}
    paths = tfrush.write(scratch / "a", columns, {"pad": tfrush.Raw("uint8", (4000,))}, shards=8)
    buffered = tf.data.Dataset.from_tensor_slices({"n": columns["n"]}).shuffle((16 << 20) // 4000).batch(256)
    readers = {
        "global": tfrush.read(paths, NUMBER, batch_size=256, shuffle="global", memory="16MiB"),
        "tf.data buffer": buffered,
        "uniform": [
            {"n": row} for row in np.random.default_rng(0).permutation(columns["n"])[:199_936].reshape(-1, 256)
        ],
    }
    contenders = {
        label: lambda reader=reader: float(np.mean([len(np.unique(batch["n"])) for batch in reader]))
        for label, reader in readers.items()
    }
    race(contenders, [("global", "uniform", 0.98)], unit="classes", rounds=1)


def test_blocks_of_ten_windows(race, scratch):
    """The correlation of stored and delivered position in 2.5 GiB of gzip, and under a buffer of one window's size."""
    count, size = 160_000, 16 << 10
    columns = {"n": np.arange(count), "pad": np.broadcast_to(np.uint8(0), (count, size))}
    chunks = ({key: column[at : at + 4000] for key, column in columns.items()} for at in range(0, count, 4000))
    paths = tfrush.write(scratch / "a", chunks, {"pad": tfrush.Raw("uint8", (size,))}, compression="gzip")
    readers = {
        "blocks": tfrush.read(paths, NUMBER, batch_size=4000, shuffle="blocks"),
        "tf.data buffer": tf.data.Dataset.from_tensor_slices({"n": columns["n"]}).shuffle(count // 10).batch(4000),
    }

    def correlation(reader):
        order = np.concatenate([batch["n"] for batch in reader])
        assert np.array_equal(np.sort(order), columns["n"])
        return abs(float(np.corrcoef(order, columns["n"])[0, 1]))

    race({label: lambda reader=reader: correlation(reader) for label, reader in readers.items()}, unit="correlation")


def test_memory_at_a_hundred_million_records(race, scratch):
    chunk = {"n": np.arange(10**6) % 128}
    [path] = tfrush.write(scratch / "a", [chunk] * 100)
    code = """
        peak = 0
        def watch():
            global peak
            while True:
                peak = max(peak, memory("RssAnon"))
                time.sleep(0.01)
        threading.Thread(target=watch, daemon=True).start()
        ds = tfrush.read(sys.argv[1], NUMBER, batch_size=4096, shuffle="global", memory="128MiB")
        assert ds.num_records == 10**8 and sum(len(batch["n"]) for batch in itertools.islice(ds, 1000)) == 4096000
        print(peak / 1e6)
    """
    race({"indexing and shuffling": lambda: float(run(code, path, timeout=600))}, unit="MB of private memory", rounds=1)
