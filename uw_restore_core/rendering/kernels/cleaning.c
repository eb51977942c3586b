/* The cleaner's full-size work, on either side of its body. plain_cleaning.py is the definition.
 *
 * A cell is 4x4 pixels: four rows of luma, and two of each chroma plane. Planes are 16-bit, to halve the memory
 * traffic, and are worked through a chunk of a row of cells at a time, which stays in the first cache.
 */
#include <string.h>

#include "planes.h"
#include "team.h"

enum {
    CHUNK = 64, /* Cells. */
    SAMPLES = 24, /* In a cell. */
    INPUTS = 56,
    OUTPUTS = 72,
    MOST_FEATURES = 128,
    UNIT = 8 * LEVEL, /* Of the network. */
    BAND_PIXELS = 16,
    ACROSS = 2, /* Vectors of cells, and outputs, that are summed at a time. */
    DOWN = 4,
};

/* fused.py has the same layout. Sides are padded to multiples of 32, and a set of planes is luma, then the chromas. */
typedef struct {
    const Frame *frame;
    int width, height, features;
    int has_history;
    float desnow;
    const float *stem, *head;
    /* The head leaves the mixed frame in `now`, how much to soften it in `change`, and the residual in `history`. */
    int16_t *now, *change, *history;
    float *eighths; /* Each plane's means over 8x8 pixels. */
    /* Already stretched across, to the width at which they are read. */
    const float *bases[3], *levels[3], *flow[2][2];
    float *body_in;
    const float *body_out;
    atomic_int has_colour;
} Cleaning;

typedef int32_t Pair __attribute__((aligned(2), may_alias)); /* Two neighbouring samples. */
typedef void Multiply(float *out, size_t out_stride, const float *in, const float *weights, int outputs, int inputs,
                      int cells, int rectify);

INLINE int plane_width(const Cleaning *job, int plane) { return plane ? job->width / 2 : job->width; }
INLINE int plane_height(const Cleaning *job, int plane) { return plane ? job->height / 2 : job->height; }

INLINE size_t row_start(const Cleaning *job, int plane, int y) {
    size_t luma = (size_t)job->width * job->height;
    return (plane ? luma + (plane - 1) * luma / 4 : 0) + (size_t)y * plane_width(job, plane);
}

/* ---- Splitting the frame into planes ---- */

INLINE int mirrored(int at, int length) {
    at %= 2 * length;
    return at < length ? at : 2 * length - 1 - at;
}

INLINE void split_rgb(Cleaning *job, int y) {
    const Frame *frame = job->frame;
    int16_t colour = 0;
    for (int left = 0; left < job->width; left += 4 * CHUNK) {
        const int count = clamp(job->width - left, 0, 4 * CHUNK), inside = clamp(frame->width - left, 0, count);
        _Alignas(64) int16_t differences[2][2][4 * CHUNK];
        for (int i = 0; i < 2; i++) {
            const uint8_t *row = frame->rgb + (size_t)3 * frame->width * mirrored(y + i, frame->height);
            const uint8_t *restrict in = row + 3 * left;
            uint8_t padded[3 * 4 * CHUNK];
            if (inside < count) {
                memcpy(padded, in, 3 * inside);
                for (int x = inside; x < count; x++) memcpy(padded + 3 * x, row + 3 * mirrored(left + x, frame->width), 3);
                in = padded;
            }
            int16_t *restrict luma = job->now + row_start(job, 0, y + i) + left;
            for (int x = 0; x < count; x++) {
                int16_t green = in[3 * x + 1] * LEVEL, red = in[3 * x] * LEVEL - green, blue = in[3 * x + 2] * LEVEL - green;
                int16_t above_green = times(red, to_fixed(0.299f * 32768)) + times(blue, to_fixed(0.114f * 32768));
                luma[x] = green + above_green;
                differences[0][i][x] = times(blue - above_green, to_fixed(16384 / 1.772f));
                differences[1][i][x] = times(red - above_green, to_fixed(16384 / 1.402f));
                colour |= red | blue;
            }
        }
        for (int plane = 1; plane < 3; plane++) {
            int16_t *restrict chroma = job->now + row_start(job, plane, y / 2) + left / 2;
            int16_t *upper = differences[plane - 1][0], *lower = differences[plane - 1][1];
            for (int x = 0; x < count; x++) upper[x] += lower[x];
            for (int x = 0; x < count / 2; x++) chroma[x] = (int16_t)(upper[2 * x] + upper[2 * x + 1]) >> 1;
        }
    }
    if (colour && !job->has_colour) job->has_colour = 1;
}

INLINE void split_planes(Cleaning *job, int y) {
    const Frame *frame = job->frame;
    int16_t colour = 0;
    for (int i = 0; i < 4; i++) {
        const int plane = i < 2 ? 0 : i - 1, row = plane ? y / 2 : y + i, width = frame->width >> !!plane;
        const uint8_t *in = frame->planes[plane] + (size_t)frame->strides[plane] * mirrored(row, frame->height >> !!plane);
        int16_t *out = job->now + row_start(job, plane, row);
        if (plane) widen_chroma(out, in, width, frame->full_range);
        else widen_luma(out, in, width, frame->full_range);
        for (int x = width; x < plane_width(job, plane); x++) out[x] = out[mirrored(x, width)];
        for (int x = 0; x < (plane ? width : 0); x++) colour |= out[x];
    }
    if (colour && !job->has_colour) job->has_colour = 1;
}

INLINE void average(const Cleaning *job, int plane, int eighth_row, int side) {
    const int width = plane_width(job, plane), eighths = job->width / 8;
    const int16_t *in = job->now + row_start(job, plane, eighth_row * side);
    float *out = job->eighths + ((size_t)plane * job->height / 8 + eighth_row) * eighths;
    for (int left = 0; left < eighths; left += CHUNK) {
        const int count = clamp(eighths - left, 0, CHUNK);
        int32_t sums[4 * CHUNK];
        for (int x = 0; x < count * side / 2; x++) {
            int32_t sum = 0;
            for (int row = 0; row < side; row++) {
                int32_t pair = ((const Pair *)(in + (size_t)row * width + left * side))[x];
                sum += (pair >> 16) + ((int32_t)((uint32_t)pair << 16) >> 16);
            }
            sums[x] = sum;
        }
        for (int x = 0; x < count; x++) {
            int32_t sum = 0;
            for (int i = 0; i < side / 2; i++) sum += sums[x * side / 2 + i];
            out[left + x] = sum * (1.0f / (LEVEL * side * side));
        }
    }
}

INLINE void split(Cleaning *job, int top, Multiply *unused) {
    for (int y = top; y < top + BAND_PIXELS; y += 2) {
        if (job->frame->rgb) split_rgb(job, y);
        else split_planes(job, y);
        if (y % 8 == 6) average(job, 0, y / 8, 8), average(job, 1, y / 8, 4), average(job, 2, y / 8, 4);
    }
}

/* ---- Aligning the past, and the stem ---- */

/* The two rows of a coarse map that a row of `rows` lies between, and the share of the second. */
typedef struct { const float *above, *below; float share; } Between;

INLINE Between between_rows(const float *map, int width, int map_rows, int y, int rows, int left) {
    float position = between((y + 0.5f) * map_rows / rows - 0.5f, 0, map_rows - 1);
    int above = (int)position, below = above + (above + 1 < map_rows);
    return (Between){map + (size_t)above * width + left, map + (size_t)below * width + left, position - above};
}

INLINE float at(Between rows, int x) { return rows.above[x] + rows.share * (rows.below[x] - rows.above[x]); }

/* Where each sample was in the last frame: the sample above and left of that, and the shares of the others. */
typedef struct {
    _Alignas(64) int32_t index[4 * CHUNK];
    int16_t across[4 * CHUNK], down[4 * CHUNK];
} Sources;

INLINE void find_sources(Sources *restrict out, const Cleaning *job, int plane, int y, int left, int count) {
    const int width = plane_width(job, plane), height = plane_height(job, plane);
    const Between right = between_rows(job->flow[plane][0], width, job->height / 8, y, height, left);
    const Between lower = between_rows(job->flow[plane][1], width, job->height / 8, y, height, left);
    /* In 256ths of a sample, and short of the last, so that its neighbour is inside the plane. */
    const float last_x = 256.0f * (width - 1) - 1, last_y = 256.0f * (height - 1) - 1;
    for (int x = 0; x < count; x++) {
        int32_t from_x = (int32_t)between(256 * (left + x + at(right, x)) + 0.5f, 0, last_x);
        int32_t from_y = (int32_t)between(256 * (y + at(lower, x)) + 0.5f, 0, last_y);
        from_x = from_x < 256 * (width - 1) ? from_x : 256 * (width - 1) - 1; /* Floats skip numbers past 2^24. */
        from_y = from_y < 256 * (height - 1) ? from_y : 256 * (height - 1) - 1;
        out->index[x] = (from_y >> 8) * width + (from_x >> 8) - x;
        out->across[x] = (from_x & 255) << 7;
        out->down[x] = (from_y & 255) << 7;
    }
}

INLINE void align(int16_t *restrict change, const int16_t *restrict now, const int16_t *restrict history, int width,
                  const Sources *restrict sources, int count) {
    enum { RUN = 16 };
    _Alignas(64) int16_t corners[4][4 * CHUNK];
    for (int left = 0; left < count; left += RUN) {
        /* Flow is smooth, so most runs come whole from one place, and need no gathering. */
        const int32_t *index = sources->index + left;
        int32_t scattered = 0;
        VECTORISED for (int i = 0; i < RUN; i++) scattered |= index[i] ^ index[0];
        if (!scattered) {
            for (int corner = 0; corner < 4; corner++)
                memcpy(corners[corner] + left, history + index[0] + left + corner / 2 * width + corner % 2, 2 * RUN);
            continue;
        }
        int32_t pairs[2][RUN];
        for (int i = 0; i < RUN; i++)
            for (int row = 0; row < 2; row++) pairs[row][i] = *(const Pair *)(history + index[i] + left + i + row * width);
        for (int row = 0; row < 2; row++) {
            VECTORISED for (int i = 0; i < RUN; i++)
                corners[2 * row][left + i] = (int16_t)pairs[row][i], corners[2 * row + 1][left + i] = pairs[row][i] >> 16;
        }
    }
    for (int x = 0; x < count; x++) {
        int16_t upper = corners[0][x] + times(corners[1][x] - corners[0][x], sources->across[x]);
        int16_t lower = corners[2][x] + times(corners[3][x] - corners[2][x], sources->across[x]);
        change[x] = upper + times(lower - upper, sources->down[x]) - now[x];
    }
}

/* A row of samples into one channel for each place in the cell. */
INLINE void to_channels(float out[restrict][CHUNK], const int16_t *restrict in, int side, int cells) {
    for (int cell = 0; cell < cells; cell++) {
        for (int i = 0; i < side / 2; i++) {
            int32_t pair = ((const Pair *)in)[cell * side / 2 + i];
            out[2 * i][cell] = (int32_t)((uint32_t)pair << 16) * (1.0f / (65536.0f * UNIT));
            out[2 * i + 1][cell] = (pair >> 16) * (1.0f / UNIT);
        }
    }
}

/* The natural logarithm of a number of 1 or more, to within 0.0001. */
INLINE float logarithm(float value) {
    union { float number; int32_t bits; } parts = {value};
    float exponent = (parts.bits >> 23) - 127;
    parts.bits = (parts.bits & 0x7fffff) | 0x3f800000;
    float ratio = (parts.number - 1) / (parts.number + 1), square = ratio * ratio;
    return 0.69314718f * exponent + 2 * ratio * (1 + square * (1.0f / 3 + square * 0.216f));
}

INLINE void unrest(float *restrict out, const float in[restrict][CHUNK], int channels, int cells) {
    for (int cell = 0; cell < cells; cell++) {
        float sum = 0;
        for (int channel = 0; channel < channels; channel++) sum += __builtin_fabsf(in[channel][cell]);
        out[cell] = logarithm(sum * (8.0f / channels) + 1);
    }
}

INLINE void gather_row(float inputs[][CHUNK], const Cleaning *job, const Sources *sources, int plane, int side, int y,
                       int left, int cells) {
    const int width = plane_width(job, plane), count = side * cells;
    const int16_t *now = job->now + row_start(job, plane, y) + side * left;
    int16_t *change = job->change + row_start(job, plane, y) + side * left;
    const Between base = between_rows(job->bases[plane], width, job->height / 32, y, plane_height(job, plane), side * left);
    _Alignas(64) int16_t detail[4 * CHUNK];
    for (int x = 0; x < count; x++) detail[x] = now[x] - to_fixed(LEVEL * at(base, x));
    if (job->has_history) align(change, now, job->history + row_start(job, plane, 0), width, sources, count);
    else memset(change, 0, 2 * count);
    const int channel = (plane ? 12 + 4 * plane : 0) + y % side * side;
    to_channels(inputs + channel, detail, side, cells);
    to_channels(inputs + SAMPLES + channel, change, side, cells);
}

INLINE void stem(Cleaning *job, int top, Multiply *multiply) {
    const int columns = job->width / 4, rows = job->height / 4;
    _Alignas(64) float inputs[INPUTS][CHUNK];
    Sources sources;
    for (int cell = 0; cell < CHUNK; cell++) inputs[54][cell] = job->has_history, inputs[55][cell] = job->desnow;
    for (int row = top / 4; row < (top + BAND_PIXELS) / 4; row++) {
        for (int left = 0; left < columns; left += CHUNK) {
            const int cells = clamp(columns - left, 0, CHUNK);
            for (int y = 4 * row; y < 4 * row + 4; y++) {
                if (job->has_history) find_sources(&sources, job, 0, y, 4 * left, 4 * cells);
                gather_row(inputs, job, &sources, 0, 4, y, left, cells);
            }
            for (int y = 2 * row; y < 2 * row + 2; y++) {
                if (job->has_history) find_sources(&sources, job, 1, y, 2 * left, 2 * cells);
                for (int plane = 1; plane < 3; plane++) gather_row(inputs, job, &sources, plane, 2, y, left, cells);
            }
            for (int plane = 0; plane < 3; plane++) {
                const Between level = between_rows(job->levels[plane], columns, rows / 8, row, rows, left);
                const float scale = plane ? 1.0f / 32 : 1.0f / 64, shift = plane ? 0 : -2;
                for (int cell = 0; cell < cells; cell++) inputs[48 + plane][cell] = at(level, cell) * scale + shift;
            }
            unrest(inputs[51], inputs + SAMPLES, 16, cells);
            unrest(inputs[52], inputs + SAMPLES + 16, 8, cells);
            unrest(inputs[53], inputs, 16, cells);
            multiply(job->body_in + (size_t)row * columns + left, (size_t)rows * columns, inputs[0], job->stem,
                     job->features, INPUTS, cells, 1);
        }
    }
}

/* ---- The head, and mixing in the past ---- */

/* In 32768ths, to within 0.0001. */
INLINE int32_t sigmoid(float value) {
    float power = between(-1.44269504f * value, -14, 14) + 127;
    int32_t whole = (int32_t)power;
    float rest = power - whole;
    union { int32_t bits; float number; } scale = {whole << 23};
    return (int32_t)(32767 / (1 + scale.number * (1 + rest * (0.69583354f + rest * (0.22606716f + rest * 0.07802452f)))));
}

INLINE int32_t in_levels(float residual) { return to_fixed(between(residual * UNIT, -200 * LEVEL, 200 * LEVEL)); }

INLINE void from_channels(int16_t *restrict out, const float in[restrict][CHUNK], int side, int cells, int are_shares) {
    for (int cell = 0; cell < cells; cell++) {
        for (int i = 0; i < side / 2; i++) {
            int32_t first = are_shares ? sigmoid(in[2 * i][cell]) : in_levels(in[2 * i][cell]);
            int32_t second = are_shares ? sigmoid(in[2 * i + 1][cell]) : in_levels(in[2 * i + 1][cell]);
            ((Pair *)out)[cell * side / 2 + i] = (first & 0xffff) | (int32_t)((uint32_t)second << 16);
        }
    }
}

INLINE void scatter_row(const Cleaning *job, const float outputs[][CHUNK], int plane, int side, int y, int left, int cells) {
    const size_t start = row_start(job, plane, y) + side * left;
    const int channel = (plane ? 12 + 4 * plane : 0) + y % side * side;
    int16_t *restrict now = job->now + start, *change = job->change + start;
    _Alignas(64) int16_t keep[4 * CHUNK];
    from_channels(job->history + start, outputs + channel, side, cells, 0);
    from_channels(keep, outputs + SAMPLES + channel, side, cells, 1);
    for (int x = 0; x < side * cells; x++) now[x] += times(keep[x], change[x]);
    from_channels(change, outputs + 2 * SAMPLES + channel, side, cells, 1);
}

INLINE void head(Cleaning *job, int top, Multiply *multiply) {
    const int columns = job->width / 4, rows = job->height / 4;
    _Alignas(64) float features[MOST_FEATURES][CHUNK], outputs[OUTPUTS][CHUNK];
    for (int row = top / 4; row < (top + BAND_PIXELS) / 4; row++) {
        for (int left = 0; left < columns; left += CHUNK) {
            const int cells = clamp(columns - left, 0, CHUNK);
            /* Copied, since channels that lie a whole plane apart would fight over the same lines of the cache. */
            for (int feature = 0; feature < job->features; feature++) {
                const float *in = job->body_out + ((size_t)feature * rows + row) * columns + left;
                for (int cell = 0; cell < cells; cell++) features[feature][cell] = in[cell];
                for (int cell = 0; cell < CHUNK; cell += 16) __builtin_prefetch(in + cells + cell);
            }
            multiply(outputs[0], CHUNK, features[0], job->head, OUTPUTS, job->features, cells, 0);
            for (int y = 4 * row; y < 4 * row + 4; y++) scatter_row(job, outputs, 0, 4, y, left, cells);
            for (int plane = 1; plane < 3; plane++)
                for (int y = 2 * row; y < 2 * row + 2; y++) scatter_row(job, outputs, plane, 2, y, left, cells);
        }
    }
}

/* ---- Softening ---- */

INLINE int16_t binomial(int16_t before, int16_t middle, int16_t after) {
    return middle + times(before - middle, 8192) + times(after - middle, 8192);
}

INLINE void soften_row(const Cleaning *job, int plane, int y) {
    const int width = plane_width(job, plane);
    const int16_t low = plane ? -MOST_CHROMA : DARKEST, high = plane ? MOST_CHROMA : BRIGHTEST;
    const size_t start = row_start(job, plane, y);
    const int16_t *restrict mixed = job->now + start, *restrict share = job->change + start;
    const int16_t *above = mixed - (y > 0) * width, *below = mixed + (y + 1 < plane_height(job, plane)) * width;
    int16_t *restrict out = job->history + start, columns[TILE + 2];
    if (plane && !job->has_colour) return (void)memset(out, 0, 2 * width);
    for (int left = 0; left < width; left += TILE) {
        const int count = clamp(width - left, 0, TILE), before = left - (left > 0), after = clamp(left + count, 0, width - 1);
        columns[0] = binomial(above[before], mixed[before], below[before]);
        columns[count + 1] = binomial(above[after], mixed[after], below[after]);
        for (int x = 0; x < count; x++) columns[x + 1] = binomial(above[left + x], mixed[left + x], below[left + x]);
        for (int i = 0, x = left; i < count; i++, x++) {
            int16_t softened = binomial(columns[i], columns[i + 1], columns[i + 2]);
            out[x] = clamp16(mixed[x] + times(share[x], softened - mixed[x]) + out[x], low, high);
        }
    }
}

INLINE void soften(Cleaning *job, int top, Multiply *unused) {
    for (int y = top; y < top + BAND_PIXELS; y++) soften_row(job, 0, y);
    for (int plane = 1; plane < 3; plane++)
        for (int y = top / 2; y < (top + BAND_PIXELS) / 2; y++) soften_row(job, plane, y);
}

/* ---- A version of each pass for each processor ---- */

/* out = weights @ in, where each row of the weights ends in its bias. Cells come in eights, and outputs too. */
#define DEFINE_MULTIPLY(NAME, TARGET, LANES)                                                                           \
    TARGET static void NAME(float *out, size_t out_stride, const float *in, const float *weights,                      \
                            int outputs, int inputs, int cells, int rectify) {                                         \
        typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));                           \
        typedef int32_t Mask __attribute__((vector_size(4 * LANES)));                                                  \
        if (cells < ACROSS * LANES) return plain_multiply(out, out_stride, in, weights, outputs, inputs, cells, rectify); \
        for (int first = 0; first < outputs; first += DOWN) {                                                          \
            const float *rows = weights + first * (inputs + 1);                                                        \
            for (int left = 0; left < cells; left += ACROSS * LANES) {                                                 \
                const int cell = clamp(left, 0, cells - ACROSS * LANES);                                               \
                Vector sums[DOWN][ACROSS];                                                                             \
                for (int o = 0; o < DOWN; o++)                                                                         \
                    for (int v = 0; v < ACROSS; v++) sums[o][v] = rows[o * (inputs + 1) + inputs] - (Vector){0};       \
                for (int i = 0; i < inputs; i++) {                                                                     \
                    const Vector *values = (const Vector *)(in + i * CHUNK + cell);                                    \
                    for (int o = 0; o < DOWN; o++)                                                                     \
                        for (int v = 0; v < ACROSS; v++) sums[o][v] += rows[o * (inputs + 1) + i] * values[v];         \
                }                                                                                                      \
                for (int o = 0; o < DOWN; o++) {                                                                       \
                    for (int v = 0; v < ACROSS; v++) {                                                                 \
                        Vector sum = rectify ? (Vector)((Mask)sums[o][v] & (sums[o][v] > 0)) : sums[o][v];             \
                        ((Vector *)(out + (first + o) * out_stride + cell))[v] = sum;                                  \
                    }                                                                                                  \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }

#define DEFINE_PASS(NAME, TARGET, PASS)                                                                                \
    TARGET static void NAME##_##PASS(const void *given, atomic_int *next_band) {                                       \
        Cleaning *job = (Cleaning *)given;                                                                             \
        for (int top; (top = BAND_PIXELS * atomic_fetch_add(next_band, 1)) < job->height;)                             \
            PASS(job, top, NAME##_multiply);                                                                           \
    }

#define DEFINE_PASSES(NAME, TARGET)                                                                                    \
    DEFINE_PASS(NAME, TARGET, split)                                                                                   \
    DEFINE_PASS(NAME, TARGET, stem)                                                                                    \
    DEFINE_PASS(NAME, TARGET, head)                                                                                    \
    DEFINE_PASS(NAME, TARGET, soften)                                                                                  \
    static Work *const NAME##_passes[] = {NAME##_split, NAME##_stem, NAME##_head, NAME##_soften};

/* Vectors of four are SSE2's or NEON's, which every such processor has. */
DEFINE_MULTIPLY(plain_multiply, , 4)
DEFINE_PASSES(plain, )

#if defined(__x86_64__)
DEFINE_MULTIPLY(avx2_multiply, AVX2, 8)
DEFINE_MULTIPLY(avx512_multiply, AVX512, 16)
DEFINE_PASSES(avx2, AVX2)
DEFINE_PASSES(avx512, AVX512)
#endif

/* `pass` counts split, stem, head and soften from 0. */
void uw_restore_clean(Cleaning *job, int pass, int threads) {
    Work *const *passes = plain_passes;
#if defined(__x86_64__)
    if (vector_bits() >= 256) passes = avx2_passes;
    if (vector_bits() >= 512) passes = avx512_passes;
#endif
    share_out(passes[pass], job, threads);
}
