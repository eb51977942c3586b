/* Each cell's measures, and the stem, which turns them into the body's input. plain_measures.py is the definition. */
#pragma once
#include "cells.h"

enum { MEASURES = 32, SIGNED = 11, LUMA_SIZES = 15, SIZES = 18 };

/* Turns a vector of columns into a quarter of their mean size over four rows. `value` is of the offset `at`. */
#define COLUMN_SIZES(out, value)                                                                                       \
    do {                                                                                                               \
        UnsignedShorts sizes[4];                                                                                       \
        UNROLLED for (int y = 0, at = x; y < 4; y++, at += PITCH) sizes[y] = (UnsignedShorts)magnitude(value);         \
        AT((out) + x) = (Shorts)((((sizes[0] + sizes[1]) >> 1) + ((sizes[2] + sizes[3]) >> 1) + 4) >> 3);              \
    } while (0)

/* The means of luma's rough parts, in the order of the measures. */
INLINE void luma_sizes(int16_t (*out)[CHUNK], const int16_t *now, const int16_t *past, int cells) {
    for (int cell = 0; cell < cells; cell += LANES, now += 4 * LANES, past += 4 * LANES) {
        _Alignas(64) int16_t columns[LUMA_SIZES][4 * LANES];
        for (int x = 0; x < 4 * LANES; x += LANES) {
            UNROLLED for (int i = 0; i < 8; i++) COLUMN_SIZES(columns[i], bend(past + at, i % 4, 1 + i / 4));
            Shorts rings[4][4];
            COLUMN_SIZES(columns[8], rings[0][y] = ring(past + at, 1));
            COLUMN_SIZES(columns[9], rings[1][y] = ring(now + at, 1));
            COLUMN_SIZES(columns[11], rings[2][y] = plus(rings[0][y], -rings[1][y]));
            COLUMN_SIZES(columns[13], whole(past + at) - whole(now + at));
            COLUMN_SIZES(columns[14], settled(whole(past + at) - whole(now + at), rings[2][y]));
            COLUMN_SIZES(columns[10], rings[3][y] = ring(now + at, 2));
            COLUMN_SIZES(columns[12], plus(ring(past + at, 2), -rings[3][y]));
        }
        for (int i = 0; i < LUMA_SIZES; i++) AT(out[i] + cell) = cell_sums(columns[i]);
    }
}

/* Over 2x2 samples of a window. */
INLINE Shorts square_means(const int16_t *at) {
    return pair_sums((AT(at) + AT(at + PITCH)) >> 1, (AT(at + LANES) + AT(at + LANES + PITCH) + 1) >> 1);
}

/* Adds half of this plane's change and roughness to `sizes`. */
INLINE void measure_chroma(int16_t *means, int16_t (*sizes)[CHUNK], const int16_t *now, const int16_t *past,
                           int cells) {
    for (int cell = 0; cell < cells; cell += LANES) {
        Shorts changes[2] = {{0}}, rings[2] = {{0}};
        UNROLLED for (int part = 0; part < 4; part++) {
            const int at = 2 * cell + part % 2 * LANES + part / 2 * PITCH;
            changes[part % 2] += times(magnitude(AT(past + at) - AT(now + at)), all(8192));
            rings[part % 2] += times(magnitude(ring(now + at, 1)), all(4096));
        }
        AT(means + cell) = square_means(now + 2 * cell);
        AT(sizes[0] + cell) += pair_sums(changes[0], changes[1]), AT(sizes[1] + cell) += pair_sums(rings[0], rings[1]);
    }
}

INLINE void stretch_base(int16_t *out, const Cleaning *job, int plane, Chunk chunk) {
    const int rows = job->height / 32, columns = job->width / 4;
    const float position = between((chunk.row + 0.5f) / 8 - 0.5f, 0, rows - 1);
    const int16_t *above = job->bases + (size_t)(plane * rows + (int)position) * columns + chunk.left;
    const int16_t *below = above + (position < rows - 1) * columns;
    for (int cell = 0; cell < chunk.cells; cell += LANES)
        AT(out + cell) = towards(AT(above + cell), AT(below + cell), all(to_fixed(32768 * (position - (int)position))));
}

INLINE void squash(int16_t *values, int count) {
    for (int i = 0; i < count; i++) {
        const float value = values[i];
        values[i] = to_fixed(3 * UNIT * value / (__builtin_fabsf(value) + 10 * LEVEL));
    }
}

/* log(1 + 4 * size) - 2. A float's bits are a logarithm that is straight within each octave, which is then bent. */
INLINE void take_logarithms(int16_t *sizes, int count) {
    for (int i = 0; i < count; i++) {
        const union { float number; int32_t bits; } size = {sizes[i] + LEVEL / 4};
        sizes[i] = (size.bits >> 12) - ((127 + 4) << 11);
    }
    for (int i = 0; i < count; i += LANES) {
        const Shorts octaves = AT(sizes + i), part = (octaves & 2047) << 4;
        const Shorts bulge = times(times(part, 32767 - part), 866 - times(part, all(326)));
        AT(sizes + i) = times(octaves + bulge, all(to_fixed(0.693147f * 32768 * UNIT / 2048))) - 2 * UNIT;
    }
}

/* A row for each measure, except that the eight of a cell's quarters lie in pairs, as the stem reads them. */
APART void measure(int16_t (*out)[CHUNK], const Cleaning *restrict job, Chunk chunk) {
    const int16_t *pasts = job->has_history ? job->past : job->now;
    _Alignas(64) int16_t bases[3][CHUNK], doubled[2 * LANES];
    int16_t(*sizes)[CHUNK] = out + SIGNED;
    Window windows[2];
    for (int plane = 0; plane < 3; plane++) stretch_base(bases[plane], job, plane, chunk);

    memset(sizes[LUMA_SIZES], 0, 2 * sizeof(*sizes));
    for (int plane = 1; plane < 3; plane++)
        measure_chroma(out[8 + plane], sizes + LUMA_SIZES, open_window(windows, job, job->now, plane, chunk, 1),
                       open_window(windows + 1, job, pasts, plane, chunk, 0), chunk.cells);

    const int16_t *now = open_window(windows, job, job->now, 0, chunk, 2);
    const int16_t *past = open_window(windows + 1, job, pasts, 0, chunk, 2);
    luma_sizes(sizes, now, past, chunk.cells);
    for (int cell = 0; cell < chunk.cells; cell += LANES) {
        const Shorts base = AT(bases[0] + cell);
        Shorts halves[2] = {{0}};
        interleave(doubled, base, base);
        UNROLLED for (int part = 0; part < 4; part++) {
            const int half = part % 2, row = part / 2, at = 4 * cell + 2 * LANES * half + 2 * PITCH * row;
            const Shorts own = square_means(now + at), before = square_means(past + at);
            int16_t *pairs = (int16_t *)out + 2 * CHUNK * row + 2 * cell + LANES * half;
            AT(pairs) = own - AT(doubled + LANES * half), AT(pairs + 4 * CHUNK) = before - own;
            halves[half] += times(before, all(8192));
        }
        AT(out[8] + cell) = pair_sums(halves[0], halves[1]) - base;
        for (int plane = 1; plane < 3; plane++) AT(out[8 + plane] + cell) -= AT(bases[plane] + cell);
        const Shorts variance = AT(map_at(job, job->variance, chunk.row, chunk.left + cell));
        AT(sizes[SIZES - 1] + cell) = job->has_history ? times(variance, all(8 * LEVEL)) : all(8 * LEVEL);
        AT(sizes[SIZES] + cell) = times(base, all(32768 / 8)) - 2 * UNIT;
        AT(sizes[SIZES + 1] + cell) = all(job->has_history * UNIT);
        AT(sizes[SIZES + 2] + cell) = all(to_fixed(job->desnow * UNIT));
    }
    squash((int16_t *)out, SIGNED * CHUNK);
    take_logarithms((int16_t *)sizes, SIZES * CHUNK);
}

static void stem(Cleaning *restrict job, Chunk chunk) {
    _Alignas(64) int16_t measures[MEASURES][CHUNK];
    measure(measures, job, chunk);
    for (int i = 8; i < MEASURES; i += 2) {
        Shorts two[2][CHUNK / LANES];
        memcpy(two, measures[i], sizeof(two));
        UNROLLED for (int j = 0; j < CHUNK / LANES; j++)
            interleave((int16_t *)measures + i * CHUNK + 2 * LANES * j, two[0][j], two[1][j]);
    }
    const Inputs pairs = {measures[0], MEASURES / 2, 2, 2 * CHUNK};
    convolve(cell_at(&job->body_in, chunk.left, chunk.row), &pairs, 1, &job->stem, chunk.cells, 0);
    if (chunk.left + chunk.cells == job->width / 4)
        memset(cell_at(&job->body_in, job->width / 4, chunk.row), 0, 2 * job->body_in.channels);
}
