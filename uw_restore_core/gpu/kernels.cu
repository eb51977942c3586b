// The passes that touch a full-size frame. rendering/plain.py and plain_cleaning.py define them.
//
// They are kernels rather than TensorRT layers because TensorRT must widen 8-bit data to floats before any layer
// reads it, and writes out every step between. NVRTC compiles this file at start-up.

enum { RGB_8, RGB_16, I420 };

// job.py has the same layout. A set of planes is luma and then the two half-size chromas, at the padded size.
struct Job {
    const unsigned char *frame;
    unsigned char *restored;
    const float *grade;  // The matrix, the three leads, the gain and the offset.
    // The head leaves the mixed frame in `now`, how much to soften it in `change`, and the residual in `history`.
    float *now, *change, *history, *eighths, *body_in;
    const float *body_out, *bases, *flow, *stem, *head;
    int kind, width, height, full_range, map_width, map_height;
    int padded_width, padded_height, features, has_history, has_colour;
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

// One thread for each 8x8 pixels. A fourth plane says whether they have any colour.
KERNEL(average) {
    const int across = job.padded_width / 8, count = across * (job.padded_height / 8);
    if (THREAD >= count) return;
    float colour = 0;
    for (int c = 0; c < 3; c++) {
        const int side = c ? 4 : 8;
        const float *block = job.now + plane_start(job.padded_width, job.padded_height, c) +
                             ((long long)(THREAD / across) * side * across + THREAD % across) * side;
        float sum = 0;
        for (int i = 0; i < side * side; i++) {
            float level = block[i / side * side * across + i % side];
            sum += level, colour += c ? fabsf(level) : 0;
        }
        job.eighths[c * count + THREAD] = sum / (side * side);
    }
    job.eighths[3 * count + THREAD] = colour;
}

// One of the 24 samples of a cell: 16 of luma, then 4 of each chroma.
struct Place {
    int plane, scale, x, y, width, height;
    long long start, at;
};

__device__ inline Place place(const Job &job, int column, int row, int channel) {
    int plane = channel < 16 ? 0 : channel / 4 - 3, scale = plane ? 2 : 1, side = 4 / scale,
        i = channel % (side * side);
    int x = column * side + i % side, y = row * side + i / side, width = job.padded_width / scale;
    long long start = plane_start(job.padded_width, job.padded_height, plane);
    return {plane, scale, x, y, width, job.padded_height / scale, start, start + (long long)y * width + x};
}

// One thread for each cell of 4x4 pixels.
KERNEL(stem) {
    const int columns = job.padded_width / 4, rows = job.padded_height / 4, column = THREAD % columns,
              row = THREAD / columns;
    if (row >= rows) return;
    const int bases = columns / 8 * (rows / 8), flows = columns / 2 * (rows / 2);
    float inputs[56], unrest[3] = {0, 0, 0};
#pragma unroll
    for (int channel = 0; channel < 24; channel++) {
        Place p = place(job, column, row, channel);
        float now = job.now[p.at], change = 0;
        if (job.has_history) {
            float right = enlarged(job.flow, columns / 2, rows / 2, p.x, p.y, 8 / p.scale) / p.scale;
            float down = enlarged(job.flow + flows, columns / 2, rows / 2, p.x, p.y, 8 / p.scale) / p.scale;
            change = sample(job.history + p.start, p.width, p.height, p.x + right, p.y + down) - now;
        }
        job.change[p.at] = change;
        inputs[channel] =
            (now - enlarged(job.bases + p.plane * bases, columns / 8, rows / 8, p.x, p.y, 32 / p.scale)) / 8;
        inputs[24 + channel] = change / 8;
        unrest[p.plane ? 1 : 0] += fabsf(change / 8) / (p.plane ? 8 : 16);
        unrest[2] += p.plane ? 0 : fabsf(inputs[channel]) / 16;
    }
    for (int c = 0; c < 3; c++) {
        float level = enlarged(job.bases + c * bases, columns / 8, rows / 8, column, row, 8);
        inputs[48 + c] = c ? level / 32 : level / 64 - 2;
        inputs[51 + c] = logf(8 * unrest[c] + 1);
    }
    inputs[54] = job.has_history, inputs[55] = job.desnow;
    for (int feature = 0; feature < job.features; feature++) {
        const float *weights = job.stem + 57 * feature;
        float sum = weights[56];
#pragma unroll
        for (int i = 0; i < 56; i++) sum += weights[i] * inputs[i];
        job.body_in[(long long)feature * rows * columns + THREAD] = fmaxf(sum, 0);
    }
}

// One thread for each cell.
KERNEL(head) {
    const int columns = job.padded_width / 4, rows = job.padded_height / 4, stride = job.features + 1;
    if (THREAD >= rows * columns) return;
    float outputs[72];
#pragma unroll
    for (int i = 0; i < 72; i++) outputs[i] = job.head[i * stride + job.features];
    for (int feature = 0; feature < job.features; feature++) {
        float value = job.body_out[(long long)feature * rows * columns + THREAD];
#pragma unroll
        for (int i = 0; i < 72; i++) outputs[i] += job.head[i * stride + feature] * value;
    }
#pragma unroll
    for (int channel = 0; channel < 24; channel++) {
        long long at = place(job, THREAD % columns, THREAD / columns, channel).at;
        job.history[at] = 8 * outputs[channel];
        job.now[at] += job.change[at] / (1 + expf(-outputs[24 + channel]));
        job.change[at] = 1 / (1 + expf(-outputs[48 + channel]));
    }
}

// One thread for each sample of the three planes.
KERNEL(soften) {
    const int luma = job.padded_width * job.padded_height, at = THREAD;
    if (at >= luma / 2 * 3) return;
    const int plane = at < luma ? 0 : at / (luma / 4) - 3,
              start = plane_start(job.padded_width, job.padded_height, plane);
    const int width = job.padded_width >> !!plane, height = job.padded_height >> !!plane;
    const int x = (at - start) % width, y = (at - start) / width;
    float softened = 0;  // Four samples at the pixel's corners make the 3x3 binomial.
    for (int corner = 0; corner < 4; corner++)
        softened += sample(job.now + start, width, height, x - 0.5f + corner % 2, y - 0.5f + corner / 2) / 4;
    float cleaned = job.now[at] + job.change[at] * (softened - job.now[at]) + job.history[at];
    job.history[at] = plane && !job.has_colour ? 0 : limited(cleaned, plane);
}

__device__ inline Colour cleaned_pixel(const Job &job, int x, int y) {
    const int width = job.padded_width, height = job.padded_height;
    float cb = enlarged(job.history + plane_start(width, height, 1), width / 2, height / 2, x, y, 2);
    float cr = enlarged(job.history + plane_start(width, height, 2), width / 2, height / 2, x, y, 2);
    Colour rgb = to_rgb(job, job.history[(long long)y * width + x], cb, cr);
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
    Colour raw = job.history ? cleaned_pixel(job, x, y) : raw_pixel(job, x, y), restored;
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
