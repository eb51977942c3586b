/* The kernels that every processor of its kind runs, and the entry points, which choose the widest that this one does.
 *
 * They are loaded through ctypes, so they need no Python headers and run without the GIL.
 */
#if defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BITS 128
#else
#define VECTOR_BITS 0
#endif

#include "body.h"
#include "cleaning.h"
#include "correcting.h"

/* The tests lower it, to run each narrower version on one machine. */
int uw_restore_most_bits = 512;

int uw_restore_vector_bits(void) {
#if defined(__x86_64__)
    /* VBMI also rules out the early AVX-512 processors, which slow their clock for it. */
    if (uw_restore_most_bits >= 512 && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni"))
        return 512;
    if (uw_restore_most_bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 256;
#endif
    return VECTOR_BITS;
}

static Kernels widest(void) {
#if defined(__x86_64__)
    if (uw_restore_vector_bits()) return uw_restore_vector_bits() == 512 ? avx512_kernels : avx2_kernels;
#endif
    return (Kernels){correct, clean, start_body, finish_body};
}

void uw_restore_correct(const Frame *in, const Frame *out, const Cleaned *cleaned, const float *grade, int map_width,
                        int map_height, int threads) {
    widest().correct(in, out, cleaned, grade, map_width, map_height, threads);
}

void uw_restore_clean(Cleaning *job, int first_pass, int passes, int threads) {
    widest().clean(job, first_pass, passes, threads);
}

void uw_restore_start_body(Body *body, int threads) { widest().start_body(body, threads); }

void uw_restore_finish_body(Body *body) { widest().finish_body(body); }
