//! Encodes columns as records, and writes them to files.
