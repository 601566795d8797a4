/* Successive over-relaxation in place. By hand: four rows advance together, each one column behind the last. */
#include "../kernels/kernel.h"

static int side, sweeps;
static double *G;

static inline void relax(double *g, long n, long i, long j) {
    double *p = &g[i * n + j];
    *p = 0.3 * (p[-n] + p[-1] + p[1] + p[n]) - 0.2 * *p;
}

NOINLINE void sweep(int n, int steps, double *g) {
    for (int t = 0; t < steps; t++) {
        int i = 1;
#ifdef BY_HAND
        for (; i + 4 < n; i += 4)
            for (int j = 1; j < n + 2; j++)
                if (j > 3 && j < n - 1)
                    for (int u = 0; u < 4; u++)
                        relax(g, n, i + u, j - u);
                else
                    for (int u = 0; u < 4; u++)
                        if (j - u >= 1 && j - u < n - 1)
                            relax(g, n, i + u, j - u);
#endif
        for (; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                relax(g, n, i, j);
    }
}

void setup(int size) {
    side = size ? 450 : 12, sweeps = size ? 40 : 2;
    G = random_f64(side * side);
}

void kernel(void) { sweep(side, sweeps, G); }

uint64_t checksum(void) { return hash_bytes(0, G, side * side * sizeof *G); }
