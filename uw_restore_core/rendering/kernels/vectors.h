/* The few operations that each processor spells its own way. Everything else is written once, and compiled for each.
 *
 * Loops over floats and 32-bit integers are left for the compiler to vectorise. 16-bit arithmetic is written in
 * vectors, since compilers widen it to 32 bits, at a quarter of the speed.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
/* Keeps a short loop a loop, which the compiler then vectorises. Unrolled first, it would stay scalar. */
#define VECTORISED _Pragma("GCC unroll 1")
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define UNROLLED _Pragma("GCC unroll 16")

INLINE float lesser(float a, float b) { return a < b ? a : b; }
INLINE float greater(float a, float b) { return a > b ? a : b; }
INLINE float between(float value, float low, float high) { return lesser(greater(value, low), high); }
INLINE int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

/* Rounds any 16-bit value, without a call to libm that would keep a loop from being vectorised. */
INLINE int16_t to_fixed(float value) { return (int16_t)((int)(value + 32768.5f) - 32768); }

enum { LANES = VECTOR_BITS >= 256 ? 16 : 8 };
typedef int16_t Shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
typedef uint16_t UnsignedShorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef float PairFloats __attribute__((vector_size(2 * LANES), aligned(4), may_alias)); /* One for each pair. */
typedef int32_t PairInts __attribute__((vector_size(2 * LANES)));
typedef int32_t Pair __attribute__((aligned(2), may_alias)); /* Two neighbouring samples. */

#define AT(samples) (*(Shorts *)(samples))
#define PAIRS(values) (*(PairFloats *)(values))
INLINE Shorts all(int16_t value) { return (Shorts){0} + value; }

/* times() is a * b / 32768, rounded. plus() and to_bytes() saturate. pair_sums() adds neighbours, a's and then b's,
 * and pair_totals() does so in 32 bits. */
#if VECTOR_BITS >= 256
INLINE Shorts times(Shorts a, Shorts b) { return (Shorts)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b); }
INLINE Shorts plus(Shorts a, Shorts b) { return (Shorts)_mm256_adds_epi16((__m256i)a, (__m256i)b); }
INLINE Shorts most(Shorts a, Shorts b) { return (Shorts)_mm256_max_epi16((__m256i)a, (__m256i)b); }
INLINE Shorts least(Shorts a, Shorts b) { return (Shorts)_mm256_min_epi16((__m256i)a, (__m256i)b); }
INLINE int any(Shorts a) { return !_mm256_testz_si256((__m256i)a, (__m256i)a); }
INLINE Shorts from_bytes(Bytes a) { return (Shorts)_mm256_cvtepu8_epi16((__m128i)a); }
INLINE Bytes to_bytes(Shorts a) {
    return (Bytes)_mm_packus_epi16(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
}
INLINE Shorts pair_sums(Shorts a, Shorts b) {
    return (Shorts)_mm256_permute4x64_epi64(_mm256_hadd_epi16((__m256i)a, (__m256i)b), 0xd8);
}
INLINE void interleave(int16_t *out, Shorts a, Shorts b) {
    __m256i low = _mm256_unpacklo_epi16((__m256i)a, (__m256i)b), high = _mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
    AT(out) = (Shorts)_mm256_permute2x128_si256(low, high, 0x20);
    AT(out + LANES) = (Shorts)_mm256_permute2x128_si256(low, high, 0x31);
}
INLINE Shorts magnitude(Shorts a) { return (Shorts)_mm256_abs_epi16((__m256i)a); }
INLINE PairInts pair_products(Shorts a, Shorts b) { return (PairInts)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
INLINE PairInts pair_totals(PairInts a, PairInts b) {
    return (PairInts)_mm256_permute4x64_epi64(_mm256_hadd_epi32((__m256i)a, (__m256i)b), 0xd8);
}
#elif VECTOR_BITS == 128
INLINE Shorts times(Shorts a, Shorts b) { return (Shorts)vqrdmulhq_s16(a, b); }
INLINE Shorts plus(Shorts a, Shorts b) { return (Shorts)vqaddq_s16(a, b); }
INLINE Shorts most(Shorts a, Shorts b) { return (Shorts)vmaxq_s16(a, b); }
INLINE Shorts least(Shorts a, Shorts b) { return (Shorts)vminq_s16(a, b); }
INLINE int any(Shorts a) { return vmaxvq_u32((uint32x4_t)a) != 0; }
INLINE Shorts from_bytes(Bytes a) { return (Shorts)vmovl_u8(a); }
INLINE Bytes to_bytes(Shorts a) { return (Bytes)vqmovun_s16(a); }
INLINE Shorts pair_sums(Shorts a, Shorts b) { return (Shorts)vpaddq_s16(a, b); }
INLINE void interleave(int16_t *out, Shorts a, Shorts b) { vst2q_s16(out, (int16x8x2_t){{a, b}}); }
INLINE Shorts magnitude(Shorts a) { return (Shorts)vabsq_s16(a); }
INLINE PairInts pair_products(Shorts a, Shorts b) {
    return (PairInts)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
INLINE PairInts pair_totals(PairInts a, PairInts b) { return (PairInts)vpaddq_s32(a, b); }
#else
#define EACH_LANE(Type, value)                                                                                         \
    Type result;                                                                                                       \
    VECTORISED for (int i = 0; i < LANES; i++) result[i] = (value);                                                    \
    return result
INLINE Shorts times(Shorts a, Shorts b) { EACH_LANE(Shorts, (a[i] * b[i] + 16384) >> 15); }
INLINE Shorts plus(Shorts a, Shorts b) { EACH_LANE(Shorts, clamp(a[i] + b[i], INT16_MIN, INT16_MAX)); }
INLINE Shorts choose(Shorts mask, Shorts a, Shorts b) { return (mask & a) | (~mask & b); }
INLINE Shorts most(Shorts a, Shorts b) { return choose(a > b, a, b); }
INLINE Shorts least(Shorts a, Shorts b) { return choose(a < b, a, b); }
INLINE int any(Shorts a) { return memcmp(&a, &(Shorts){0}, sizeof(a)) != 0; }
INLINE Shorts from_bytes(Bytes a) { return __builtin_convertvector(a, Shorts); }
INLINE Bytes to_bytes(Shorts a) { return __builtin_convertvector(least(most(a, all(0)), all(255)), Bytes); }
INLINE Shorts pair_sums(Shorts a, Shorts b) {
    EACH_LANE(Shorts, 2 * i < LANES ? a[2 * i] + a[2 * i + 1] : b[2 * i - LANES] + b[2 * i + 1 - LANES]);
}
INLINE void interleave(int16_t *out, Shorts a, Shorts b) {
    for (int i = 0; i < LANES; i++) out[2 * i] = a[i], out[2 * i + 1] = b[i];
}
INLINE Shorts magnitude(Shorts a) { return most(a, -a); }
INLINE PairInts pair_products(Shorts a, Shorts b) {
    PairInts sums;
    for (int i = 0; i < LANES / 2; i++) sums[i] = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
    return sums;
}
INLINE PairInts pair_totals(PairInts a, PairInts b) {
    return (PairInts){a[0] + a[1], a[2] + a[3], b[0] + b[1], b[2] + b[3]};
}
#endif

INLINE Shorts limited(Shorts a, int16_t low, int16_t high) { return least(most(a, all(low)), all(high)); }
INLINE PairFloats pair_squares(Shorts a) { return __builtin_convertvector(pair_products(a, a), PairFloats); }
INLINE Shorts halfway(Shorts a, Shorts b) { return (a >> 1) + ((b + 1) >> 1); }
INLINE Shorts towards(Shorts from, Shorts to, Shorts share) { return from + times(to - from, share); }

/* The caller's frame has no room past its last pixel, so `count` says how many are left of the row. */
INLINE Shorts load_bytes(const uint8_t *in, int count) {
    Bytes last = {0};
    if (count >= LANES) return from_bytes(*(const Bytes *)in);
    memcpy(&last, in, count);
    return from_bytes(last);
}

INLINE void store_bytes(uint8_t *out, Shorts levels, int count) {
    const Bytes bytes = to_bytes(levels);
    if (count >= LANES) *(Bytes *)out = bytes;
    else memcpy(out, &bytes, count);
}
