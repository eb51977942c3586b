/* Apply a correction to an 8-bit frame and roll off its highlights, in one pass. plain.py is the definition.
 *
 * A correction is applied in 16-bit fixed point where that is sure to stay within a level, and else, as for the huge
 * gains of a dark frame, in floats, which fill a vector with half as many pixels. Each arithmetic is written once.
 */
#pragma once
#include <math.h>

#include "highlights.h"
#include "pixels.h"
#include "planes.h"
#include "team.h"

enum {
    PLANES = 6, /* Three gains, then three offsets. */
    /* Reading the maps for each row would cost more than reading the frame, so the rows of a strip share them. */
    STRIP_ROWS = 4,
    BAND_ROWS = 32,
    /* The fixed-point roundings add up to seven of its smallest steps at worst, which must be less than a level. */
    FEWEST_FRACTION_BITS = 3,
};

typedef struct {
    const Frame *in, *out;
    const Cleaned *cleaned;
    const float *gain, *offset, *leads;
    int map_width, map_height;
    /* In the arithmetic's own units. A plane is its map times the scale, plus the shift. */
    float matrix[12], plane_scale[PLANES], plane_shift[PLANES];
    int fraction_bits; /* Of the fixed-point result; 0 for floats. */
} Job;

/* One map row at the frame's width, with room for a vector to overshoot. */
typedef union {
    float floats[PLANES][TILE + WIDEST];
    int16_t fixed[PLANES][TILE + WIDEST];
} Stretched;

/* A run of columns that lie between the same two map cells. */
typedef struct { int start, stop, cell; } Run;

/* A few rows of a tile that lie between the same two map rows. Each end is interleaved bytes or, if NULL, Rows. */
typedef struct {
    const uint8_t *in;
    uint8_t *out;
    Row *rows_in, *rows_out;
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

INLINE void fill_row(Row row, const Job *job, int y, int left, int count) {
    const Cleaned *cleaned = job->cleaned;
    if (!cleaned) return row_from_frame(row, job->in, y, left, count);
    row_from_planes(row, job->in, cleaned->planes, cleaned->width, cleaned->height, y, left, count);
    if (cleaned->denoise == 1) return;
    Row raw;
    row_from_frame(raw, job->in, y, left, count);
    return_noise(row, raw, count, cleaned->denoise, cleaned->desnow);
}

/* The tiles are about equal, so that none is narrower than a vector unless the frame is. */
INLINE int tile_start(int tile, int tiles, int width) {
    return clamp((int)((int64_t)tile * width / tiles + WIDEST - 1) / WIDEST * WIDEST, 0, width);
}

typedef void CorrectStrip(const Job *, const Strip *);

INLINE void correct_bands(const Job *job, atomic_int *next_band, CorrectStrip *correct_strip, int fixed) {
    const int width = job->in->width, height = job->in->height, map_height = job->map_height;
    const int bands = (height + BAND_ROWS - 1) / BAND_ROWS, tiles = (width + TILE - 1) / TILE;
    _Alignas(64) Stretched map_rows[2];
    _Alignas(64) Row rows_in[STRIP_ROWS], rows_out[STRIP_ROWS + 1];
    float shares[TILE + WIDEST] = {0};
    Run runs[TILE];
    Strip strip = {.stride = (size_t)3 * width, .rows_in = rows_in};

    int band = atomic_fetch_add(next_band, 1);
    while (band / bands < tiles) {
        int tile = band / bands, left = tile_start(tile, tiles, width), run_count = 0;
        strip.columns = tile_start(tile + 1, tiles, width) - left;
        for (int x = 0; x < strip.columns; x++) {
            int cell = locate(left + x, width, job->map_width, &shares[x]);
            if (run_count == 0 || runs[run_count - 1].cell != cell) runs[run_count++] = (Run){x, x, cell};
            runs[run_count - 1].stop = x + 1;
        }
        int held[2] = {-1, -1}; /* Map row n is kept in slot n % 2, so each is stretched once. */
        for (; band / bands == tile; band = atomic_fetch_add(next_band, 1)) {
            int top = band % bands * BAND_ROWS, bottom = top + BAND_ROWS < height ? top + BAND_ROWS : height;
            for (int y = top; y < bottom; y += strip.rows) {
                int above = locate(y, height, map_height, &strip.shares[0]), below = above + (above + 1 < map_height);
                for (strip.rows = 1; strip.rows < STRIP_ROWS - y % 2 && y + strip.rows < bottom; strip.rows++)
                    if (locate(y + strip.rows, height, map_height, &strip.shares[strip.rows]) != above) break;
                for (int row = above; row <= below; row++) {
                    if (held[row % 2] != row) stretch_row(&map_rows[row % 2], job, row, runs, run_count, shares, fixed);
                    held[row % 2] = row;
                }
                strip.above = &map_rows[above % 2];
                strip.below = &map_rows[below % 2];
                size_t at = y * strip.stride + 3 * (size_t)left;
                strip.in = job->in->rgb && !job->cleaned ? job->in->rgb + at : NULL;
                strip.out = job->out->rgb ? job->out->rgb + at : NULL;
                strip.rows_out = rows_out + y % 2;
                for (int row = 0; !strip.in && row < strip.rows; row++)
                    fill_row(rows_in[row], job, y + row, left, strip.columns);
                correct_strip(job, &strip);
                if (strip.out) continue;
                /* Chroma takes two rows, so an odd one waits in the first slot for the next strip. */
                int ready = y % 2 + strip.rows;
                for (int row = 0; row + 1 < ready; row += 2)
                    rows_to_planes(job->out, rows_out + row, y - y % 2 + row, left, strip.columns);
                if (ready == 3) memcpy(rows_out[0], rows_out[2], sizeof(Row));
            }
        }
    }
}

/* ---- The two arithmetics ---- */

/* The same place in the next strip. The hardware's own prefetch stops at each page. */
INLINE void prefetch(const uint8_t *bytes, const Strip *strip, size_t at, int pixels) {
    for (int line = 0; line < 3 * pixels; line += 64)
        __builtin_prefetch(bytes + at + strip->rows * strip->stride + line);
}

/* A row's last vector overlaps the one before, so a frame narrower than a vector goes a pixel at a time.
 * Only a vector with a bright pixel in it is rolled off. The macro defines NAME(), a thread's work. */
#define DEFINE_FLOAT_WORK(NAME, Vector, ANY)                                                                           \
    APART void NAME##_roll_off(const Job *job, const Vector *rgb, Vector *restored) {                                  \
        enum { COUNT = sizeof(Vector) / sizeof(float) };                                                               \
        _Alignas(64) float raw[3][WIDEST], levels[3][WIDEST];                                                          \
        for (int c = 0; c < 3; c++) *(Vector *)raw[c] = rgb[c], *(Vector *)levels[c] = restored[c] - 0.5f;             \
        shoulder(raw, levels, COUNT);                                                                                  \
        if (ANY((rgb[0] > (float)KNEE) | (rgb[1] > (float)KNEE) | (rgb[2] > (float)KNEE)))                             \
            keep_lights(raw, levels, job->leads, COUNT);                                                               \
        for (int c = 0; c < 3; c++) restored[c] = *(Vector *)levels[c] + 0.5f;                                         \
    }                                                                                                                  \
    static void NAME##_strip(const Job *job, const Strip *given) {                                                     \
        const Strip strip = *given; /* Copies, which the stores to the frame cannot alias. */                          \
        typedef int16_t Halves __attribute__((vector_size(sizeof(Vector) / 2), aligned(2), may_alias));                \
        typedef int32_t Ints __attribute__((vector_size(sizeof(Vector))));                                             \
        const int lanes = sizeof(Vector) / sizeof(float);                                                              \
        float m[12];                                                                                                   \
        for (int i = 0; i < 12; i++) m[i] = job->matrix[i];                                                            \
        for (ptrdiff_t left = 0; left < strip.columns; left += lanes) {                                                \
            ptrdiff_t x = left + lanes <= strip.columns ? left : strip.columns - lanes;                                \
            Vector start[PLANES], step[PLANES];                                                                        \
            for (int plane = 0; plane < PLANES; plane++) {                                                             \
                start[plane] = *(const Vector *)(strip.above->floats[plane] + x);                                      \
                step[plane] = *(const Vector *)(strip.below->floats[plane] + x) - start[plane];                        \
            }                                                                                                          \
            _Pragma("GCC unroll 1") for (int row = 0; row < strip.rows; row++) {                                       \
                size_t at = row * strip.stride + 3 * x;                                                                \
                float share = strip.shares[row];                                                                       \
                Vector rgb[3], restored[3];                                                                            \
                Ints bright = {0};                                                                                     \
                if (strip.in) prefetch(strip.in, &strip, at, lanes), NAME##_unpack(strip.in + at, rgb);                \
                for (int c = 0; !strip.in && c < 3; c++) {                                                             \
                    Ints fixed = __builtin_convertvector(*(const Halves *)(strip.rows_in[row][c] + x), Ints);          \
                    rgb[c] = __builtin_convertvector(fixed, Vector) / 256 + 128;                                       \
                }                                                                                                      \
                for (int c = 0; c < 3; c++) {                                                                          \
                    Vector mixed = m[4 * c + 3] + m[4 * c] * rgb[0] + m[4 * c + 1] * rgb[1] + m[4 * c + 2] * rgb[2];   \
                    restored[c] = (start[c] + share * step[c]) * mixed + (start[3 + c] + share * step[3 + c]);         \
                    bright |= (restored[c] > KNEE + 0.5f) | (rgb[c] > (float)KNEE);                                    \
                }                                                                                                      \
                if (__builtin_expect(ANY(bright) != 0, 0)) {                                                           \
                    Vector spilled[6] = {rgb[0], rgb[1], rgb[2], restored[0], restored[1], restored[2]};               \
                    NAME##_roll_off(job, spilled, spilled + 3);                                                        \
                    for (int c = 0; c < 3; c++) restored[c] = spilled[3 + c];                                          \
                }                                                                                                      \
                if (strip.out) prefetch(strip.out, &strip, at, lanes), NAME##_pack(restored, strip.out + at);          \
                for (int c = 0; !strip.out && c < 3; c++) {                                                            \
                    Ints whole = __builtin_convertvector(restored[c], Ints);                                           \
                    *(Halves *)(strip.rows_out[row][c] + x) = __builtin_convertvector(whole & (whole > 0), Halves);    \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    static void NAME(const void *job, atomic_int *next_band) { correct_bands(job, next_band, NAME##_strip, 0); }

#define SINGLE_ANY(mask) (mask)[0]
DEFINE_FLOAT_WORK(single, Floats1, SINGLE_ANY)

#if VECTOR_BITS
DEFINE_FLOAT_WORK(floats, Floats, wide_any)

/* The roll-off is given the gained colour and the offset apart, since their sum may saturate. */
APART void fixed_roll_off(const Job *job, Wide parts[9], int has_lights) {
    enum { COUNT = sizeof(Wide) / sizeof(int16_t) };
    typedef int16_t __attribute__((may_alias)) Lanes[COUNT];
    Lanes *rgb = (Lanes *)parts, *gained = rgb + 3, *offset = rgb + 6;
    const float unit = 1.0f / (1 << job->fraction_bits), shift = job->plane_shift[3] * unit;
    _Alignas(64) float raw[3][WIDEST], levels[3][WIDEST];
    for (int c = 0; c < 3; c++) {
        VECTORISED for (int i = 0; i < COUNT; i++) {
            raw[c][i] = rgb[c][i] * (1.0f / 256) + 128;
            levels[c][i] = (gained[c][i] + offset[c][i]) * unit - shift;
        }
    }
    shoulder(raw, levels, COUNT);
    if (has_lights) keep_lights(raw, levels, job->leads, COUNT);
    for (int c = 0; c < 3; c++) VECTORISED for (int i = 0; i < COUNT; i++) rgb[c][i] = (int)(levels[c][i] + 0.5f);
}

static void fixed_strip(const Job *job, const Strip *given) {
    const Strip strip = *given;
    const int lanes = sizeof(Wide) / sizeof(int16_t), fraction_bits = job->fraction_bits;
    Wide m[12], shares[STRIP_ROWS];
    for (int i = 0; i < 12; i++) m[i] = (Wide){0} + to_fixed(job->matrix[i]);
    for (int row = 0; row < strip.rows; row++) shares[row] = (Wide){0} + to_fixed(32767 * strip.shares[row]);
    for (ptrdiff_t left = 0; left < strip.columns; left += lanes) {
        ptrdiff_t x = left + lanes <= strip.columns ? left : strip.columns - lanes;
        Wide start[PLANES], step[PLANES];
        for (int plane = 0; plane < PLANES; plane++) {
            start[plane] = *(const Wide *)(strip.above->fixed[plane] + x);
            step[plane] = *(const Wide *)(strip.below->fixed[plane] + x) - start[plane];
        }
        VECTORISED for (int row = 0; row < strip.rows; row++) {
            size_t at = row * strip.stride + 3 * x;
            Wide rgb[3], gained[3], offset[3], restored[3];
            if (strip.in) prefetch(strip.in, &strip, at, lanes), wide_unpack(strip.in + at, rgb);
            else for (int c = 0; c < 3; c++) rgb[c] = *(const Wide *)(strip.rows_in[row][c] + x);
            for (int c = 0; c < 3; c++) {
                Wide mixed = m[4 * c + 3];
                for (int i = 0; i < 3; i++) mixed += wide_times(m[4 * c + i], rgb[i]);
                gained[c] = wide_times(start[c] + wide_times(shares[row], step[c]), mixed);
                offset[c] = start[3 + c] + wide_times(shares[row], step[3 + c]);
                restored[c] = wide_plus(gained[c], offset[c]) >> fraction_bits;
            }
            Wide lights = wide_most(wide_most(rgb[0], rgb[1]), rgb[2]) > (KNEE - 128) * 256;
            Wide bright = wide_most(wide_most(restored[0], restored[1]), restored[2]) > KNEE;
            if (__builtin_expect(wide_any(lights | bright), 0)) {
                Wide parts[9];
                for (int c = 0; c < 3; c++) parts[c] = rgb[c], parts[3 + c] = gained[c], parts[6 + c] = offset[c];
                fixed_roll_off(job, parts, wide_any(lights));
                for (int c = 0; c < 3; c++) restored[c] = parts[c];
            }
            if (strip.out) prefetch(strip.out, &strip, at, lanes), wide_pack(restored, strip.out + at);
            else for (int c = 0; c < 3; c++) *(Wide *)(strip.rows_out[row][c] + x) = wide_most(restored[c], (Wide){0});
        }
    }
}

static void fixed(const void *job, atomic_int *next_band) { correct_bands(job, next_band, fixed_strip, 1); }
#endif

/* ---- Choosing the work ---- */

static void use_floats(Job *job, const float *matrix) {
    for (int i = 0; i < 12; i++) job->matrix[i] = matrix[i] * (i % 4 == 3 ? 255 : 1);
    for (int c = 0; c < 3; c++) {
        job->plane_scale[c] = 1, job->plane_shift[c] = 0;
        job->plane_scale[3 + c] = 255, job->plane_shift[3 + c] = 0.5f; /* The half makes truncation round. */
    }
}

/* A bound on one channel of a map, and on the difference between any two of its cells. */
INLINE float span(const float *map, size_t cells) {
    float lowest = 0, highest = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        lowest = map[3 * cell] < lowest ? map[3 * cell] : lowest;
        highest = map[3 * cell] > highest ? map[3 * cell] : highest;
    }
    return highest - lowest;
}

/* Scales the correction so that no colour overflows 16 bits. Returns 0 if too few are then left for fractions. */
INLINE int use_fixed_point(Job *job, const float *matrix) {
    const float room = 32700; /* A little is left for roundings. */
    const size_t cells = (size_t)job->map_width * job->map_height;
    float mixed_scale[3];
    int bits = 6;
    for (int c = 0; c < 3; c++) {
        const float *row = matrix + 4 * c;
        float at_grey = 128 * (row[0] + row[1] + row[2]) + 255 * row[3];
        float most_mixed = 1 + fabsf(at_grey) + 128 * (fabsf(row[0]) + fabsf(row[1]) + fabsf(row[2]));
        float most_gained = most_mixed * span(job->gain + c, cells),
              most_offset = 1 + 255 * span(job->offset + c, cells);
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

static Work *prepare(Job *job, const float *matrix) {
    Work *work = single;
#if VECTOR_BITS
    if (job->in->width >= VECTOR_BITS / 16) work = floats;
    if (work == floats && use_fixed_point(job, matrix)) return fixed;
#endif
    use_floats(job, matrix);
    return work;
}

/* `grade` is Grade.packed(): the matrix, the three leads, the gain and the offset. */
static void correct(const Frame *in, const Frame *out, const Cleaned *cleaned, const float *grade, int map_width,
                    int map_height, int threads) {
    const float *gain = grade + 15, *offset = gain + (size_t)3 * map_width * map_height;
    Job job = {in, out, cleaned, gain, offset, grade + 12, map_width, map_height};
    share_out(prepare(&job, grade), &job, threads);
}
