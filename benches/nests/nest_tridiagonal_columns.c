/* One tridiagonal system for each column, by elimination and back substitution. By hand: all columns advance together. */
#include "../kernels/kernel.h"

static int rows, cols, reps;
static double *X, *W;

NOINLINE void solve(int m, int n, double off, double diagonal, double *x, double *w) {
#ifndef BY_HAND
    for (int j = 0; j < n; j++) {
        w[j] = off / diagonal;
        x[j] /= diagonal;
        for (int i = 1; i < m; i++) {
            double scale = 1 / (diagonal - off * w[(i - 1) * n + j]);
            w[i * n + j] = off * scale;
            x[i * n + j] = (x[i * n + j] - off * x[(i - 1) * n + j]) * scale;
        }
        for (int i = m - 2; i >= 0; i--)
            x[i * n + j] -= w[i * n + j] * x[(i + 1) * n + j];
    }
#else
    for (int j = 0; j < n; j++)
        w[j] = off / diagonal, x[j] /= diagonal;
    for (int i = 1; i < m; i++)
        for (int j = 0; j < n; j++) {
            double scale = 1 / (diagonal - off * w[(i - 1) * n + j]);
            w[i * n + j] = off * scale;
            x[i * n + j] = (x[i * n + j] - off * x[(i - 1) * n + j]) * scale;
        }
    for (int i = m - 2; i >= 0; i--)
        for (int j = 0; j < n; j++)
            x[i * n + j] -= w[i * n + j] * x[(i + 1) * n + j];
#endif
}

void setup(int size) {
    rows = size ? 300 : 9, cols = size ? 350 : 11, reps = size ? 40 : 1;
    X = random_f64(rows * cols), W = random_f64(rows * cols);
}

void kernel(void) {
    for (int r = 0; r < reps; r++)
        solve(rows, cols, -0.4, 1.8, X, W);
}

uint64_t checksum(void) { return hash_bytes(0, X, rows * cols * sizeof *X); }
