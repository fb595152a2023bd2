import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfrush
from tests.support.files import NUMBER, numbered_files, numbers


def pasted(code):
    names = {}
    exec(code, names)
    return names


def test_pack_class_folders_with_a_split(cli, photos):
    names = pasted(cli("pack", photos, "data", "--validation", "20%", "--shards", 2))
    train, validation = (tfrush.to_numpy(names[split].replace(shuffle=False)) for split in ("train", "validation"))
    assert names["classes"] == ["cat", "dog"] and sorted(validation["label"]) == [0, 0, 1, 1]
    assert len({*train["path"], *validation["path"]}) == 20 and list(train["label"]) != sorted(train["label"])
    assert (train["image"][:, 0, 0].argmax(axis=-1) == 2 * train["label"]).all()
    for row in tfrush.read("data/train"):
        assert row["image"] == (photos / os.fsdecode(row["path"])).read_bytes()


def test_pack_labels_from_names_or_none_and_raw_pixels(cli, photos):
    os.mkdir("flat")
    for path in photos.glob("*/*"):
        shutil.copy(path, "flat")
    facts = cli.json("pack", "flat", "named", "--label-pattern", "^[a-z]+", "--size", "8x6")
    columns = tfrush.to_numpy(pasted(facts["code"])["dataset"])
    assert columns["image"].shape == (20, 8, 6, 3) and (columns["height"][0], columns["width"][0]) == (8, 6)
    assert [facts["classes"][label].encode() for label in columns["label"]] == [path[:3] for path in columns["path"]]
    assert "label" not in cli.json("pack", "flat", "plain")["features"]


def test_pack_names_a_broken_image_and_leaves_nothing(cli, photos):
    (photos / "cat" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert "broken.jpg" in cli("pack", photos, "data", status=1) and not os.path.exists("data")
    facts = cli.json("pack", photos, "data", "--skip-bad")
    assert facts["records"] == 20 and len(facts["skipped"]) == 1


@pytest.mark.parametrize("kind", ["npy", "npz", "parquet"])
def test_pack_tables_lose_nothing(cli, kind):
    rng = np.random.default_rng(0)
    columns = {"id": np.arange(100), "it's": rng.random(100), "big": rng.integers(2**64, size=100, dtype=np.uint64)}
    if kind == "parquet":
        pq.write_table(pa.table(columns), "in.parquet")
    else:
        columns["x"] = rng.integers(256, size=(100, 2, 3), dtype=np.uint8)
        np.savez("in.npz", **columns)
        for name, column in columns.items():
            np.save(name, column)
    back = tfrush.to_numpy(pasted(cli("pack", f"*.{kind}", "data"))["dataset"].replace(shuffle=False))
    assert back["id"].tolist() != list(range(100))
    for name, column in columns.items():
        np.testing.assert_array_equal(back[name][np.argsort(back["id"])], column, strict=True)


@pytest.mark.parametrize("out", ["out", "out.npz", "out.parquet"])
def test_export(cli, tmp_path, out):
    numbered_files(tmp_path / "d", [3, 4], raw=lambda number: bytes([number] * 2))
    assert cli.json("export", "d", out, "-f", "n", "-f", "raw=Raw('uint8', (2,))")["records"] == 7
    back = pq.read_table(out).to_pydict() if out.endswith("parquet") else tfrush.load(out)
    np.testing.assert_array_equal(back["raw"], [[n, n] for n in range(7)])
    assert "--force" in cli("export", "d", out, status=2)


def test_reshard_merges_splits_recompresses_and_shuffles(cli, tmp_path):
    import tensorflow as tf

    paths = numbered_files(tmp_path / "d", [30, 0, 70], ["gzip", "none"])
    cli("reshard", "d", "one.gz")
    assert list(tf.data.TFRecordDataset("one.gz", "GZIP").as_numpy_iterator()) == list(tfrush.records(paths))
    shards = cli.json("reshard", "one.gz", "s/a", "--shards", 3, "--shuffle", "--compression", "none")["files"]
    assert [tfrush.count(shard) for shard in shards] == [34, 33, 33]
    shuffled = numbers(tfrush.read("s", NUMBER))
    assert shuffled != sorted(shuffled) == list(range(100))
    small = cli.json("reshard", "d", "s/a", "--max-bytes", "1kB", "--compression", "none", "--force")["files"]
    assert max(map(os.path.getsize, small)) <= 1000 and numbers(tfrush.read("s", NUMBER)) == list(range(100))
