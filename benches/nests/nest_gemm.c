/* C = beta * C + A * B, too large for the second-level cache. By hand: a packed panel and a 4 x 8 register tile. */
#include "../kernels/kernel.h"
#ifdef BY_BLAS
#include <cblas.h>
#endif

static int rows, cols, depth;
static double *A, *B, *C;

NOINLINE void gemm(int m, int n, int p, double beta, double *c, const double *a, const double *b) {
#if defined BY_BLAS
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, p, 1, a, p, b, n, beta, c, n);
#elif !defined BY_HAND
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++)
            c[i * n + j] *= beta;
        for (int k = 0; k < p; k++)
            for (int j = 0; j < n; j++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
    }
#else
    typedef double row __attribute__((vector_size(64), aligned(8)));
    enum { K = 256, I = 64 };
    row panel[K];
    for (int i = 0; i < m * n; i++)
        c[i] *= beta;
    int m4 = m & ~3, n8 = n & ~7;
    for (int k0 = 0; k0 < p; k0 += K) {
        int kn = p - k0 < K ? p - k0 : K;
        for (int i0 = 0; i0 < m4; i0 += 4 * I)
            for (int j = 0; j < n8; j += 8) {
                for (int k = 0; k < kn; k++)
                    panel[k] = *(const row *)&b[(k0 + k) * n + j];
                for (int i = i0; i < m4 && i < i0 + 4 * I; i += 4) {
                    row sum[4];
                    for (int u = 0; u < 4; u++)
                        sum[u] = *(row *)&c[(i + u) * n + j];
                    for (int k = 0; k < kn; k++)
                        for (int u = 0; u < 4; u++)
                            sum[u] += a[(i + u) * p + k0 + k] * panel[k];
                    for (int u = 0; u < 4; u++)
                        *(row *)&c[(i + u) * n + j] = sum[u];
                }
            }
    }
    for (int i = 0; i < m; i++)
        for (int k = 0; k < p; k++)
            for (int j = i < m4 ? n8 : 0; j < n; j++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
#endif
}

void setup(int size) {
    rows = size ? 502 : 9, cols = size ? 723 : 19, depth = size ? 610 : 7;
    A = random_f64(rows * depth), B = random_f64(depth * cols), C = random_f64(rows * cols);
}

void kernel(void) { gemm(rows, cols, depth, 0.75, C, A, B); }

uint64_t checksum(void) { return hash_bytes(0, C, rows * cols * sizeof *C); }
