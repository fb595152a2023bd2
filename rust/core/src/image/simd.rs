//! Lets the compiler use AVX2 for plain loops, where the processor has it.

/// Runs `work`, compiled for the widest vectors. Only what is inlined into it gains.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        #[expect(unsafe_code)]
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}
