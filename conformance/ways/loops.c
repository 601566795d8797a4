// Loops that invite speculation, inlining and copying, in a program that no sanitizer has reason to stop.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct cell { char mark; long long weight; };

// Another thread writes it while `gated` runs, which never reads it.
static int contended;
const int scale[4] = {2, 3, 5, 7};

static void *writer(void *unused) {
  contended = 1;
  return unused;
}

__attribute__((noinline)) static int gated(const char *wanted, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    if (wanted[i]) sum += contended;
  return sum;
}

// `late` is out of scope and `unset` has no value in every iteration that does not use them.
__attribute__((noinline)) static int scoped(int n, int use) {
  int sum = 0, unset;
  if (use) unset = n;
  for (int i = 0; i < n; i++) {
    if (use && unset > 3) sum += i;
    if (i % 3 == 0) {
      int late[4] = {i, 1, 2, 3};
      sum += late[i & 3];
    }
  }
  return sum;
}

static void add(int *restrict to, const int *from) { *to += *from; }

static long long weigh(const struct cell *cells, int rows, int columns) {
  long long total = 0;
  for (int j = 0; j < columns; j++)
    for (int i = 0; i < rows; i++) total += cells[i * columns + j].weight * scale[j & 3];
  return total;
}

int main(int argc, char **argv) {
  (void)argv;
  int n = 24 * argc, sums[2] = {0, 3};
  char *wanted = calloc(n, 1);
  struct cell *cells = malloc(n * n * sizeof *cells);
  for (int i = 0; i < n * n; i++) cells[i] = (struct cell){1, i};
  for (int i = 0; i < n; i++) add(&sums[i & 1], &sums[~i & 1]);
  pthread_t thread;
  pthread_create(&thread, 0, writer, 0);
  int seen = gated(wanted, n);
  pthread_join(thread, 0);
  printf("%d %d %d %lld\n", seen, scoped(n, argc - 1), sums[0], weigh(cells, n, n));
  free(wanted);
  free(cells);
}
