// A matrix product in the order that is worst for the cache.

#include <stdio.h>

#define N 512
static double a[N][N], b[N][N], c[N][N];

void matmul(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                c[i][j] += a[i][k] * b[k][j];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            a[i][j] = i + j;
            b[i][j] = i - j;
        }
    matmul();
    printf("%.0f\n", c[3][5]);
}
