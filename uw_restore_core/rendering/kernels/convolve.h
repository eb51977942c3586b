/* A convolution along one row of cells, in 16-bit fixed point. Each cell's channels lie side by side. */
#pragma once
#include "vectors.h"

enum { BLOCK = 16 /* Outputs at a time. */ };

/* fixed_layers.py makes it. */
typedef struct {
    const int16_t *weights;
    const int32_t *biases;
    int outputs, shift;
} Layer;

/* A run of the first cell's inputs, how far on the next cell's are, and how far apart the pairs lie. */
typedef struct {
    const int16_t *start;
    int pairs, stride, step;
} Inputs;

/* Each processor's sums and weights for one block, and how many cells' sums fit in its registers.
 * reflected(a, b) is 2b - a. */
#if VECTOR_BITS == 128
typedef int32x4x4_t Sums;
typedef struct { int16x8x2_t low, high; } Weights;

INLINE Sums start_sums(const int32_t *biases) {
    return (Sums){{vld1q_s32(biases), vld1q_s32(biases + 4), vld1q_s32(biases + 8), vld1q_s32(biases + 12)}};
}
INLINE Weights load_weights(const int16_t *weights) {
    return (Weights){vld2q_s16(weights), vld2q_s16(weights + BLOCK)};
}
INLINE Sums add_pair(Sums sums, Weights block, const int16_t *pair) {
    UNROLLED for (int i = 0; i < 2; i++) {
        const int16x8_t value = vld1q_dup_s16(pair + i);
        sums.val[0] = vmlal_s16(sums.val[0], vget_low_s16(block.low.val[i]), vget_low_s16(value));
        sums.val[1] = vmlal_high_s16(sums.val[1], block.low.val[i], value);
        sums.val[2] = vmlal_s16(sums.val[2], vget_low_s16(block.high.val[i]), vget_low_s16(value));
        sums.val[3] = vmlal_high_s16(sums.val[3], block.high.val[i], value);
    }
    return sums;
}
INLINE void finish_sums(int16_t *out, Sums sums, int shift, int16_t lowest) {
    UNROLLED for (int i = 0; i < 4; i++)
        vst1_s16(out + 4 * i, vmax_s16(vqmovn_s32(vshlq_s32(sums.val[i], vdupq_n_s32(-shift))), vdup_n_s16(lowest)));
}
INLINE Sums reflected(Sums a, Sums b) {
    UNROLLED for (int i = 0; i < 4; i++) a.val[i] = vaddq_s32(b.val[i], vsubq_s32(b.val[i], a.val[i]));
    return a;
}
enum { AT_ONCE = 4 };
#elif VECTOR_BITS == 0
typedef struct { uint32_t of[BLOCK]; } Sums; /* Unsigned, so that they wrap as the vector instructions do. */
typedef const int16_t *Weights;

INLINE Sums start_sums(const int32_t *biases) {
    Sums sums;
    for (int i = 0; i < BLOCK; i++) sums.of[i] = biases[i];
    return sums;
}
INLINE Weights load_weights(const int16_t *weights) { return weights; }
INLINE Sums add_pair(Sums sums, Weights block, const int16_t *pair) {
    for (int i = 0; i < BLOCK; i++) sums.of[i] += (uint32_t)(block[2 * i] * pair[0]) + block[2 * i + 1] * pair[1];
    return sums;
}
INLINE void finish_sums(int16_t *out, Sums sums, int shift, int16_t lowest) {
    for (int i = 0; i < BLOCK; i++) out[i] = clamp((int32_t)sums.of[i] >> shift, lowest, INT16_MAX);
}
INLINE Sums reflected(Sums a, Sums b) {
    for (int i = 0; i < BLOCK; i++) a.of[i] = 2 * b.of[i] - a.of[i];
    return a;
}
enum { AT_ONCE = 1 };
#elif VECTOR_BITS == 256
typedef struct { __m256i low, high; } Sums, Weights;

INLINE Sums load_weights(const void *from) {
    return (Sums){_mm256_loadu_si256((const __m256i *)from), _mm256_loadu_si256((const __m256i *)from + 1)};
}
#define start_sums load_weights
INLINE Sums add_pair(Sums sums, Weights block, const int16_t *pair) {
    const __m256i value = _mm256_set1_epi32(*(const Pair *)pair);
    /* Else the compiler puts off the additions, copies the sums about, and runs out of registers. */
    __m256i product;
    __asm__("vpmaddwd %3, %5, %2; vpaddd %2, %0, %0; vpmaddwd %4, %5, %2; vpaddd %2, %1, %1"
            : "+x"(sums.low), "+x"(sums.high), "=&x"(product)
            : "x"(block.low), "x"(block.high), "x"(value));
    return sums;
}
INLINE void finish_sums(int16_t *out, Sums sums, int shift, int16_t lowest) {
    const __m256i places = _mm256_set1_epi32(shift);
    __m256i packed = _mm256_packs_epi32(_mm256_srav_epi32(sums.low, places), _mm256_srav_epi32(sums.high, places));
    packed = _mm256_max_epi16(_mm256_permute4x64_epi64(packed, 0xd8), _mm256_set1_epi16(lowest));
    _mm256_storeu_si256((__m256i *)out, packed);
}
INLINE Sums reflected(Sums a, Sums b) {
    return (Sums){_mm256_add_epi32(b.low, _mm256_sub_epi32(b.low, a.low)),
                  _mm256_add_epi32(b.high, _mm256_sub_epi32(b.high, a.high))};
}
enum { AT_ONCE = 6 };
#else
typedef __m512i Sums, Weights;

INLINE __m512i load_weights(const void *from) { return _mm512_loadu_si512(from); }
#define start_sums load_weights
INLINE __m512i add_pair(__m512i sums, __m512i block, const int16_t *pair) {
    /* One instruction. From the intrinsic, the compiler makes four: it broadcasts apart, and copies the sums. */
    __asm__("vpdpwssd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(block), "m"(*(const Pair *)pair));
    return sums;
}
INLINE void finish_sums(int16_t *out, __m512i sums, int shift, int16_t lowest) {
    const __m256i packed = _mm512_cvtsepi32_epi16(_mm512_srav_epi32(sums, _mm512_set1_epi32(shift)));
    _mm256_storeu_si256((__m256i *)out, _mm256_max_epi16(packed, _mm256_set1_epi16(lowest)));
}
INLINE __m512i reflected(__m512i a, __m512i b) { return _mm512_add_epi32(b, _mm512_sub_epi32(b, a)); }
enum { AT_ONCE = 8 };
#endif

/* Returns the weights that follow. */
INLINE const int16_t *add_run(Sums sums[AT_ONCE], const int16_t *weights, Inputs run) {
    const int16_t *in = run.start, *end = weights + 2 * BLOCK * run.pairs;
    _Pragma("GCC unroll 1") do {
        UNROLLED for (int pair = 0; pair < 2; pair++, weights += 2 * BLOCK, in += run.step) {
            const Weights block = load_weights(weights);
            UNROLLED for (int i = 0; i < AT_ONCE; i++) sums[i] = add_pair(sums[i], block, in + i * run.stride);
        }
    } while (weights < end);
    return weights;
}

/* Results saturate, and none is less than `lowest`: 0 makes a ReLU. Up to 7 cells past the last are done too. */
INLINE void convolve(int16_t *out, const Inputs *runs, int run_count, const Layer *layer, int cells, int16_t lowest) {
    const int outputs = layer->outputs, shift = layer->shift;
    for (ptrdiff_t cell = 0; cell < cells; cell += AT_ONCE) {
        const int16_t *weights = layer->weights;
        for (int first = 0; first < outputs; first += BLOCK) {
            Sums sums[AT_ONCE];
            UNROLLED for (int i = 0; i < AT_ONCE; i++) sums[i] = start_sums(layer->biases + first);
            UNROLLED for (int i = 0; i < run_count; i++) {
                Inputs run = runs[i];
                run.start += cell * run.stride;
                weights = add_run(sums, weights, run);
            }
            UNROLLED for (int i = 0; i < AT_ONCE; i++)
                finish_sums(out + (cell + i) * outputs + first, sums[i], shift, lowest);
        }
    }
}

/* Two rows of a 3x3 convolution and its ReLU, by Winograd's F(2, 3) down the columns, in two thirds of the products.
 * `mixes` are the four mixes of the input rows that fixed_layers.py gives, one after another. */
INLINE void convolve_two(int16_t *upper, int16_t *lower, const int16_t *mixes, ptrdiff_t pitch, const Layer *layer,
                         int channels, int cells) {
    const int shift = layer->shift, pairs = 3 * channels / 2;
    for (ptrdiff_t at = 0; at < cells * channels; at += AT_ONCE * channels) {
        const int16_t *weights = layer->weights;
        for (int first = 0; first < channels; first += BLOCK) {
            Sums sums[AT_ONCE], shared[AT_ONCE];
            UNROLLED for (int i = 0; i < AT_ONCE; i++) sums[i] = start_sums(layer->biases + first);
            weights = add_run(sums, weights, (Inputs){mixes + at, pairs, channels, 2});
            UNROLLED for (int i = 0; i < AT_ONCE; i++) shared[i] = sums[i];
            __asm__("" : "+m"(shared)); /* They wait in memory. */
            weights = add_run(sums, weights, (Inputs){mixes + pitch + at, pairs, channels, 2});
            UNROLLED for (int i = 0; i < AT_ONCE; i++) shared[i] = reflected(sums[i], shared[i]);
            __asm__("" : "+m"(shared));
            weights = add_run(sums, weights, (Inputs){mixes + 2 * pitch + at, pairs, channels, 2});
            UNROLLED for (int i = 0; i < AT_ONCE; i++) {
                finish_sums(upper + at + i * channels + first, sums[i], shift, 0);
                sums[i] = shared[i];
            }
            weights = add_run(sums, weights, (Inputs){mixes + 3 * pitch + at, pairs, channels, 2});
            UNROLLED for (int i = 0; i < AT_ONCE; i++)
                finish_sums(lower + at + i * channels + first, sums[i], shift, 0);
        }
    }
}

/* Of inputs that lie side by side, in one run or two. The usual widths are constants, and need no registers. */
APART void convolve_rows(int16_t *out, const int16_t *in, const int16_t *below, int width, const Layer *layer,
                         int cells, int16_t lowest) {
#define RUNS(width) (Inputs[]){{in, width / 2, width, 2}, {below, width / 2, width, 2}}
    if (width == 16 && !below) convolve(out, RUNS(16), 1, layer, cells, lowest);
    else if (width == 32 && below) convolve(out, RUNS(32), 2, layer, cells, lowest);
    else if (below) convolve(out, RUNS(width), 2, layer, cells, lowest);
    else convolve(out, RUNS(width), 1, layer, cells, lowest);
#undef RUNS
}

/* Features with a frame of zeros round them, which is a convolution's padding. */
typedef struct {
    int16_t *first; /* The top left cell inside that frame. */
    int columns, rows, channels, row_stride;
} Features;

INLINE int16_t *cell_at(const Features *features, int column, int row) {
    return features->first + (ptrdiff_t)row * features->row_stride + (ptrdiff_t)column * features->channels;
}
