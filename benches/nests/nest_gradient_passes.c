/* Three passes of a least-squares step over one large matrix. By hand: they are fused, four rows at a time. */
#include "../kernels/kernel.h"

static int rows, cols, reps;
static float *A, *Weights, *Residual, *Gradient, *Norms;

NOINLINE void step(int m, int n, const float *a, const float *w, float *r, float *g, float *norms) {
    int done = 0;
#ifdef BY_HAND
    for (; done + 4 <= m; done += 4) {
        const float *top = &a[(long)done * n];
        float sum[4] = {0};
        for (int j = 0; j < n; j++)
            for (long u = 0; u < 4; u++)
                sum[u] += top[u * n + j] * w[j];
        for (int u = 0; u < 4; u++)
            r[done + u] = sum[u];
        for (int j = 0; j < n; j++) {
            float slope = g[j], norm = norms[j];
            for (long u = 0; u < 4; u++)
                slope += top[u * n + j] * sum[u], norm += top[u * n + j] * top[u * n + j];
            g[j] = slope, norms[j] = norm;
        }
    }
#endif
    for (int i = done; i < m; i++) {
        float sum = 0;
        for (int j = 0; j < n; j++)
            sum += a[i * n + j] * w[j];
        r[i] = sum;
    }
    for (int i = done; i < m; i++)
        for (int j = 0; j < n; j++)
            g[j] += a[i * n + j] * r[i];
    for (int i = done; i < m; i++)
        for (int j = 0; j < n; j++)
            norms[j] += a[i * n + j] * a[i * n + j];
}

void setup(int size) {
    rows = size ? 9001 : 10, cols = size ? 1100 : 7, reps = size ? 3 : 1;
    A = random_f32(rows * cols), Weights = random_f32(cols), Residual = random_f32(rows);
    Gradient = random_f32(cols), Norms = random_f32(cols);
}

void kernel(void) {
    for (int r = 0; r < reps; r++)
        step(rows, cols, A, Weights, Residual, Gradient, Norms);
}

uint64_t checksum(void) { return hash_bytes(hash_bytes(0, Gradient, cols * sizeof *Gradient), Norms, cols * sizeof *Norms); }
