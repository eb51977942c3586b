/* Splitting a frame into the cleaner's planes, and its overview, which plain_alignment.py defines. */
#pragma once
#include "cells.h"

INLINE int mirrored(int at, int length) {
    at %= 2 * length;
    return at < length ? at : 2 * length - 1 - at;
}

APART void split_rgb(Cleaning *restrict job, int y) {
    const Frame *frame = job->frame;
    const int width = job->width, own_width = frame->width;
    const uint8_t *rows[2];
    for (int i = 0; i < 2; i++) rows[i] = frame->rgb + (size_t)3 * own_width * mirrored(y + i, frame->height);
    int16_t *lumas = job->now + row_start(job, 0, y);
    int16_t *cb = job->now + row_start(job, 1, y / 2), *cr = job->now + row_start(job, 2, y / 2);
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
        }
        AT(cb + left / 2) = pair_sums(blues[0], blues[1]), AT(cr + left / 2) = pair_sums(reds[0], reds[1]);
    }
}

APART void split_planes(Cleaning *restrict job, int y) {
    const Frame *frame = job->frame;
    VECTORISED for (int i = 0; i < 4; i++) {
        const int plane = i < 2 ? 0 : i - 1, row = plane ? y / 2 : y + i, width = frame->width >> !!plane;
        const size_t source = (size_t)frame->strides[plane] * mirrored(row, frame->height >> !!plane);
        int16_t *out = job->now + row_start(job, plane, row);
        widen(out, frame->planes[plane] + source, width, plane, frame->full_range);
        for (int x = width; x < plane_width(job, plane); x++) out[x] = out[mirrored(x, width)];
    }
}

/* Of each run of `count` samples. */
INLINE void store_sums(float *out, const int16_t *in, int count, int runs, float scale) {
    for (int run = 0; run < runs; run++) {
        int32_t sum = 0;
        for (int i = 0; i < count; i++) sum += in[run * count + i];
        out[run] = sum * scale;
    }
}

INLINE void average(float *out, const Cleaning *job, int plane, int top, int left, int blocks) {
    const int side = plane ? BAND_PIXELS / 2 : BAND_PIXELS, width = plane_width(job, plane);
    const int16_t *in = job->now + row_start(job, plane, plane ? top / 2 : top) + side * left;
    _Alignas(64) int16_t columns[BAND_PIXELS * CHUNK];
    for (int x = 0; x < side * blocks; x += LANES) {
        Shorts sum = {0};
        UNROLLED for (int y = 0; y < side; y++) sum += times(AT(in + (size_t)y * width + x), all(32768 / side));
        AT(columns + x) = sum;
    }
    store_sums(out, columns, side, blocks, 1.0f / (side * LEVEL));
}

INLINE void shadow(float *out, const int16_t *luma, int width, int blocks) {
    _Alignas(64) int16_t darkest[2][BAND_PIXELS / 2 * CHUNK];
    for (int half = 0; half < 2; half++) {
        for (int x = 0; x < BAND_PIXELS * blocks; x += 2 * LANES) {
            Shorts lowest = all(INT16_MAX);
            UNROLLED for (int y = 8 * half; y < 8 * half + 8; y += 2) {
                const int16_t *in = luma + (size_t)y * width + x;
                lowest = least(lowest, pair_sums((AT(in) >> 2) + (AT(in + width) >> 2),
                                                 (AT(in + LANES) >> 2) + (AT(in + width + LANES) >> 2)));
            }
            AT(darkest[half] + x / 2) = lowest;
        }
    }
    for (int block = 0; block < blocks; block++) {
        int32_t sum = 0;
        UNROLLED for (int part = 0; part < 4; part++) {
            const int16_t *in = darkest[part / 2] + 8 * block + 4 * (part % 2);
            const int16_t first = in[0] < in[1] ? in[0] : in[1], second = in[2] < in[3] ? in[2] : in[3];
            sum += first < second ? first : second;
        }
        out[block] = sum * (1.0f / (4 * LEVEL));
    }
}

static void split(Cleaning *restrict job, int top) {
    for (int y = top; job->frame && y < top + BAND_PIXELS; y += 2) {
        if (job->frame->rgb) split_rgb(job, y);
        else split_planes(job, y);
    }
    const int columns = job->width / BAND_PIXELS;
    const size_t map = (size_t)columns * (job->height / BAND_PIXELS);
    for (int left = 0; left < columns; left += CHUNK) {
        const int blocks = clamp(columns - left, 0, CHUNK);
        const size_t start = row_start(job, 0, top) + BAND_PIXELS * left;
        float *out = job->overview + top / BAND_PIXELS * columns + left;
        UNROLLED for (int plane = 0; plane < 3; plane++) average(out + plane * map, job, plane, top, left, blocks);
        for (int i = 0; i < 2; i++)
            shadow(out + (3 + i) * map, (i ? job->mixed : job->now) + start, job->width, blocks);
    }
}
