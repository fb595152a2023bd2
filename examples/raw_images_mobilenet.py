"""224x224 raw images with one-hot labels, into MobileNetV2."""

import tempfile

import keras
import numpy as np
import tensorflow as tf

import tfrush
import tfrush.tf

FEATURES = {"img_raw": tfrush.Raw("uint8", (224, 224, 3)), "label": tfrush.Fixed("int64")}

with tempfile.TemporaryDirectory() as folder:
    images = np.random.default_rng(0).integers(0, 256, (8, 224, 224, 3), np.uint8)
    paths = tfrush.write(f"{folder}/images", {"img_raw": images, "label": np.arange(8) % 2}, FEATURES)

    ds = tfrush.read(paths, FEATURES, batch_size=4, shuffle=True).select("img_raw", "label")
    batches = tfrush.tf.dataset(ds).map(lambda x, y: (tf.cast(x, tf.float32) / 127.5 - 1, tf.one_hot(y, 2)))

    model = keras.applications.MobileNetV2((224, 224, 3), alpha=0.35, weights=None, classes=2)
    model.compile("sgd", "categorical_crossentropy")
    [loss] = model.fit(tfrush.tf.prefetch(batches), shuffle=False, verbose=2).history["loss"]
    assert np.isfinite(loss) and model.optimizer.iterations.numpy() == 2
