/* The head, and the two filters that it steers. plain_filters.py is the definition. */
#pragma once
#include "cells.h"

/* The head's outputs, in whole blocks. */
enum { LOGIT, VEIL, BY_CHANGE, BY_RING, BY_SIZE, TEXTURE, COLOUR, FIRST_STEER, OUTPUTS = 32 };
enum { DARKER = 4, BRIGHTER, CHROMA_GAIN, CHROMA_LIMIT }; /* A stage's, after the gains of its four directions. */

/* From the network's units to 32768ths, to within 0.0002. Polynomials stand for exp(-x / 8) and for 1 / (1 + x).
 * Each step waits for the one before, so four vectors take them together. */
INLINE void sigmoids(Shorts out[4], const Shorts in[4]) {
    Shorts eighth[4], power[4], rest[4];
#define EACH UNROLLED for (int i = 0; i < 4; i++)
    EACH eighth[i] = least(magnitude(in[i]), all(8 * UNIT - 1)) * 8;
    EACH power[i] = 15909 - times(eighth[i], all(4001));
    EACH power[i] = 32736 - times(eighth[i], power[i]);
    EACH power[i] = 32767 - times(eighth[i], power[i]);
    UNROLLED for (int squaring = 0; squaring < 3; squaring++) EACH power[i] = times(power[i], power[i]);
    EACH rest[i] = 15145 - times(power[i], all(3948));
    EACH rest[i] = 26730 - times(power[i], rest[i]);
    EACH rest[i] = 31915 - times(power[i], rest[i]);
    EACH rest[i] = 32767 - times(power[i], rest[i]);
    EACH rest[i] = times(power[i], rest[i]);
    EACH out[i] = rest[i] ^ (Shorts)((UnsignedShorts)(in[i] >= 0) >> 1);
#undef EACH
}

/* From each cell's outputs to each output's cells. A perfect shuffle turns the bits of every index round by one. */
INLINE const Shorts *transposed(Shorts scratch[2][OUTPUTS], const Shorts *in) {
    for (int round = 0; 1 << round < LANES; in = scratch[round++ % 2])
        for (int i = 0; i < OUTPUTS / 2; i++)
            interleave((int16_t *)(scratch[round % 2] + 2 * i), in[i], in[OUTPUTS / 2 + i]);
    return in;
}

INLINE int16_t *steering_at(const Cleaning *job, int stage, Chunk chunk) {
    return job->steering + STEERS * (((size_t)stage * (job->height / 4) + chunk.row) * job->cell_stride + chunk.left);
}

/* ---- Mixing in the past ---- */

/* Returns each cell's share of the past. */
INLINE Shorts mix_luma(Cleaning *job, Chunk part, const Shorts *answer, const int16_t *now, const int16_t *past) {
    _Alignas(64) int16_t steers[COLOUR][4 * LANES], kept[4 * LANES] = {0};
    spread(steers[LOGIT], answer[LOGIT] >> 2, 4);
    Shorts shares[4];
    sigmoids(shares, answer + BY_CHANGE);
    for (int i = BY_CHANGE; i <= BY_RING; i++) spread(steers[i], (shares[i - BY_CHANGE] - 16384) * 2, 4);
    spread(steers[BY_SIZE], shares[BY_SIZE - BY_CHANGE], 4);
    spread(steers[TEXTURE], shares[TEXTURE - BY_CHANGE] - 16384, 4);
    const size_t start = row_start(job, 0, 4 * part.row) + 4 * part.left, width = job->width;
    const int16_t *raw = job->now + start, largest = 64 * LEVEL;
    int16_t *out = job->mixed + start;
    UNROLLED for (int y = 0; y < 4; y++) fetch_ahead(out + y * width + 8 * LANES, 4 * LANES);
    Shorts changes[4][4], rings[4][4], keeps[4][4];
    const int count = 4 * part.cells / LANES;
    for (int i = 0, x = 0; i < count; i++, x += LANES) {
        UNROLLED for (int y = 0, at = x; y < 4; y++, at += PITCH) {
            const Shorts change = changes[i][y] = whole(past + at) - whole(now + at);
            const Shorts around = rings[i][y] = plus(ring(past + at, 1), -ring(now + at, 1));
            const Shorts size = magnitude(limited(settled(change, around), -largest, largest));
            /* In 128ths. */
            const Shorts gate = times(limited(change, -largest, largest) * 2, AT(steers[BY_CHANGE] + x)) +
                                times(limited(around, -largest, largest) * 2, AT(steers[BY_RING] + x)) -
                                times(size * 2, AT(steers[BY_SIZE] + x));
            keeps[i][y] = limited(plus(gate, AT(steers[LOGIT] + x)), -1024, 1024) * 4;
        }
    }
    for (int i = 0; i < count; i++) sigmoids(keeps[i], keeps[i]);
    for (int i = 0, x = 0; i < count; i++, x += LANES) {
        UNROLLED for (int y = 0; y < 4; y++) {
            const Shorts keep = keeps[i][y], texture = times(rings[i][y], AT(steers[TEXTURE] + x));
            const Shorts step = times(keep, plus(changes[i][y], times(texture, 32767 - keep)));
            AT(out + y * width + x) = within_limits(plus(AT(raw + y * width + x), step), 0);
            AT(kept + x) += keep >> 4;
        }
    }
    return cell_sums(kept);
}

INLINE void mix_chroma(Cleaning *job, Chunk part, Shorts keep, const int16_t *past) {
    _Alignas(64) int16_t shares[2 * LANES];
    spread(shares, keep, 2);
    for (int i = 0; i < 4; i++) {
        const size_t start = row_start(job, 1 + i / 2, 2 * part.row + i % 2) + 2 * part.left;
        const size_t ahead = start + 2 * CHUNK;
        fetch_ahead(job->now + ahead, 2 * LANES), fetch_ahead(past + ahead, 2 * LANES);
        fetch_ahead(job->mixed + ahead, 2 * LANES);
        for (int x = 0; x < 2 * part.cells; x += LANES)
            AT(job->mixed + start + x) = towards(AT(job->now + start + x), AT(past + start + x), AT(shares + x));
    }
}

static void mix(Cleaning *restrict job, Chunk chunk) {
    const int16_t *pasts = job->has_history ? job->past : job->now;
    const int channels = job->body_out.channels;
    _Alignas(64) int16_t outputs[CHUNK * OUTPUTS];
    const int16_t *features = cell_at(&job->body_out, chunk.left, chunk.row);
    convolve_rows(outputs, features, NULL, channels, &job->head, chunk.cells, -INT16_MAX);
    for (int part = 0; part < channels; part += BLOCK)
        fetch_ahead(features + (channels - BLOCK + part) * CHUNK, BLOCK * CHUNK);
    Window windows[2];
    const int16_t *now = open_window(windows, job, job->now, 0, chunk, 1);
    const int16_t *past = open_window(windows + 1, job, pasts, 0, chunk, 1);
    for (int cell = 0; cell < chunk.cells; cell += LANES) {
        const Chunk part = {chunk.row, chunk.left + cell, clamp(chunk.cells - cell, 0, LANES)};
        _Alignas(64) Shorts scratch[2][OUTPUTS];
        const Shorts *answer = transposed(scratch, (const Shorts *)(outputs + cell * OUTPUTS));
        const Shorts kept = mix_luma(job, part, answer, now + 4 * cell, past + 4 * cell), fresh = 32767 - kept;
        Shorts colour[4];
        sigmoids(colour, answer + COLOUR);
        mix_chroma(job, part, colour[0], pasts);
        int16_t *variance = map_at(job, job->variance, part.row, part.left);
        AT(variance) =
            job->has_history ? plus(times(times(kept, kept), AT(variance)), times(fresh, fresh)) : all(32767);
        AT(map_at(job, job->veil, part.row, part.left)) =
            limited(times(answer[VEIL], all(to_fixed(32767 * job->desnow))), -255 * LEVEL, 255 * LEVEL);
        for (int stage = 0; stage < STAGES; stage++) {
            int16_t *steering = steering_at(job, stage, part);
            memcpy(steering, answer + FIRST_STEER + stage * STEERS, STEERS * sizeof(Shorts));
            fetch_ahead(steering + STEERS * LANES, STEERS * LANES);
        }
    }
    int16_t *veil = map_at(job, job->veil, chunk.row, chunk.left);
    if (chunk.left == 0) veil[-1] = veil[0];
    if (chunk.left + chunk.cells == job->width / 4) veil[chunk.cells] = veil[chunk.cells - 1];
}

/* ---- Smoothing ---- */

/* The veil of this row of cells and of those above and below, stretched across. */
INLINE void stretch_veil(int16_t out[3][4 * CHUNK], const Cleaning *job, Chunk chunk) {
    for (int i = 0; i < 3; i++) {
        const int16_t *in = map_at(job, job->veil, clamp(chunk.row + i - 1, 0, job->height / 4 - 1), chunk.left);
        for (int cell = 0; cell < chunk.cells; cell += LANES) {
            const Shorts own = AT(in + cell), before = AT(in + cell - 1), after = AT(in + cell + 1);
            Shorts even[2], odd[2];
            interleave((int16_t *)even, towards(own, before, all(12288)), towards(own, after, all(4096)));
            interleave((int16_t *)odd, towards(own, before, all(4096)), towards(own, after, all(12288)));
            for (int half = 0; half < 2; half++)
                interleave(out[i] + 4 * cell + 2 * LANES * half, even[half], odd[half]);
        }
    }
}

INLINE void smooth_chunk(Cleaning *job, Chunk chunk, int stage) {
    const int16_t *source = stage == 0 ? job->mixed : stage == 1 ? job->past : job->spare;
    int16_t *target = stage == 1 ? job->spare : job->past;
    const int distance = 1 << stage, is_last = stage == STAGES - 1;
    _Alignas(64) int16_t steers[STEERS][4 * CHUNK], veil[3][4 * CHUNK];
    for (int cell = 0; cell < chunk.cells; cell += LANES) {
        const Shorts *in = (const Shorts *)(steering_at(job, stage, chunk) + STEERS * cell);
        Shorts shares[STEERS];
        for (int i = 0; i < STEERS; i += 4) sigmoids(shares + i, in + i);
        UNROLLED for (int i = 0; i < STEERS; i++) {
            const int side = i < CHROMA_GAIN ? 4 : 2;
            const int16_t scale = i < DARKER ? 24576 : i == CHROMA_GAIN ? 12288 : 64 * LEVEL;
            const int16_t sharpening = stage == 0 && i < DARKER ? 4096 : 0;
            spread(steers[i] + side * cell, times(shares[i], all(scale)) - sharpening, side);
        }
    }
    fetch_ahead(steering_at(job, stage, chunk), STEERS * CHUNK);
    if (is_last) stretch_veil(veil, job, chunk);

    Window window;
    UNROLLED for (int plane = 0; plane < 3; plane++) {
        const int side = plane ? 2 : 4, width = plane_width(job, plane);
        const int16_t *in = open_window(&window, job, source, plane, chunk, distance);
        int16_t *out = target + row_start(job, plane, side * chunk.row) + side * chunk.left;
        UNROLLED for (int y = 0; y < side; y++) fetch_ahead(out + (size_t)y * width, side * CHUNK);
        for (int x = 0; x < side * chunk.cells; x += LANES) {
            const Shorts low = -AT(steers[plane ? CHROMA_LIMIT : DARKER] + x);
            const Shorts high = AT(steers[plane ? CHROMA_LIMIT : BRIGHTER] + x);
            UNROLLED for (int y = 0; y < side; y++) {
                Shorts sum = whole(in + y * PITCH + x);
                UNROLLED for (int direction = 0; direction < side; direction++)
                    sum += times(least(most(bend(in + y * PITCH + x, direction, distance), low), high),
                                 AT(steers[plane ? CHROMA_GAIN : direction] + x));
                if (is_last && !plane)
                    sum = plus(sum, towards(AT(veil[1] + x), AT(veil[y / 2 * 2] + x), all(y % 3 ? 4096 : 12288)));
                AT(out + (size_t)y * width + x) = within_limits(sum, plane);
            }
        }
    }
}

static void smooth_near(Cleaning *restrict job, Chunk chunk) { smooth_chunk(job, chunk, 0); }
static void smooth_middle(Cleaning *restrict job, Chunk chunk) { smooth_chunk(job, chunk, 1); }
static void smooth_far(Cleaning *restrict job, Chunk chunk) { smooth_chunk(job, chunk, 2); }
