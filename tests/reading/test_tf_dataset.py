import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrush
import tfrush.tf
from tests.support.examples import assert_same, example
from tests.support.files import NUMBER, batches, framed, numbered_files, numbers, resources, save, settles

SPECS = {
    "n": tf.io.FixedLenFeature([], tf.int64),
    "text": tf.io.FixedLenFeature([], tf.string),
    "ragged": tf.io.RaggedFeature(tf.int64),
    "sparse": tf.io.VarLenFeature(tf.string),
    "padded": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
}
RECORDS = [
    example(n=n, text=b"a\0" * (n % 3), ragged=np.arange(n % 5), sparse=[b"x"] * (1 + n % 2), padded=np.ones(n % 4))
    for n in range(100)
]


def through_generator(ds):
    generator, signature = tfrush.tf.generator(ds)
    return tf.data.Dataset.from_generator(generator, output_signature=signature)


@pytest.fixture(params=[tfrush.tf.dataset, through_generator])
def bridge(request):
    return request.param


@pytest.fixture
def ds(tmp_path):
    return tfrush.read(numbered_files(tmp_path, [30, 20]), NUMBER, batch_size=8)


@pytest.mark.parametrize("batch_size", [1, 7, 90])
def test_elements_equal_tensorflows(tmp_path, bridge, batch_size):
    path = save(tmp_path / "a", framed(RECORDS))
    theirs = tf.data.TFRecordDataset(str(path)).batch(batch_size).map(lambda r: tf.io.parse_example(r, SPECS))
    ds = tfrush.read(path, SPECS, batch_size=batch_size)
    assert bridge(ds).element_spec == theirs.element_spec
    for plain, bridged, expected in zip(list(ds), bridge(ds), theirs, strict=True):
        assert_same(plain, expected)
        assert_same(plain, bridged)


def test_unbatched_elements(tmp_path, bridge):
    ds = tfrush.read(save(tmp_path / "a", framed(RECORDS)), SPECS)
    for plain, bridged in zip(list(ds), bridge(ds), strict=True):
        assert_same(plain, bridged)
    assert list(bridge(tfrush.records(tmp_path / "a")).as_numpy_iterator()) == RECORDS


def test_shapes_and_cardinality(ds, index_cache):
    assert tfrush.tf.dataset(ds, cardinality=False).cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert not any(index_cache.iterdir())
    assert tfrush.tf.dataset(ds.replace(drop_remainder=True)).element_spec["n"].shape == [8]
    assert len(tfrush.tf.dataset(ds.replace(epochs=2))) == 14
    assert tfrush.tf.dataset(ds.replace(epochs=None)).cardinality() == tf.data.INFINITE_CARDINALITY
    assert tfrush.tf.dataset(ds.replace(on_error="skip")).cardinality() == tf.data.UNKNOWN_CARDINALITY


def test_large_batches_are_not_copied(tmp_path, bridge):
    paths = numbered_files(tmp_path, [8], raw=lambda _: bytes(1 << 17))
    made = []
    ds = tfrush.read(paths, {"raw": tfrush.Raw("uint8", (1 << 17,))}, batch_size=4).select("raw")
    for tensor in bridge(ds.map(lambda array: made.append(array) or array)):
        assert np.asarray(memoryview(tensor)).ctypes.data in [array.ctypes.data for array in made]


def test_a_loop_in_tf_function(ds, bridge):
    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for batch in dataset:
            result += tf.reduce_sum(batch["n"])
        return result

    assert [total(bridge(ds)), total(bridge(ds)), ds.epoch] == [1225, 1225, 2]


def test_an_initializable_iterator_in_graph_mode(ds, bridge):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(bridge(ds))
        batch = iterator.get_next()
        for _ in range(2):
            session.run(iterator.initializer)
            assert numbers(session.run(batch) for _ in range(7)) == list(range(50))
            with pytest.raises(tf.errors.OutOfRangeError):
                session.run(batch)


def test_damage_comes_after_the_batches_before_it(ds, tmp_path, bridge):
    path = tmp_path / "00001.tfrecord"
    path.write_bytes(path.read_bytes()[:-1])
    iterator = iter(bridge(ds))
    assert numbers(next(iterator) for _ in range(6)) == list(range(48))
    with pytest.raises(tf.errors.OpError, match=r"00001\.tfrecord, record 19"):
        next(iterator)


def test_leaving_early_frees_the_threads_and_keeps_the_epoch(ds, bridge):
    dataset = bridge(ds)
    before = resources()[0]
    next(iter(dataset))
    assert settles(lambda: resources()[0] == before) and ds.epoch == 0


class Recorder(keras.Model):
    """Notes the numbers of each training step."""

    def __init__(self):
        super().__init__()
        self.seen = lambda: None
        self.seen.batches = []
        self.compile(jit_compile=False)

    def train_step(self, batch):
        tf.numpy_function(lambda n: self.seen.batches.append(n.tolist()), [batch["n"]], [])
        return {"loss": 0.0}


def test_fit_takes_each_epoch_in_its_own_order_and_resumes(ds):
    expected = batches(ds.replace(shuffle=True, epochs=3))
    model = Recorder()
    model.fit(tfrush.tf.dataset(ds.replace(shuffle=True)), epochs=3, shuffle=False, verbose=0)
    assert model.seen.batches == expected

    model, resumed = Recorder(), ds.replace(shuffle=True)
    resumed.set_epoch(1, step=2)
    model.fit(tfrush.tf.dataset(resumed), initial_epoch=1, epochs=2, shuffle=False, verbose=0)
    model.fit(tfrush.tf.dataset(resumed), initial_epoch=2, epochs=3, shuffle=False, verbose=0)
    assert model.seen.batches == expected[7 + 2 :]
