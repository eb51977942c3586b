/* Apply a correction to an 8-bit RGB frame in one pass. correction.apply_plain() is the definition.
 *
 * Loaded through ctypes, so it needs no Python headers and runs without the GIL.
 *
 * A correction is applied in 16-bit fixed point where that is sure to stay within a level, and else, as for the huge
 * gains of a dark frame, in floats, which fill a vector with half as many pixels. Each arithmetic is written once. A
 * processor adds only its ways of unpacking and packing pixels.
 */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* The tests lower this, to run each narrower version on one machine. */
#ifndef UW_RESTORE_VECTOR_BITS
#define UW_RESTORE_VECTOR_BITS 512
#endif

#define INLINE static inline __attribute__((always_inline))

enum {
    TILE = 1920, /* Columns done at a time. Two stretched map rows then fit on the stack. */
    WIDEST = 32, /* The most pixels in any vector. */
    PLANES = 6,  /* Three gains, then three offsets. */
    /* Reading the maps for each row would cost more than reading the frame, so the rows of a strip share them. */
    STRIP_ROWS = 4,
    /* Threads take a band of a tile whenever they are free, so a core that is busy with DDS holds up one at most. */
    BAND_ROWS = 32,
    TRIES_BEFORE_SLEEP = 20000, /* Some tens of microseconds. */
    /* The fixed-point roundings add up to seven of its smallest steps at worst, which must be less than a level. */
    FEWEST_FRACTION_BITS = 3,
};

typedef struct {
    const uint8_t *in;
    uint8_t *out;
    int width, height;
    const float *gain, *offset;
    int map_width, map_height;
    /* In the arithmetic's own units. A plane is its map times the scale, plus the shift. */
    float matrix[12], plane_scale[PLANES], plane_shift[PLANES];
    int fraction_bits; /* Of the fixed-point result; 0 for floats. */
    atomic_int next_band;
} Job;

/* One map row at the frame's width, with room for a vector to overshoot. */
typedef union {
    float floats[PLANES][TILE + WIDEST];
    int16_t fixed[PLANES][TILE + WIDEST];
} Stretched;

/* A run of columns that lie between the same two map cells. */
typedef struct { int start, stop, cell; } Run;

/* A few rows of a tile that lie between the same two map rows. */
typedef struct {
    const uint8_t *in;
    uint8_t *out;
    size_t stride;
    int columns, rows;
    float shares[STRIP_ROWS];
    const Stretched *above, *below;
} Strip;

/* ---- Dividing the frame ---- */

/* Where a pixel's centre falls in a map of `cells`: the cell before it, and the share of the next one. */
INLINE int locate(int pixel, int pixels, int cells, float *share) {
    double position = (pixel + 0.5) * cells / pixels - 0.5;
    position = position < 0 ? 0 : position > cells - 1 ? cells - 1 : position;
    *share = (float)(position - (int)position);
    return (int)position;
}

/* Rounds any 16-bit value, without a call to libm that would keep a loop from being vectorised. */
INLINE int16_t to_fixed(float value) { return (int16_t)((int)(value + 32768.5f) - 32768); }

INLINE void stretch_row(Stretched *restrict out, const Job *job, int row, const Run *runs, int run_count,
                        const float *restrict shares, int fixed) {
    for (int plane = 0; plane < PLANES; plane++) {
        const float *cells = (plane < 3 ? job->gain : job->offset) + (size_t)3 * row * job->map_width + plane % 3;
        for (const Run *run = runs; run < runs + run_count; run++) {
            float before = cells[3 * run->cell], after = cells[3 * (run->cell + (run->cell + 1 < job->map_width))];
            float start = before * job->plane_scale[plane] + job->plane_shift[plane];
            float step = (after - before) * job->plane_scale[plane];
            /* Whole vectors only: the next run overwrites the overshoot. */
            for (ptrdiff_t left = run->start; left < run->stop; left += WIDEST) {
                for (ptrdiff_t x = 0; x < WIDEST; x++) {
                    if (fixed) out->fixed[plane][left + x] = to_fixed(start + step * shares[left + x]);
                    else out->floats[plane][left + x] = start + step * shares[left + x];
                }
            }
        }
    }
}

typedef void CorrectStrip(const Job *, const Strip *);

INLINE void correct_bands(Job *job, CorrectStrip *correct_strip, int fixed) {
    const int width = job->width, height = job->height, map_height = job->map_height;
    const int bands = (height + BAND_ROWS - 1) / BAND_ROWS;
    _Alignas(64) Stretched map_rows[2];
    float shares[TILE + WIDEST] = {0};
    Run runs[TILE];
    Strip strip = {.stride = (size_t)3 * width};

    int band = atomic_fetch_add(&job->next_band, 1);
    while (band / bands * TILE < width) {
        int tile = band / bands, left = tile * TILE, run_count = 0;
        strip.columns = width - left < TILE ? width - left : TILE;
        for (int x = 0; x < strip.columns; x++) {
            int cell = locate(left + x, width, job->map_width, &shares[x]);
            if (run_count == 0 || runs[run_count - 1].cell != cell) runs[run_count++] = (Run){x, x, cell};
            runs[run_count - 1].stop = x + 1;
        }
        int held[2] = {-1, -1}; /* Map row n is kept in slot n % 2, so each is stretched once. */
        for (; band / bands == tile; band = atomic_fetch_add(&job->next_band, 1)) {
            int top = band % bands * BAND_ROWS, bottom = top + BAND_ROWS < height ? top + BAND_ROWS : height;
            for (int y = top; y < bottom; y += strip.rows) {
                int above = locate(y, height, map_height, &strip.shares[0]), below = above + (above + 1 < map_height);
                for (strip.rows = 1; strip.rows < STRIP_ROWS && y + strip.rows < bottom; strip.rows++)
                    if (locate(y + strip.rows, height, map_height, &strip.shares[strip.rows]) != above) break;
                for (int row = above; row <= below; row++) {
                    if (held[row % 2] != row) stretch_row(&map_rows[row % 2], job, row, runs, run_count, shares, fixed);
                    held[row % 2] = row;
                }
                strip.above = &map_rows[above % 2];
                strip.below = &map_rows[below % 2];
                strip.in = job->in + y * strip.stride + 3 * (size_t)left;
                strip.out = job->out + y * strip.stride + 3 * (size_t)left;
                correct_strip(job, &strip);
            }
        }
    }
}

/* ---- The two arithmetics ---- */

/* The same place in the next strip. The hardware's own prefetch stops at each page. */
INLINE void prefetch(const Strip *strip, size_t at, int pixels) {
    for (int line = 0; line < 3 * pixels; line += 64) {
        __builtin_prefetch(strip->in + at + strip->rows * strip->stride + line);
        __builtin_prefetch(strip->out + at + strip->rows * strip->stride + line);
    }
}

/* Each macro defines NAME(), a thread's work, from NAME_unpack() and NAME_pack(), which move pixels between bytes and
 * a Vector for each channel. A row's last vector overlaps the one before, so a tile must be a vector wide. */
#define DEFINE_FLOAT_WORK(NAME, TARGET, Vector)                                                                        \
    TARGET static void NAME##_strip(const Job *job, const Strip *given) {                                              \
        const Strip strip = *given; /* Copies, which the stores to the frame cannot alias. */                          \
        const int lanes = sizeof(Vector) / sizeof(float);                                                              \
        float m[12];                                                                                                   \
        for (int i = 0; i < 12; i++) m[i] = job->matrix[i];                                                            \
        for (ptrdiff_t left = 0; left < strip.columns; left += lanes) {                                                \
            ptrdiff_t x = left + lanes <= strip.columns ? left : strip.columns - lanes;                                \
            Vector start[PLANES], step[PLANES], rgb[3], restored[3];                                                   \
            for (int plane = 0; plane < PLANES; plane++) {                                                             \
                start[plane] = *(const Vector *)(strip.above->floats[plane] + x);                                      \
                step[plane] = *(const Vector *)(strip.below->floats[plane] + x) - start[plane];                        \
            }                                                                                                          \
            _Pragma("GCC unroll 1") for (int row = 0; row < strip.rows; row++) {                                       \
                size_t at = row * strip.stride + 3 * x;                                                                \
                float share = strip.shares[row];                                                                       \
                prefetch(&strip, at, lanes);                                                                           \
                NAME##_unpack(strip.in + at, rgb);                                                                     \
                for (int c = 0; c < 3; c++) {                                                                          \
                    Vector mixed = m[4 * c + 3] + m[4 * c] * rgb[0] + m[4 * c + 1] * rgb[1] + m[4 * c + 2] * rgb[2];   \
                    restored[c] = (start[c] + share * step[c]) * mixed + (start[3 + c] + share * step[3 + c]);         \
                }                                                                                                      \
                NAME##_pack(restored, strip.out + at);                                                                 \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    TARGET static void NAME(Job *job) { correct_bands(job, NAME##_strip, 0); }

/* A level is unpacked as (level - 128) * 256. TIMES(a, b) is a * b / 32768, rounded, and PLUS saturates. */
#define DEFINE_FIXED_WORK(NAME, TARGET, Vector, TIMES, PLUS)                                                           \
    TARGET static void NAME##_strip(const Job *job, const Strip *given) {                                              \
        const Strip strip = *given;                                                                                    \
        const int lanes = sizeof(Vector) / sizeof(int16_t), fraction_bits = job->fraction_bits;                        \
        Vector m[12], shares[STRIP_ROWS];                                                                              \
        for (int i = 0; i < 12; i++) m[i] = (Vector){0} + to_fixed(job->matrix[i]);                                    \
        for (int row = 0; row < strip.rows; row++) shares[row] = (Vector){0} + to_fixed(32767 * strip.shares[row]);    \
        for (ptrdiff_t left = 0; left < strip.columns; left += lanes) {                                                \
            ptrdiff_t x = left + lanes <= strip.columns ? left : strip.columns - lanes;                                \
            Vector start[PLANES], step[PLANES], rgb[3], restored[3];                                                   \
            for (int plane = 0; plane < PLANES; plane++) {                                                             \
                start[plane] = *(const Vector *)(strip.above->fixed[plane] + x);                                       \
                step[plane] = *(const Vector *)(strip.below->fixed[plane] + x) - start[plane];                         \
            }                                                                                                          \
            _Pragma("GCC unroll 1") for (int row = 0; row < strip.rows; row++) {                                       \
                size_t at = row * strip.stride + 3 * x;                                                                \
                prefetch(&strip, at, lanes);                                                                           \
                NAME##_unpack(strip.in + at, rgb);                                                                     \
                for (int c = 0; c < 3; c++) {                                                                          \
                    Vector mixed = m[4 * c + 3];                                                                       \
                    for (int i = 0; i < 3; i++) mixed += TIMES(m[4 * c + i], rgb[i]);                                  \
                    Vector gain = start[c] + TIMES(shares[row], step[c]);                                              \
                    Vector offset = start[3 + c] + TIMES(shares[row], step[3 + c]);                                    \
                    restored[c] = PLUS(TIMES(gain, mixed), offset) >> fraction_bits;                                   \
                }                                                                                                      \
                NAME##_pack(restored, strip.out + at);                                                                 \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    TARGET static void NAME(Job *job) { correct_bands(job, NAME##_strip, 1); }

static void use_floats(Job *job, const float *matrix) {
    for (int i = 0; i < 12; i++) job->matrix[i] = matrix[i] * (i % 4 == 3 ? 255 : 1);
    for (int c = 0; c < 3; c++) {
        job->plane_scale[c] = 1, job->plane_shift[c] = 0;
        job->plane_scale[3 + c] = 255, job->plane_shift[3 + c] = 0.5f; /* The half makes truncation round. */
    }
}

/* A bound on one channel of a map, and on the difference between any two of its cells. */
static float span(const float *map, size_t cells) {
    float lowest = 0, highest = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        lowest = map[3 * cell] < lowest ? map[3 * cell] : lowest;
        highest = map[3 * cell] > highest ? map[3 * cell] : highest;
    }
    return highest - lowest;
}

/* Scales the correction so that no colour overflows 16 bits. Returns 0 if too few are then left for fractions. */
static int use_fixed_point(Job *job, const float *matrix) {
    const float room = 32700; /* A little is left for roundings. */
    const size_t cells = (size_t)job->map_width * job->map_height;
    float mixed_scale[3];
    int bits = 6;
    for (int c = 0; c < 3; c++) {
        const float *row = matrix + 4 * c;
        float at_grey = 128 * (row[0] + row[1] + row[2]) + 255 * row[3];
        float most_mixed = 1 + fabsf(at_grey) + 128 * (fabsf(row[0]) + fabsf(row[1]) + fabsf(row[2]));
        float most_gained = most_mixed * span(job->gain + c, cells), most_offset = 1 + 255 * span(job->offset + c, cells);
        while (!(most_gained * (1 << bits) <= room && most_offset * (1 << bits) <= room))
            if (--bits < FEWEST_FRACTION_BITS) return 0;
        mixed_scale[c] = room / most_mixed;
        for (int i = 0; i < 3; i++) job->matrix[4 * c + i] = row[i] * mixed_scale[c] * 128;
        job->matrix[4 * c + 3] = at_grey * mixed_scale[c];
    }
    for (int c = 0; c < 3; c++) {
        job->plane_scale[c] = (32768 << bits) / mixed_scale[c], job->plane_shift[c] = 0;
        /* Just under half a level, so that ties are shared between up and down. */
        job->plane_scale[3 + c] = 255 << bits, job->plane_shift[3 + c] = ((1 << bits) - 1) / 2.0f;
    }
    return job->fraction_bits = bits;
}

/* ---- Each processor's unpacking and packing ---- */

INLINE void plain_floats_unpack(const uint8_t *in, float rgb[3]) {
    for (int c = 0; c < 3; c++) rgb[c] = in[c];
}

INLINE void plain_floats_pack(const float rgb[3], uint8_t *out) {
    for (int c = 0; c < 3; c++) {
        int level = (int)rgb[c];
        out[c] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
    }
}

DEFINE_FLOAT_WORK(plain_floats, , float)

#if defined(__x86_64__)
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vbmi,fma")))
#define BOTH_HALVES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

typedef float Floats8 __attribute__((vector_size(32), aligned(4), may_alias));
typedef float Floats16 __attribute__((vector_size(64), aligned(4), may_alias));
typedef int16_t Fixed16 __attribute__((vector_size(32), aligned(2), may_alias));
typedef int16_t Fixed32 __attribute__((vector_size(64), aligned(2), may_alias));

AVX2 INLINE __m256i load_halves(const uint8_t *low, const uint8_t *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)low)),
                                   _mm_loadu_si128((const __m128i *)high), 1);
}

AVX2 INLINE void avx2_floats_unpack(const uint8_t *in, Floats8 rgb[3]) {
    __m256i bytes = load_halves(in, in + 8); /* So the upper half's four pixels start at its byte 4. */
    for (int c = 0; c < 3; c++) {
        __m256i pick = _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(0x80808000 + c));
        rgb[c] = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, pick));
    }
}

AVX2 INLINE void avx2_floats_pack(const Floats8 rgb[3], uint8_t *out) {
    __m256i red = _mm256_cvttps_epi32(rgb[0]), green = _mm256_cvttps_epi32(rgb[1]), blue = _mm256_cvttps_epi32(rgb[2]);
    /* The saturating packs do the clamping. */
    __m256i planar = _mm256_packus_epi16(_mm256_packs_epi32(red, green), _mm256_packs_epi32(blue, blue));
    __m256i halves = _mm256_shuffle_epi8(planar, BOTH_HALVES(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0));
    __m256i packed = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(packed));
    _mm_storel_epi64((__m128i *)(out + 16), _mm256_extracti128_si256(packed, 1));
}

AVX2 INLINE void avx2_fixed_unpack(const uint8_t *in, Fixed16 rgb[3]) {
    /* In each half, eight pixels are loaded as bytes 0-15 and 8-23. The first gives four pixels, the second the rest. */
    const __m256i first = BOTH_HALVES(-128, 0, -128, 3, -128, 6, -128, 9, -128, -128, -128, -128, -128, -128, -128, -128);
    const __m256i rest = BOTH_HALVES(-128, -128, -128, -128, -128, -128, -128, -128, -128, 4, -128, 7, -128, 10, -128, 13);
    const __m256i centre = _mm256_set1_epi8(-128);
    __m256i low = load_halves(in, in + 24) ^ centre, high = load_halves(in + 8, in + 32) ^ centre;
    for (int c = 0; c < 3; c++) {
        rgb[c] = (Fixed16)(_mm256_shuffle_epi8(low, _mm256_add_epi8(first, _mm256_set1_epi8(c))) |
                           _mm256_shuffle_epi8(high, _mm256_add_epi8(rest, _mm256_set1_epi8(c))));
    }
}

AVX2 INLINE void avx2_fixed_pack(const Fixed16 rgb[3], uint8_t *out) {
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

#define AVX2_TIMES(a, b) (Fixed16) _mm256_mulhrs_epi16((__m256i)(a), (__m256i)(b))
#define AVX2_PLUS(a, b) (Fixed16) _mm256_adds_epi16((__m256i)(a), (__m256i)(b))
DEFINE_FLOAT_WORK(avx2_floats, AVX2, Floats8)
DEFINE_FIXED_WORK(avx2_fixed, AVX2, Fixed16, AVX2_TIMES, AVX2_PLUS)

AVX512 INLINE void avx512_floats_unpack(const uint8_t *in, Floats16 rgb[3]) {
    const __m512i reds = _mm512_setr_epi32(0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45);
    __m512i bytes = _mm512_inserti32x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)in)),
                                       _mm_loadu_si128((const __m128i *)(in + 32)), 2);
    for (int c = 0; c < 3; c++) {
        __m512i pick = _mm512_add_epi32(reds, _mm512_set1_epi32(c));
        rgb[c] = _mm512_cvtepi32_ps(_mm512_maskz_permutexvar_epi8(0x1111111111111111, pick, bytes));
    }
}

AVX512 INLINE void avx512_floats_pack(const Floats16 rgb[3], uint8_t *out) {
#define FOUR_PIXELS(at) at, at + 4, at + 8, at + 1, at + 5, at + 9, at + 2, at + 6, at + 10, at + 3, at + 7, at + 11
    static const uint8_t interleave[64] = {FOUR_PIXELS(0), FOUR_PIXELS(16), FOUR_PIXELS(32), FOUR_PIXELS(48)};
    __m512i red = _mm512_cvttps_epi32(rgb[0]), green = _mm512_cvttps_epi32(rgb[1]), blue = _mm512_cvttps_epi32(rgb[2]);
    __m512i planar = _mm512_packus_epi16(_mm512_packs_epi32(red, green), _mm512_packs_epi32(blue, blue));
    __m512i packed = _mm512_permutexvar_epi8(_mm512_loadu_si512(interleave), planar);
    _mm256_storeu_si256((__m256i *)out, _mm512_castsi512_si256(packed));
    _mm_storeu_si128((__m128i *)(out + 32), _mm512_extracti32x4_epi32(packed, 2));
}

AVX512 INLINE void avx512_fixed_unpack(const uint8_t *in, Fixed32 rgb[3]) {
    const Fixed32 reds = {0,  3,  6,  9,  12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45,
                          48, 51, 54, 57, 60, 63, 66, 69, 72, 75, 78, 81, 84, 87, 90, 93};
    __m512i low = _mm512_loadu_si512(in) ^ _mm512_set1_epi8(-128);
    __m512i high = _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)(in + 64)) ^ _mm256_set1_epi8(-128));
    for (int16_t c = 0; c < 3; c++)
        rgb[c] = (Fixed32)_mm512_maskz_permutex2var_epi8(0xaaaaaaaaaaaaaaaa, low, (__m512i)((reds + c) << 8), high);
}

AVX512 INLINE void avx512_fixed_pack(const Fixed32 rgb[3], uint8_t *out) {
#define TWO_PIXELS(at) at, at + 8, at + 64, at + 1, at + 9, at + 65
#define EIGHT_PIXELS(at) TWO_PIXELS(at), TWO_PIXELS(at + 2), TWO_PIXELS(at + 4), TWO_PIXELS(at + 6)
    static const uint8_t interleave[128] = {EIGHT_PIXELS(0), EIGHT_PIXELS(16), EIGHT_PIXELS(32), EIGHT_PIXELS(48)};
    __m512i red_green = _mm512_packus_epi16((__m512i)rgb[0], (__m512i)rgb[1]);
    __m512i blue = _mm512_packus_epi16((__m512i)rgb[2], (__m512i)rgb[2]);
    __m512i tail = _mm512_permutex2var_epi8(red_green, _mm512_loadu_si512(interleave + 64), blue);
    _mm512_storeu_si512(out, _mm512_permutex2var_epi8(red_green, _mm512_loadu_si512(interleave), blue));
    _mm256_storeu_si256((__m256i *)(out + 64), _mm512_castsi512_si256(tail));
}

#define AVX512_TIMES(a, b) (Fixed32) _mm512_mulhrs_epi16((__m512i)(a), (__m512i)(b))
#define AVX512_PLUS(a, b) (Fixed32) _mm512_adds_epi16((__m512i)(a), (__m512i)(b))
DEFINE_FLOAT_WORK(avx512_floats, AVX512, Floats16)
DEFINE_FIXED_WORK(avx512_fixed, AVX512, Fixed32, AVX512_TIMES, AVX512_PLUS)

#elif defined(__aarch64__)
#include <arm_neon.h>

typedef float Floats4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int16_t Fixed8 __attribute__((vector_size(16), aligned(2), may_alias));

INLINE void neon_floats_unpack(const uint8_t *in, Floats4 rgb[3]) {
    /* Four pixels are loaded as bytes 0-7 and 4-11. An index past the table gives zero. */
    const uint32x4_t picks[3] = {{0, 3, 6, 13}, {1, 4, 7, 14}, {2, 5, 12, 15}};
    uint8x16_t bytes = vcombine_u8(vld1_u8(in), vld1_u8(in + 4));
    for (int c = 0; c < 3; c++)
        rgb[c] = vcvtq_f32_u32((uint32x4_t)vqtbl1q_u8(bytes, (uint8x16_t)(picks[c] | 0xffffff00)));
}

INLINE void neon_floats_pack(const Floats4 rgb[3], uint8_t *out) {
    const uint8x16_t interleave = {0, 4, 8, 1, 5, 9, 2, 6, 5, 9, 2, 6, 10, 3, 7, 11};
    /* The conversion clamps at black, and the saturating moves at white. */
    uint16x8_t red_green = vqmovn_high_u32(vqmovn_u32(vcvtq_u32_f32(rgb[0])), vcvtq_u32_f32(rgb[1]));
    uint16x8_t blue = vcombine_u16(vqmovn_u32(vcvtq_u32_f32(rgb[2])), vdup_n_u16(0));
    uint8x16_t packed = vqtbl1q_u8(vqmovn_high_u16(vqmovn_u16(red_green), blue), interleave);
    vst1_u8(out, vget_low_u8(packed));
    vst1_u8(out + 4, vget_high_u8(packed));
}

INLINE void neon_fixed_unpack(const uint8_t *in, Fixed8 rgb[3]) {
    uint8x8x3_t bytes = vld3_u8(in);
    for (int c = 0; c < 3; c++) rgb[c] = (Fixed8)vshll_n_u8(bytes.val[c] ^ 128, 8);
}

INLINE void neon_fixed_pack(const Fixed8 rgb[3], uint8_t *out) {
    vst3_u8(out, (uint8x8x3_t){{vqmovun_s16(rgb[0]), vqmovun_s16(rgb[1]), vqmovun_s16(rgb[2])}});
}

#define NEON_TIMES(a, b) (Fixed8) vqrdmulhq_s16(a, b)
#define NEON_PLUS(a, b) (Fixed8) vqaddq_s16(a, b)
DEFINE_FLOAT_WORK(neon_floats, , Floats4)
DEFINE_FIXED_WORK(neon_fixed, , Fixed8, NEON_TIMES, NEON_PLUS)
#endif

/* ---- Choosing the work, and sharing it among threads ---- */

typedef void Work(Job *);

static Work *prepare(Job *job, const float *matrix) {
    int narrowest_tile = (job->width - 1) % TILE + 1;
    int bits = 16 * narrowest_tile < UW_RESTORE_VECTOR_BITS ? 16 * narrowest_tile : UW_RESTORE_VECTOR_BITS;
    Work *floats = plain_floats, *fixed = NULL;
#if defined(__x86_64__)
    if (bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        floats = avx2_floats, fixed = avx2_fixed;
    /* VBMI also rules out the early AVX-512 processors, which slow their clock for it. */
    if (bits >= 512 && __builtin_cpu_supports("avx512vbmi")) floats = avx512_floats, fixed = avx512_fixed;
#elif defined(__aarch64__)
    if (bits >= 128) floats = neon_floats, fixed = neon_fixed;
#endif
    if (fixed && use_fixed_point(job, matrix)) return fixed;
    use_floats(job, matrix);
    return floats;
}

/* Helpers are made anew for each frame: unlike a pool, that survives fork() and lets any number of callers in at once.
 * They are not joined, since on a busy machine one may wait milliseconds for a core. It then finds no band left. */
typedef struct {
    Job job;
    Work *work;
    pthread_rwlock_t in_frame; /* Held for reading by each helper that may be writing to the frame. */
    atomic_int members;
} Team;

static void leave(Team *team) {
    if (atomic_fetch_sub(&team->members, 1) > 1) return;
    pthread_rwlock_destroy(&team->in_frame);
    free(team);
}

static void *help(void *given) {
    Team *team = given;
    pthread_rwlock_rdlock(&team->in_frame);
    team->work(&team->job);
    pthread_rwlock_unlock(&team->in_frame);
    leave(team);
    return NULL;
}

static void wait_for_last_bands(Team *team) {
    /* A band is usually over sooner than a sleeping thread wakes. */
    for (int tries = 0; pthread_rwlock_trywrlock(&team->in_frame) != 0; tries++) {
        if (tries < TRIES_BEFORE_SLEEP) continue;
        pthread_rwlock_wrlock(&team->in_frame);
        break;
    }
    pthread_rwlock_unlock(&team->in_frame);
}

/* Returns 0, or -1 if out of memory. */
int uw_restore_apply(const uint8_t *in, uint8_t *out, int width, int height, const float *matrix, const float *gain,
                     const float *offset, int map_width, int map_height, int threads) {
    Team *team = malloc(sizeof(Team));
    if (!team) return -1;
    *team = (Team){.job = {in, out, width, height, gain, offset, map_width, map_height}, .members = 1};
    team->work = prepare(&team->job, matrix);
    pthread_rwlock_init(&team->in_frame, NULL);
    for (int started = 1; started < threads; started++) {
        pthread_t helper;
        atomic_fetch_add(&team->members, 1);
        if (pthread_create(&helper, NULL, help, team) == 0) pthread_detach(helper);
        else atomic_fetch_sub(&team->members, 1);
    }
    team->work(&team->job);
    wait_for_last_bands(team);
    leave(team);
    return 0;
}
