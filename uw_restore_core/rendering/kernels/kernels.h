/* What each processor's file offers: avx512.c, avx2.c, and baseline.c for NEON and the rest. */
#pragma once
#include <stdint.h>

/* A frame as its caller holds it. fused.py has the same layout, as it has for each structure that Python fills. */
typedef struct {
    uint8_t *rgb; /* NULL if it comes as planes. */
    uint8_t *planes[3];
    int strides[3];
    int width, height;
    float red_share, blue_share; /* Of luma. */
    int full_range;
} Frame;

/* The cleaner's result, which is corrected in the frame's place. */
typedef struct {
    const int16_t *planes;
    int width, height;
    float denoise, desnow;
} Cleaned;

typedef struct Cleaning Cleaning;
typedef struct Body Body;

typedef struct {
    void (*correct)(const Frame *in, const Frame *out, const Cleaned *cleaned, const float *grade, int map_width,
                    int map_height, int threads);
    void (*clean)(Cleaning *job, int first_pass, int passes, int threads);
    void (*start_body)(Body *body, int threads);
    void (*finish_body)(Body *body);
} Kernels;

extern const Kernels avx512_kernels, avx2_kernels;
