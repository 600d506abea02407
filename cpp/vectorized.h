#pragma once

#include <cstddef>

// Compiles a function for several widths of SIMD register, of which the processor's widest is
// chosen at load time. The thread sanitizer starts too late for that, and Clang wants every
// declaration of the function to say so.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__clang__)
#define SHUNLU_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define SHUNLU_VECTORIZED
#endif
