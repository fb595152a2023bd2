"""A scalar, a vector, a matrix and tensors, whose shapes are stored in the records."""

import tempfile

import numpy as np

import tfrush

FEATURES = {
    "scalar": tfrush.Fixed("int64"),
    "vector": tfrush.Fixed("float32", (3,)),
    # A flat list of floats, with its shape in the feature "matrix_shape".
    "matrix": tfrush.Fixed("float32", "matrix_shape"),
    # Raw bytes, with two of their sizes in features of their own.
    "pixels": tfrush.Raw("uint8", ("height", "width", 3)),
    # What tf.io.serialize_tensor writes, which holds its own shape.
    "tensor": tfrush.Tensor("float64"),
}

rng = np.random.default_rng(0)
columns = {
    "scalar": np.arange(4),
    "vector": rng.random((4, 3), np.float32),
    "matrix": [rng.random((2, n), np.float32) for n in range(1, 5)],
    "pixels": [rng.integers(0, 256, (n, 5, 3), np.uint8) for n in range(1, 5)],
    "tensor": [rng.random((2,) * n) for n in range(1, 5)],
}

with tempfile.TemporaryDirectory() as folder:
    paths = tfrush.write(f"{folder}/shapes", columns, FEATURES)
    print("stored:", tfrush.infer(paths))

    # Where the spec does not fix the shape, a batch is a list of arrays.
    [batch] = tfrush.read(paths, FEATURES, batch_size=4)
    for name, written in columns.items():
        print(name, [row.shape for row in batch[name]])
        assert all(np.array_equal(*pair) for pair in zip(batch[name], written, strict=True))
