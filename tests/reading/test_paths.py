import os
import threading

import pytest

import tfrush
from tests.support.files import COMPRESS, NUMBER, framed, numbered, numbers, save


def make(folder, *names):
    return [save(folder / name, framed([name.encode(errors="surrogateescape")])) for name in names]


def names(files):
    return [record.decode(errors="surrogateescape") for record in tfrush.records(files)]


def test_every_form_of_files(tmp_path):
    b, a = make(tmp_path, "s-00001-of-00002", "s-00000-of-00002")
    for files in (tmp_path, os.fsencode(tmp_path), f"{tmp_path}/s-*", f"{tmp_path}/s@2", f"file://{tmp_path}", {a, b}):
        assert names(files) == [a.name, b.name]
    assert names(path for path in [b, [str(a), b]]) == [b.name, a.name, b.name]


def test_a_literal_name_wins_over_a_pattern(tmp_path):
    make(tmp_path, "[a]", "a", "x@2", "[d]/1")
    assert names([tmp_path / "[a]", tmp_path / "x@2", tmp_path / "[d]/*"]) == ["[a]", "x@2", "[d]/1"]


def test_a_folder_leaves_out_metadata_and_other_folders(tmp_path):
    make(tmp_path, "b", "a", ".hidden", "_SUCCESS", "i.json", "n.txt", "README.md", "a.idx", "val/c", "k=1/d")
    assert names(tmp_path) == ["a", "b", "k=1/d"]


@pytest.mark.parametrize("name", ["missing", "none-*", "s@3", "only_folders", ""])
def test_no_match_is_raised_by_the_call(tmp_path, monkeypatch, name):
    make(tmp_path, "s-00000-of-00003", "only_folders/train/a")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError):
        tfrush.records(name)


def test_a_gap_in_a_series_warns(tmp_path):
    make(tmp_path, "s-00000-of-00003", "s-00002-of-00003")
    with pytest.warns(UserWarning, match="missing: 's-00001-of-00003'"):
        assert len(names(tmp_path)) == 2


@pytest.mark.parametrize("name", ["with space", "[1]{2}*?", "данные/記録", "\udcff\udcfe", "a\nb", "50%#x"])
def test_odd_names(tmp_path, name):
    [path] = make(tmp_path, name)
    assert names(path) == names(os.fsencode(path)) == names(path.parent) == [name]
    assert tfrush.count(path) == 1
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tfrush.CorruptRecordError) as caught:
        names(path)
    assert caught.value.path == str(path)
    assert str(caught.value).isprintable()


def test_home_links_and_a_later_chdir(tmp_path, monkeypatch):
    [path] = make(tmp_path, "data/a")
    (tmp_path / "file").symlink_to(path)
    (tmp_path / "folder").symlink_to(path.parent)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ds = tfrush.records(["~/data/*", "file", "folder"])
    monkeypatch.chdir("/")
    assert list(ds) == [b"data/a"] * 3


@pytest.mark.parametrize("compression", COMPRESS)
def test_a_named_pipe_reads_in_file_order(tmp_path, compression):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = COMPRESS[compression](framed(numbered(number, bytes(100)) for number in range(5000)))
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    ds = tfrush.read(pipe, NUMBER, batch_size=64)
    with pytest.raises(TypeError, match="pipe"):
        len(ds)
    assert numbers(list(ds)) == list(range(5000))
    with pytest.raises(tfrush.Error, match="copy it to a file"):
        next(iter(ds.replace(shuffle=True)))


def test_a_spark_folder_reads_whole_with_its_schema(tmp_path):
    for name in ("_SUCCESS", "day=1/part-0.gz", "day=2/part-0"):
        save(tmp_path / name, b"")
    save(tmp_path / "day=1/.part-1.gz.crc", b"crc\0junk")
    assert len(save(tmp_path / "day=1/part-1.gz", COMPRESS["gzip"](b"")).read_bytes()) == 20
    save(tmp_path / "day=2/hour=3/part-2.gz", COMPRESS["gzip"](framed(map(numbered, range(5)))))
    ds = tfrush.read(tmp_path)
    assert (sorted(ds.features), numbers(ds), len(ds)) == (["n", "raw"], [0, 1, 2, 3, 4], 5)
