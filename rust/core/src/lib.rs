//! Reads TFRecord files into columns on all cores.

pub mod image;
