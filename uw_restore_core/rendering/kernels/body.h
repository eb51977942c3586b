/* The cleaner's body: a small U-Net, in 16-bit fixed point. ONNX Runtime's result is the definition. */
#pragma once
#include <time.h>

#include "convolve.h"
#include "kernels.h"
#include "team.h"

enum { BAND_CELLS = 2048 };

/* A side of 0 enlarges `in` by two and adds it to `out`. */
struct Step {
    Layer layer;
    Features in, out;
    int side;
};

typedef struct {
    const Step *steps;
    int step_count;
    atomic_int bands_done;
} Body;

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

INLINE void run_row(const Step *step, int row) {
    const int side = step->side, channels = step->in.channels, scale = side == 2 ? 2 : 1, reach = side == 3;
    if (!side) return add_enlarged(&step->in, &step->out, row);
    Inputs runs[3];
    for (int i = 0; i < side; i++)
        runs[i] = (Inputs){cell_at(&step->in, -reach, scale * row - reach + i), side * channels / 2, scale * channels};
    convolve(cell_at(&step->out, 0, row), runs, side, &step->layer, step->out.columns, side == 1 ? -INT16_MAX : 0);
    memset(cell_at(&step->out, step->out.columns, row), 0, 2 * step->out.channels);
}

/* The bands of all steps are counted through, so that one team does them all. A band waits for the steps before. */
static void run_bands(const void *given, atomic_int *next_band) {
    Body *body = (Body *)given;
    int band = atomic_fetch_add(next_band, 1), first_band = 0;
    for (const Step *step = body->steps; step < body->steps + body->step_count; step++) {
        const int rows = BAND_CELLS * BLOCK / (step->out.columns * step->out.channels) + 1;
        const int bands = (step->out.rows + rows - 1) / rows;
        for (; band < first_band + bands; band = atomic_fetch_add(next_band, 1)) {
            /* On a busy machine the thread that is waited for has lost its core. Sleeping offers it this one. */
            for (int tries = 0; body->bands_done < first_band; tries++)
                if (tries > TRIES_BEFORE_SLEEP) nanosleep(&(struct timespec){0, 50000}, NULL);
            const int top = (band - first_band) * rows;
            for (int row = top; row < top + rows && row < step->out.rows; row++) run_row(step, row);
            body->bands_done++;
        }
        first_band += bands;
    }
}

static void run_body(const Step *steps, int step_count, int threads) {
    share_out(run_bands, &(Body){steps, step_count}, threads);
}
