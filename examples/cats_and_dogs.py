"""JPEG records with a 90/10 split, into Keras. The training side is cropped and flipped at random."""

import io
import tempfile

import keras
import numpy as np
import PIL.Image

import tfrush
import tfrush.keras

rng = np.random.default_rng(0)


def photo(is_dog):
    """A stand-in of any size: cats are reddish, and dogs bluish."""
    pixels = rng.integers(0, 128, (*rng.integers(40, 90, 2), 3), np.uint8)
    pixels[..., 2 * is_dog] += 100
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def features(**augmentation):
    return {"image": tfrush.Image(32, dtype="float32", scale=1 / 255, **augmentation), "label": tfrush.Fixed("int64")}


with tempfile.TemporaryDirectory() as folder:
    labels = np.repeat([0, 1], 200)
    paths = tfrush.write(f"{folder}/pets", {"image": [photo(label) for label in labels], "label": labels})

    train, held_out = tfrush.read(paths, features(), batch_size=20).select("image", "label").split([0.9, 0.1])
    train = train.replace(features=features(crop=tfrush.RandomCrop((0.5, 1)), flip=True), shuffle=True)

    layers = [keras.layers.Conv2D(8, 3), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((32, 32, 3)), *layers])
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    model.fit(tfrush.keras.dataset(train), epochs=3, shuffle=False, verbose=2)
    _, accuracy = model.evaluate(tfrush.keras.dataset(held_out), verbose=2)
    assert (train.num_records, held_out.num_records) == (360, 40) and accuracy > 0.9
