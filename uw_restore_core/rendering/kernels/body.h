/* The cleaner's body: a small U-Net, in 16-bit fixed point. ONNX Runtime's result is the definition. */
#pragma once
#include "convolve.h"
#include "kernels.h"
#include "team.h"

enum { BAND_CELLS = 256, MOST_CHANNELS = 256, PART = 48 /* Cells: a multiple of every AT_ONCE. */ };

/* A side of 0 enlarges `in` by two and adds it to `out`. */
typedef struct {
    Layer layer;
    Features in, out;
    int side;
} Step;

struct Body {
    const Step *steps;
    int step_count;
    atomic_int bands_done;
    Team *team; /* From start_body to finish_body. */
};

INLINE Shorts three_to_one(Shorts near, Shorts far) { return times(near, all(24576)) + times(far, all(8192)); }

APART void add_enlarged(const Features *in, const Features *out, int row) {
    const int far = clamp(row / 2 + (row % 2 ? 1 : -1), 0, in->rows - 1), channels = in->channels,
              columns = in->columns;
    for (int first = 0; first < channels; first += LANES) {
        const int16_t *near_row = cell_at(in, 0, row / 2) + first, *far_row = cell_at(in, 0, far) + first;
        int16_t *target = cell_at(out, 0, row) + first;
        Shorts own = three_to_one(AT(near_row), AT(far_row)), before = own;
        for (int column = 0; column < columns; column++, target += 2 * channels) {
            const ptrdiff_t next = (ptrdiff_t)(column + (column + 1 < columns)) * channels;
            const Shorts after = three_to_one(AT(near_row + next), AT(far_row + next));
            AT(target) = plus(AT(target), three_to_one(own, before));
            AT(target + channels) = plus(AT(target + channels), three_to_one(own, after));
            before = own, own = after;
        }
    }
}

/* A 3x3 layer's rows `row` and `row + 1`. */
APART void run_two_rows(const Step *step, int row) {
    const int channels = step->in.channels, columns = step->out.columns, pitch = (PART + 2) * channels;
    _Alignas(64) int16_t mixes[4 * (PART + 2) * MOST_CHANNELS], unwanted[PART * MOST_CHANNELS];
    for (int left = 0; left < columns; left += PART) {
        const int cells = clamp(columns - left, 0, PART), whole_cells = (cells + AT_ONCE - 1) / AT_ONCE * AT_ONCE;
        const int16_t *in = cell_at(&step->in, left - 1, row - 1);
        const ptrdiff_t stride = step->in.row_stride;
        for (int x = 0; x < (whole_cells + 2) * channels; x += LANES) {
            __builtin_prefetch(in + 2 * stride + x + PART * channels);
            __builtin_prefetch(in + 3 * stride + x + PART * channels);
            const Shorts a = AT(in + x), b = AT(in + stride + x), c = AT(in + 2 * stride + x);
            AT(mixes + x) = halfway(b, c), AT(mixes + pitch + x) = plus(c, -b);
            AT(mixes + 2 * pitch + x) = plus(a, -c), AT(mixes + 3 * pitch + x) = plus(AT(in + 3 * stride + x), -b);
        }
        int16_t *upper = cell_at(&step->out, left, row);
        int16_t *lower = row + 1 < step->out.rows ? cell_at(&step->out, left, row + 1) : unwanted;
        /* With the usual widths as constants, the cells' addresses need no registers. */
        if (channels == 16) convolve_two(upper, lower, mixes, pitch, &step->layer, 16, cells);
        else if (channels == 32) convolve_two(upper, lower, mixes, pitch, &step->layer, 32, cells);
        else convolve_two(upper, lower, mixes, pitch, &step->layer, channels, cells);
    }
}

INLINE void run_row(const Step *step, int row) {
    const int side = step->side, channels = step->in.channels;
    if (!side) return add_enlarged(&step->in, &step->out, row);
    if (side < 3)
        convolve_rows(cell_at(&step->out, 0, row), cell_at(&step->in, 0, side * row),
                      side == 2 ? cell_at(&step->in, 0, 2 * row + 1) : NULL, side * channels, &step->layer,
                      step->out.columns, side == 1 ? -INT16_MAX : 0);
    else if (row % 2 == 0) run_two_rows(step, row);
    memset(cell_at(&step->out, step->out.columns, row), 0, 2 * step->out.channels);
}

/* The bands of all steps are counted through, so that one team does them all. A band waits for the steps before. */
static void run_bands(const void *given, atomic_int *next_band) {
    Body *body = (Body *)given;
    int band = atomic_fetch_add(next_band, 1), first_band = 0;
    for (const Step *step = body->steps; step < body->steps + body->step_count; step++) {
        const int rows = BAND_CELLS * BLOCK / (step->out.columns * step->out.channels) / 2 * 2 + 2;
        const int bands = (step->out.rows + rows - 1) / rows;
        for (; band < first_band + bands; band = atomic_fetch_add(next_band, 1)) {
            wait_for(&body->bands_done, first_band);
            const int top = (band - first_band) * rows;
            for (int row = top; row < top + rows && row < step->out.rows; row++) run_row(step, row);
            body->bands_done++;
        }
        first_band += bands;
    }
}

static void start_body(Body *body, int threads) { body->team = start_team(run_bands, body, threads); }
static void finish_body(Body *body) { finish_team(run_bands, body, body->team); }
