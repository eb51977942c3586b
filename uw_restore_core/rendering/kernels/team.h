/* Sharing a frame's bands among threads.
 *
 * Helpers are made anew for each pass: unlike a pool, that survives fork() and lets any number of callers in at once.
 * They are not joined, since on a busy machine one may wait milliseconds for a core. It then finds the work over.
 */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* Takes bands by counting up `next_band`, whenever it is free, so a core that is busy with DDS holds up one at most. */
typedef void Work(const void *job, atomic_int *next_band);

enum { TRIES_BEFORE_SLEEP = 20000 /* Some tens of microseconds. */ };

typedef struct {
    Work *work;
    const void *job; /* NULL once the caller has gone. */
    pthread_rwlock_t in_frame; /* Held for reading by each helper that may be working. */
    atomic_int next_band, members;
} Team;

/* On a busy machine the thread that is waited for has lost its core. Sleeping offers it this one. */
static void wait_for(const atomic_int *counter, int count) {
    for (int tries = 0; *counter < count; tries++)
        if (tries > TRIES_BEFORE_SLEEP) nanosleep(&(struct timespec){0, 50000}, NULL);
}

static void leave(Team *team) {
    if (atomic_fetch_sub(&team->members, 1) > 1) return;
    pthread_rwlock_destroy(&team->in_frame);
    free(team);
}

static void *help(void *given) {
    Team *team = given;
    pthread_rwlock_rdlock(&team->in_frame);
    if (team->job) team->work(team->job, &team->next_band);
    pthread_rwlock_unlock(&team->in_frame);
    leave(team);
    return NULL;
}

static void wait_for_last_bands(Team *team) {
    /* A band is usually over sooner than a sleeping thread wakes. */
    for (int tries = 0; pthread_rwlock_trywrlock(&team->in_frame) != 0; tries++) {
        if (tries < TRIES_BEFORE_SLEEP) continue;
        pthread_rwlock_wrlock(&team->in_frame);
        break;
    }
    team->job = NULL;
    pthread_rwlock_unlock(&team->in_frame);
}

/* Helpers begin, and the caller is free until finish_team. Returns NULL if there are none. */
static Team *start_team(Work *work, const void *job, int threads) {
    Team *team = threads > 1 ? malloc(sizeof(Team)) : NULL;
    if (!team) return NULL;
    *team = (Team){.work = work, .job = job, .members = 1};
    pthread_rwlock_init(&team->in_frame, NULL);
    for (int started = 1; started < threads; started++) {
        pthread_t helper;
        atomic_fetch_add(&team->members, 1);
        if (pthread_create(&helper, NULL, help, team) == 0) pthread_detach(helper);
        else atomic_fetch_sub(&team->members, 1);
    }
    return team;
}

static void finish_team(Work *work, const void *job, Team *team) {
    atomic_int alone = 0;
    work(job, team ? &team->next_band : &alone);
    if (team) wait_for_last_bands(team), leave(team);
}

static void share_out(Work *work, const void *job, int threads) {
    finish_team(work, job, start_team(work, job, threads));
}
