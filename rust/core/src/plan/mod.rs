//! Which records go to which rows.
