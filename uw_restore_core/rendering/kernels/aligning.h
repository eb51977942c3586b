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
    _Alignas(64) int16_t xs[SIDE * SIDE], ys[SIDE * SIDE], ds[SIDE * SIDE];
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x += LANES) {
            const int16_t *at = past.first + (y + 1) * past.stride + x + 1;
            AT(xs + SIDE * y + x) = times(AT(at + 1) - AT(at - 1), all(2048));
            AT(ys + SIDE * y + x) = times(AT(at + past.stride) - AT(at - past.stride), all(2048));
            AT(ds + SIDE * y + x) = times(AT(now + y * width + x) - AT(at), all(4096));
        }
    }
    /* Products are summed in one instruction, and plain values in four. So the compiler must not see the constant. */
    static const int16_t constant[SIDE * SIDE] = {[0 ... SIDE * SIDE - 1] = 8};
    const int16_t *eights = constant;
    __asm__("" : "+r"(eights));
    int32_t sums[MOMENTS] = {0};
    for (int i = 0; i < SIDE * SIDE; i++) {
        sums[0] += xs[i] * eights[i], sums[1] += ys[i] * eights[i], sums[2] += ds[i] * eights[i];
        sums[3] += xs[i] * xs[i], sums[4] += xs[i] * ys[i], sums[5] += ys[i] * ys[i];
        sums[6] += xs[i] * ds[i], sums[7] += ys[i] * ds[i], sums[8] += ds[i] * ds[i];
    }
    UNROLLED for (int i = 0; i < MOMENTS; i++) out[i * step] = sums[i] * (1.0f / (SIDE * SIDE * 64));
}

/* Guesses mostly agree, so one that was made before for this frame is copied. */
static void compare(Cleaning *job, int top) {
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

/* Lagrange's weights. Returns the offset of the first tap. */
INLINE int weigh(Shorts weights[LUMA_TAPS], float flow, int taps) {
    flow = between(flow, -MOST_FLOW, MOST_FLOW);
    const int below = (int)flow - (flow < (int)flow);
    UNROLLED for (int tap = 0; tap < taps; tap++) {
        float weight = 32767;
        UNROLLED for (int other = 0; other < taps; other++)
            if (other != tap) weight *= (flow - below + (taps / 2 - 1 - other)) * (1.0f / (tap - other));
        weights[tap] = all(to_fixed(weight));
    }
    return below + 1 - taps / 2;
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
    for (int column = 0; column < columns; column++, out += side) {
        Shorts across[LUMA_TAPS], down[LUMA_TAPS], rows[SIDE + LUMA_TAPS];
        const int left = side * column + weigh(across, flow[column] * side / SIDE, taps);
        const int top = side * row + weigh(down, flow[blocks + column] * side / SIDE, taps);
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

static void align(Cleaning *job, int top) {
    move_blocks(job, 0, top / SIDE, SIDE, LUMA_TAPS);
    for (int plane = 1; plane < 3; plane++) move_blocks(job, plane, top / SIDE, SIDE / 2, CHROMA_TAPS);
}
