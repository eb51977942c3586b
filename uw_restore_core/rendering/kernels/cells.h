/* What the cleaner's passes share.
 *
 * A cell is 4x4 pixels: four rows of luma, and two of each chroma plane. Planes are 16-bit, to halve the memory
 * traffic, and are worked through a chunk of a row of cells at a time, which stays in the first cache.
 */
#pragma once
#include <stdatomic.h>

#include "convolve.h"
#include "planes.h"

enum {
    CHUNK = 48, /* Cells: a multiple of a vector, and of every number that a convolution takes at once. */
    UNIT = 8 * LEVEL, /* Of the network. */
    BAND_PIXELS = 16, /* Also the side of a block of flow. */
    STAGES = 3, STEERS = 8, /* Of smoothing, and the network's outputs for each. */
    PITCH = LANES + 4 * CHUNK + LANES, /* Of a window. */
};

/* Sides are multiples of 32, and a set of planes is luma, then the chromas. */
struct Cleaning {
    const Frame *frame; /* NULL if `now` is already filled. */
    int width, height, has_history;
    int cell_stride; /* Of the maps of cells, which have a spare vector on each side. */
    int guesses, guesses_done; /* Of this frame's offsets, whose moments follow one another. */
    float desnow;
    Layer stem, head;
    Features body_in, body_out;
    /* Once it is mixed in, `past` takes turns with `spare` to hold the stages of smoothing, and has the last. `spare`
     * then holds the soft part of what was removed, and the bounded result replaces the frame in `now`. */
    int16_t *now, *past, *spare, *mixed;
    int16_t *peaks; /* At half size, with a spare vector on each side. */
    int16_t *ridges; /* At half size. */
    int16_t *variance, *veil; /* Maps of cells. */
    int16_t *steering; /* Such a map for each stage, with a vector of each of its outputs in turn. */
    float *overview;
    const int16_t *bases; /* Each plane's means over 32x32, already stretched across to one for each cell. */
    const float *flow;
    const int32_t *offsets;
    float *moments;
    const float *light, *noise, *allowed; /* Maps of blocks. */
    float *removal; /* For each row of cells, that row of each map. */
    float *removed; /* Each block's means of its level and flakes. */
    atomic_int *passes_done; /* For each band. */
};

INLINE int plane_width(const Cleaning *job, int plane) { return plane ? job->width / 2 : job->width; }
INLINE int plane_height(const Cleaning *job, int plane) { return plane ? job->height / 2 : job->height; }

INLINE size_t row_start(const Cleaning *job, int plane, int y) {
    size_t luma = (size_t)job->width * job->height;
    return (plane ? luma + (plane - 1) * luma / 4 : 0) + (size_t)y * plane_width(job, plane);
}

INLINE Shorts within_limits(Shorts samples, int plane) {
    return plane ? limited(samples, -MOST_CHROMA, MOST_CHROMA) : limited(samples, DARKEST, BRIGHTEST);
}

/* Some cells of one row. */
typedef struct { int row, left, cells; } Chunk;

INLINE int16_t *map_at(const Cleaning *job, int16_t *map, int row, int left) {
    return map + (size_t)row * job->cell_stride + LANES + left;
}

/* A chunk reads too many rows at once for the processor to foresee, so each asks for the next chunk's. */
INLINE void fetch_ahead(const int16_t *samples, int count) {
    UNROLLED for (int x = 0; x < count; x += 32) __builtin_prefetch(samples + count + x);
}

typedef struct { _Alignas(64) int16_t samples[12 * PITCH]; } Window;

/* A chunk of a plane and `reach` samples round it, with the edge repeated. They are halved, so that two can be added.
 * Returns the chunk's first sample. */
INLINE const int16_t *open_window(Window *window, const Cleaning *job, const int16_t *planes, int plane, Chunk chunk,
                                  int reach) {
    const int side = plane ? 2 : 4, count = side * chunk.cells, left = side * chunk.left;
    const int width = plane_width(job, plane), last_row = plane_height(job, plane) - 1;
    const int at_left = left == 0, at_right = left + count == width;
    const int16_t *column = planes + row_start(job, plane, 0) + left;
    int16_t *out = window->samples + LANES;
    for (int y = side * chunk.row - reach; y < side * (chunk.row + 1) + reach; y++, out += PITCH) {
        const int16_t *in = column + (size_t)clamp(y, 0, last_row) * width;
        if (y >= side * chunk.row + reach || chunk.row % 4 == 0) fetch_ahead(in, side * CHUNK);
        AT(out - LANES) = (at_left ? all(in[0]) : AT(in - LANES)) >> 1;
        UNROLLED for (int x = 0; x < side * CHUNK; x += LANES) AT(out + x) = AT(in + x) >> 1;
        AT(out + count) = (at_right ? all(in[count - 1]) : AT(in + count)) >> 1;
    }
    return window->samples + LANES + reach * PITCH;
}

/* In a window: a sample, and how far its two neighbours in a direction, or all four, lie above it. */
INLINE Shorts whole(const int16_t *at) { return AT(at) + AT(at); }

INLINE Shorts bend(const int16_t *at, int direction, int distance) {
    const int step = distance * (direction == 0 ? 1 : direction == 1 ? PITCH : direction == 2 ? PITCH + 1 : PITCH - 1);
    return AT(at - step) + AT(at + step) - whole(at);
}

INLINE Shorts ring(const int16_t *at, int distance) {
    return (bend(at, 0, distance) >> 1) + ((bend(at, 1, distance) + 1) >> 1);
}

/* The change with most of its grain gone. */
INLINE Shorts settled(Shorts change, Shorts around) { return plus(change, times(around, all(24576))); }

/* A vector of cells' values, for each of their 2 or 4 columns. */
INLINE void spread(int16_t *out, Shorts cells, int side) {
    Shorts twice[2];
    interleave(side == 2 ? out : (int16_t *)twice, cells, cells);
    for (int i = 0; side == 4 && i < 2; i++) interleave(out + 2 * LANES * i, twice[i], twice[i]);
}

/* Adds up each cell's four columns. */
INLINE Shorts cell_sums(const int16_t *columns) {
    const Shorts *in = (const Shorts *)columns;
    return pair_sums(pair_sums(in[0], in[1]), pair_sums(in[2], in[3]));
}
