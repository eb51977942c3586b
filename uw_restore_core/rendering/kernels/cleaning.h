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
    Cleaning *job;
    void (*do_band)(Cleaning *job, int top);
    void (*do_chunk)(Cleaning *job, Chunk chunk);
} Pass;

static void do_bands(const void *given, atomic_int *next_band) {
    const Pass *pass = given;
    const int columns = pass->job->width / 4;
    for (int top; (top = BAND_PIXELS * atomic_fetch_add(next_band, 1)) < pass->job->height;) {
        if (pass->do_band) pass->do_band(pass->job, top);
        for (int row = top / 4; pass->do_chunk && row < (top + BAND_PIXELS) / 4; row++)
            for (int left = 0; left < columns; left += CHUNK)
                pass->do_chunk(pass->job, (Chunk){row, left, clamp(columns - left, 0, CHUNK)});
    }
}

static void clean(Cleaning *job, int pass, int threads) {
    const Pass passes[] = {
        {job, split, NULL},      {job, compare, NULL},       {job, align, NULL},
        {job, find_peaks, stem}, {job, NULL, mix},           {job, NULL, smooth_near},
        {job, NULL, smooth_middle}, {job, NULL, smooth_far}, {job, weigh_removal, NULL},
        {job, bound, NULL},
    };
    share_out(do_bands, passes + pass, threads);
}
