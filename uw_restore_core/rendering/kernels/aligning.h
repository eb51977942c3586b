/* Matching and moving the past, a block at a time. plain_alignment.py is the definition. */
#pragma once
#include "cells.h"

enum { SIDE = BAND_PIXELS, MOMENTS = 9, LUMA_TAPS = 6, CHROMA_TAPS = 2, SPARE_PITCH = 32, MOST_FLOW = 1 << 20 };

typedef struct { const int16_t *first; ptrdiff_t stride; } Patch;
typedef int16_t SparePatch[(SIDE + LUMA_TAPS) * SPARE_PITCH];

/* A square of the past. Where it crosses the edge, it is put together in `spare`. */
INLINE Patch patch(SparePatch spare, const Cleaning *job, int plane, int left, int top, int side) {
    const int width = plane_width(job, plane), height = plane_height(job, plane);
    if (left >= 0 && top >= 0 && left + side <= width && top + side <= height)
        return (Patch){job->mixed + row_start(job, plane, top) + left, width};
    for (int y = 0; y < side; y++) {
        const int16_t *in = job->mixed + row_start(job, plane, clamp(top + y, 0, height - 1));
        if (left >= 0 && left + side <= width) memcpy(spare + y * SPARE_PITCH, in + left, 2 * side);
        else for (int x = 0; x < side; x++) spare[y * SPARE_PITCH + x] = in[clamp(left + x, 0, width - 1)];
    }
    return (Patch){spare, SPARE_PITCH};
}

INLINE void compare_block(float *out, size_t step, const Cleaning *job, int left, int top, int right, int down) {
    SparePatch spare;
    const Patch past = patch(spare, job, 0, left + clamp(right, -MOST_FLOW, MOST_FLOW) - 1,
                             top + clamp(down, -MOST_FLOW, MOST_FLOW) - 1, SIDE + 2);
    const int16_t *now = job->now + row_start(job, 0, top) + left;
    const ptrdiff_t width = job->width;
    /* In eighths of a level, so that a block's squares add up within 32 bits. */
    PairInts sums[MOMENTS] = {{0}};
    VECTORISED for (int row = 0; row < SIDE; row++) {
        UNROLLED for (int column = 0; column < SIDE; column += LANES) {
            const int16_t *at = past.first + (row + 1) * past.stride + column + 1;
            const Shorts x = times(AT(at + 1) - AT(at - 1), all(2048));
            const Shorts y = times(AT(at + past.stride) - AT(at - past.stride), all(2048));
            const Shorts d = times(AT(now + row * width + column) - AT(at), all(4096));
            const Shorts factors[MOMENTS][2] = {{x, all(8)}, {y, all(8)}, {d, all(8)}, {x, x}, {x, y},
                                                {y, y},      {x, d},      {y, d},      {d, d}};
            UNROLLED for (int i = 0; i < MOMENTS; i++) sums[i] += pair_products(factors[i][0], factors[i][1]);
        }
    }
    /* Each round halves the lanes that a sum lies in, until they stand one after another. */
    UNROLLED for (int lanes = LANES / 2, count = MOMENTS; lanes > 1; lanes /= 2, count = (count + 1) / 2)
        UNROLLED for (int i = 0; i < count; i += 2) sums[i / 2] = pair_totals(sums[i], sums[i + (i + 1 < count)]);
    UNROLLED for (int i = 0; i < MOMENTS; i++)
        out[i * step] = sums[i / (LANES / 2)][i % (LANES / 2)] * (1.0f / (SIDE * SIDE * 64));
}

/* Guesses mostly agree, so one that was made before for this frame is copied. */
static void compare(Cleaning *restrict job, int top) {
    const size_t columns = job->width / SIDE, blocks = columns * (job->height / SIDE);
    for (size_t column = 0, block = top / SIDE * columns; column < columns; column++, block++) {
        const int32_t *rights = job->offsets + block, *downs = rights + blocks;
        float *moments = job->moments + block;
        for (int y = top + column % 2; y < top + SIDE; y += 2) {
            fetch_ahead(job->now + row_start(job, 0, y) + SIDE * (column + 2), 2 * SIDE);
            fetch_ahead(job->mixed + row_start(job, 0, y) + SIDE * (column + 4), 2 * SIDE);
        }
        for (int guess = job->guesses_done; guess < job->guesses; guess++) {
            const int right = rights[2 * blocks * guess], down = downs[2 * blocks * guess];
            int same = 0;
            while (rights[2 * blocks * same] != right || downs[2 * blocks * same] != down) same++;
            float *out = moments + MOMENTS * blocks * guess;
            if (same == guess) compare_block(out, blocks, job, SIDE * column, top, right, down);
            else for (int i = 0; i < MOMENTS; i++) out[i * blocks] = moments[(MOMENTS * same + i) * blocks];
        }
    }
}

/* For a run of blocks: the offset of each one's first tap, and Lagrange's weights. */
typedef struct { int offsets[CHUNK]; int16_t weights[LUMA_TAPS][CHUNK]; } Taps;

INLINE void weigh(Taps *out, const float *flows, int count, float scale, int taps) {
    for (int i = 0; i < count; i++) {
        const float flow = between(flows[i] * scale, -MOST_FLOW, MOST_FLOW);
        const int below = (int)flow - (flow < (int)flow);
        UNROLLED for (int tap = 0; tap < taps; tap++) {
            float weight = 32767;
            UNROLLED for (int other = 0; other < taps; other++)
                if (other != tap) weight *= (flow - below + (taps / 2 - 1 - other)) * (1.0f / (tap - other));
            out->weights[tap][i] = to_fixed(weight);
        }
        out->offsets[i] = below + 1 - taps / 2;
    }
}

INLINE int take_weights(Shorts out[LUMA_TAPS], const Taps *in, int block, int taps) {
    UNROLLED for (int tap = 0; tap < taps; tap++) out[tap] = all(in->weights[tap][block]);
    return in->offsets[block];
}

/* From differences, so that a flat place keeps its level exactly. */
INLINE Shorts interpolated(const int16_t *first, ptrdiff_t step, const Shorts *weights, int taps) {
    const Shorts own = AT(first + (taps / 2 - 1) * step);
    Shorts sum = own;
    UNROLLED for (int tap = 0; tap < taps; tap++)
        if (tap != taps / 2 - 1) sum += times(AT(first + tap * step) - own, weights[tap]);
    return sum;
}

INLINE void move_blocks(const Cleaning *job, int plane, int row, int side, int taps) {
    const int columns = job->width / SIDE, blocks = columns * (job->height / SIDE), width = plane_width(job, plane);
    const float *flow = job->flow + row * columns;
    int16_t *out = job->past + row_start(job, plane, side * row);
    SparePatch spare = {0};
    Taps run[2];
    for (int column = 0; column < columns; column++, out += side) {
        for (int axis = 0, count = clamp(columns - column, 0, CHUNK); column % CHUNK == 0 && axis < 2; axis++)
            weigh(run + axis, flow + axis * blocks + column, count, (float)side / SIDE, taps);
        Shorts across[LUMA_TAPS], down[LUMA_TAPS], rows[SIDE + LUMA_TAPS];
        const int left = side * column + take_weights(across, run, column % CHUNK, taps);
        const int top = side * row + take_weights(down, run + 1, column % CHUNK, taps);
        const Shorts brighter = all(to_fixed(32767 * (job->light[row * columns + column] - 1)));
        const Patch past = patch(spare, job, plane, left, top, side + taps - 1);
        for (int y = column % 2; y < side; y += 2)
            fetch_ahead(past.first + y * past.stride + 3 * side, 32),
                fetch_ahead(out + (size_t)y * width + 2 * side, 32);
        for (int x = 0; x < side; x += LANES) {
            for (int y = 0; y < side + taps - 1; y++)
                rows[y] = interpolated(past.first + y * past.stride + x, 1, across, taps);
            for (int y = 0; y < side; y++) {
                Shorts moved = interpolated((int16_t *)(rows + y), LANES, down, taps);
                moved = within_limits(plus(moved, times(moved, brighter)), plane);
                memcpy(out + (size_t)y * width + x, &moved, 2 * (side < LANES ? side : LANES));
            }
        }
    }
}

static void align(Cleaning *restrict job, int top) {
    move_blocks(job, 0, top / SIDE, SIDE, LUMA_TAPS);
    for (int plane = 1; plane < 3; plane++) move_blocks(job, plane, top / SIDE, SIDE / 2, CHROMA_TAPS);
}
