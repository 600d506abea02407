#pragma once

#include <cstddef>

// Compiles a function for several widths of SIMD register, of which the processor's widest is
// chosen at load time. The thread sanitizer starts too late for that, and Clang wants every
// declaration of the function to say so.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__clang__)
#define SHUNLU_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#define SHUNLU_HAS_CLONES
#else
#define SHUNLU_VECTORIZED
#endif

namespace shunlu {

// The width of the registers that such a function uses on this processor.
inline size_t register_bytes() {
#ifdef SHUNLU_HAS_CLONES
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

}  // namespace shunlu
