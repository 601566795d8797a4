// Runs each loop that LOOP defines, and prints its name, a checksum and its best time in seconds.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { N = 4096, M = 120, CALLS = 4, ROUNDS = 12 };

// Loops that name these know their sizes, and that they are apart. Loops that take the parameters know neither.
static struct {
    float p[N + 64], q[N + 64], r[N + 64], s[N + 64], total;
    int u[N + 64], v[N + 64], at[N + 64], count;
    unsigned char bytes[M * M], pixels[M * M];
    double g[M][M], h[M][M], k[M][M], x[M], y[M];
} G, START;

typedef void Loop(float *a, float *b, float *c, int *at, double *e, double *f, int n, int m, int step);
static struct { const char *label; Loop *run; } loops[200];
static int loop_count;

#define LOOP(name)                                                                                             \
    Loop name;                                                                                                 \
    __attribute__((constructor)) static void enlist_##name(void) {                                             \
        loops[loop_count].run = name;                                                                          \
        loops[loop_count++].label = #name;                                                                     \
    }                                                                                                          \
    __attribute__((noinline)) void name(float *a, float *b, float *c, int *at, double *e, double *f, int n,    \
                                        int m, int step)

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static unsigned draw(void) {
    static unsigned state = 1;
    return (state = state * 69069 + 1) >> 16;
}

static void fill(void) {
    for (int i = 0; i < N + 64; i++) {
        G.p[i] = draw() % 64 / 32.f - 1, G.q[i] = draw() % 64 / 64.f, G.r[i] = draw() % 64 / 128.f + .5f;
        G.u[i] = draw() % 1000, G.v[i] = draw() % 7 - 3, G.at[i] = i * 17 % N;
    }
    for (int i = 0; i < M * M; i++) {
        G.bytes[i] = draw(), G.h[i / M][i % M] = draw() % 64 / 64., G.k[i / M][i % M] = draw() % 64 / 4096.;
        G.g[i / M][i % M] = draw() % 64 / 64. + (i / M == i % M) * M, G.x[i % M] = draw() % 8 / 8.;
    }
    memcpy(&START, &G, sizeof G);
}

int main(int argc, char **argv) {
    volatile int one = 1;
    fill();
    for (int which = 0; which < loop_count; which++) {
        if (argc > 1 && !strstr(loops[which].label, argv[1])) continue;
        double best = 1e9;
        for (int round = 0; round < ROUNDS; round++) {
            memcpy(&G, &START, sizeof G);
            double start = now();
            for (int call = 0; call < CALLS; call++)
                loops[which].run(G.p, G.q, G.r, G.at, (double *)G.g, (double *)G.h, N * one, M * one, one);
            double seconds = now() - start;
            best = seconds < best ? seconds : best;
        }
        uint64_t checksum = 0;
        for (size_t i = 0; i < sizeof G; i++) checksum = checksum * 1099511628211u + ((unsigned char *)&G)[i];
        printf("%s %llx %.9f\n", loops[which].label, (unsigned long long)checksum, best);
    }
}
