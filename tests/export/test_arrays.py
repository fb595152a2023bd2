"""`to_numpy`, `export` and `load` give what one batch of all the records would."""

import errno
import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfrush
from tfrush import Fixed, Padded, Ragged, RaggedArray, Raw, SparseArray, Steps, _bulk
from tfrush._arrow import from_arrow
from tfrush._arrow.batches import record_batch
from tfrush._export import free_memory as memory
from tfrush._export import result_size
from tfrush._export.free_memory import free_memory

ROWS = 203
FIXED = {
    "id": Fixed("int32"),
    "raw": Raw("int16", (2, 3)),
    "half": Raw(ml_dtypes.bfloat16, (2,)),
    "flag": Fixed("bool"),
}
FEATURES = FIXED | {
    "text": Fixed(bytes),
    "pair": Fixed(bytes, (2,)),
    "tokens": Ragged("int64"),
    "words": Ragged(bytes),
    "any": tfrush.Tensor("float32"),
    "any_words": Fixed(bytes, (-1,), key="words"),
    "steps": Steps(Ragged("int64")),
    "frames": Steps(Raw("uint8")),
    "sparse": tf.io.VarLenFeature(tf.int64),
}
PADDED = {
    "padded": Padded("int64", fill=-1, mask="real", key="tokens"),
    "padded_words": Padded(bytes, fill=b"<pad>", multiple_of=4, key="words"),
    "padded_steps": Steps(Padded("int64"), key="steps"),
}


def write_data(path, rows):
    rng = np.random.default_rng(0)
    # Lengths grow and shrink, so that batches differ in width.
    lengths = [rng.integers(min(row, rows - row) // 4 + 2) for row in range(rows)]
    columns = {
        "id": np.arange(rows),
        "raw": rng.integers(-9, 9, (rows, 2, 3)),
        "half": rng.random((rows, 2)).astype(ml_dtypes.bfloat16),
        "flag": rng.random(rows) < 0.5,
        "text": [rng.bytes(length) + b"\0" for length in lengths],
        "pair": [[b"a", b"%d" % row] for row in range(rows)],
        "tokens": [rng.integers(1000, size=length) for length in lengths],
        "words": [[b"w" * at for at in range(length)] for length in lengths],
        "any": [np.full((2,) * (length % 4), length, "f4") for length in lengths],
        "steps": [[list(range(at)) for at in range(length % 7)] for length in lengths],
        "frames": [[bytes(at) for at in range(length % 3 * (row > 40))] for row, length in enumerate(lengths)],
        "sparse": [range(length) for length in lengths],
    }
    return tfrush.write(path, columns, {name: FEATURES[name] for name in columns}, shards=3)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("export") / "data", ROWS)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_bulk, "_MOST_ROWS", 17)


def plain(column):
    """What is comparable with ==, types and shapes included."""
    if isinstance(column, dict):
        return [(name, plain(part)) for name, part in column.items()]
    if isinstance(column, RaggedArray):
        return "ragged", plain(column.values), plain(column.row_splits)
    if isinstance(column, list | tuple):
        return type(column), list(map(plain, column))
    return column.dtype, column.shape, column.tolist()


def one_batch(files, features):
    return tfrush.parse(list(tfrush.records(files)), features)


@pytest.mark.parametrize("features", [FIXED, FEATURES | PADDED], ids=["fixed", "all kinds"])
def test_to_numpy_is_one_batch(files, features):
    found = tfrush.to_numpy(files, features)
    assert plain(found) == plain(one_batch(files, features))
    assert found["raw"].flags.writeable and found["raw"].ctypes.data % 64 == 0


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("features", [["n", "wide"], ["ids", "wide", "text", "n"]], ids=["fixed", "mixed"])
def test_columns_stay_whole_while_threads_make_them_grow(tmp_path, features, compression):
    rows = 70_001
    numbers = np.arange(rows)
    wide = (numbers[:, None] * 7 + np.arange(128)).astype(np.int32)
    specs = {"n": Fixed("int64"), "wide": Raw("int32", (128,)), "ids": Ragged("int64"), "text": Fixed(bytes)}
    columns = {"n": numbers, "wide": wide, "ids": numbers[:, None], "text": [b"%d" % n for n in numbers]}
    paths = tfrush.write(tmp_path / "data", columns, features=specs, compression=compression, shards=3)
    expected = tfrush.parse(list(tfrush.records(paths)), {name: specs[name] for name in features})
    found = tfrush.to_numpy(paths, {name: specs[name] for name in features}, threads=5)
    assert list(found) == features
    np.testing.assert_array_equal(np.sort(found["n"]), numbers)
    np.testing.assert_array_equal(found["wide"], wide[found["n"]], strict=True)
    assert plain(found | {"wide": found["wide"][:, 0]}) == plain(expected | {"wide": expected["wide"][:, 0]})


@pytest.mark.parametrize("name", ["out", "out.npz"])
@pytest.mark.parametrize("rows", [ROWS, 0])
def test_load_gives_back_what_was_exported(tmp_path, name, rows):
    files, features = write_data(tmp_path / "data", rows), FEATURES | PADDED
    expected = plain(one_batch(files, features))
    loaded = tfrush.load(tfrush.export(files, tmp_path / name, features))
    assert plain(loaded) == expected == plain(tfrush.to_numpy(files, features))
    assert isinstance(loaded["raw"], np.memmap)
    assert loaded["raw"].offset % 64 == 0


def test_numpy_opens_everything_without_pickle(tmp_path, files):
    expected = one_batch(files, FEATURES)
    tfrush.export(files, tmp_path / "out", FEATURES)
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in (tmp_path / "out").glob("*.npy")}
    assert plain(arrays["raw"]) == plain(expected["raw"])
    assert plain(arrays["tokens.values"]) == plain(expected["tokens"].values)
    assert [arrays["text.data"][start:stop].tobytes() for start, stop in arrays["text.spans"]] == list(expected["text"])
    with np.load(tfrush.export(files, tmp_path / "all.npz", FEATURES)) as archive:
        assert all(archive[name].tobytes() == array.tobytes() for name, array in arrays.items())
    with np.load(tfrush.export(files, tmp_path / "ids.npz", {"id": FIXED["id"]})) as archive:
        assert archive.files == ["id"]
    assert tfrush.load(tmp_path / "ids.npz")["id"].tolist() == list(range(ROWS))


def test_loaded_columns_index_and_write_as_arrays_do(tmp_path, files):
    expected, loaded = one_batch(files, FEATURES), tfrush.load(tfrush.export(files, tmp_path / "out", FEATURES))
    assert loaded["text"][-1] == expected["text"][-1] and loaded["pair"][5, 1] == b"5"
    for index in (slice(3, 90, 7), [4, 2], expected["flag"], (..., 1), 9):
        assert plain(loaded["pair"][index]) == plain(expected["pair"][index])
    assert loaded["words"][[80, 9]].to_list() == expected["words"][[80, 9]].to_list()
    assert plain(loaded["words"].pad()) == plain(expected["words"].pad())
    again = tfrush.write(tmp_path / "again", loaded, FEATURES, shards=3)
    assert [Path(path).read_bytes() for path in again] == [Path(path).read_bytes() for path in files]


def test_the_first_version_of_the_format_opens():
    columns = tfrush.load(Path(__file__).parents[1] / "samples" / "export-v1")
    assert plain(columns["label"]) == plain(np.array([3, 1], np.int32))
    assert plain(columns["weight"]) == plain(np.array([0.5, 2], ml_dtypes.bfloat16))
    assert columns["image/name"].tolist() == [b"cat\0", b""]
    assert columns["words"].to_list() == [[b"a", b"bc"], []]
    assert plain(columns["mask"]) == plain([np.ones((1, 2), np.uint8), np.zeros(3, np.uint8)])
    assert plain(columns["ids"]) == plain(SparseArray(np.array([[1, 0], [1, 1]]), np.array([7, 8]), np.array([2, 2])))


def test_parquet_holds_the_same_records(tmp_path, files):
    table = pq.read_table(tfrush.export(files, tmp_path / "out.parquet", FEATURES | PADDED))
    expected = one_batch(files, FEATURES)
    assert table["raw"].to_pylist() == expected["raw"].tolist()
    assert table["text"].to_pylist() == expected["text"].tolist()
    assert table["padded"].to_pylist() == table["tokens"].to_pylist() == expected["tokens"].to_list()
    again = tfrush.write(tmp_path / "again", table.select(list(FEATURES)), FEATURES, shards=3)
    assert [Path(path).read_bytes() for path in again] == [Path(path).read_bytes() for path in files]


def test_arrow_shares_the_values(files):
    batch = one_batch(files, FEATURES)
    converted = record_batch(batch, {})
    converted.validate(full=True)
    back = from_arrow(converted)
    assert np.shares_memory(back["raw"], batch["raw"]) and np.shares_memory(back["id"], batch["id"])
    assert np.shares_memory(back["steps"].values.values, batch["steps"].values.values)
    assert plain(back) == plain(batch | {"half": batch["half"].astype("f4")})
    assert from_arrow(converted.slice(50, 9))["steps"].to_list() == batch["steps"][50:59].to_list()


def test_arrows_other_types_are_written(tmp_path):
    tensors = np.arange(8).reshape(2, 2, 2)
    table = pa.table(
        {
            "n": pa.chunked_array([[None], [2**62 + 1]], pa.int64()),
            "s": pa.array(["é", None]).dictionary_encode(),
            "list": [[1.5], None],
            "user": [{"age": 3}, None],
            "none": [None, None],
            "time": pa.array([1, 2], pa.timestamp("ms")),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        }
    )
    with tfrush.Writer(tmp_path / "expected") as writer:
        writer.write({"s": "é", "list": [1.5], "user/age": 3, "time": 1, "tensor": tensors[0]})
        writer.write({"n": 2**62 + 1, "time": 2, "tensor": tensors[1]})
    assert Path(*tfrush.write(tmp_path / "data", table)).read_bytes() == (tmp_path / "expected").read_bytes()
    assert from_arrow(table)["tensor"].shape == (2, 2, 2)
    with pytest.raises(ValueError, match="'x': it has a null inside a list"):
        from_arrow(pa.table({"x": [[1, None]]}))


def test_names_become_safe_distinct_files(tmp_path):
    names = [
        "image/encoded",
        "../x",
        "Label",
        "label",
        "",
        ".",
        "a.b",
        "a%2Eb",
        "nul",
        "größe",
        "k" * 300,
        "k" * 301,
        "\n",
    ]
    (path,) = tfrush.write(tmp_path / "data", {name: [number] for number, name in enumerate(names)})
    out = tfrush.export(path, tmp_path / "out", dict.fromkeys(names, Fixed("int64")))
    stems = ["image%2Fencoded", "%2E%2E%2Fx", "Label", "label~3", "~4", "%2E", "a%2Eb", "a%252Eb", "nul~8", "größe"]
    stems += ["k" * 100 + "~10", "k" * 100 + "~11", "%0A"]
    assert [np.load(tmp_path / "out" / f"{stem}.npy")[0] for stem in stems] == list(range(len(names)))
    assert list(tfrush.load(out)) == names
    assert sorted(os.listdir(tmp_path)) == ["data", "out"]


def ids(columns):
    return columns["id"].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "seed": 3, "batch_size": 8},
        {"shard": (1, 3), "batch_size": 8},
        {"batch_size": 50, "drop_remainder": True},
        {"batch_size": 50, "pad_remainder": "real"},
    ],
)
def test_a_dataset_gives_one_epoch_of_its_own_rows(tmp_path, files, options):
    dataset = tfrush.read(files, FIXED, **options).split([0.7, 0.3])[0]
    dataset.set_epoch(2)
    found, loaded = tfrush.to_numpy(dataset.replace(epochs=None)), tfrush.load(tfrush.export(dataset, tmp_path / "out"))
    assert dataset.epoch == 2
    assert ids(found) == ids(loaded) == [row for batch in dataset for row in ids(batch)]


def test_select_and_map_apply(tmp_path, files):
    dataset, expected = tfrush.read(files, FEATURES), one_batch(files, FEATURES)
    assert plain(tfrush.to_numpy(dataset.select("raw", ["text"]))) == plain(
        (expected["raw"], {"text": expected["text"]})
    )
    assert list(tfrush.load(tfrush.export(dataset.select("text", "id"), tmp_path / "a"))) == ["text", "id"]
    for batch_size in (None, 7):
        mapped = dataset.replace(batch_size=batch_size).map(lambda each: {"x": {"twice": each["raw"] * 2}})
        assert plain(tfrush.to_numpy(mapped)["x"]["twice"]) == plain(expected["raw"] * 2)
        assert plain(tfrush.load(tfrush.export(mapped, tmp_path / "b"))["x/twice"]) == plain(expected["raw"] * 2)
    assert tfrush.to_numpy(tfrush.records(files)).tolist() == list(tfrush.records(files))


def test_inferred_features_compressed_files_and_pipes(tmp_path):
    columns = {"id": np.arange(500)}
    assert plain(tfrush.to_numpy(tfrush.write(tmp_path / "a", columns, compression="gzip"))) == plain(columns)
    os.mkfifo(tmp_path / "pipe")
    thread = threading.Thread(target=tfrush.write, args=(tmp_path / "pipe", columns))
    thread.start()
    assert plain(tfrush.to_numpy(tmp_path / "pipe", {"id": Fixed("int64")})) == plain(columns)
    thread.join()


@pytest.fixture
def damaged(tmp_path_factory, files):
    path = tmp_path_factory.mktemp("damaged") / "data"
    content = b"".join(Path(path).read_bytes() for path in files)
    path.write_bytes(content[:-5] + bytes([content[-5] ^ 1]) + content[-4:])
    return path


def test_skipping_loses_only_the_damaged_record(damaged):
    with pytest.warns(UserWarning, match="skipped"):
        assert ids(tfrush.to_numpy(damaged, FIXED, on_error="skip")) == list(range(ROWS - 1))


@pytest.mark.parametrize("name", ["out", "out.npz", "out.parquet"])
def test_a_failed_export_changes_nothing(tmp_path, files, damaged, name):
    def state():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    for _ in range(2):
        before = state()
        with pytest.raises(tfrush.CorruptRecordError):
            tfrush.export(damaged, tmp_path / name, FEATURES)
        assert state() == before
        tfrush.export(files, tmp_path / name, FIXED)


@pytest.mark.parametrize("name", ["out", "out.npz", "out.parquet"])
def test_a_full_disk_or_a_kill_leaves_the_earlier_export(tmp_path, files, name):
    def visible():
        paths = [path for path in tmp_path.rglob("*") if path.is_file() and "/.tmp-" not in str(path)]
        return {path: path.read_bytes() for path in paths}

    out = tfrush.export(files, tmp_path / name, FIXED)
    before = visible()
    code = """
        import os, resource, sys, tfrush
        out, *files = sys.argv[1:]
        dataset = tfrush.read(files, {"id": tfrush.Padded("int64", 100)}, batch_size=10, threads=1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, -1))
        try:
            tfrush.export(dataset, out)
        except OSError as error:
            print(error.errno, [n for _, inside, _ in os.walk(os.path.dirname(out)) for n in inside if n != "out"])
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        tfrush.export(dataset.map(lambda batch: os.kill(os.getpid(), 9) if batch["id"].max() > 150 else batch), out)
        """
    done = subprocess.run(
        [sys.executable, "-uc", textwrap.dedent(code), out, *files], stdout=subprocess.PIPE, text=True
    )
    assert (done.stdout, done.returncode) == (f"{errno.EFBIG} []\n", -signal.SIGKILL)
    assert visible() == before


def test_an_export_replaces_an_earlier_one_and_nothing_else(tmp_path, files):
    (tmp_path / "flag.npy").write_text("mine")
    tfrush.export(files, tmp_path, {"id": FIXED["id"], "tokens": FEATURES["tokens"]})
    tfrush.export(files[0], tmp_path, {"id": FIXED["id"]})
    with pytest.raises(FileExistsError, match=r"flag\.npy"):
        tfrush.export(files, tmp_path, FIXED)
    assert sorted(os.listdir(tmp_path)) == ["flag.npy", "id.npy", "tfrush.json"]
    assert (len(tfrush.load(tmp_path)["id"]), (tmp_path / "flag.npy").read_text()) == (68, "mine")


def test_load_says_what_is_wrong(tmp_path, files):
    with pytest.raises(FileNotFoundError, match=r"has no tfrush\.json"):
        tfrush.load(tmp_path)
    tfrush.export(files, tmp_path, FIXED)
    manifest = json.loads((tmp_path / "tfrush.json").read_text())
    os.truncate(tmp_path / "raw.npy", 200)
    outside = [{"name": "x", "kind": "array", "file": "../x.npy"}]
    for change, message in [({}, r"raw\.npy"), ({"version": 2}, "newer tfrush"), ({"columns": outside}, "beside it")]:
        (tmp_path / "tfrush.json").write_text(json.dumps(manifest | change))
        with pytest.raises(tfrush.Error, match=message):
            tfrush.load(tmp_path)


def test_a_result_beyond_the_free_memory_is_refused(tmp_path):
    (path,) = tfrush.write(tmp_path / "data", {"x": np.zeros((100_000, 1), int)})
    with pytest.raises(MemoryError, match=r"needs 74505\.81 GiB.*tfrush\.export"):
        tfrush.to_numpy(path, {"x": Padded("int64", 10**8)})


def test_the_refusal_of_rows_of_unknown_size_comes_from_a_sample(tmp_path, monkeypatch):
    for module in (result_size, memory):
        monkeypatch.setattr(module, "free_memory", lambda: 2 * 10**6)
    monkeypatch.setattr(memory, "_SECONDS_BETWEEN_CHECKS", 1000)
    (even,) = tfrush.write(tmp_path / "even", {"x": np.zeros((300, 1000), int)})
    with pytest.raises(MemoryError, match="needs about"):
        tfrush.to_numpy(even, {"x": Ragged("int64")})
    (skewed,) = tfrush.write(tmp_path / "skewed", {"x": [range(200_000)] + [[1]] * 299})
    assert len(tfrush.to_numpy(skewed, {"x": Ragged("int64")})["x"]) == 300


def test_free_memory_heeds_control_groups(tmp_path):
    for name, text in {
        "proc/meminfo": "MemFree: 1 kB\nMemAvailable:   9000 kB\n",
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "5000\n",
        "sys/fs/cgroup/pod/memory.current": "4000\n",
        "sys/fs/cgroup/pod/memory.stat": "anon 3500\ninactive_file 300\nactive_file 200\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == 1500
    (tmp_path / "proc/self/cgroup").unlink()
    assert free_memory(tmp_path) == 9000 * 1024


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """320 MB, in which many small records come before the large ones."""
    path = tmp_path_factory.mktemp("large") / "data"
    with tfrush.Writer(path) as writer:
        writer.write_batch({"id": np.arange(50_000), "blob": [b""] * 50_000})
        writer.write_batch({"id": np.arange(3200), "blob": [bytes(100_000)] * 3200})
    yield path
    path.unlink()


def test_a_second_attempt_starts_with_the_first_one_freed(rare, monkeypatch):
    reads = []
    start = _bulk.BulkRead.__init__

    def start_alone(read, *arguments, **options):
        assert not any(earlier() for earlier in reads)
        reads.append(weakref.ref(read))
        start(read, *arguments, **options)

    monkeypatch.setattr(_bulk.BulkRead, "__init__", start_alone)
    tfrush.to_numpy(rare)
    assert len(reads) == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("to_numpy(path, {'id': Padded('int64', 700)})", 53_200 * 5600),
        ("to_numpy(path, {f'{n}': Padded('int64', 60, key='id') for n in range(20)})", 53_200 * 9600),
        ("to_numpy(path, {f'{n}': (Fixed, Ragged)[n % 3 // 2]('int64', key='id') for n in range(48)})", 53_200 * 512),
        ("to_numpy(path, {'id': Ragged('int64')})", 53_200 * 16),
        ("to_numpy(path, {'blob': Fixed(bytes)})", 320e6),
        ("to_numpy(path, {'blob': Raw('uint8')})", 320e6),
        ("to_numpy(path, {f'{n}': Padded('int64', 3, key='id') for n in range(200)})", 53_200 * 4800),
        ("to_numpy(read(path, {'blob': Fixed(bytes)}).split([1, 0])[0])", 320e6),
        ("export(path, out, {'blob': Fixed(bytes)})", 0),
        ("export(path, out + '.npz', {'blob': Raw('uint8')})", 0),
    ],
)
def test_peak_memory_is_bounded(tmp_path, large, call, result):
    code = f"""
        import re, sys
        from tfrush import Fixed, Padded, Ragged, Raw, export, read, to_numpy
        peak = lambda: 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
        (path, out), before = sys.argv[1:], peak()
        {call}
        print(peak() - before)
        """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), large, tmp_path / "out"], stdout=subprocess.PIPE
    )
    assert int(done.stdout) < result * 1.15 + 100e6
