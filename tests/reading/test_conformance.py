"""Records, with TensorFlow as the oracle."""

import pytest
import tensorflow as tf

import tfrush
from tests.support import cases
from tests.support.files import until_error
from tests.support.real import is_metadata

WHOLE = [b"first", b"second", b"third"]
# TensorFlow refuses these or ends them early, though every byte is there.
READ_WHOLE = {
    "gzip_empty_member_between": [*WHOLE, b"fourth"],
    "gzip_lower_case_name": WHOLE,
    "zlib_two_streams": [*WHOLE, b"fourth"],
}
# TensorFlow ends these without a word, though they are cut or have stray bytes.
REPORTED = {
    "plain_cut_in_length",
    "plain_cut_in_length_crc",
    "plain_eleven_trailing_zeros",
    "plain_short_text",
    "gzip_flushed_not_closed",
    "gzip_cut_in_gzip_header",
    "gzip_cut_between_records",
    "gzip_cut_in_record_header",
    "gzip_cut_in_trailer",
    "zlib_cut_in_trailer",
    "zlib_trailing_garbage",
}


@pytest.mark.parametrize("case", cases.FILE_CASES, ids=lambda case: case.name)
def test_file_cases(case, tmp_path):
    theirs, their_error = cases.tf_file(case, tmp_path)
    path = tmp_path / f"{case.name}.tfrecord"
    if case.compression == "BZIP2":
        with pytest.raises(ValueError, match="compression must be one of"):
            tfrush.records(path, compression=case.compression)
        return
    ours, error = until_error(tfrush.records(path, compression=case.compression))
    if case.name in READ_WHOLE:
        assert (ours, error) == (READ_WHOLE[case.name], None)
    elif their_error or case.name in REPORTED:
        assert isinstance(error, tfrush.CorruptRecordError)
        assert (error.path, error.record) == (str(path), len(ours))
        # TensorFlow withholds what it inflated together with the damage.
        assert ours == theirs or (case.compression and ours[: len(theirs)] == theirs and ours == WHOLE[: len(ours)])
    else:
        assert (ours, error) == (theirs, None)
        assert list(tfrush.records(path)) == theirs


def test_every_real_file_with_no_compression_argument(real_files):
    read = 0
    for path in sorted(path for path in real_files.rglob("*") if path.is_file()):
        if is_metadata(path):
            with pytest.raises(tfrush.CorruptRecordError):
                list(tfrush.records(path))
            continue
        compression = {b"\x1f\x8b": "GZIP", b"\x78\x9c": "ZLIB"}.get(path.read_bytes()[:2], "")
        theirs = list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())
        assert list(tfrush.records(path)) == theirs, path
        assert sorted(tfrush.records(path, shuffle=True)) == sorted(theirs)
        assert tfrush.count(path) == len(theirs)
        read += 1
    assert read >= 19
