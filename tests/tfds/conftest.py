"""Small datasets that the tensorflow-datasets package prepares, offline."""

import numpy as np
import pytest


@pytest.fixture(scope="package")
def tfds():
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    # setattr fails if a new version renames the switch, so that no test goes on with the look-ups on.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gcs_utils, "_is_gcs_disabled", True)
        patch.setattr(gcs_utils, "exists", lambda path: False)
        yield tensorflow_datasets


@pytest.fixture(scope="package")
def prepare(tfds, tmp_path_factory):
    """`prepare(features, {split: examples})` gives the builder."""

    def prepare(features, splits):
        with tfds.core.registered.skip_registration():

            class Toy(tfds.core.GeneratorBasedBuilder):
                VERSION = tfds.core.Version("1.0.0")

                def _info(self):
                    return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

                def _split_generators(self, _):
                    return {name: self._generate_examples(examples) for name, examples in splits.items()}

                def _generate_examples(self, examples):
                    return enumerate(examples)

        builder = Toy(data_dir=tmp_path_factory.mktemp("tfds"))
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3))
        return builder

    return prepare


@pytest.fixture(scope="package")
def numbers(tfds, prepare):
    features = {"id": np.int64, "meta": {"parity": tfds.features.ClassLabel(names=["even", "odd"])}}
    ids = {"train": range(50), "test": range(100, 110)}
    return prepare(features, {name: [{"id": n, "meta": {"parity": n % 2}} for n in ids[name]] for name in ids})


@pytest.fixture(scope="package")
def as_tfds_reads(tfds):
    """The elements of a split in file order, as TFDS gives them."""
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return lambda builder, split="train": builder.as_dataset(split=split, read_config=in_order)
