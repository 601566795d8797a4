/* LU factorization by inner products, row by row. By hand: each row is updated by whole earlier rows. */
#include "../kernels/kernel.h"

static int order;
static double *A;

NOINLINE void factor(int n, double *a) {
    for (int i = 0; i < n; i++) {
#ifndef BY_HAND
        for (int j = 0; j < n; j++) {
            double sum = a[i * n + j];
            int reach = j < i ? j : i;
            for (int k = 0; k < reach; k++)
                sum -= a[i * n + k] * a[k * n + j];
            a[i * n + j] = j < i ? sum / a[j * n + j] : sum;
        }
#else
        for (int k = 0; k < i; k++) {
            double scale = a[i * n + k] /= a[k * n + k];
            for (int j = k + 1; j < n; j++)
                a[i * n + j] -= scale * a[k * n + j];
        }
#endif
    }
}

void setup(int size) {
    order = size ? 530 : 13;
    A = random_f64(order * order);
    for (int i = 0; i < order; i++)
        A[i * order + i] += order;
}

void kernel(void) { factor(order, A); }

uint64_t checksum(void) { return hash_bytes(0, A, order * order * sizeof *A); }
