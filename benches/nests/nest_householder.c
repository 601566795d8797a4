/* Applies reflections to the later columns of a matrix. By hand: the dot products are split off, and both nests walk rows. */
#include "../kernels/kernel.h"

static int rows, cols;
static double *A, *V;

NOINLINE void reflect(int m, int n, double *a, const double *v) {
    for (int k = 0; k < n; k++) {
#ifndef BY_HAND
        for (int j = k; j < n; j++) {
            double dot = 0;
            for (int i = k; i < m; i++)
                dot += v[k * m + i] * a[i * n + j];
            for (int i = k; i < m; i++)
                a[i * n + j] -= dot * v[k * m + i];
        }
#else
        double dot[n];
        for (int j = k; j < n; j++)
            dot[j] = 0;
        for (int i = k; i < m; i++)
            for (int j = k; j < n; j++)
                dot[j] += v[k * m + i] * a[i * n + j];
        for (int i = k; i < m; i++)
            for (int j = k; j < n; j++)
                a[i * n + j] -= dot[j] * v[k * m + i];
#endif
    }
}

void setup(int size) {
    rows = size ? 470 : 14, cols = size ? 330 : 9;
    A = random_f64(rows * cols), V = random_f64(cols * rows);
    for (int i = 0; i < rows * cols; i++)
        V[i] *= 0.05;
}

void kernel(void) { reflect(rows, cols, A, V); }

uint64_t checksum(void) { return hash_bytes(0, A, rows * cols * sizeof *A); }
