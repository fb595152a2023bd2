"""The one-line replacement of `tf.data.TFRecordDataset`.

Every method call is first made on TensorFlow's own dataset, the *reference*, which checks the arguments, traces the
functions and gives the `element_spec`. When the elements are first needed, the recorded calls are lowered:

    dataset    records the calls as `steps`
    lowering   decides how many of them leave TensorFlow, with the help of
      program    the traced map functions as one graph
      front      the part of that graph which is tfrush specs
      batching   the proof that the rest may run once a batch
    assembly   builds the tf.data pipeline that does so, which draws on
      passes     one iteration of the native reader

The native parser takes only records that TensorFlow is sure to read alike. At the first other one, or at a damaged
file, the pass is *handed over*: its remaining records go through the user's functions as TensorFlow traced them. So
TensorFlow itself gives every unusual answer and raises every error of parsing.
"""

from .dataset import TFRecordDataset, explain

__all__ = ["TFRecordDataset", "explain"]
