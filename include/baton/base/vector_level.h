#pragma once

namespace baton {

// The sets of vector instructions that we have code for. Each includes those before it.
enum class VectorLevel { none, avx2, avx512 };

// Asked at run time, so that one binary runs on any CPU of its architecture.
inline VectorLevel best_vector_level() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2"))
    return VectorLevel::avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return VectorLevel::avx2;
#endif
  return VectorLevel::none;
}

}  // namespace baton
