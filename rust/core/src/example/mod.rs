//! The wire format of `Example` and `SequenceExample`.
