//! Reads TFRecord files into columns on all cores.
