"""Detection records, whose boxes follow the random crop and flip of their image."""

import io
import tempfile

import numpy as np
import PIL.Image

import tfrush

SIDE = 128
FEATURES = {
    "image": tfrush.Image(SIDE, crop=tfrush.RandomCrop((0.4, 1)), flip=True, window="window"),
    "boxes": tfrush.Ragged("float32", (4,)),  # top, left, bottom and right, in stored pixels
}


def follow_window(batch):
    """Moves the boxes into the pixels of the delivered images. One that the crop leaves out gets no area."""
    boxes = batch["boxes"]
    windows = np.repeat(batch["window"], boxes.row_lengths(), axis=0)
    corner, size, flipped = windows[:, [0, 1, 0, 1]], windows[:, [2, 3, 2, 3]], windows[:, 4] == 1
    moved = np.clip((boxes.values - corner) / size, 0, 1)
    moved[flipped, 1::2] = 1 - moved[flipped, 3::-2]
    return batch | {"boxes": tfrush.RaggedArray(moved * SIDE, boxes.row_splits)}


def scene(rng):
    """A white box on black."""
    pixels, (top, left) = np.zeros((120, 160), np.uint8), rng.integers(20, 60, 2)
    pixels[top : top + 40, left : left + 70] = 255
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"image": file.getvalue(), "boxes": np.array([[top, left, top + 40, left + 70]], np.float32)}


with tempfile.TemporaryDirectory() as folder:
    with tfrush.Writer(f"{folder}/scenes", FEATURES) as writer:
        for seed in range(32):
            writer.write(scene(np.random.default_rng(seed)))

    for batch in tfrush.read(writer.paths, FEATURES, batch_size=8, shuffle=True).map(follow_window):
        for image, [box] in zip(batch["image"], batch["boxes"], strict=True):
            rows, columns = np.nonzero(image[..., 0] > 127)
            assert np.allclose(box, [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1], atol=1)
    print("the boxes match the pixels")
