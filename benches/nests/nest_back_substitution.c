/* Solves U X = B for many right-hand sides, one after another. By hand: the sides are the innermost loop. */
#include "../kernels/kernel.h"

static size_t order, sides;
static double *U, *B;

NOINLINE void solve(size_t n, size_t m, const double *u, double *b) {
#ifndef BY_HAND
    for (size_t s = 0; s < m; s++)
        for (size_t i = n; i-- > 0;) {
            for (size_t k = i + 1; k < n; k++)
                b[i * m + s] -= u[i * n + k] * b[k * m + s];
            b[i * m + s] /= u[i * n + i];
        }
#else
    for (size_t i = n; i-- > 0;) {
        for (size_t k = i + 1; k < n; k++)
            for (size_t s = 0; s < m; s++)
                b[i * m + s] -= u[i * n + k] * b[k * m + s];
        for (size_t s = 0; s < m; s++)
            b[i * m + s] /= u[i * n + i];
    }
#endif
}

void setup(int size) {
    order = size ? 430 : 11, sides = size ? 370 : 9;
    U = random_f64(order * order), B = random_f64(order * sides);
    for (size_t i = 0; i < order; i++)
        U[i * order + i] += order;
}

void kernel(void) { solve(order, sides, U, B); }

uint64_t checksum(void) { return hash_bytes(0, B, order * sides * sizeof *B); }
