/* The cleaner's full-size work, on either side of its body. plain_cleaning.py is the definition.
 *
 * A cell is 4x4 pixels: four rows of luma, and two of each chroma plane. Planes are 16-bit, to halve the memory
 * traffic, and are worked through a chunk of a row of cells at a time, which stays in the first cache.
 */
#pragma once
#include "convolve.h"
#include "planes.h"
#include "team.h"

enum {
    CHUNK = 96, /* Cells: a multiple of every number that a convolution takes at once. */
    SAMPLES = 24, /* In a cell. */
    OUTPUTS = 80, /* The head's 72, in whole blocks. */
    UNIT = 8 * LEVEL, /* Of the network. */
    BAND_PIXELS = 16,
};

/* Sides are multiples of 32, and a set of planes is luma, then the chromas. */
struct Cleaning {
    const Frame *frame;
    int width, height, has_history;
    float desnow;
    Layer stem, head;
    Features body_in, body_out;
    /* The head leaves the mixed frame in `now`, how much to soften it in `change`, and the residual in `history`. */
    int16_t *now, *change, *history;
    float *eighths; /* Each plane's means over 8x8 pixels. */
    /* Already stretched across, to the width at which they are read. */
    const int16_t *bases[3], *flow[2][2]; /* Flow for luma and for chroma, in 128ths of a sample. */
    const float *levels[3];
    atomic_int has_colour;
};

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

APART void split_rgb(Cleaning *job, int y) {
    const Frame *frame = job->frame;
    const int width = job->width, own_width = frame->width;
    const uint8_t *rows[2];
    for (int i = 0; i < 2; i++) rows[i] = frame->rgb + (size_t)3 * own_width * mirrored(y + i, frame->height);
    int16_t *lumas = job->now + row_start(job, 0, y);
    int16_t *cb = job->now + row_start(job, 1, y / 2), *cr = job->now + row_start(job, 2, y / 2);
    Shorts colour = {0};
    for (int left = 0; left < width; left += 2 * LANES) {
        Shorts blues[2] = {{0}}, reds[2] = {{0}};
        UNROLLED for (int part = 0; part < 4; part++) {
            const int row = part / 2, half = part % 2, x = left + half * LANES;
            const uint8_t *in = rows[row] + 3 * x;
            uint8_t padded[3 * LANES];
            if (x + LANES > own_width) {
                VECTORISED for (int i = 0; i < LANES; i++)
                    memcpy(padded + 3 * i, rows[row] + 3 * mirrored(x + i, own_width), 3);
                in = padded;
            }
            Shorts rgb[3];
            fixed_unpack(in, rgb);
            /* From differences, so that a grey frame has no chroma at all. */
            const Shorts green = rgb[1] >> 2, red = (rgb[0] >> 2) - green, blue = (rgb[2] >> 2) - green;
            const Shorts above_green =
                times(red, all(to_fixed(0.299f * 32768))) + times(blue, all(to_fixed(0.114f * 32768)));
            AT(lumas + row * width + x) = green + above_green + 128 * LEVEL;
            blues[half] += times(blue - above_green, all(to_fixed(8192 / 1.772f)));
            reds[half] += times(red - above_green, all(to_fixed(8192 / 1.402f)));
            colour |= red | blue;
        }
        AT(cb + left / 2) = pair_sums(blues[0], blues[1]), AT(cr + left / 2) = pair_sums(reds[0], reds[1]);
    }
    if (any(colour) && !job->has_colour) job->has_colour = 1;
}

APART void split_planes(Cleaning *job, int y) {
    const Frame *frame = job->frame;
    Shorts colour = {0};
    VECTORISED for (int i = 0; i < 4; i++) {
        const int plane = i < 2 ? 0 : i - 1, row = plane ? y / 2 : y + i, width = frame->width >> !!plane;
        const size_t source = (size_t)frame->strides[plane] * mirrored(row, frame->height >> !!plane);
        int16_t *out = job->now + row_start(job, plane, row);
        widen(out, frame->planes[plane] + source, width, plane, frame->full_range);
        for (int x = width; x < plane_width(job, plane); x++) out[x] = out[mirrored(x, width)];
        for (int x = 0; plane && x < width; x += LANES) colour |= AT(out + x);
    }
    if (any(colour) && !job->has_colour) job->has_colour = 1;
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

static void split(Cleaning *job, int top) {
    for (int y = top; y < top + BAND_PIXELS; y += 2) {
        if (job->frame->rgb) split_rgb(job, y);
        else split_planes(job, y);
        if (y % 8 == 6) average(job, 0, y / 8, 8), average(job, 1, y / 8, 4), average(job, 2, y / 8, 4);
    }
}

/* ---- Aligning the past, and the stem ---- */

/* Where the two rows of a coarse map start that a row of `rows` lies between, and the share of the second. */
typedef struct { size_t above, below; float share; } Between;

INLINE Between between_rows(int width, int map_rows, int y, int rows) {
    float position = between((y + 0.5f) * map_rows / rows - 0.5f, 0, map_rows - 1);
    int above = (int)position, below = above + (above + 1 < map_rows);
    return (Between){(size_t)above * width, (size_t)below * width, position - above};
}

INLINE Shorts at(const int16_t *map, Between rows, int x) {
    return towards(AT(map + rows.above + x), AT(map + rows.below + x), all(to_fixed(32768 * rows.share)));
}

/* The past at each sample's own place, with the edge repeated. */
APART Shorts gather(const int16_t *past, int width, int height, int x, int y, Shorts right, Shorts down) {
    Shorts corners[4];
    VECTORISED for (int i = 0; i < LANES; i++) {
        const int column = x + i + (right[i] >> 7), row = y + (down[i] >> 7);
        for (int corner = 0; corner < 4; corner++)
            corners[corner][i] =
                past[(size_t)clamp(row + corner / 2, 0, height - 1) * width + clamp(column + corner % 2, 0, width - 1)];
    }
    const Shorts across = (right & 127) << 8;
    return towards(towards(corners[0], corners[1], across), towards(corners[2], corners[3], across), (down & 127) << 8);
}

INLINE Shorts aligned(const int16_t *past, int width, int height, int x, int y, Shorts right, Shorts down) {
    /* Flow is smooth, so a vector's samples mostly come from three neighbouring rows and columns: no gathering. */
    const int16_t first_right = (right[0] < right[LANES - 1] ? right[0] : right[LANES - 1]) >> 7;
    const int16_t first_down = (down[0] < down[LANES - 1] ? down[0] : down[LANES - 1]) >> 7;
    const Shorts further_right = (right >> 7) - first_right, further_down = (down >> 7) - first_down;
    const int column = x + first_right, row = y + first_down;
    if (any((further_right | further_down) & ~1) || column < 0 || column + LANES + 2 > width || row < 0 ||
        row + 3 > height)
        return gather(past, width, height, x, y, right, down);
    Shorts rows[3];
    for (int i = 0; i < 3; i++) {
        const int16_t *in = past + (size_t)(row + i) * width + column;
        const Shorts middle = AT(in + 1);
        rows[i] = towards(choose(-further_right, middle, AT(in)), choose(-further_right, AT(in + 2), middle),
                          (right & 127) << 8);
    }
    return towards(choose(-further_down, rows[1], rows[0]), choose(-further_down, rows[2], rows[1]), (down & 127) << 8);
}

/* Part of a row's detail, and how the aligned past differs from it. */
APART void compare_row(int16_t *detail, const Cleaning *job, int plane, int y, int left, int count) {
    const int width = plane_width(job, plane), height = plane_height(job, plane), has_history = job->has_history;
    const Between base = between_rows(width, job->height / 32, y, height);
    const Between flow = between_rows(width, job->height / 8, y, height);
    const int16_t *bases = job->bases[plane], *right = job->flow[!!plane][0], *down = job->flow[!!plane][1];
    const int16_t *now = job->now + row_start(job, plane, y), *past = job->history + row_start(job, plane, 0);
    int16_t *change = job->change + row_start(job, plane, y);
    for (int x = left; x < left + count; x += LANES) {
        AT(detail + x - left) = AT(now + x) - at(bases, base, x);
        Shorts before = AT(now + x);
        if (has_history) before = aligned(past, width, height, x, y, at(right, flow, x), at(down, flow, x));
        AT(change + x) = before - AT(now + x);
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

/* How large the samples of each cell's rows are, on the network's scale. */
INLINE void unrest(float *restrict out, const int16_t *const rows[4], int side, int cells) {
    _Alignas(64) uint16_t means[4 * CHUNK];
    for (int x = 0; x < side * cells; x += LANES) {
        UnsignedShorts sizes[4];
        for (int i = 0; i < 4; i++) sizes[i] = (UnsignedShorts)magnitude(AT(rows[i] + x));
        AT(means + x) = (Shorts)(((sizes[0] + sizes[1]) >> 1) + ((sizes[2] + sizes[3] + 1) >> 1));
    }
    for (int cell = 0; cell < cells; cell++) {
        int32_t sum = 0;
        for (int i = 0; i < side / 2; i++) {
            uint32_t pair = ((const Pair *)means)[cell * side / 2 + i];
            sum += (pair & 0xffff) + (pair >> 16);
        }
        out[cell] = logarithm(sum * (8.0f / (2 * side * UNIT)) + 1);
    }
}

/* Row `i` of the eight that a row of cells has: four of luma, and two of each chroma. */
typedef struct { int plane, side, y; } CellRow;

INLINE CellRow cell_row(int row, int i) {
    return i < 4 ? (CellRow){0, 4, 4 * row + i} : (CellRow){i / 2 - 1, 2, 2 * row + i % 2};
}

/* The stem reads its inputs in pairs, which it can take from the rows as they lie. */
INLINE void stem_chunk(Cleaning *job, int row, int left, int cells) {
    _Alignas(64) int16_t details[8][4 * CHUNK];
    _Alignas(64) float others[8][CHUNK];
    _Alignas(64) Pair other_pairs[4][CHUNK];
    const int16_t *rows[16];
    Inputs runs[20];
    VECTORISED for (int i = 0; i < 8; i++) {
        const CellRow own = cell_row(row, i);
        const int16_t *change = job->change + row_start(job, own.plane, own.y) + own.side * left;
        compare_row(details[i], job, own.plane, own.y, own.side * left, own.side * cells);
        runs[i] = (Inputs){rows[i] = details[i], own.side / 2, own.side};
        runs[8 + i] = (Inputs){rows[8 + i] = change, own.side / 2, own.side};
    }
    for (int plane = 0; plane < 3; plane++) {
        const Between level = between_rows(job->width / 4, job->height / 32, row, job->height / 4);
        const float *above = job->levels[plane] + level.above + left, *below = job->levels[plane] + level.below + left;
        for (int cell = 0; cell < cells; cell++)
            others[plane][cell] = above[cell] + level.share * (below[cell] - above[cell]);
    }
    unrest(others[3], rows + 8, 4, cells);
    unrest(others[4], rows + 12, 2, cells);
    unrest(others[5], rows, 4, cells);
    for (int cell = 0; cell < cells; cell++) others[6][cell] = job->has_history, others[7][cell] = job->desnow;
    for (int i = 0; i < 4; i++) {
        for (int cell = 0; cell < cells; cell++) {
            uint32_t first = (int32_t)(UNIT * others[2 * i][cell] + 65536.5f);
            uint32_t second = (int32_t)(UNIT * others[2 * i + 1][cell] + 65536.5f);
            other_pairs[i][cell] = (first & 0xffff) | second << 16;
        }
        runs[16 + i] = (Inputs){(const int16_t *)other_pairs[i], 1, 2};
    }
    convolve(cell_at(&job->body_in, left, row), runs, 20, &job->stem, cells, 0);
}

static void stem(Cleaning *job, int top) {
    const int columns = job->width / 4;
    for (int row = top / 4; row < (top + BAND_PIXELS) / 4; row++) {
        for (int left = 0; left < columns; left += CHUNK) stem_chunk(job, row, left, clamp(columns - left, 0, CHUNK));
        memset(cell_at(&job->body_in, columns, row), 0, 2 * job->body_in.channels);
    }
}

/* ---- The head, and mixing in the past ---- */

/* From the network's units to 32768ths, to within 0.002. Polynomials stand for exp(-x / 8) and for 1 / (1 + x). */
INLINE Shorts sigmoid(Shorts value) {
    const Shorts eighth = least(magnitude(value), all(8 * UNIT - 1)) * 8;
    Shorts power = 32767 - times(eighth, 32735 - times(eighth, 15800 - times(eighth, all(3850))));
    for (int i = 0; i < 3; i++) power = times(power, power);
    const Shorts tail = power - times(times(power, power), 31610 - times(power, 23380 - times(power, all(8160))));
    return choose(value < 0, tail, 32767 - tail);
}

/* One row's samples out of each cell's outputs. */
INLINE void to_row(int16_t *restrict out, const int16_t *restrict in, int side, int cells) {
    if (side == 4) for (int cell = 0; cell < cells; cell++) memcpy(out + 4 * cell, in + OUTPUTS * cell, 8);
    else for (int cell = 0; cell < cells; cell++) memcpy(out + 2 * cell, in + OUTPUTS * cell, 4);
}

static void head(Cleaning *job, int top) {
    const int columns = job->width / 4, channels = job->body_out.channels;
    _Alignas(64) int16_t outputs[CHUNK * OUTPUTS], shares[2][4 * CHUNK];
    for (int row = top / 4; row < (top + BAND_PIXELS) / 4; row++) {
        for (int left = 0; left < columns; left += CHUNK) {
            const int cells = clamp(columns - left, 0, CHUNK);
            const Inputs features = {cell_at(&job->body_out, left, row), channels / 2, channels};
            convolve(outputs, &features, 1, &job->head, cells, -INT16_MAX);
            VECTORISED for (int i = 0; i < 8; i++) {
                const CellRow own = cell_row(row, i);
                const size_t start = row_start(job, own.plane, own.y) + own.side * left;
                const int16_t *residual = outputs + (i < 4 ? 4 * i : 8 + 2 * i);
                int16_t *restrict now = job->now + start, *restrict change = job->change + start;
                to_row(job->history + start, residual, own.side, cells);
                for (int part = 0; part < 2; part++)
                    to_row(shares[part], residual + (1 + part) * SAMPLES, own.side, cells);
                for (int x = 0; x < own.side * cells; x += LANES) {
                    AT(now + x) += times(sigmoid(AT(shares[0] + x)), AT(change + x));
                    AT(change + x) = sigmoid(AT(shares[1] + x));
                }
            }
        }
    }
}

/* ---- Softening ---- */

INLINE Shorts binomial(Shorts before, Shorts middle, Shorts after) {
    return middle + times(before - middle, all(8192)) + times(after - middle, all(8192));
}

APART void soften_row(const Cleaning *job, int plane, int y) {
    const int width = plane_width(job, plane);
    const int16_t low = plane ? -MOST_CHROMA : DARKEST, high = plane ? MOST_CHROMA : BRIGHTEST;
    const size_t start = row_start(job, plane, y);
    const int16_t *mixed = job->now + start, *share = job->change + start;
    const int16_t *above = mixed - (y > 0) * width, *below = mixed + (y + 1 < plane_height(job, plane)) * width;
    _Alignas(32) int16_t columns[LANES + TILE + LANES];
    int16_t *out = job->history + start;
    if (plane && !job->has_colour) return (void)memset(out, 0, 2 * width);
    for (int left = 0; left < width; left += TILE) {
        const int stop = clamp(left + TILE, 0, width);
        int16_t *own = columns + LANES - left;
        for (int x = clamp(left - LANES, 0, width); x < clamp(stop + LANES, 0, width); x += LANES)
            AT(own + x) = binomial(AT(above + x), AT(mixed + x), AT(below + x));
        if (left == 0) own[-1] = own[0];
        if (stop == width) own[stop] = own[stop - 1];
        for (int x = left; x < stop; x += LANES) {
            const Shorts softened = binomial(AT(own + x - 1), AT(own + x), AT(own + x + 1));
            AT(out + x) = limited(plus(towards(AT(mixed + x), softened, AT(share + x)), AT(out + x)), low, high);
        }
    }
}

static void soften(Cleaning *job, int top) {
    for (int y = top; y < top + BAND_PIXELS; y++) soften_row(job, 0, y);
    for (int plane = 1; plane < 3; plane++)
        for (int y = top / 2; y < (top + BAND_PIXELS) / 2; y++) soften_row(job, plane, y);
}

/* ---- Sharing out a pass ---- */

typedef struct {
    Cleaning *job;
    void (*do_band)(Cleaning *job, int top);
} Pass;

static void do_bands(const void *given, atomic_int *next_band) {
    const Pass *pass = given;
    for (int top; (top = BAND_PIXELS * atomic_fetch_add(next_band, 1)) < pass->job->height;)
        pass->do_band(pass->job, top);
}

static void clean(Cleaning *job, int pass, int threads) {
    const Pass passes[] = {{job, split}, {job, stem}, {job, head}, {job, soften}};
    share_out(do_bands, passes + pass, threads);
}
