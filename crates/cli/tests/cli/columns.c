#include <stdio.h>

double matrix[300 * 300], sums[300];

__attribute__((noinline)) void column_sums(int n, double *to, const double *from) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            to[j] += from[i * n + j];
}

int main(int argc, char **argv) {
    for (int i = 0; i < 300 * 300; i++)
        matrix[i] = argc;
    column_sums(300 * argc, sums, matrix);
    printf("%g\n", sums[7]);
}
