#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni,fma")
#endif

#define VECTOR_BITS 512
#include "body.h"
#include "cleaning.h"
#include "correcting.h"

const Kernels avx512_kernels = {correct, clean, start_body, finish_body};

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
