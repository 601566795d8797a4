// OpenMP's loops. The `simd` one can be vectorized only on its author's word, and `-Werror` insists that it is.
#include <stdio.h>

enum { N = 512 };
static float cells[N], amounts[N];
static int keys[N];

static void deposit(float *cell, float amount) { *cell += amount; }

__attribute__((noinline)) void scatter(float *to, const float *from, const int *at, int n) {
#pragma omp simd
  for (int i = 0; i < n; i++) deposit(&to[at[i]], from[i]);
}

int main(void) {
#pragma omp parallel for num_threads(2) schedule(dynamic, 16)
  for (int i = 0; i < N; i++) {
    keys[i] = i * 5 % N;
    amounts[i] = i;
  }
  scatter(cells, amounts, keys, N);
  long sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < 8; j++) sum += (long)cells[(i + j) % N] * i;
  printf("%ld\n", sum);
}
