/* Layer normalization: the mean and the variance of each row, then its scaling. By hand: the sums of eight rows advance together. */
#include "../kernels/kernel.h"

#include <math.h>

static int rows, cols, reps;
static float *X, *Y, *Gain;

NOINLINE void normalize(int m, int n, float *y, const float *x, const float *gain) {
    int i = 0;
#ifdef BY_HAND
    for (; i + 8 <= m; i += 8) {
        float mean[8] = {0}, spread[8] = {0};
        for (int j = 0; j < n; j++)
            for (long u = 0; u < 8; u++)
                mean[u] += x[(i + u) * n + j];
        for (int u = 0; u < 8; u++)
            mean[u] /= n;
        for (int j = 0; j < n; j++)
            for (long u = 0; u < 8; u++)
                spread[u] += (x[(i + u) * n + j] - mean[u]) * (x[(i + u) * n + j] - mean[u]);
        for (long u = 0; u < 8; u++) {
            float scale = 1 / sqrtf(spread[u] / n + 1e-5f);
            for (int j = 0; j < n; j++)
                y[(i + u) * n + j] = (x[(i + u) * n + j] - mean[u]) * scale * gain[j];
        }
    }
#endif
    for (; i < m; i++) {
        float mean = 0, spread = 0;
        for (int j = 0; j < n; j++)
            mean += x[i * n + j];
        mean /= n;
        for (int j = 0; j < n; j++)
            spread += (x[i * n + j] - mean) * (x[i * n + j] - mean);
        float scale = 1 / sqrtf(spread / n + 1e-5f);
        for (int j = 0; j < n; j++)
            y[i * n + j] = (x[i * n + j] - mean) * scale * gain[j];
    }
}

void setup(int size) {
    rows = size ? 101 : 10, cols = size ? 770 : 7, reps = size ? 200 : 1;
    X = random_f32(rows * cols), Y = random_f32(rows * cols), Gain = random_f32(cols);
}

void kernel(void) {
    for (int r = 0; r < reps; r++)
        normalize(rows, cols, Y, X, Gain);
}

uint64_t checksum(void) { return hash_bytes(0, Y, rows * cols * sizeof *Y); }
