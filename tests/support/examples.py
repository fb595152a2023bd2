"""Builds records with the protobuf library, and compares parsed columns with TensorFlow's."""

import numpy as np
import tensorflow as tf

import tfrush


def feature(value):
    """A Feature of the kind of `value`; None has no kind."""
    made = tf.train.Feature()
    if value is None:
        return made
    values = np.array(value, object).ravel() if _is_bytes(value) else np.ravel(value)
    held = {"O": made.bytes_list, "f": made.float_list}.get(values.dtype.kind, made.int64_list)
    held.SetInParent()
    held.value.extend(values.tolist())
    return made


def _is_bytes(value):
    return isinstance(value, bytes) or (isinstance(value, list) and bool(value) and _is_bytes(value[0]))


def example(**values):
    features = tf.train.Features(feature={key: feature(value) for key, value in values.items()})
    return tf.train.Example(features=features).SerializeToString()


def sequence_example(context=None, **lists):
    made = tf.train.SequenceExample.FromString(example(**context or {}))
    for key, steps in lists.items():
        made.feature_lists.feature_list[key].feature.extend(map(feature, steps))
    return made.SerializeToString()


def written(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def assert_same(ours, theirs):
    """Checks tfrush's columns against TensorFlow's tensors, bit for bit."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for name in theirs:
            assert_same(ours[name], theirs[name])
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, tf.SparseTensor):
        assert isinstance(ours, tfrush.SparseArray)
        assert_same(ours, (theirs.indices, theirs.values, theirs.dense_shape))
    elif isinstance(theirs, tf.RaggedTensor):
        assert isinstance(ours, tfrush.RaggedArray)
        assert_same((ours.values, ours.row_splits), (theirs.values, theirs.row_splits.numpy().astype(np.int64)))
    elif isinstance(ours, bytes):
        assert ours == theirs.numpy()
    else:
        theirs = np.asarray(theirs.numpy() if tf.is_tensor(theirs) else theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tolist() == theirs.tolist() if ours.dtype.hasobject else ours.tobytes() == theirs.tobytes()
