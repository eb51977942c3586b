/* Rows of luma and half-size chroma, to and from rows of red, green and blue. planes.py is the definition. */
#pragma once
#include "targets.h"

enum {
    TILE = 1920, /* Columns done at a time, so that the rows in hand fit on the stack. */
    LEVEL = 64,  /* Of the cleaner's 16-bit planes. */
    /* The limits of those planes, within which no sum below overflows. */
    DARKEST = -16 * LEVEL,
    BRIGHTEST = 271 * LEVEL,
    MOST_CHROMA = 128 * LEVEL,
    FLAKE = 4, /* In levels. */
};

/* A frame as its caller holds it. fused.py has the same layout. */
typedef struct {
    uint8_t *rgb; /* NULL if it comes as planes. */
    uint8_t *planes[3];
    int strides[3];
    int width, height;
    float red_share, blue_share; /* Of luma. */
    int full_range;
} Frame;

/* Red, green and blue. Before the correction a level is held as (level - 128) * 256, and after it as itself. */
typedef int16_t Row[3][TILE];

/* Each takes a span of one of a frame's planes to the cleaner's units. */
INLINE void widen_luma(int16_t *restrict out, const uint8_t *restrict in, int count, int full_range) {
    const int16_t black = full_range ? 0 : 16, scale = to_fixed(full_range ? 16384 : 16384 * 255.0f / 219);
    for (int x = 0; x < count; x++)
        out[x] = clamp16(times((int16_t)((in[x] - black) * 2 * LEVEL), scale), DARKEST, BRIGHTEST);
}

INLINE void widen_chroma(int16_t *restrict out, const uint8_t *restrict in, int count, int full_range) {
    const int16_t scale = to_fixed(full_range ? 16384 : 16384 * 255.0f / 224);
    for (int x = 0; x < count; x++)
        out[x] = clamp16(times((int16_t)((in[x] - 128) * 2 * LEVEL), scale), -MOST_CHROMA, MOST_CHROMA);
}

INLINE int16_t quarter_way(int16_t from, int16_t to) { return from + times(to - from, 8192); }

/* Part of row `y`, from the cleaned planes of this padded size or, if there are none, from the frame's own. */
INLINE void row_from_planes(Row out, const Frame *frame, const int16_t *cleaned, int width, int height, int y, int left,
                            int count) {
    const int half = width / 2, cells = (count + 1) / 2;
    /* One cell more on each side, where there is one. */
    const int first = clamp(left / 2 - 1, 0, half - 1), span = clamp(left / 2 + cells, 0, half - 1) + 1 - first;
    const int rows[2] = {y / 2, clamp(y / 2 + (y % 2 ? 1 : -1), 0, height / 2 - 1)};
    int16_t widened[2][TILE], between_rows[TILE / 2 + 2], chroma[2][TILE];
    for (int plane = 0; plane < 2; plane++) {
        const int16_t *sources[2] = {widened[0], widened[1]};
        for (int i = 0; i < 2; i++) {
            if (cleaned) sources[i] = cleaned + (size_t)half * (height * (4 + plane) / 2 + rows[i]) + first;
            else widen_chroma(widened[i], frame->planes[1 + plane] + (size_t)rows[i] * frame->strides[1 + plane] + first,
                              span, frame->full_range);
        }
        int16_t *mixed = between_rows + (left == 0);
        for (int x = 0; x < span; x++) mixed[x] = quarter_way(sources[0][x], sources[1][x]);
        if (left == 0) between_rows[0] = between_rows[1];
        if (left / 2 + cells == half) between_rows[cells + 1] = between_rows[cells];
        for (int x = 0; x < cells; x++) {
            chroma[plane][2 * x] = quarter_way(between_rows[x + 1], between_rows[x]);
            chroma[plane][2 * x + 1] = quarter_way(between_rows[x + 1], between_rows[x + 2]);
        }
    }
    const int16_t *luma = cleaned ? cleaned + (size_t)y * width + left : widened[0];
    if (!cleaned) widen_luma(widened[0], frame->planes[0] + (size_t)y * frame->strides[0] + left, count, frame->full_range);

    const float red = frame->red_share, blue = frame->blue_share, green = 1 - red - blue;
    const int16_t to_red = to_fixed(32768 * (1 - red)), to_blue = to_fixed(32768 * (1 - blue));
    const int16_t from_red = to_fixed(32768 * (1 - red) * red / green), from_blue = to_fixed(32768 * (1 - blue) * blue / green);
    for (int x = 0; x < count; x++) {
        int16_t cb = 2 * chroma[0][x], cr = 2 * chroma[1][x];
        int16_t levels[3] = {luma[x] + times(cr, to_red), luma[x] - times(cr, from_red) - times(cb, from_blue),
                             luma[x] + times(cb, to_blue)};
        for (int c = 0; c < 3; c++) out[c][x] = (clamp16(levels[c], 0, 255 * LEVEL) - 128 * LEVEL) * (256 / LEVEL);
    }
}

INLINE void row_from_frame(Row out, const Frame *frame, int y, int left, int count) {
    if (!frame->rgb) return row_from_planes(out, frame, NULL, frame->width, frame->height, y, left, count);
    const uint8_t *restrict in = frame->rgb + 3 * ((size_t)y * frame->width + left);
    for (int x = 0; x < count; x++)
        for (int c = 0; c < 3; c++) out[c][x] = (in[3 * x + c] - 128) * 256;
}

INLINE void return_noise(int16_t cleaned[restrict 3][TILE], const int16_t raw[restrict 3][TILE], int count, float denoise,
                         float desnow) {
    for (int x = 0; x < count; x++) {
        float removed[3] = {raw[0][x] - cleaned[0][x], raw[1][x] - cleaned[1][x], raw[2][x] - cleaned[2][x]};
        float size = (removed[0] + removed[1] + removed[2]) * (1.0f / (3 * 256 * FLAKE));
        float share = (1 - denoise) / (1 + desnow * size * size * size * size);
        for (int c = 0; c < 3; c++) cleaned[c][x] = to_fixed(cleaned[c][x] + share * removed[c]);
    }
}

/* Rows `y` and `y + 1` of a frame that goes out as planes. Its width is even. */
INLINE void rows_to_planes(const Frame *frame, const Row rows[2], int y, int left, int count) {
    const float red = frame->red_share, blue = frame->blue_share;
    const float luma_scale = frame->full_range ? 1 : 219.0f / 255, chroma_scale = frame->full_range ? 1 : 224.0f / 255;
    const int16_t shares[3] = {to_fixed(32767 * luma_scale * red), to_fixed(32767 * luma_scale * (1 - red - blue)),
                               to_fixed(32767 * luma_scale * blue)};
    const int16_t black = (frame->full_range ? 0 : 16 * 128) + 64;
    for (int i = 0; i < 2; i++) {
        uint8_t *restrict luma = frame->planes[0] + (size_t)(y + i) * frame->strides[0] + left;
        for (int x = 0; x < count; x++) {
            int16_t sum = black;
            for (int c = 0; c < 3; c++) sum += times((int16_t)(128 * rows[i][c][x]), shares[c]);
            luma[x] = (uint8_t)(sum >> 7);
        }
    }
    uint8_t *restrict cb = frame->planes[1] + (size_t)y / 2 * frame->strides[1] + left / 2;
    uint8_t *restrict cr = frame->planes[2] + (size_t)y / 2 * frame->strides[2] + left / 2;
    const float to_cb = chroma_scale / (8 * (1 - blue)), to_cr = chroma_scale / (8 * (1 - red));
    for (int x = 0; x < count / 2; x++) {
        float sums[3];
        for (int c = 0; c < 3; c++)
            sums[c] = (int16_t)(rows[0][c][2 * x] + rows[0][c][2 * x + 1] + rows[1][c][2 * x] + rows[1][c][2 * x + 1]);
        float luma = sums[1] + red * (sums[0] - sums[1]) + blue * (sums[2] - sums[1]);
        cb[x] = (uint8_t)(int)lesser((sums[2] - luma) * to_cb + 128.5f, 255);
        cr[x] = (uint8_t)(int)lesser((sums[0] - luma) * to_cr + 128.5f, 255);
    }
}
