// Nests that fit in the second-level cache, where a change of order has the least to win.
#include "harness.h"

#define EACH(i, from, to) for (int i = from; i < to; i++)

LOOP(rows_add) { EACH(i, 0, m) EACH(j, 0, m) e[i * m + j] += f[i * m + j]; }
LOOP(rows_sum) { EACH(i, 0, M) { double s = 0; EACH(j, 0, M) s += G.h[i][j]; G.y[i] = s; } }
LOOP(rows_sum_ints) { EACH(i, 0, 64) { int s = 0; EACH(j, 0, 64) s += G.u[i * 64 + j]; G.v[i] = s; } }
LOOP(rows_prefix) { EACH(i, 0, M) EACH(j, 1, M) G.g[i][j] = G.g[i][j - 1] + G.h[i][j]; }
LOOP(rows_scale) { EACH(i, 0, m) EACH(j, 0, m) e[i * m + j] *= G.x[i]; }
LOOP(rows_maximum) { EACH(i, 0, M) { int s = 0; EACH(j, 0, M) s = G.bytes[i * M + j] > s ? G.bytes[i * M + j] : s; G.u[i] = s; } }
LOOP(rows_short) { int w = 4 * step; EACH(i, 0, n / 4) { float s = 0; EACH(j, 0, w) s += b[i * w + j] * c[j]; a[i] = s; } }
LOOP(rows_few) { EACH(i, 0, 2 * step) EACH(j, 0, n) a[j] += b[j] * c[i]; }
LOOP(rows_sparse) { EACH(i, 0, 800) { float s = 0; EACH(j, i * 5, i * 5 + 2 + G.v[i]) s += b[j] * c[at[j]]; a[i] = s; } }

LOOP(columns_add) { EACH(j, 0, m) EACH(i, 0, m) e[i * m + j] += f[i * m + j]; }
LOOP(columns_sum) { EACH(j, 0, M) { double s = 0; EACH(i, 0, M) s += G.h[i][j]; G.y[j] = s; } }
LOOP(columns_prefix) { EACH(i, 1, m) EACH(j, 0, m) e[i * m + j] = e[(i - 1) * m + j] + f[i * m + j]; }
LOOP(columns_prefix_down) { EACH(j, 0, M) EACH(i, 1, M) G.g[i][j] = G.g[i - 1][j] + G.h[i][j]; }
LOOP(columns_narrow) { int w = 3 * step; EACH(j, 0, w) EACH(i, 0, n / 3) a[i * w + j] += b[i * w + j]; }
LOOP(columns_bytes) { EACH(j, 0, M) { int s = 0; EACH(i, 0, M) s += G.bytes[i * M + j]; G.u[j] = s; } }

LOOP(transpose_copy) { EACH(i, 0, m) EACH(j, 0, m) e[j * m + i] = f[i * m + j]; }
LOOP(transpose_in_place) { EACH(i, 0, M) EACH(j, 0, i) { double t = G.g[i][j]; G.g[i][j] = G.g[j][i], G.g[j][i] = t; } }
LOOP(transpose_add) { EACH(i, 0, M) EACH(j, 0, M) G.g[i][j] = G.h[i][j] + G.k[j][i]; }
LOOP(transpose_bytes) { EACH(i, 0, M) EACH(j, 0, M) G.pixels[j * M + i] = G.bytes[i * M + j]; }

LOOP(product_vector) { EACH(i, 0, m) { double s = 0; EACH(j, 0, m) s += f[i * m + j] * G.x[j]; e[i] = s; } }
LOOP(product_vector_left) { EACH(i, 0, M) EACH(j, 0, M) G.y[j] += G.x[i] * G.h[i][j]; }
LOOP(product_outer) { EACH(i, 0, M) EACH(j, 0, M) G.g[i][j] += G.x[i] * G.x[j]; }
LOOP(product_matrix) { EACH(i, 0, 40) EACH(j, 0, 40) EACH(l, 0, 40) G.g[i][j] += G.h[i][l] * G.k[l][j]; }
LOOP(product_matrix_by_rows) { int w = m / 3; EACH(i, 0, w) EACH(l, 0, w) EACH(j, 0, w) e[i * w + j] += f[i * w + l] * G.k[l][j]; }
LOOP(product_tiny) {
    int w = 3 * step;
    EACH(t, 0, 400) EACH(i, 0, w) EACH(j, 0, w) EACH(l, 0, w) a[t * 9 + i * w + j] += b[t * 9 + i * w + l] * c[l * w + j];
}
LOOP(product_nine) { int w = 9 * step; EACH(i, 0, w) EACH(j, 0, w) EACH(l, 0, w) a[i * w + j] += b[i * w + l] * c[l * w + j]; }
LOOP(product_ints) { EACH(i, 0, 40) EACH(j, 0, 40) { int s = 0; EACH(l, 0, 40) s += G.u[i * 40 + l] * G.v[j * 40 + l]; G.at[i * 40 + j] = s; } }

LOOP(triangle_solve) { EACH(i, 0, M) { double s = G.x[i]; EACH(j, 0, i) s -= G.k[i][j] * G.y[j]; G.y[i] = s / G.g[i][i]; } }
LOOP(triangle_solve_columns) { EACH(j, 0, M) EACH(i, j + 1, M) G.x[i] -= G.k[j][i] * G.x[j]; }
LOOP(triangle_packed) { int next = 0; EACH(i, 0, 88) EACH(j, 0, i + 1) G.p[next++] += G.q[i] * G.r[j]; }
LOOP(triangle_pairs) { int count = 0; EACH(i, 0, 200) EACH(j, i + 1, 200) count += G.u[i] > G.u[j]; G.count = count; }
LOOP(triangle_eliminate) {
    EACH(l, 0, 40) EACH(i, l + 1, 40) { double t = G.g[i][l] / G.g[l][l]; EACH(j, l + 1, 40) G.g[i][j] -= t * G.g[l][j]; }
}

LOOP(stencil_five) { EACH(i, 1, M - 1) EACH(j, 1, M - 1) G.g[i][j] = G.h[i - 1][j] + G.h[i + 1][j] + G.h[i][j - 1] + G.h[i][j + 1]; }
LOOP(stencil_in_place) { EACH(i, 1, m) EACH(j, 1, m) e[i * m + j] = (e[(i - 1) * m + j] + e[i * m + j - 1]) / 2; }
LOOP(stencil_diagonal) { EACH(i, 1, M) EACH(j, 1, M) G.g[i][j] = G.g[i - 1][j - 1] + G.h[i][j]; }
LOOP(stencil_steps) {
    EACH(t, 0, 4 * step) { EACH(i, 1, n - 1) b[i] = (a[i - 1] + a[i + 1]) / 2; EACH(i, 1, n - 1) a[i] = (b[i - 1] + b[i + 1]) / 2; }
}
LOOP(stencil_bytes) {
    EACH(i, 1, m - 1) EACH(j, 1, m - 1) {
        int s = 0;
        EACH(y, -1, 2) EACH(x, -1, 2) s += G.bytes[(i + y) * m + j + x];
        G.pixels[i * m + j] = s / 9;
    }
}
LOOP(stencil_taps) { EACH(i, 0, n - 16) { float s = 0; EACH(j, 0, 16 * step) s += b[i + j] * c[j]; a[i] = s; } }
LOOP(stencil_taps_ints) { EACH(i, 0, 512) { int s = 0; EACH(j, 0, 64 * step) s += G.u[i + j] * G.v[j]; at[i] = s; } }
LOOP(stencil_polynomial) { EACH(i, 0, n) { float s = 0; EACH(j, 0, 6 * step) s = s * b[i] + c[j]; a[i] = s; } }
