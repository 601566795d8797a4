/* Cholesky factor, column by column, by inner products. By hand: the sums of eight rows advance together. */
#include "../kernels/kernel.h"

#include <math.h>

static int order;
static double *A;

NOINLINE void factor(int n, double *a) {
    for (int j = 0; j < n; j++) {
        double pivot = a[j * n + j];
        for (int k = 0; k < j; k++)
            pivot -= a[j * n + k] * a[j * n + k];
        a[j * n + j] = pivot = sqrt(pivot);
        int i = j + 1;
#ifdef BY_HAND
        for (; i + 8 <= n; i += 8) {
            double sum[8];
            for (int u = 0; u < 8; u++)
                sum[u] = a[(i + u) * n + j];
            for (int k = 0; k < j; k++)
                for (int u = 0; u < 8; u++)
                    sum[u] -= a[(long)(i + u) * n + k] * a[j * n + k];
            for (int u = 0; u < 8; u++)
                a[(i + u) * n + j] = sum[u] / pivot;
        }
#endif
        for (; i < n; i++) {
            double sum = a[i * n + j];
            for (int k = 0; k < j; k++)
                sum -= a[i * n + k] * a[j * n + k];
            a[i * n + j] = sum / pivot;
        }
    }
}

void setup(int size) {
    order = size ? 610 : 13;
    A = random_f64(order * order);
    for (int i = 0; i < order; i++)
        A[i * order + i] += order;
}

void kernel(void) { factor(order, A); }

uint64_t checksum(void) { return hash_bytes(0, A, order * order * sizeof *A); }
