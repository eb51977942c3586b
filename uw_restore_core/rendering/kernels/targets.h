/* The processors that the kernels are compiled for. Plain loops become vector code in a function of each target. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The tests lower this, to run each narrower version on one machine. */
#ifndef UW_RESTORE_VECTOR_BITS
#define UW_RESTORE_VECTOR_BITS 512
#endif

#define INLINE static inline __attribute__((always_inline))
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512vbmi,fma")))
/* Keeps a short loop a loop, which the compiler then vectorises. Unrolled first, it would stay scalar. */
#define VECTORISED _Pragma("GCC unroll 1")

INLINE int vector_bits(void) {
    int bits = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) bits = 256;
    /* VBMI also rules out the early AVX-512 processors, which slow their clock for it. */
    if (__builtin_cpu_supports("avx512vbmi")) bits = 512;
#elif defined(__aarch64__)
    bits = 128;
#endif
    return bits < UW_RESTORE_VECTOR_BITS ? bits : UW_RESTORE_VECTOR_BITS;
}

INLINE float lesser(float a, float b) { return a < b ? a : b; }
INLINE float greater(float a, float b) { return a > b ? a : b; }
INLINE float between(float value, float low, float high) { return lesser(greater(value, low), high); }
INLINE int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }
INLINE int16_t clamp16(int16_t value, int16_t low, int16_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* Rounds any 16-bit value, without a call to libm that would keep a loop from being vectorised. */
INLINE int16_t to_fixed(float value) { return (int16_t)((int)(value + 32768.5f) - 32768); }

/* a * b / 32768, rounded, in the form that compilers know for one instruction. */
INLINE int16_t times(int16_t a, int16_t b) { return (int16_t)((((a * b) >> 14) + 1) >> 1); }
