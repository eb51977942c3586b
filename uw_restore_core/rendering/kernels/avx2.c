#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define VECTOR_BITS 256
#include "body.h"
#include "cleaning.h"
#include "correcting.h"

const Kernels avx2_kernels = {correct, clean, start_body, finish_body};

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
