/* Explicit time steps on a grid larger than the cache. By hand: eight steps share one pass, each two rows behind the last. */
#include "../kernels/kernel.h"

#ifdef BY_HAND
#define APART restrict /* as a test ahead of the nest would show */
#else
#define APART
#endif

static int side, steps;
static float *U, *Next;

static inline void advance(long n, long i, const float *u, float *next) {
    for (long j = 1; j < n - 1; j++)
        next[i * n + j] = 0.6f * u[i * n + j] + 0.1f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

static inline void keep(long n, long i, float *u, const float *next) {
    for (long j = 1; j < n - 1; j++)
        u[i * n + j] = next[i * n + j];
}

NOINLINE void diffuse(int n, int count, float *APART u, float *APART next) {
#ifndef BY_HAND
    for (int t = 0; t < count; t++) {
        for (int i = 1; i < n - 1; i++)
            advance(n, i, u, next);
        for (int i = 1; i < n - 1; i++)
            keep(n, i, u, next);
    }
#else
    for (int t0 = 0; t0 < count; t0 += 8)
        for (int front = 1; front < n + 16; front++)
            for (int t = 0; t < 8 && t0 + t < count; t++) {
                int i = front - 2 * t;
                if (i >= 1 && i < n - 1)
                    advance(n, i, u, next);
                if (i >= 2 && i < n)
                    keep(n, i - 1, u, next);
            }
#endif
}

void setup(int size) {
    side = size ? 2500 : 12, steps = size ? 12 : 3;
    U = random_f32(side * side), Next = random_f32(side * side);
}

void kernel(void) { diffuse(side, steps, U, Next); }

uint64_t checksum(void) { return hash_bytes(hash_bytes(0, U, side * side * sizeof *U), Next, side * side * sizeof *Next); }
