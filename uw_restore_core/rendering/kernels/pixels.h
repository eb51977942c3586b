/* Each processor's way of moving pixels between interleaved bytes and a vector for each channel.
 *
 * Floats hold levels. In fixed point a level is unpacked as (level - 128) * 256, and packed from a whole number.
 * Wide is the widest vector of 16-bit numbers.
 */
#pragma once
#include "kernels.h"
#include "vectors.h"

typedef float Floats1 __attribute__((vector_size(4), may_alias));

INLINE void single_unpack(const uint8_t *in, Floats1 rgb[3]) {
    for (int c = 0; c < 3; c++) rgb[c][0] = in[c];
}

INLINE void single_pack(const Floats1 rgb[3], uint8_t *out) {
    for (int c = 0; c < 3; c++) {
        int level = (int)rgb[c][0];
        out[c] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
    }
}

#if VECTOR_BITS
typedef float Floats __attribute__((vector_size(VECTOR_BITS / 8), aligned(4), may_alias));
#endif

#if VECTOR_BITS >= 256
#define BOTH_HALVES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

INLINE __m256i load_halves(const uint8_t *low, const uint8_t *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)low)),
                                   _mm_loadu_si128((const __m128i *)high), 1);
}

INLINE void fixed_unpack(const uint8_t *in, Shorts rgb[3]) {
    /* In each half, eight pixels are loaded as bytes 0-15 and 8-23. Each load gives four of them. */
    const __m256i first =
        BOTH_HALVES(-128, 0, -128, 3, -128, 6, -128, 9, -128, -128, -128, -128, -128, -128, -128, -128);
    const __m256i rest =
        BOTH_HALVES(-128, -128, -128, -128, -128, -128, -128, -128, -128, 4, -128, 7, -128, 10, -128, 13);
    const __m256i centre = _mm256_set1_epi8(-128);
    __m256i low = load_halves(in, in + 24) ^ centre, high = load_halves(in + 8, in + 32) ^ centre;
    for (int c = 0; c < 3; c++) {
        rgb[c] = (Shorts)(_mm256_shuffle_epi8(low, _mm256_add_epi8(first, _mm256_set1_epi8(c))) |
                           _mm256_shuffle_epi8(high, _mm256_add_epi8(rest, _mm256_set1_epi8(c))));
    }
}

INLINE void fixed_pack(const Shorts rgb[3], uint8_t *out) {
    __m256i red_green = _mm256_packus_epi16((__m256i)rgb[0], (__m256i)rgb[1]);
    __m256i blue = _mm256_packus_epi16((__m256i)rgb[2], (__m256i)rgb[2]);
    __m256i head = _mm256_shuffle_epi8(red_green, BOTH_HALVES(0, 8, -1, 1, 9, -1, 2, 10, -1, 3, 11, -1, 4, 12, -1, 5)) |
                   _mm256_shuffle_epi8(blue, BOTH_HALVES(-1, -1, 0, -1, -1, 1, -1, -1, 2, -1, -1, 3, -1, -1, 4, -1));
    __m256i tail = _mm256_shuffle_epi8(red_green, BOTH_HALVES(13, -1, 6, 14, -1, 7, 15, -1, 0, 0, 0, 0, 0, 0, 0, 0)) |
                   _mm256_shuffle_epi8(blue, BOTH_HALVES(-1, 5, -1, -1, 6, -1, -1, 7, 0, 0, 0, 0, 0, 0, 0, 0));
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(head));
    _mm_storel_epi64((__m128i *)(out + 16), _mm256_castsi256_si128(tail));
    _mm_storeu_si128((__m128i *)(out + 24), _mm256_extracti128_si256(head, 1));
    _mm_storel_epi64((__m128i *)(out + 40), _mm256_extracti128_si256(tail, 1));
}
#elif VECTOR_BITS == 128
INLINE void floats_unpack(const uint8_t *in, Floats rgb[3]) {
    /* Four pixels are loaded as bytes 0-7 and 4-11. An index past the table gives zero. */
    const uint32x4_t picks[3] = {{0, 3, 6, 13}, {1, 4, 7, 14}, {2, 5, 12, 15}};
    uint8x16_t bytes = vcombine_u8(vld1_u8(in), vld1_u8(in + 4));
    for (int c = 0; c < 3; c++)
        rgb[c] = vcvtq_f32_u32((uint32x4_t)vqtbl1q_u8(bytes, (uint8x16_t)(picks[c] | 0xffffff00)));
}

INLINE void floats_pack(const Floats rgb[3], uint8_t *out) {
    const uint8x16_t order = {0, 4, 8, 1, 5, 9, 2, 6, 5, 9, 2, 6, 10, 3, 7, 11};
    /* The conversion clamps at black, and the saturating moves at white. */
    uint16x8_t red_green = vqmovn_high_u32(vqmovn_u32(vcvtq_u32_f32(rgb[0])), vcvtq_u32_f32(rgb[1]));
    uint16x8_t blue = vcombine_u16(vqmovn_u32(vcvtq_u32_f32(rgb[2])), vdup_n_u16(0));
    uint8x16_t packed = vqtbl1q_u8(vqmovn_high_u16(vqmovn_u16(red_green), blue), order);
    vst1_u8(out, vget_low_u8(packed));
    vst1_u8(out + 4, vget_high_u8(packed));
}

INLINE void fixed_unpack(const uint8_t *in, Shorts rgb[3]) {
    uint8x8x3_t bytes = vld3_u8(in);
    for (int c = 0; c < 3; c++) rgb[c] = (Shorts)vshll_n_u8(bytes.val[c] ^ 128, 8);
}

INLINE void fixed_pack(const Shorts rgb[3], uint8_t *out) {
    vst3_u8(out, (uint8x8x3_t){{vqmovun_s16(rgb[0]), vqmovun_s16(rgb[1]), vqmovun_s16(rgb[2])}});
}
#else
INLINE void fixed_unpack(const uint8_t *in, Shorts rgb[3]) {
    for (int c = 0; c < 3; c++)
        VECTORISED for (int i = 0; i < LANES; i++) rgb[c][i] = (in[3 * i + c] - 128) * 256;
}
#endif

#if VECTOR_BITS == 256
INLINE void floats_unpack(const uint8_t *in, Floats rgb[3]) {
    __m256i bytes = load_halves(in, in + 8); /* So the upper half's four pixels start at its byte 4. */
    for (int c = 0; c < 3; c++) {
        __m256i pick = _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(0x80808000 + c));
        rgb[c] = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, pick));
    }
}

INLINE void floats_pack(const Floats rgb[3], uint8_t *out) {
    __m256i red = _mm256_cvttps_epi32(rgb[0]), green = _mm256_cvttps_epi32(rgb[1]), blue = _mm256_cvttps_epi32(rgb[2]);
    /* The saturating packs do the clamping. */
    __m256i planar = _mm256_packus_epi16(_mm256_packs_epi32(red, green), _mm256_packs_epi32(blue, blue));
    __m256i halves = _mm256_shuffle_epi8(planar, BOTH_HALVES(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0));
    __m256i packed = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(packed));
    _mm_storel_epi64((__m128i *)(out + 16), _mm256_extracti128_si256(packed, 1));
}
#endif

#if VECTOR_BITS == 512
typedef int16_t Wide __attribute__((vector_size(64), aligned(2), may_alias));

INLINE void floats_unpack(const uint8_t *in, Floats rgb[3]) {
    const __m512i reds = _mm512_setr_epi32(0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45);
    __m512i bytes = _mm512_inserti32x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)in)),
                                       _mm_loadu_si128((const __m128i *)(in + 32)), 2);
    for (int c = 0; c < 3; c++) {
        __m512i pick = _mm512_add_epi32(reds, _mm512_set1_epi32(c));
        rgb[c] = _mm512_cvtepi32_ps(_mm512_maskz_permutexvar_epi8(0x1111111111111111, pick, bytes));
    }
}

INLINE void floats_pack(const Floats rgb[3], uint8_t *out) {
#define FOUR_PIXELS(at) at, at + 4, at + 8, at + 1, at + 5, at + 9, at + 2, at + 6, at + 10, at + 3, at + 7, at + 11
    static const uint8_t order[64] = {FOUR_PIXELS(0), FOUR_PIXELS(16), FOUR_PIXELS(32), FOUR_PIXELS(48)};
    __m512i red = _mm512_cvttps_epi32(rgb[0]), green = _mm512_cvttps_epi32(rgb[1]), blue = _mm512_cvttps_epi32(rgb[2]);
    __m512i planar = _mm512_packus_epi16(_mm512_packs_epi32(red, green), _mm512_packs_epi32(blue, blue));
    __m512i packed = _mm512_permutexvar_epi8(_mm512_loadu_si512(order), planar);
    _mm256_storeu_si256((__m256i *)out, _mm512_castsi512_si256(packed));
    _mm_storeu_si128((__m128i *)(out + 32), _mm512_extracti32x4_epi32(packed, 2));
}

INLINE void wide_unpack(const uint8_t *in, Wide rgb[3]) {
    const Wide reds = {0,  3,  6,  9,  12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45,
                          48, 51, 54, 57, 60, 63, 66, 69, 72, 75, 78, 81, 84, 87, 90, 93};
    __m512i low = _mm512_loadu_si512(in) ^ _mm512_set1_epi8(-128);
    __m512i high = _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)(in + 64)) ^ _mm256_set1_epi8(-128));
    for (int16_t c = 0; c < 3; c++)
        rgb[c] = (Wide)_mm512_maskz_permutex2var_epi8(0xaaaaaaaaaaaaaaaa, low, (__m512i)((reds + c) << 8), high);
}

INLINE void wide_pack(const Wide rgb[3], uint8_t *out) {
#define TWO_PIXELS(at) at, at + 8, at + 64, at + 1, at + 9, at + 65
#define EIGHT_PIXELS(at) TWO_PIXELS(at), TWO_PIXELS(at + 2), TWO_PIXELS(at + 4), TWO_PIXELS(at + 6)
    static const uint8_t order[128] = {EIGHT_PIXELS(0), EIGHT_PIXELS(16), EIGHT_PIXELS(32), EIGHT_PIXELS(48)};
    __m512i red_green = _mm512_packus_epi16((__m512i)rgb[0], (__m512i)rgb[1]);
    __m512i blue = _mm512_packus_epi16((__m512i)rgb[2], (__m512i)rgb[2]);
    __m512i tail = _mm512_permutex2var_epi8(red_green, _mm512_loadu_si512(order + 64), blue);
    _mm512_storeu_si512(out, _mm512_permutex2var_epi8(red_green, _mm512_loadu_si512(order), blue));
    _mm256_storeu_si256((__m256i *)(out + 64), _mm512_castsi512_si256(tail));
}

INLINE Wide wide_times(Wide a, Wide b) { return (Wide)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b); }
INLINE Wide wide_plus(Wide a, Wide b) { return (Wide)_mm512_adds_epi16((__m512i)a, (__m512i)b); }
INLINE Wide wide_most(Wide a, Wide b) { return (Wide)_mm512_max_epi16((__m512i)a, (__m512i)b); }
#define wide_any(mask) (_mm512_test_epi32_mask((__m512i)(mask), (__m512i)(mask)) != 0)
#else
typedef Shorts Wide;
#define wide_unpack fixed_unpack
#define wide_pack fixed_pack
#define wide_times times
#define wide_plus plus
#define wide_most most
#define wide_any(mask) any((Shorts)(mask))
#endif
