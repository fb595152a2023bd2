import gzip
import io
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfrush
from tests.support.files import COMPRESS, framed, header, run, save

RECORDS = [b"one", b"two"]
FILE = framed(RECORDS)
GZIP = COMPRESS["gzip"]


@pytest.mark.parametrize("shuffle", [False, "global", "blocks"])
def test_compression_is_told_by_content(tmp_path, shuffle):
    like_gzip, like_zlib = bytes(35_615), bytes(0x9C78)
    files = {
        "gzip.tfrecord": GZIP(FILE),
        "zlib.gz": COMPRESS["zlib"](FILE),
        "plain.gz": FILE,
        "joined": GZIP(FILE[:7]) + GZIP(FILE[7:]),
        "hollow": GZIP(b"") + GZIP(FILE[:19]) + GZIP(b"") + GZIP(FILE[19:]) + GZIP(b""),
        "like_gzip": framed([like_gzip]),
        "like_zlib": framed([like_zlib]),
    }
    ds = tfrush.records([save(tmp_path / name, content) for name, content in files.items()], shuffle=shuffle)
    assert sorted(iter(ds)) == sorted([*RECORDS * 5, like_gzip, like_zlib]) and len(ds) == 12


@pytest.mark.parametrize("real", COMPRESS)
@pytest.mark.parametrize("stated", COMPRESS)
def test_a_wrong_compression_names_the_real_one(tmp_path, real, stated):
    path = save(tmp_path / "a", COMPRESS[real](FILE))
    assert tfrush.count(path) == 2
    ds = tfrush.records(path, compression=stated.upper())
    for way in (ds, ds.replace(shuffle=True), ds.replace(on_error="skip", max_errors=0)):
        if real == stated:
            assert sorted(iter(way)) == RECORDS
        else:
            with pytest.raises(tfrush.CorruptRecordError, match=f'compression="{real}"'):
                next(iter(way))


def archive(kind):
    out = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w") as file:
            file.writestr("a.tfrecord", FILE)
    elif kind == "tar":
        with tarfile.open(fileobj=out, mode="w") as file:
            file.addfile(tarfile.TarInfo("a.tfrecord"))
    else:
        pq.write_table(pa.table({"a": [1]}), out)
    return out.getvalue()


FOREIGN = [
    ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"),
    ("HTML", b"\n<!DOCTYPE html><html><title>404</title></html>"),
    ("CSV", b"id,label\n1,cat\n2,dog\n"),
    ("CSV", b"\xef\xbb\xbfid;label\r\n1;cat\r\n2;dog\r\n"),
    ("CSV", GZIP(b"id,label\n1,cat\n2,dog\n")),
    ("zip", archive("zip")),
    ("tar", archive("tar")),
    ("tar", GZIP(archive("tar"))),
    ("Parquet", archive("parquet")),
    ("ArrayRecord", bytes.fromhex("83af70d10d884a3f 0000000000000000 4000000000000000 91bac23c9287e1a9") + bytes(32)),
    ("zstd", pa.compress(FILE, "zstd", asbytes=True)),
    ("Snappy", b"\xff\x06\x00\x00sNaPpY" + bytes(20)),
    ("Snappy", len(block := pa.compress(FILE, "snappy", asbytes=True)).to_bytes(4) + block),
    ("Snappy", len(FILE).to_bytes(4) + len(block).to_bytes(4) + block),
]


@pytest.mark.parametrize(("what", "content"), FOREIGN, ids=[what for what, _ in FOREIGN])
def test_other_formats_are_named(tmp_path, what, content):
    path = save(tmp_path / "a.tfrecord", content)
    for attempt in (lambda: next(iter(tfrush.records(path))), lambda: tfrush.count(path), lambda: tfrush.read(path)):
        with pytest.raises(tfrush.CorruptRecordError, match=f"found .*{what}"):
            attempt()


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_huge_record_between_small_ones(tmp_path, compression):
    payloads = [b"before", bytes(range(250)) * 400_000, b"after"]
    path = save(tmp_path / "a", COMPRESS[compression](framed(payloads)))
    for shuffle in (False, True):
        assert sorted(iter(tfrush.records(path, memory="64KiB", shuffle=shuffle))) == sorted(payloads)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_nothing_is_allocated_on_a_headers_word(tmp_path, compression):
    for length in (2**31 - 1, 2**31, 2**62):
        save(tmp_path / str(length), COMPRESS[compression](FILE + header(length) + bytes(100_000)))
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + (600 << 20),) * 2)
        for length in (2**31 - 1, 2**31, 2**62):
            ds = tfrush.records(f"{sys.argv[1]}/{length}", threads=2)
            print(until_error(iter(ds))[1], until_error(iter(ds.replace(shuffle=True)))[1])
            assert len(list(ds.replace(on_error="skip"))) == 2
    """
    truncated, *too_long = run(code, tmp_path).splitlines()
    assert [truncated.count("truncated"), *(line.count("the limit is 2 GiB") for line in too_long)] == [2, 2, 2]


def test_a_thousandfold_gzip_file_streams_within_memory(tmp_path):
    member = gzip.compress(framed([bytes(4 << 20)] * 4), 9)
    path = save(tmp_path / "a", member * 64)
    assert path.stat().st_size * 1000 < 1 << 30
    code = """
        before = memory("VmRSS")
        print(sum(map(len, tfrush.records(sys.argv[1], memory="32MiB", threads=2))), memory("VmHWM") - before)
    """
    total, grown = map(int, run(code, path).split())
    assert total == 1 << 30 and grown < 64 << 20
