/* The cleaner's full-size passes, on either side of its body, and sharing one out among threads. */
#pragma once
#include "aligning.h"
#include "bounding.h"
#include "filtering.h"
#include "measuring.h"
#include "splitting.h"
#include "team.h"

/* A pass works on a band of rows at a time, or on a chunk of cells. */
typedef struct {
    void (*do_band)(Cleaning *job, int top);
    void (*do_chunk)(Cleaning *job, Chunk chunk);
} Pass;

/* Passes that follow one another down the frame, so that each finds the last one's rows still in the cache. */
typedef struct {
    Cleaning *job;
    const Pass *passes;
    int count;
} Wave;

enum { LAG = 2 /* Bands. A pass reads the next band too, which another thread should have finished by then. */ };

static void do_pass(Cleaning *job, const Pass *pass, int top) {
    const int columns = job->width / 4;
    if (pass->do_band) pass->do_band(job, top);
    for (int row = top / 4; pass->do_chunk && row < (top + BAND_PIXELS) / 4; row++)
        for (int left = 0; left < columns; left += CHUNK)
            pass->do_chunk(job, (Chunk){row, left, clamp(columns - left, 0, CHUNK)});
}

static void do_bands(const void *given, atomic_int *next_band) {
    const Wave *wave = given;
    const int bands = wave->job->height / BAND_PIXELS, turns = wave->count * (bands + LAG * (wave->count - 1));
    atomic_int *passes_done = wave->job->passes_done;
    for (int turn; (turn = atomic_fetch_add(next_band, 1)) < turns;) {
        const int pass = turn % wave->count, band = turn / wave->count - LAG * pass;
        if (band < 0 || band >= bands) continue;
        for (int near = band - 1; near <= band + 1; near++) wait_for(passes_done + clamp(near, 0, bands - 1), pass);
        do_pass(wave->job, wave->passes + pass, BAND_PIXELS * band);
        passes_done[band]++;
    }
}

static void clean(Cleaning *job, int first, int count, int threads) {
    static const Pass passes[] = {
        {split, NULL},       {compare, NULL},       {align, NULL},      {find_peaks, stem},    {NULL, mix},
        {NULL, smooth_near}, {NULL, smooth_middle}, {NULL, smooth_far}, {weigh_removal, NULL}, {bound, NULL},
    };
    for (int band = 0; band < job->height / BAND_PIXELS; band++) job->passes_done[band] = 0;
    share_out(do_bands, &(Wave){job, passes + first, count}, threads);
}
