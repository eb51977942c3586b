/* Weighing what the filters removed, and putting back what may not be. plain_bounds.py is the definition. */
#pragma once
#include "cells.h"

enum { MEAN, COARSE, FINE, TINT, FLAKES, WEIGHTS }; /* The maps of a Removal. */
enum { OFFSET, THIN_VEIL, NOISE, COLOUR_NOISE, MOTTLE, ALLOWANCES }; /* Of an Allowance. */
enum { SPAN = 1024 /* Columns at a time. */, RAY_REACH = 7, LINE_REACH = 12, RIDGE = 1024 /* Its unit. */ };

INLINE int16_t *peaks_at(const Cleaning *job, int y) {
    return job->peaks + (size_t)clamp(y, 0, job->height / 2 - 1) * (job->width / 2 + 2 * LANES) + LANES;
}

INLINE float *removal_at(const Cleaning *job, int map, int row) {
    return job->removal + ((size_t)clamp(row, 0, job->height / 4 - 1) * WEIGHTS + map) * (job->width / 4);
}

/* The frame at half size, dilated. Each row has its ends repeated. */
static void find_peaks(Cleaning *restrict job, int top) {
    const int width = job->width, half = width / 2;
    for (int left = 0; job->desnow > 0 && left < half; left += SPAN) {
        const int count = clamp(half - left, 0, SPAN);
        _Alignas(64) int16_t means[LANES + SPAN + LANES], rows[3][SPAN];
        for (int i = 0; i < BAND_PIXELS / 2 + 2; i++) {
            const int y = top / 2 + i - 1;
            const int16_t *in = job->now + row_start(job, 0, 2 * clamp(y, 0, job->height / 2 - 1)) + 2 * left;
            for (int x = left ? -LANES : 0; x < count + (left + count < half); x += LANES) {
                const int16_t *at = in + 2 * x;
                AT(means + LANES + x) = pair_sums(halfway(AT(at), AT(at + width)) >> 1,
                                                  halfway(AT(at + LANES), AT(at + LANES + width)) >> 1);
            }
            if (!left) means[LANES - 1] = means[LANES];
            if (left + count == half) means[LANES + count] = means[LANES + count - 1];
            for (int16_t x = 0, *at = means + LANES; x < count; x += LANES, at += LANES)
                AT(rows[i % 3] + x) = most(most(AT(at - 1), AT(at)), AT(at + 1));
            if (i < 2) continue;
            int16_t *out = peaks_at(job, y - 1) + left;
            for (int x = 0; x < count; x += LANES)
                AT(out + x) = most(most(AT(rows[0] + x), AT(rows[1] + x)), AT(rows[2] + x));
            if (!left) AT(out - LANES) = all(out[0]);
            if (left + count == half) AT(out + count) = all(out[count - 1]);
        }
    }
}

/* Adds the squares of how far the places of a half-size row stand out, for each cell. */
INLINE void add_flakes(float *out, const Cleaning *job, int y, int left, int count, const int16_t *faintest) {
    static const int8_t rays[4][2][2] = {{{0, 3}, {0, 7}}, {{1, 3}, {3, 6}}, {{2, 2}, {5, 5}}, {{3, 1}, {6, 3}}};
    const int16_t *rows[2 * RAY_REACH + 1], **middle = rows + RAY_REACH;
    for (int down = -RAY_REACH; down <= RAY_REACH; down++) middle[down] = peaks_at(job, y + down) + left;
    for (int x = 0; x < count; x += LANES) {
        Shorts best = all(INT16_MIN);
        UNROLLED for (int ray = 0; ray < 16; ray++) {
            Shorts ends[2];
            UNROLLED for (int end = 0; end < 2; end++) {
                const int a = rays[ray % 4][end][0], b = rays[ray % 4][end][1], sign = ray < 8 ? 1 : -1;
                ends[end] = ray / 4 % 2 ? AT(middle[sign * b] + x - sign * a) : AT(middle[sign * a] + x + sign * b);
            }
            best = most(best, least(ends[0], ends[1]));
        }
        PAIRS(out + x / 2) += pair_squares(most(AT(middle[0] + x) - best - AT(faintest + x), all(0)));
    }
}

/* Part of a row of the removed luma, softened across. Adds its squares by pairs to `fine`. */
INLINE void soften_row(int16_t *out, float *fine, const Cleaning *job, int y, int left, int count) {
    const size_t start = row_start(job, 0, clamp(y, 0, job->height - 1)) + left;
    const int16_t *raw = job->now + start, *clean = job->past + start;
    _Alignas(64) int16_t row[LANES + SPAN + LANES];
    int16_t *removed = row + LANES;
    const int before = -(left > 0), after = count - (left + count == job->width);
    removed[-1] = raw[before] - clean[before], removed[count] = raw[after] - clean[after];
    for (int x = 0; x < count; x += LANES) {
        __builtin_prefetch(raw + job->width + x), __builtin_prefetch(clean + job->width + x);
        PAIRS(fine + x / 2) += pair_squares(AT(removed + x) = AT(raw + x) - AT(clean + x));
    }
    for (int x = 0; x < count; x += LANES)
        AT(out + x) = halfway(AT(removed + x), (AT(removed + x - 1) >> 1) + (AT(removed + x + 1) >> 1));
}

INLINE void weigh_span(Cleaning *job, int top, int left, int count) {
    const float square = 1.0f / (LEVEL * LEVEL);
    const int cells = count / 4, blocks = job->width / BAND_PIXELS * (job->height / BAND_PIXELS);
    const size_t block = (size_t)top / BAND_PIXELS * (job->width / BAND_PIXELS) + left / BAND_PIXELS;
    _Alignas(64) int16_t across[3][SPAN], faintest[SPAN / 2];
    _Alignas(64) float fines[2][SPAN / 2] = {{0}}, columns[2][SPAN / 4] = {{0}};
    for (int i = 0; i < count / BAND_PIXELS; i++) {
        const int16_t height = to_fixed(lesser(job->noise[block + i], 200) * LEVEL);
        for (int x = 0; x < BAND_PIXELS / 2; x++) faintest[BAND_PIXELS / 2 * i + x] = height;
    }
    soften_row(across[0], fines[1], job, top - 1, left, count);
    soften_row(across[1], fines[0], job, top, left, count);
    for (int i = 0, row = top / 4; i < 4; i++, row++) {
        _Alignas(64) int16_t sums[SPAN] = {0};
        _Alignas(64) float coarse[SPAN / 2] = {0}, tint[SPAN / 4] = {0}, flakes[SPAN / 4] = {0};
        memset(fines[(i + 1) % 2], 0, sizeof(fines[0]));
        for (int y = 4 * i; y < 4 * i + 4; y++) {
            const int16_t *above = across[y % 3], *own = across[(y + 1) % 3], *below = across[(y + 2) % 3];
            int16_t *softs = job->spare + row_start(job, 0, top + y) + left;
            soften_row(across[(y + 2) % 3], fines[(y + 1) / 4 % 2], job, top + y + 1, left, count);
            for (int x = 0; x < count; x += LANES) {
                const Shorts soft = AT(softs + x) = halfway(AT(own + x), halfway(AT(above + x), AT(below + x)));
                __builtin_prefetch(softs + job->width + x);
                PAIRS(coarse + x / 2) += pair_squares(soft);
                AT(sums + x) += (soft + (int16_t)(y % 4)) >> 2;
            }
        }
        for (int part = 0; part < 4; part++) {
            const size_t start = row_start(job, 1 + part / 2, 2 * row + part % 2) + left / 2;
            const int16_t *raw = job->now + start, *clean = job->past + start;
            for (int x = 0; x < count / 2; x += LANES) {
                __builtin_prefetch(raw + job->width + x), __builtin_prefetch(clean + job->width + x);
                PAIRS(tint + x / 2) += pair_squares(AT(raw + x) - AT(clean + x));
            }
        }
        for (int y = 2 * row; job->desnow > 0 && y < 2 * row + 2; y++)
            add_flakes(flakes, job, y, left / 2, count / 2, faintest);

        float *restrict out = removal_at(job, 0, row) + left / 4;
        const float *fine = fines[i % 2];
        const size_t map = job->width / 4;
        INDEPENDENT for (int x = 0; x < cells; x++) {
            const int32_t sum = sums[4 * x] + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3];
            const float soft = (coarse[2 * x] + coarse[2 * x + 1]) * (square / 16);
            columns[0][x] += out[MEAN * map + x] = sum * (1.0f / (4 * LEVEL));
            out[COARSE * map + x] = soft;
            out[FINE * map + x] = (fine[2 * x] + fine[2 * x + 1]) * (square / 16);
            out[TINT * map + x] = tint[x] * (square / 8);
            columns[1][x] += out[FLAKES * map + x] = lesser(flakes[x] * (square / 4), soft);
        }
    }
    for (int map = 0; map < 2; map++)
        for (int i = 0; i < cells / 4; i++) {
            const float *in = columns[map] + 4 * i;
            job->removed[(size_t)map * blocks + block + i] = (in[0] + in[1] + in[2] + in[3]) / 16;
        }
}

/* The frame less half of the picture, at half size: above its surroundings, and in its own usual size there. */
INLINE void find_ridges(Cleaning *job, int top, int left, int count) {
    const int width = job->width;
    _Alignas(64) int16_t ridges[8][SPAN / 2];
    /* In floats: an error that a whole cell shares does not average out along a line. */
    _Alignas(64) float around[2][SPAN / 2], scales[SPAN / 2] = {0};
    for (int y = 0; y < 8; y++) {
        const size_t start = row_start(job, 0, top + 2 * y) + left;
        for (int x = 0; x < count; x += 2 * LANES) {
            Shorts columns[2];
            UNROLLED for (int i = 0; i < 2; i++) {
                const int16_t *raw = job->now + start + x + i * LANES, *clean = job->past + start + x + i * LANES;
                columns[i] = halfway(AT(raw) - (AT(clean) >> 1), AT(raw + width) - (AT(clean + width) >> 1)) >> 1;
            }
            AT(ridges[y] + x / 2) = pair_sums(columns[0], columns[1]);
        }
    }
    for (int y = 0; y < 8; y += 4) {
        float *restrict mean = around[y / 4];
        for (int x = 0; x < count / 2; x++)
            mean[x] = ridges[y][x] + ridges[y + 1][x] + ridges[y + 2][x] + ridges[y + 3][x];
        for (int x = 0; x < count / 2; x += 4, mean += 4)
            mean[0] = mean[1] = mean[2] = mean[3] = (mean[0] + mean[1] + mean[2] + mean[3]) / 16;
    }
    for (int x = 0; x < count / 2; x++)
        UNROLLED for (int y = 0; y < 8; y++) scales[x] += __builtin_fabsf(ridges[y][x] - around[y / 4][x]);
    for (int x = 0; x < count / 2; x += 8) {
        float sum = 0;
        for (int i = 0; i < 8; i++) sum += scales[x + i];
        for (int i = 0; i < 8; i++) scales[x + i] = RIDGE / (sum / 64 + 0.25f * LEVEL);
    }
    for (int y = 0; y < 8; y++) {
        int16_t *restrict out = job->ridges + (size_t)(top / 2 + y) * (width / 2) + left / 2;
        for (int x = 0; x < count / 2; x++)
            out[x] = (int)between((ridges[y][x] - around[y / 4][x]) * scales[x], -2 * RIDGE, 2 * RIDGE);
    }
}

static void weigh_removal(Cleaning *restrict job, int top) {
    for (int left = 0; left < job->width; left += SPAN) {
        weigh_span(job, top, left, clamp(job->width - left, 0, SPAN));
        if (job->desnow > 0) find_ridges(job, top, left, clamp(job->width - left, 0, SPAN));
    }
}

/* ---- Putting back ---- */

enum { SPAN_CELLS = SPAN / 4, RIDGE_PITCH = SPAN / 2 + 4 * LINE_REACH };

INLINE float falling(float ratio, float start, float end) { return between((end - ratio) * (1 / (end - start)), 0, 1); }

/* The ridges of a band, and all round it. The edge is repeated. */
typedef struct { _Alignas(64) int16_t rows[BAND_PIXELS / 2 + 2 * LINE_REACH][RIDGE_PITCH]; } Ridges;

INLINE void gather_ridges(Ridges *ridges, const Cleaning *job, int top, int left, int count) {
    const int width = job->width / 2, margin = 16;
    for (int y = 0; y < BAND_PIXELS / 2 + 2 * LINE_REACH; y++) {
        const int16_t *in = job->ridges + (size_t)clamp(top + y - LINE_REACH, 0, job->height / 2 - 1) * width + left;
        int16_t *out = ridges->rows[y] + margin;
        for (int x = 0; x < count; x += LANES) AT(out + x) = AT(in + x);
        for (int x = 0; x < margin; x += LANES) {
            AT(out - margin + x) = left ? AT(in - margin + x) : all(in[0]);
            AT(out + count + x) = left + count < width ? AT(in + count + x) : all(in[count - 1]);
        }
    }
}

/* The greatest sum of eleven ridges along a line. Half of the lines are the others, turned by a right angle. */
APART Shorts along_lines(const int16_t *at) {
    static const int8_t lines[16][5][2] = {
        {{0, 4}, {0, 6}, {0, 8}, {0, 10}, {0, 12}}, {{0, 3}, {1, 6}, {1, 8}, {1, 10}, {1, 11}},
        {{1, 4}, {1, 5}, {1, 7}, {2, 10}, {2, 11}}, {{1, 3}, {2, 6}, {2, 7}, {3, 10}, {3, 11}},
        {{1, 3}, {2, 5}, {3, 7}, {4, 9}, {4, 10}}, {{2, 4}, {3, 5}, {3, 6}, {5, 9}, {5, 10}},
        {{2, 3}, {3, 4}, {4, 6}, {5, 7}, {6, 9}}, {{2, 2}, {4, 5}, {5, 6}, {6, 7}, {7, 9}},
        {{3, 3}, {4, 4}, {6, 6}, {7, 7}, {8, 8}}, {{2, 2}, {5, 4}, {6, 5}, {7, 6}, {9, 7}},
        {{3, 2}, {4, 3}, {6, 4}, {7, 5}, {9, 6}}, {{4, 2}, {5, 3}, {6, 3}, {9, 5}, {10, 5}},
        {{3, 1}, {5, 2}, {7, 3}, {9, 4}, {10, 4}}, {{3, 1}, {6, 2}, {7, 2}, {10, 3}, {11, 3}},
        {{4, 1}, {5, 1}, {7, 1}, {10, 2}, {11, 2}}, {{3, 0}, {6, 1}, {8, 1}, {10, 1}, {11, 1}},
    };
    Shorts best = all(INT16_MIN);
    UNROLLED for (int turned = 0; turned < 2; turned++)
        UNROLLED for (int line = 0; line < 16; line++) {
            Shorts sum = {0};
            UNROLLED for (int i = 0; i < 5; i++) {
                const int a = lines[line][i][0], b = lines[line][i][1];
                const int step = turned ? b * RIDGE_PITCH - a : a * RIDGE_PITCH + b;
                sum += AT(at + step) + AT(at - step);
            }
            best = most(best, sum);
        }
    return best + AT(at);
}

/* Takes what counts as snow away from the cells of one row that lie on a line. */
INLINE void spare_lines(int16_t *as_snow, const int16_t *as_noise, const int16_t *ridges, int cells) {
    for (int x = 0; x < cells; x += LANES / 2) {
        int matters = 0;
        for (int i = x; i < x + LANES / 2; i++) matters |= as_snow[i] > as_noise[i] + 64;
        if (!matters) continue;
        const Shorts sums = most(along_lines(ridges + 2 * x), along_lines(ridges + 2 * x + RIDGE_PITCH));
        for (int i = 0; i < LANES / 2; i++) {
            const float sum = sums[2 * i] > sums[2 * i + 1] ? sums[2 * i] : sums[2 * i + 1];
            as_snow[x + i] *= falling(sum * (1.0f / (11 * RIDGE)), 0.98f, 1.18f);
        }
    }
}

INLINE void soften_cells(float *restrict out, const Cleaning *job, int map, int row, int left, int cells) {
    const float *above = removal_at(job, map, row - 1) + left, *own = removal_at(job, map, row) + left;
    const float *below = removal_at(job, map, row + 1) + left;
    const int before = -(left > 0), after = cells - (left + cells == job->width / 4);
    float down[SPAN_CELLS + 2];
    for (int x = 0; x < cells; x += 16) __builtin_prefetch(removal_at(job, map, row + 2) + left + x);
    down[0] = above[before] + 2 * own[before] + below[before];
    down[cells + 1] = above[after] + 2 * own[after] + below[after];
    for (int x = 0; x < cells; x++) down[x + 1] = above[x] + 2 * own[x] + below[x];
    for (int x = 0; x < cells; x++) out[x] = (down[x] + 2 * down[x + 1] + down[x + 2]) / 16;
}

/* A row of blocks, stretched across to one for each cell. */
INLINE void stretch_blocks(float *restrict out, const Cleaning *job, int map, int row, int left, int cells) {
    const int columns = job->width / BAND_PIXELS, rows = job->height / BAND_PIXELS, count = cells / 4;
    const float *in = job->allowed + ((size_t)map * rows + clamp(row, 0, rows - 1)) * columns + left / 4;
    float ends[SPAN_CELLS / 4 + 2];
    memcpy(ends + 1, in, count * sizeof(float));
    ends[0] = in[-(left > 0)], ends[count + 1] = in[count - (left / 4 + count == columns)];
    for (int i = 0; i < count; i++) {
        const float own = ends[i + 1], before = ends[i] - own, after = ends[i + 2] - own;
        out[4 * i] = own + 0.375f * before, out[4 * i + 1] = own + 0.125f * before;
        out[4 * i + 2] = own + 0.125f * after, out[4 * i + 3] = own + 0.375f * after;
    }
}

/* To a thousandth. sqrtf() would set errno, which keeps a loop from being vectorised. */
INLINE float root(float square) {
    union { float number; int32_t bits; } inverse = {square};
    inverse.bits = 0x5f1ffff9 - (inverse.bits >> 1);
    const float guess = square * inverse.number;
    return 0.703952253f * guess * (2.38924456f - guess * inverse.number);
}

INLINE void bound_span(Cleaning *job, int top, int left, int cells) {
    float blocks[3][ALLOWANCES][SPAN_CELLS], removal[WEIGHTS][SPAN_CELLS];
    for (int i = 0; i < 3 * ALLOWANCES; i++)
        stretch_blocks(blocks[i % 3][i / 3], job, i / 3, top / BAND_PIXELS + i % 3 - 1, left, cells);
    Ridges ridges;
    if (job->desnow > 0) gather_ridges(&ridges, job, top / 2, 2 * left, 2 * cells);
    for (int i = 0, row = top / 4; i < 4; i++, row++) {
        enum { SOFT, GRAIN, TINTED, EVEN, VEILED, SNOW, AS_NOISE, SHARES };
        _Alignas(64) int16_t shares[SHARES][SPAN_CELLS], wide[4][SPAN];
        const float far = i % 3 ? 0.125f : 0.375f, soft_noise = 0.375f * 0.375f;
        for (int map = 0; map < WEIGHTS; map++) soften_cells(removal[map], job, map, row, left, cells);
        for (int x = 0; x < cells; x++) {
            float allowed[ALLOWANCES];
            UNROLLED for (int map = 0; map < ALLOWANCES; map++)
                allowed[map] = blocks[1][map][x] + far * (blocks[i / 2 * 2][map][x] - blocks[1][map][x]);
            const float offset = allowed[OFFSET], blob = removal[MEAN][x] - offset, even = offset * (2 * blob + offset);
            const float coarse = removal[COARSE][x] - even, fine = removal[FINE][x] - even;
            const float snow = 1.5f * removal[FLAKES][x] + allowed[MOTTLE];
            const float per_noise = 1 / (soft_noise * allowed[NOISE]);
            const float soft = falling((coarse + 3 * blob * blob) * per_noise, 1.15f, 1.7f);
            const float grain =
                lesser(falling(coarse * per_noise, 1.4f, 2.8f), falling(fine * per_noise * soft_noise, 1.5f, 2.2f));
            const float energy = greater(greater(soft_noise * fine, coarse), 1e-6f);
            shares[SOFT][x] = (int)(32767 * soft), shares[GRAIN][x] = (int)(32767 * grain);
            shares[AS_NOISE][x] = (int)(32767 * lesser(soft, grain));
            shares[SNOW][x] = (int)(32767 * lesser(root(between(snow / energy, 1e-6f, 1)), 1));
            shares[TINTED][x] =
                (int)(32767 * falling(removal[TINT][x] / (allowed[COLOUR_NOISE] + snow / 16), 1.5f, 2.5f));
            shares[EVEN][x] = to_fixed(offset * LEVEL), shares[VEILED][x] = to_fixed(allowed[THIN_VEIL] * LEVEL);
        }
        if (job->desnow > 0) spare_lines(shares[SNOW], shares[AS_NOISE], ridges.rows[LINE_REACH + 2 * i] + 16, cells);
        for (int x = 0; x < cells; x += LANES) {
            const Shorts soft = most(AT(shares[SOFT] + x), AT(shares[SNOW] + x));
            const Shorts grain = most(AT(shares[GRAIN] + x), AT(shares[SNOW] + x));
            spread(wide[SOFT] + 4 * x, grain - soft, 4), spread(wide[GRAIN] + 4 * x, grain, 4);
            spread(wide[TINTED] + 2 * x, AT(shares[TINTED] + x), 2);
            spread(wide[EVEN] + 4 * x, times(soft, AT(shares[EVEN] + x)) - AT(shares[VEILED] + x), 4);
        }
        UNROLLED for (int part = 0; part < 8; part++) {
            const int plane = part < 4 ? 0 : part / 2 - 1, side = plane ? 2 : 4;
            const size_t start = row_start(job, plane, side * row + part % side) + side * left;
            const int ahead = side * plane_width(job, plane);
            int16_t *raw = job->now + start;
            const int16_t *clean = job->past + start, *soft = job->spare + start;
            for (int x = 0; x < side * cells; x += LANES) {
                __builtin_prefetch(raw + ahead + x), __builtin_prefetch(clean + ahead + x);
                Shorts shown = towards(AT(raw + x), AT(clean + x), AT(wide[plane ? TINTED : GRAIN] + x));
                if (!plane) {
                    __builtin_prefetch(soft + ahead + x);
                    shown = plus(plus(shown, times(AT(soft + x), AT(wide[SOFT] + x))), AT(wide[EVEN] + x));
                }
                AT(raw + x) = plane ? shown : within_limits(shown, 0);
            }
        }
    }
}

static void bound(Cleaning *restrict job, int top) {
    for (int left = 0, columns = job->width / 4; left < columns; left += SPAN_CELLS)
        bound_span(job, top, left, clamp(columns - left, 0, SPAN_CELLS));
}
