//! TensorFlow's rules for the order of records, as adaptors of a scan.
