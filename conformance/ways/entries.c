// Counts the calls that `-finstrument-functions` reports, of a function that looks pure.
#include <stdio.h>

static int entries, exits;

__attribute__((no_instrument_function)) void __cyg_profile_func_enter(void *f, void *site) { entries += f != site; }
__attribute__((no_instrument_function)) void __cyg_profile_func_exit(void *f, void *site) { exits += f != site; }

static int square(int x) { return x * x; }

__attribute__((no_instrument_function)) int main(void) {
  int sum = 0;
  for (int i = 0; i < 10; i++) sum += square(3) + square(i) + entries;
  printf("%d %d %d\n", sum, entries, exits);
}
