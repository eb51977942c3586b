/* Rows of luma and half-size chroma, to and from rows of red, green and blue. planes.py is the definition. */
#pragma once
#include "pixels.h"

enum {
    TILE = 1920, /* Columns done at a time, so that the rows in hand fit on the stack. */
    LEVEL = 64,  /* Of the cleaner's 16-bit planes. */
    /* The limits of those planes, within which no sum below overflows. */
    DARKEST = -16 * LEVEL,
    BRIGHTEST = 271 * LEVEL,
    MOST_CHROMA = 128 * LEVEL - 1,
    FLAKE = 4, /* In levels. */
};

/* Red, green and blue. Before the correction a level is held as (level - 128) * 256, and after it as itself. */
typedef int16_t Row[3][TILE];

/* A span of one of a frame's planes in the cleaner's units, to the next whole vector. Limited-range video may hold
 * samples outside its range. They are kept, unless the cleaner is to work on them. */
INLINE void widen_span(int16_t *out, const uint8_t *in, int count, int is_chroma, int full_range, int for_cleaner) {
    const int16_t zero = is_chroma ? 128 : full_range ? 0 : 16;
    const Shorts scale = all(to_fixed(full_range ? 16384 : 16384 * 255.0f / (is_chroma ? 224 : 219)));
    const int16_t low = is_chroma ? -MOST_CHROMA : DARKEST, high = is_chroma ? MOST_CHROMA : BRIGHTEST;
    for (int x = 0; x < count; x += LANES) {
        const Shorts levels = times((load_bytes(in + x, count - x) - zero) * (2 * LEVEL), scale);
        AT(out + x) = for_cleaner ? limited(levels, low, high) : levels;
    }
}

APART void widen(int16_t *out, const uint8_t *in, int count, int is_chroma, int full_range) {
    widen_span(out, in, count, is_chroma, full_range, 1);
}

APART void widen_raw(int16_t *out, const Frame *frame, int plane, int y, int left, int count) {
    const uint8_t *in = frame->planes[plane] + (ptrdiff_t)y * frame->strides[plane] + left;
    widen_span(out, in, count, plane, frame->full_range, 0);
}

/* Part of row `y`, from the cleaned planes of this padded size or, if there are none, from the frame's own. */
APART void row_from_planes(Row out, const Frame *frame, const int16_t *cleaned, int width, int height, int y, int left,
                           int count) {
    const int half = width / 2, cells = (count + 1) / 2;
    /* One cell more on each side, where there is one. */
    const int first = clamp(left / 2 - 1, 0, half - 1), span = clamp(left / 2 + cells, 0, half - 1) + 1 - first;
    const int rows[2] = {y / 2, clamp(y / 2 + (y % 2 ? 1 : -1), 0, height / 2 - 1)};
    const Shorts quarter = all(8192);
    _Alignas(32) int16_t widened[2][TILE], mixed[TILE / 2 + 2 * LANES], chroma[2][TILE];
    for (int plane = 0; plane < 2; plane++) {
        const int16_t *sources[2] = {widened[0], widened[1]};
        for (int i = 0; i < 2; i++) {
            if (cleaned) sources[i] = cleaned + (size_t)half * (height / 2 * (4 + plane) + rows[i]) + first;
            else widen_raw(widened[i], frame, 1 + plane, rows[i], first, span);
        }
        for (int x = 0; x < span; x += LANES)
            AT(mixed + (left == 0) + x) = towards(AT(sources[0] + x), AT(sources[1] + x), quarter);
        if (left == 0) mixed[0] = mixed[1];
        if (left / 2 + cells == half) mixed[cells + 1] = mixed[cells];
        for (int x = 0; x < cells; x += LANES) {
            const Shorts own = AT(mixed + x + 1);
            interleave(chroma[plane] + 2 * x, towards(own, AT(mixed + x), quarter),
                       towards(own, AT(mixed + x + 2), quarter));
        }
    }
    const int16_t *lumas = cleaned ? cleaned + (size_t)y * width + left : widened[0];
    if (!cleaned) widen_raw(widened[0], frame, 0, y, left, count);

    const float red = frame->red_share, blue = frame->blue_share, green = 1 - red - blue;
    const Shorts to_red = all(to_fixed(32768 * (1 - red))), to_blue = all(to_fixed(32768 * (1 - blue)));
    const Shorts from_red = all(to_fixed(32768 * (1 - red) * red / green));
    const Shorts from_blue = all(to_fixed(32768 * (1 - blue) * blue / green));
    for (int x = 0; x < count; x += LANES) {
        const Shorts luma = AT(lumas + x), cb = AT(chroma[0] + x) * 2, cr = AT(chroma[1] + x) * 2;
        const Shorts levels[3] = {plus(luma, times(cr, to_red)), luma - times(cr, from_red) - times(cb, from_blue),
                                  plus(luma, times(cb, to_blue))};
        for (int c = 0; c < 3; c++) AT(out[c] + x) = (limited(levels[c], 0, 255 * LEVEL) - 128 * LEVEL) * (256 / LEVEL);
    }
}

APART void row_from_frame(Row out, const Frame *frame, int y, int left, int count) {
    if (!frame->rgb) return row_from_planes(out, frame, NULL, frame->width, frame->height, y, left, count);
    for (int x = 0; x < count; x += LANES) {
        const uint8_t *in = frame->rgb + 3 * ((size_t)y * frame->width + left + x);
        uint8_t last[3 * LANES];
        Shorts rgb[3];
        fixed_unpack(count - x < LANES ? memcpy(last, in, 3 * (count - x)) : in, rgb);
        for (int c = 0; c < 3; c++) AT(out[c] + x) = rgb[c];
    }
}

APART void return_noise(int16_t cleaned[restrict 3][TILE], int16_t raw[restrict 3][TILE], int count, float denoise,
                        float desnow) {
    for (int x = 0; x < (count + LANES - 1) / LANES * LANES; x++) {
        float removed[3] = {raw[0][x] - cleaned[0][x], raw[1][x] - cleaned[1][x], raw[2][x] - cleaned[2][x]};
        float size = (removed[0] + removed[1] + removed[2]) * (1.0f / (3 * 256 * FLAKE));
        float share = (1 - denoise) / (1 + desnow * size * size * size * size);
        for (int c = 0; c < 3; c++) cleaned[c][x] = to_fixed(cleaned[c][x] + share * removed[c]);
    }
}

/* Rows `y` and `y + 1` of a frame that goes out as planes. Its width is even. */
APART void rows_to_planes(const Frame *frame, Row rows[2], int y, int left, int count) {
    const float red = frame->red_share, blue = frame->blue_share;
    const float luma_scale = frame->full_range ? 1 : 219.0f / 255, chroma_scale = frame->full_range ? 1 : 224.0f / 255;
    const Shorts red_share = all(to_fixed(32768 * red)), blue_share = all(to_fixed(32768 * blue));
    const Shorts black = all(frame->full_range ? 0 : 16);
    const Shorts to_chroma[2] = {all(to_fixed(8192 * chroma_scale / (1 - blue))),
                                 all(to_fixed(8192 * chroma_scale / (1 - red)))};
    for (int x = 0; x < count; x += 2 * LANES) {
        Shorts differences[2][2] = {{{0}}}; /* Of blue and red from luma, for each half of these columns. */
        UNROLLED for (int part = 0; part < 4; part++) {
            const int row = part / 2, half = part % 2, at = x + half * LANES;
            if (at >= count) continue;
            const Shorts green = AT(rows[row][1] + at) * LEVEL;
            const Shorts reds = AT(rows[row][0] + at) * LEVEL - green, blues = AT(rows[row][2] + at) * LEVEL - green;
            const Shorts above_green = times(reds, red_share) + times(blues, blue_share);
            const Shorts luma =
                times(times(green + above_green, all(to_fixed(32767 * luma_scale))), all(32768 / LEVEL));
            store_bytes(frame->planes[0] + (size_t)(y + row) * frame->strides[0] + left + at, luma + black, count - at);
            differences[0][half] += (blues - above_green) >> 2, differences[1][half] += (reds - above_green) >> 2;
        }
        for (int plane = 0; plane < 2; plane++) {
            const Shorts chroma = times(pair_sums(differences[plane][0], differences[plane][1]), to_chroma[plane]);
            uint8_t *out = frame->planes[1 + plane] + (size_t)y / 2 * frame->strides[1 + plane] + (left + x) / 2;
            store_bytes(out, times(chroma, all(2 * 32768 / LEVEL)) + 128, (count - x) / 2);
        }
    }
}
