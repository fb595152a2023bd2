//! Turns each of `tfrush_core::checks` into a libFuzzer target. `make fuzz` runs them all.

use std::path::Path;

use tfrush_core::checks::Check;

#[macro_export]
macro_rules! target {
    ($check:ident) => {
        use tfrush_core::checks::$check;
        libfuzzer_sys::fuzz_target!(init: $crate::prepare(&$check), |input: &[u8]| ($check.run)(input));
    };
}

/// Puts the check's seeds into its corpus.
pub fn prepare(check: &Check) {
    // libFuzzer's hook aborts even on a codec's panic that the image wrapper turns into an error.
    drop(std::panic::take_hook());
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(check.name);
    std::fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in (check.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
