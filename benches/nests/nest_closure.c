/* Widest paths between all pairs. By hand: each row is split at entry k, which the rest of it reads. */
#include "../kernels/kernel.h"

static int nodes;
static int32_t *Width;

static inline void widen(int32_t *to, const int32_t *from, int32_t via) {
    int32_t through = via < *from ? via : *from;
    *to = *to > through ? *to : through;
}

NOINLINE void widest(int n, int32_t *w) {
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++) {
#ifndef BY_HAND
            for (int j = 0; j < n; j++)
                widen(&w[i * n + j], &w[k * n + j], w[i * n + k]);
#else
            int32_t before = w[i * n + k];
#pragma clang loop vectorize(assume_safety) interleave_count(1)
            for (int j = 0; j < k; j++)
                widen(&w[i * n + j], &w[k * n + j], before);
            widen(&w[i * n + k], &w[k * n + k], before);
            int32_t after = w[i * n + k];
#pragma clang loop vectorize(assume_safety) interleave_count(1)
            for (int j = k + 1; j < n; j++)
                widen(&w[i * n + j], &w[k * n + j], after);
#endif
        }
}

void setup(int size) {
    nodes = size ? 380 : 11;
    Width = random_i32(nodes * nodes, 1000000);
}

void kernel(void) { widest(nodes, Width); }

uint64_t checksum(void) { return hash_bytes(0, Width, nodes * nodes * sizeof *Width); }
