"""Prints the table of JPEG decoders in docs/images.md. Needs cargo, Pillow, scikit-image and simplejpeg."""

import ctypes
import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image
from skimage import data

HERE = Path(__file__).parent
ROUNDS = 100
OUT = np.zeros(2000 * 3000 * 3, np.uint8)


def image_sets():
    photos = [Image.fromarray(load()) for load in (data.astronaut, data.coffee, data.chelsea, data.rocket)]
    medium = [photo.resize((480, 375)) for photo in photos]
    large = Image.fromarray(np.tile(np.asarray(photos[0]), (4, 6, 1))[:2000, :3000])
    return {
        "480x375, 4:2:0, quality 90": encode(medium, quality=90),
        "the same, optimised tables": encode(medium, quality=90, optimize=True),
        "480x375, 4:4:4, quality 95": encode(medium, quality=95, subsampling=0),
        "480x375, grey, quality 90": encode([photo.convert("L") for photo in medium], quality=90),
        "480x375, progressive, quality 90": encode(medium, quality=90, progressive=True),
        "64x64, quality 75": encode([photo.resize((64, 64)) for photo in photos], quality=75),
        "3000x2000, quality 90": encode([large], quality=90),
    }


def encode(images, **options):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        image.save(file, "JPEG", **options)
    return [file.getvalue() for file in files]


def decoders():
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=HERE, check=True)
    suffix = "dylib" if sys.platform == "darwin" else "so"
    library = ctypes.CDLL(HERE / "target" / "release" / f"libjpeg_decoders.{suffix}")

    def rust(function):
        function.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t]
        address = OUT.ctypes.data
        return lambda jpeg: function(jpeg, len(jpeg), address, OUT.size)

    return {
        "libjpeg-turbo": lambda jpeg: simplejpeg.decode_jpeg(jpeg, buffer=OUT),
        "its fast DCT": lambda jpeg: simplejpeg.decode_jpeg(jpeg, buffer=OUT, fastdct=True),
        "`libjpeg-turbo-rs`": rust(library.turbo_rs),
        "`zune-jpeg`": rust(library.zune),
        "tfrush": rust(library.whole),
        "tfrush, to 224": rust(library.resized),
        "tfrush, middle to 224": rust(library.cropped),
    }


def microseconds(candidates, jpegs):
    """The candidates take turns, so that a change in the machine's load meets them all."""
    seconds = np.zeros((ROUNDS, len(candidates), len(jpegs)))
    for index in np.ndindex(seconds.shape):
        start = time.thread_time()
        candidates[index[1]](jpegs[index[2]])
        seconds[index] = time.thread_time() - start
    return seconds.min(axis=0).mean(axis=1) * 1e6


def main():
    candidates = decoders()
    print("| Images |", " | ".join(candidates), "|")
    print("|---|" + "--:|" * len(candidates))
    for name, jpegs in image_sets().items():
        times = microseconds(list(candidates.values()), jpegs)
        print(f"| {name} |", " | ".join(f"{value:,.0f}" for value in times), "|")


if __name__ == "__main__":
    main()
