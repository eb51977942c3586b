/* Rolling off the highlights. highlights.roll_off() is the definition, and explains it. */
#pragma once
#include "vectors.h"

enum {
    WIDEST = 32, /* The most pixels in any vector. */
    KNEE = 224,
    CEILING = 249,
    CLIPPED = 250,
    LEAD_SPAN = 30,
};

INLINE float clipped(float level) { return between((level - KNEE) * (1.0f / (CLIPPED - KNEE)), 0, 1); }

INLINE void shoulder(const float raw[restrict 3][WIDEST], float restored[restrict 3][WIDEST], int lanes) {
    VECTORISED for (int i = 0; i < lanes; i++) {
        float knee = greater(greater(raw[0][i], raw[1][i]), greater(raw[2][i], KNEE));
        float top = greater(greater(restored[0][i], restored[1][i]), greater(restored[2][i], 1));
        float over = greater(top - knee, 0);
        float rolled = top - over * over / (over + greater(CEILING - knee, 1e-3f));
        float ratio = rolled / top;
        for (int c = 0; c < 3; c++) restored[c][i] = rolled - (top - greater(restored[c][i], 0)) * ratio * ratio;
    }
}

INLINE void keep_lights(const float raw[restrict 3][WIDEST], float restored[restrict 3][WIDEST], const float *leads,
                        int lanes) {
    const float red_lead = leads[0], green_lead = leads[1], blue_lead = leads[2];
    VECTORISED for (int i = 0; i < lanes; i++) {
        float red = raw[0][i], green = raw[1][i], blue = raw[2][i], brightest = greater(greater(red, green), blue);
        float top = greater(greater(restored[0][i], restored[1][i]), restored[2][i]);
        float lead = greater(greater(red - greater(green, blue) - red_lead, green - greater(red, blue) - green_lead),
                             blue - greater(red, green) - blue_lead);
        float light = greater(clipped(lesser(lesser(red, green), blue)),
                              clipped(brightest) * between(lead * (1.0f / LEAD_SPAN), 0, 1));
        for (int c = 0; c < 3; c++) {
            float level = restored[c][i];
            level += clipped(raw[c][i]) * greater(top - (brightest - raw[c][i]) - level, 0);
            restored[c][i] = level + light * (raw[c][i] - level);
        }
    }
}
