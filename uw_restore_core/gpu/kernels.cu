// The passes that touch a full-size frame. rendering/plain*.py define them.
//
// They are kernels rather than TensorRT layers because TensorRT must widen 8-bit data to floats before any layer
// reads it, and writes out every step between. NVRTC compiles this file at start-up.

enum { RGB_8, RGB_16, I420 };

// job.py has the same layout. A set of planes is luma and then the two half-size chromas, at the padded size.
struct Job {
    const unsigned char *frame;
    unsigned char *restored;
    const float *grade;  // The matrix, the three leads, the gain and the offset.
    // Once it is mixed in, `past` takes turns with `spare` to hold the stages of smoothing, and has the last. `spare`
    // then holds the soft part of what was removed, and the bounded result replaces the frame in `now`.
    float *now, *past, *mixed, *variance, *answer, *overview, *moments, *body_in;
    const float *body_out, *bases, *flow, *stem, *head;
    float *spare, *peaks, *removal, *removed, *tiles;
    const float *corners, *light, *noise, *allowed;
    int kind, width, height, full_range, map_width, map_height;
    int padded_width, padded_height, features, has_history, guesses, stage, tile_count;
    float red_share, blue_share, denoise, desnow;
};

struct Colour {
    float c[3];
};

#define KERNEL(name) extern "C" __global__ void name(const Job job)
#define THREAD ((int)(blockIdx.x * blockDim.x + threadIdx.x))

__device__ inline float between(float value, float low, float high) { return fminf(fmaxf(value, low), high); }
__device__ inline float largest(Colour colour) { return fmaxf(fmaxf(colour.c[0], colour.c[1]), colour.c[2]); }

// Bilinear, with the edge repeated. `step` is the distance from one sample to the next.
template <typename Sample>
__device__ inline float sample(const Sample *plane, int width, int height, float x, float y, int step = 1) {
    x = between(x, 0, width - 1), y = between(y, 0, height - 1);
    int left = (int)x, top = (int)y, right = left + 1 < width ? step : 0;
    const Sample *above = plane + ((long long)top * width + left) * step;
    const Sample *below = above + (top + 1 < height ? (long long)width * step : 0);
    float upper = above[0] + (x - left) * ((float)above[right] - above[0]);
    float lower = below[0] + (x - left) * ((float)below[right] - below[0]);
    return upper + (y - top) * (lower - upper);
}

// At pixel (x, y) of the plane enlarged `scale` times.
template <typename Sample>
__device__ inline float enlarged(const Sample *plane, int width, int height, int x, int y, float scale) {
    return sample(plane, width, height, (x + 0.5f) / scale - 0.5f, (y + 0.5f) / scale - 0.5f);
}

__device__ inline long long plane_start(int width, int height, int plane) {
    return plane ? (long long)width * height / 4 * (3 + plane) : 0;
}

// ---- Colour codings ----

__device__ inline float widened(const Job &job, float coded, int plane) {
    if (plane) return (coded - 128) * (job.full_range ? 1 : 255.0f / 224);
    return job.full_range ? coded : (coded - 16) * (255.0f / 219);
}

__device__ inline float limited(float level, int plane) {
    return plane ? between(level, -128, 128) : between(level, -16, 271);
}

__device__ inline Colour to_rgb(const Job &job, float luma, float cb, float cr) {
    float red = 2 * (1 - job.red_share) * cr, blue = 2 * (1 - job.blue_share) * cb;
    float green = -(job.red_share * red + job.blue_share * blue) / (1 - job.red_share - job.blue_share);
    return {{between(luma + red, 0, 255), between(luma + green, 0, 255), between(luma + blue, 0, 255)}};
}

// From differences, so that a grey pixel has no chroma at all.
__device__ inline Colour from_rgb(const Job &job, Colour rgb) {
    float red = rgb.c[0] - rgb.c[1], blue = rgb.c[2] - rgb.c[1], luma = job.red_share * red + job.blue_share * blue;
    return {{rgb.c[1] + luma, (blue - luma) / (2 - 2 * job.blue_share), (red - luma) / (2 - 2 * job.red_share)}};
}

__device__ inline Colour raw_pixel(const Job &job, int x, int y) {
    long long at = (long long)y * job.width + x;
    Colour rgb;
    for (int c = 0; c < 3; c++) {
        const unsigned char *plane = job.frame + plane_start(job.width, job.height, c);
        if (job.kind == RGB_8) rgb.c[c] = job.frame[3 * at + c];
        else if (job.kind == RGB_16) rgb.c[c] = ((const unsigned short *)job.frame)[3 * at + c] / 257.0f;
        else rgb.c[c] = widened(job, c ? enlarged(plane, job.width / 2, job.height / 2, x, y, 2) : plane[at], c);
    }
    return job.kind == I420 ? to_rgb(job, rgb.c[0], rgb.c[1], rgb.c[2]) : rgb;
}

// ---- Cleaning ----

__device__ inline int mirrored(int at, int length) {
    at %= 2 * length;
    return at < length ? at : 2 * length - 1 - at;
}

// One thread for each 2x2 pixels.
KERNEL(split) {
    const int width = job.padded_width, height = job.padded_height, x = THREAD % (width / 2), y = THREAD / (width / 2);
    if (y >= height / 2) return;
    float chroma[3] = {0, 0, 0};
    for (int corner = 0; corner < 4; corner++) {
        int column = 2 * x + corner % 2, row = 2 * y + corner / 2;
        int from_x = mirrored(column, job.width), from_y = mirrored(row, job.height);
        Colour planes;
        if (job.kind != I420) planes = from_rgb(job, raw_pixel(job, from_x, from_y));
        for (int c = 0; job.kind == I420 && c < 3; c++) {
            long long at =
                c ? (long long)(from_y / 2) * (job.width / 2) + from_x / 2 : (long long)from_y * job.width + from_x;
            planes.c[c] = limited(widened(job, job.frame[plane_start(job.width, job.height, c) + at], c), c);
        }
        job.now[(long long)row * width + column] = planes.c[0];
        for (int c = 1; c < 3; c++) chroma[c] += planes.c[c] / 4;
    }
    for (int c = 1; c < 3; c++) job.now[plane_start(width, height, c) + THREAD] = chroma[c];
}

// One of a set of planes. Its edge is repeated.
struct Plane {
    float *first;
    int width, height;

    __device__ float &at(int x, int y) const {
        x = x < 0 ? 0 : x < width ? x : width - 1, y = y < 0 ? 0 : y < height ? y : height - 1;
        return first[(long long)y * width + x];
    }
    __device__ float bend(int x, int y, int direction, int distance) const {
        const int right = direction == 1 ? 0 : direction == 3 ? -distance : distance, down = direction ? distance : 0;
        return (at(x + right, y + down) + at(x - right, y - down)) / 2 - at(x, y);
    }
    __device__ float ring(int x, int y, int distance) const {
        return (bend(x, y, 0, distance) + bend(x, y, 1, distance)) / 2;
    }
};

__device__ inline Plane plane_of(const Job &job, float *planes, int plane) {
    const int width = job.padded_width, height = job.padded_height;
    return {planes + plane_start(width, height, plane), width >> !!plane, height >> !!plane};
}

// Which of the three planes' samples a thread has. Past the last, the plane is 3 or more.
struct Place {
    int plane, x, y;
};

__device__ inline Place place_of(const Job &job, int thread) {
    const int luma = job.padded_width * job.padded_height, plane = thread < luma ? 0 : thread / (luma / 4) - 3;
    const int at = thread - plane_start(job.padded_width, job.padded_height, plane),
              width = job.padded_width >> !!plane;
    return {plane, at % width, at / width};
}

__device__ inline float flow_of(const Job &job, int axis, int block) {
    return between(job.flow[axis * (job.padded_width * job.padded_height / 256) + block], -1e6f, 1e6f);
}

// One thread for each block of 16x16 pixels.
KERNEL(survey) {
    const int columns = job.padded_width / 16, blocks = columns * (job.padded_height / 16);
    if (THREAD >= blocks) return;
    for (int c = 0; c < 3; c++) {
        const int side = c ? 8 : 16, left = THREAD % columns * side, top = THREAD / columns * side;
        float sum = 0;
        for (int i = 0; i < side * side; i++) sum += plane_of(job, job.now, c).at(left + i % side, top + i / side);
        job.overview[c * blocks + THREAD] = sum / (side * side);
    }
    for (int i = 0; i < 2; i++) {
        const Plane luma = plane_of(job, i ? job.mixed : job.now, 0);
        float shadow = 0;
        for (int quarter = 0; quarter < 4; quarter++) {
            const int left = THREAD % columns * 16 + quarter % 2 * 8, top = THREAD / columns * 16 + quarter / 2 * 8;
            float darkest = 1e9f;
            for (int y = top; y < top + 8; y += 2)
                for (int x = left; x < left + 8; x += 2)
                    darkest =
                        fminf(darkest, luma.at(x, y) + luma.at(x + 1, y) + luma.at(x, y + 1) + luma.at(x + 1, y + 1));
            shadow += darkest / 16;
        }
        job.overview[(3 + i) * blocks + THREAD] = shadow;
    }
}

// One thread for each guess at each block, whose flow is in whole pixels here.
KERNEL(compare) {
    const int columns = job.padded_width / 16, blocks = columns * (job.padded_height / 16);
    const int guess = THREAD / blocks, block = THREAD % blocks;
    if (guess >= job.guesses) return;
    const Plane now = plane_of(job, job.now, 0), past = plane_of(job, job.mixed, 0);
    const int right = (int)flow_of(job, 2 * guess, block), down = (int)flow_of(job, 2 * guess + 1, block);
    float sums[9] = {0};
    for (int i = 0; i < 256; i++) {
        const int column = block % columns * 16 + i % 16 + right, row = block / columns * 16 + i / 16 + down;
        const float x = (past.at(column + 1, row) - past.at(column - 1, row)) / 2;
        const float y = (past.at(column, row + 1) - past.at(column, row - 1)) / 2;
        const float d = now.at(column - right, row - down) - past.at(column, row);
        const float terms[9] = {x, y, d, x * x, x * y, y * y, x * d, y * d, d * d};
        for (int term = 0; term < 9; term++) sums[term] += terms[term];
    }
    for (int term = 0; term < 9; term++) job.moments[(9 * guess + term) * blocks + block] = sums[term] / 256;
}

// Lagrange's weights. Returns the offset of the first tap.
template <int TAPS>
__device__ inline int weigh(float *weights, float flow) {
    for (int tap = 0; tap < TAPS; tap++) {
        weights[tap] = 1;
        for (int other = 0; other < TAPS; other++)
            if (other != tap) weights[tap] *= (flow - floorf(flow) + (TAPS / 2 - 1 - other)) * (1.0f / (tap - other));
    }
    return (int)floorf(flow) + 1 - TAPS / 2;
}

template <int TAPS>
__device__ inline float moved(const Job &job, Place p) {
    const int side = p.plane ? 8 : 16, block = p.y / side * (job.padded_width / 16) + p.x / side;
    const Plane past = plane_of(job, job.mixed, p.plane);
    float across[TAPS], down[TAPS], sum = 0;
    const int left = p.x + weigh<TAPS>(across, flow_of(job, 0, block) * side / 16);
    const int top = p.y + weigh<TAPS>(down, flow_of(job, 1, block) * side / 16);
    for (int y = 0; y < TAPS; y++)
        for (int x = 0; x < TAPS; x++) sum += down[y] * across[x] * past.at(left + x, top + y);
    return limited(sum * job.light[block], p.plane);
}

// One thread for each sample of the three planes.
KERNEL(align) {
    const Place p = place_of(job, THREAD);
    if (p.plane < 3)
        job.past[THREAD] = !job.has_history ? job.now[THREAD] : p.plane ? moved<2>(job, p) : moved<6>(job, p);
}

// One thread for each cell of 4x4 pixels.
KERNEL(stem) {
    const int columns = job.padded_width / 4, rows = job.padded_height / 4, column = THREAD % columns,
              row = THREAD / columns;
    if (row >= rows) return;
    float measures[32] = {0}, *sizes = measures + 11, bases[3];
    for (int c = 0; c < 3; c++)
        bases[c] = enlarged(job.bases + c * (columns * rows / 64), columns / 8, rows / 8, column, row, 8);
    const Plane now = plane_of(job, job.now, 0), past = plane_of(job, job.past, 0);
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int x = 4 * column + i % 4, y = 4 * row + i / 4, quarter = i / 8 * 2 + i % 4 / 2;
        const float change = past.at(x, y) - now.at(x, y), near = now.ring(x, y, 1), far = now.ring(x, y, 2);
        const float before = past.ring(x, y, 1), around = before - near;
        const float rough[7] = {before, near, far, around, past.ring(x, y, 2) - far, change, change + 0.75f * around};
        measures[quarter] += (now.at(x, y) - bases[0]) / 4, measures[4 + quarter] += change / 4;
        measures[8] += (past.at(x, y) - bases[0]) / 16;
        for (int k = 0; k < 15; k++) sizes[k] += fabsf(k < 8 ? past.bend(x, y, k % 4, 1 + k / 4) : rough[k - 8]) / 16;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int c = 1 + i / 4, x = 2 * column + i % 2, y = 2 * row + i / 2 % 2;
        const Plane chroma = plane_of(job, job.now, c);
        measures[8 + c] += (chroma.at(x, y) - bases[c]) / 4;
        sizes[15] += fabsf(plane_of(job, job.past, c).at(x, y) - chroma.at(x, y)) / 8;
        sizes[16] += fabsf(chroma.ring(x, y, 1)) / 8;
    }
    sizes[17] = 8 * (job.has_history ? job.variance[THREAD] : 1);
    for (int i = 0; i < 11; i++) measures[i] = 3 * measures[i] / (fabsf(measures[i]) + 10);
    for (int i = 0; i < 18; i++) sizes[i] = logf(1 + 4 * sizes[i]) - 2;
    measures[29] = bases[0] / 64 - 2, measures[30] = job.has_history, measures[31] = job.desnow;
    for (int feature = 0; feature < job.features; feature++) {
        const float *weights = job.stem + 33 * feature;
        float sum = weights[32];
#pragma unroll
        for (int i = 0; i < 32; i++) sum += weights[i] * measures[i];
        job.body_in[(long long)feature * rows * columns + THREAD] = fmaxf(sum, 0);
    }
}

enum { LOGIT, VEIL, BY_CHANGE, BY_RING, BY_SIZE, TEXTURE, COLOUR, FIRST_STEER, OUTPUTS = 31 };
enum { DARKER = 4, BRIGHTER, CHROMA_GAIN, CHROMA_LIMIT, STEERS };

__device__ inline float sigmoid(float value) { return 1 / (1 + expf(-value)); }

// One thread for each cell: the head, and mixing in the past.
KERNEL(mix) {
    const int columns = job.padded_width / 4, cells = columns * (job.padded_height / 4), stride = job.features + 1;
    if (THREAD >= cells) return;
    float answer[OUTPUTS], kept = 0;
#pragma unroll
    for (int i = 0; i < OUTPUTS; i++) answer[i] = job.head[i * stride + job.features];
    for (int feature = 0; feature < job.features; feature++) {
        float value = job.body_out[(long long)feature * cells + THREAD];
#pragma unroll
        for (int i = 0; i < OUTPUTS; i++) answer[i] += job.head[i * stride + feature] * value;
    }
#pragma unroll
    for (int i = VEIL; i < OUTPUTS; i++)
        job.answer[(long long)i * cells + THREAD] = answer[i] = i == VEIL ? answer[i] : sigmoid(answer[i]);

    const Plane now = plane_of(job, job.now, 0), past = plane_of(job, job.past, 0);
    for (int i = 0; i < 16; i++) {
        const int x = THREAD % columns * 4 + i % 4, y = THREAD / columns * 4 + i / 4;
        const float change = past.at(x, y) - now.at(x, y), around = past.ring(x, y, 1) - now.ring(x, y, 1);
        const float keep = sigmoid(answer[LOGIT] + between(change, -64, 64) * (2 * answer[BY_CHANGE] - 1) +
                                   between(around, -64, 64) * (2 * answer[BY_RING] - 1) -
                                   fminf(fabsf(change + 0.75f * around), 64) * answer[BY_SIZE]);
        const float step = change + (1 - keep) * around * (answer[TEXTURE] - 0.5f);
        plane_of(job, job.mixed, 0).at(x, y) = limited(now.at(x, y) + keep * step, 0);
        kept += keep / 16;
    }
    for (int i = 0; i < 8; i++) {
        const int c = 1 + i / 4, x = THREAD % columns * 2 + i % 2, y = THREAD / columns * 2 + i / 2 % 2;
        const float own = plane_of(job, job.now, c).at(x, y);
        plane_of(job, job.mixed, c).at(x, y) = own + answer[COLOUR] * (plane_of(job, job.past, c).at(x, y) - own);
    }
    job.variance[THREAD] = job.has_history ? kept * kept * job.variance[THREAD] + (1 - kept) * (1 - kept) : 1;
}

// One thread for each sample of the three planes, once for each stage.
KERNEL(smooth) {
    const Place p = place_of(job, THREAD);
    if (p.plane >= 3) return;
    const int columns = job.padded_width / 4, rows = job.padded_height / 4, side = p.plane ? 2 : 4;
    const long long cells = (long long)columns * rows;
    const float *steers = job.answer + (FIRST_STEER + STEERS * job.stage) * cells + p.y / side * columns + p.x / side;
    const float low = -64 * steers[(p.plane ? CHROMA_LIMIT : DARKER) * cells];
    const float high = 64 * steers[(p.plane ? CHROMA_LIMIT : BRIGHTER) * cells];
    const Plane source = plane_of(job, job.stage == 0 ? job.mixed : job.stage == 1 ? job.past : job.spare, p.plane);
    float sum = source.at(p.x, p.y);
    for (int direction = 0; direction < side; direction++) {
        const float gain = p.plane ? 0.375f * steers[CHROMA_GAIN * cells]
                                   : 0.75f * steers[direction * cells] - (job.stage ? 0 : 0.125f);
        sum += gain * between(source.bend(p.x, p.y, direction, 1 << job.stage), low, high);
    }
    if (job.stage == 2 && !p.plane)
        sum += 8 * job.desnow * enlarged(job.answer + VEIL * cells, columns, rows, p.x, p.y, 4);
    (job.stage == 1 ? job.spare : job.past)[THREAD] = limited(sum, p.plane);
}

// ---- Bounding ----

// One thread for each sample of the tiles that noise.py takes: luma above the two chromas.
KERNEL(sample_tiles) {
    const int tile = THREAD / (48 * 32), x = THREAD % 32, y = THREAD / 32 % 48, plane = y < 32 ? 0 : 1 + x / 16;
    if (tile >= 2 * job.tile_count) return;
    const float *corner = job.corners + 2 * (tile % job.tile_count);
    const int left = (int)corner[0], top = (int)corner[1];
    const Plane source = plane_of(job, tile < job.tile_count ? job.now : job.past, plane);
    job.tiles[THREAD] = plane ? source.at(left / 2 + x % 16, top / 2 + y - 32) : source.at(left + x, top + y);
}

// One thread for each 2x2 pixels: the frame at half size, dilated.
KERNEL(find_peaks) {
    const int width = job.padded_width / 2, height = job.padded_height / 2;
    if (THREAD >= width * height) return;
    const Plane now = plane_of(job, job.now, 0);
    float peak = -1e9f;
    for (int i = 0; i < 9; i++) {
        const int x = 2 * (int)between(THREAD % width + i % 3 - 1, 0, width - 1);
        const int y = 2 * (int)between(THREAD / width + i / 3 - 1, 0, height - 1);
        peak = fmaxf(peak, (now.at(x, y) + now.at(x + 1, y) + now.at(x, y + 1) + now.at(x + 1, y + 1)) / 4);
    }
    job.peaks[THREAD] = peak;
}

enum { MEAN, COARSE, FINE, TINT, FLAKES, WEIGHTS };  // The maps of a Removal.
enum { OFFSET, THIN_VEIL, NOISE, COLOUR_NOISE, MOTTLE, ALLOWANCES };  // Of an Allowance.

__device__ inline Plane removal_of(const Job &job, int map) {
    const int columns = job.padded_width / 4, rows = job.padded_height / 4;
    return {job.removal + (long long)map * columns * rows, columns, rows};
}

__device__ inline float softened(Plane plane, int x, int y) {
    float sum = 0;
    for (int i = 0; i < 9; i++) sum += (1 + i % 3 % 2) * (1 + i / 3 % 2) * plane.at(x + i % 3 - 1, y + i / 3 - 1);
    return sum / 16;
}

__device__ inline float above_rays(Plane peaks, int x, int y) {
    const int rays[4][4] = {{0, 3, 0, 7}, {1, 3, 3, 6}, {2, 2, 5, 5}, {3, 1, 6, 3}};
    float best = -1e9f;
#pragma unroll
    for (int ray = 0; ray < 16; ray++) {
        float ends[2];
        for (int end = 0; end < 2; end++) {
            const int sign = ray < 8 ? 1 : -1, a = sign * rays[ray % 4][2 * end], b = sign * rays[ray % 4][2 * end + 1];
            ends[end] = ray / 4 % 2 ? peaks.at(x - a, y + b) : peaks.at(x + b, y + a);
        }
        best = fmaxf(best, fminf(ends[0], ends[1]));
    }
    return peaks.at(x, y) - best;
}

// One thread for each cell.
KERNEL(weigh_removal) {
    const int columns = job.padded_width / 4, column = THREAD % columns, row = THREAD / columns;
    if (row >= job.padded_height / 4) return;
    const Plane now = plane_of(job, job.now, 0), clean = plane_of(job, job.past, 0);
    float removed[36], sums[WEIGHTS] = {0};
#pragma unroll
    for (int i = 0; i < 36; i++) {
        const int x = 4 * column + i % 6 - 1, y = 4 * row + i / 6 - 1;
        removed[i] = now.at(x, y) - clean.at(x, y);
    }
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const float own = removed[6 * (i / 4) + i % 4 + 7], soft = softened({removed, 6, 6}, i % 4 + 1, i / 4 + 1);
        plane_of(job, job.spare, 0).at(4 * column + i % 4, 4 * row + i / 4) = soft;
        sums[MEAN] += soft / 16, sums[COARSE] += soft * soft / 16, sums[FINE] += own * own / 16;
    }
    const float faintest = job.noise[row / 4 * (columns / 4) + column / 4];
    for (int i = 0; i < 4; i++) {
        const int x = 2 * column + i % 2, y = 2 * row + i / 2;
        for (int c = 1; c < 3; c++) {
            const float tint = plane_of(job, job.now, c).at(x, y) - plane_of(job, job.past, c).at(x, y);
            sums[TINT] += tint * tint / 8;
        }
        if (job.desnow == 0) continue;
        const float height = fmaxf(above_rays({job.peaks, 2 * columns, job.padded_height / 2}, x, y) - faintest, 0);
        sums[FLAKES] += height * height / 4;
    }
    sums[FLAKES] = fminf(sums[FLAKES], sums[COARSE]);
    for (int map = 0; map < WEIGHTS; map++) removal_of(job, map).at(column, row) = sums[map];
}

// One thread for each block.
KERNEL(sum_removal) {
    const int columns = job.padded_width / 16, blocks = columns * (job.padded_height / 16);
    for (int map = 0; THREAD < blocks && map < 2; map++) {
        float sum = 0;
        for (int i = 0; i < 16; i++)
            sum += removal_of(job, map ? FLAKES : MEAN).at(THREAD % columns * 4 + i % 4, THREAD / columns * 4 + i / 4);
        job.removed[map * blocks + THREAD] = sum / 16;
    }
}

// One thread for each block. The ridges take the place of the peaks.
KERNEL(find_ridges) {
    const int columns = job.padded_width / 16, left = THREAD % columns * 8, top = THREAD / columns * 8;
    if (top >= job.padded_height / 2) return;
    const Plane now = plane_of(job, job.now, 0), clean = plane_of(job, job.past, 0);
    float half[64] = {0}, around[4] = {0}, usual = 0.25f;
    for (int i = 0; i < 256; i++) {
        const int x = 2 * left + i % 16, y = 2 * top + i / 16;
        const float level = now.at(x, y) - clean.at(x, y) / 2;
        half[i / 32 * 8 + i % 16 / 2] += level / 4, around[i / 128 * 2 + i % 16 / 8] += level / 64;
    }
    for (int i = 0; i < 64; i++) usual += fabsf(half[i] -= around[i / 32 * 2 + i % 8 / 4]) / 64;
    const Plane ridges = {job.peaks, job.padded_width / 2, job.padded_height / 2};
    for (int i = 0; i < 64; i++) ridges.at(left + i % 8, top + i / 8) = between(half[i] / usual, -2, 2);
}

// The greatest mean of eleven ridges along a line through a cell. Half of the lines are the others, turned.
__device__ inline float along_lines(Plane ridges, int column, int row) {
    const signed char lines[16][5][2] = {
        {{0, 4}, {0, 6}, {0, 8}, {0, 10}, {0, 12}}, {{0, 3}, {1, 6}, {1, 8}, {1, 10}, {1, 11}},
        {{1, 4}, {1, 5}, {1, 7}, {2, 10}, {2, 11}}, {{1, 3}, {2, 6}, {2, 7}, {3, 10}, {3, 11}},
        {{1, 3}, {2, 5}, {3, 7}, {4, 9}, {4, 10}}, {{2, 4}, {3, 5}, {3, 6}, {5, 9}, {5, 10}},
        {{2, 3}, {3, 4}, {4, 6}, {5, 7}, {6, 9}}, {{2, 2}, {4, 5}, {5, 6}, {6, 7}, {7, 9}},
        {{3, 3}, {4, 4}, {6, 6}, {7, 7}, {8, 8}}, {{2, 2}, {5, 4}, {6, 5}, {7, 6}, {9, 7}},
        {{3, 2}, {4, 3}, {6, 4}, {7, 5}, {9, 6}}, {{4, 2}, {5, 3}, {6, 3}, {9, 5}, {10, 5}},
        {{3, 1}, {5, 2}, {7, 3}, {9, 4}, {10, 4}}, {{3, 1}, {6, 2}, {7, 2}, {10, 3}, {11, 3}},
        {{4, 1}, {5, 1}, {7, 1}, {10, 2}, {11, 2}}, {{3, 0}, {6, 1}, {8, 1}, {10, 1}, {11, 1}},
    };
    float best = -1e9f;
    for (int corner = 0; corner < 4; corner++) {
        const int x = 2 * column + corner % 2, y = 2 * row + corner / 2;
#pragma unroll
        for (int line = 0; line < 32; line++) {
            float sum = ridges.at(x, y);
            for (int i = 0; i < 5; i++) {
                const int a = lines[line % 16][i][0], b = lines[line % 16][i][1];
                const int down = line < 16 ? a : b, right = line < 16 ? b : -a;
                sum += ridges.at(x + right, y + down) + ridges.at(x - right, y - down);
            }
            best = fmaxf(best, sum / 11);
        }
    }
    return best;
}

__device__ inline float falling(float ratio, float start, float end) {
    return between((end - ratio) / (end - start), 0, 1);
}

// One thread for each cell.
KERNEL(bound) {
    const int columns = job.padded_width / 4, rows = job.padded_height / 4, column = THREAD % columns,
              row = THREAD / columns;
    if (row >= rows) return;
    float removal[WEIGHTS], allowed[ALLOWANCES];
    for (int map = 0; map < WEIGHTS; map++) removal[map] = softened(removal_of(job, map), column, row);
    for (int map = 0; map < ALLOWANCES; map++)
        allowed[map] = enlarged(job.allowed + map * (columns * rows / 16), columns / 4, rows / 4, column, row, 4);
    const float even = allowed[OFFSET] * (2 * removal[MEAN] - allowed[OFFSET]), soft_noise = 0.375f * 0.375f;
    const float coarse = removal[COARSE] - even, fine = removal[FINE] - even;
    const float snow = 1.5f * removal[FLAKES] + allowed[MOTTLE];
    const float blob = removal[MEAN] - allowed[OFFSET], per_noise = 1 / (soft_noise * allowed[NOISE]);
    float as_snow = sqrtf(between(snow / fmaxf(fmaxf(soft_noise * fine, coarse), 1e-6f), 1e-6f, 1));
    if (job.desnow > 0) as_snow *= falling(along_lines({job.peaks, 2 * columns, 2 * rows}, column, row), 0.98f, 1.18f);
    const float share = fmaxf(falling((coarse + 3 * blob * blob) * per_noise, 1.15f, 1.7f), as_snow);
    const float grain_share =
        fmaxf(fminf(falling(coarse * per_noise, 1.4f, 2.8f), falling(fine / allowed[NOISE], 1.5f, 2.2f)), as_snow);
    const float colour_share = falling(removal[TINT] / (allowed[COLOUR_NOISE] + snow / 16), 1.5f, 2.5f);
    for (int i = 0; i < 24; i++) {
        const int c = i < 16 ? 0 : i / 4 - 3, side = c ? 2 : 4;
        const int x = side * column + i % side, y = side * row + i / side % side;
        float &raw = plane_of(job, job.now, c).at(x, y);
        float taken = (raw - plane_of(job, job.past, c).at(x, y)) * (c ? colour_share : grain_share);
        if (!c) taken += (share - grain_share) * plane_of(job, job.spare, 0).at(x, y);
        raw = limited(raw - taken + (c ? 0 : share * allowed[OFFSET] - allowed[THIN_VEIL]), c);
    }
}

__device__ inline Colour cleaned_pixel(const Job &job, int x, int y) {
    const int width = job.padded_width, height = job.padded_height;
    float cb = enlarged(job.now + plane_start(width, height, 1), width / 2, height / 2, x, y, 2);
    float cr = enlarged(job.now + plane_start(width, height, 2), width / 2, height / 2, x, y, 2);
    Colour rgb = to_rgb(job, job.now[(long long)y * width + x], cb, cr);
    if (job.denoise == 1) return rgb;
    Colour raw = raw_pixel(job, x, y);
    float size = (raw.c[0] + raw.c[1] + raw.c[2] - rgb.c[0] - rgb.c[1] - rgb.c[2]) / 3 / 4;
    float share = (1 - job.denoise) / (1 + job.desnow * size * size * size * size);
    for (int c = 0; c < 3; c++) rgb.c[c] += share * (raw.c[c] - rgb.c[c]);
    return rgb;
}

// ---- Correcting ----

__device__ inline float clipped(float level) { return between((level - 224) / (250 - 224), 0, 1); }

// highlights.py explains it.
__device__ inline Colour roll_off(Colour raw, Colour restored, const float *leads) {
    float brightest = largest(raw), knee = fmaxf(brightest, 224), top = fmaxf(largest(restored), 1);
    float over = fmaxf(top - knee, 0), rolled = top - over * over / (over + fmaxf(249 - knee, 1e-3f));
    float white = 1, lead = 0;
    for (int c = 0; c < 3; c++) {
        restored.c[c] = rolled - (top - fmaxf(restored.c[c], 0)) * (rolled / top) * (rolled / top);
        white = fminf(white, clipped(raw.c[c]));
        lead = fmaxf(lead, raw.c[c] - fmaxf(raw.c[(c + 1) % 3], raw.c[(c + 2) % 3]) - leads[c]);
    }
    float light = fmaxf(white, clipped(brightest) * fminf(lead / 30, 1));
    top = largest(restored);
    for (int c = 0; c < 3; c++) {
        restored.c[c] += clipped(raw.c[c]) * fmaxf(top - (brightest - raw.c[c]) - restored.c[c], 0);
        restored.c[c] += light * (raw.c[c] - restored.c[c]);
    }
    return restored;
}

__device__ inline Colour restored_pixel(const Job &job, int x, int y) {
    const int width = job.map_width, height = job.map_height;
    const float *gain = job.grade + 15, *offset = gain + 3 * width * height;
    const float across = (x + 0.5f) * ((float)width / job.width) - 0.5f,
                down = (y + 0.5f) * ((float)height / job.height) - 0.5f;
    Colour raw = job.now ? cleaned_pixel(job, x, y) : raw_pixel(job, x, y), restored;
    for (int c = 0; c < 3; c++) {
        const float *row = job.grade + 4 * c;
        float mixed = row[0] * raw.c[0] + row[1] * raw.c[1] + row[2] * raw.c[2] + row[3] * 255;
        restored.c[c] = sample(gain + c, width, height, across, down, 3) * mixed +
                        sample(offset + c, width, height, across, down, 3) * 255;
    }
    return roll_off(raw, restored, job.grade + 12);
}

// One thread for each 2x2 pixels, which share their chroma in I420.
KERNEL(correct) {
    const int across = (job.width + 1) / 2, left = THREAD % across * 2, top = THREAD / across * 2;
    if (top >= job.height) return;
    float chroma[3] = {0, 0, 0};
    for (int corner = 0; corner < 4; corner++) {
        const int x = left + corner % 2, y = top + corner / 2;
        if (x >= job.width || y >= job.height) continue;
        const long long at = (long long)y * job.width + x;
        Colour rgb = restored_pixel(job, x, y);
        for (int c = 0; c < 3; c++) {
            float level = between(rgb.c[c], 0, 255);
            rgb.c[c] = floorf(level + 0.5f);
            if (job.kind == RGB_8) job.restored[3 * at + c] = (unsigned char)rgb.c[c];
            if (job.kind == RGB_16) ((unsigned short *)job.restored)[3 * at + c] = (unsigned short)(257 * level + 0.5f);
        }
        if (job.kind != I420) continue;
        Colour planes = from_rgb(job, rgb);
        job.restored[at] = (unsigned char)(job.full_range ? planes.c[0] + 0.5f : planes.c[0] * (219.0f / 255) + 16.5f);
        for (int c = 1; c < 3; c++) chroma[c] += planes.c[c] * (job.full_range ? 0.25f : 0.25f * 224 / 255);
    }
    for (int c = 1; job.kind == I420 && c < 3; c++)
        job.restored[plane_start(job.width, job.height, c) + THREAD] = (unsigned char)fminf(chroma[c] + 128.5f, 255);
}
