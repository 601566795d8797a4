// Single loops of the textbook kinds.
#include "harness.h"
#include <math.h>

LOOP(stride_two) { for (int i = 0; i < n; i += 2) a[i] = b[i] + c[i]; }
LOOP(stride_five) { for (int i = 0; i < N; i += 5) G.p[i] += G.q[i] * G.r[i]; }
LOOP(stride_unknown) { for (int i = 0; i < n; i += step) a[i] += b[i]; }
LOOP(stride_scaled) { for (int i = 0; i < n; i++) a[i * step] = b[i * step] * 2; }
LOOP(stride_pairs) { for (int i = 0; i < N / 2; i++) G.p[2 * i] = G.q[i], G.p[2 * i + 1] = G.r[i]; }
LOOP(stride_odd_from_even) { for (int i = 1; i < N; i += 2) G.p[i] = G.p[i - 1] + G.q[i]; }
LOOP(stride_halved) { for (int i = 0; i < N; i++) G.p[i] = G.q[i / 2] + G.r[i]; }
LOOP(stride_complex) {
    for (int i = 0; i < n; i += 2) {
        float real = b[i] * c[i] - b[i + 1] * c[i + 1];
        a[i + 1] = b[i] * c[i + 1] + b[i + 1] * c[i], a[i] = real;
    }
}

LOOP(reverse_walk) { for (int i = n - 1; i >= 0; i--) a[i] = b[i] + 1; }
LOOP(reverse_copy) { for (int i = 0; i < n; i++) a[i] = b[n - 1 - i]; }
LOOP(reverse_shift) { for (int i = N - 2; i >= 0; i--) G.p[i + 1] = G.p[i] + G.q[i]; }
LOOP(reverse_in_place) { for (int i = 0, j = n - 1; i < j; i++, j--) { float t = a[i]; a[i] = a[j], a[j] = t; } }
LOOP(reverse_unsigned) { for (size_t i = n; i-- > 0;) a[i] *= c[i]; }
LOOP(reverse_crossing) { for (int i = 0; i < N; i++) G.p[i] = G.p[N - 1 - i] + G.q[i]; }

LOOP(wrap_index) { for (int i = 0, last = N - 1; i < N; last = i++) G.p[i] = (G.q[i] + G.q[last]) / 2; }
LOOP(wrap_value) { float last = b[n - 1]; for (int i = 0; i < n; i++) a[i] = (b[i] + last) / 2, last = b[i]; }
LOOP(wrap_two_values) {
    float x = 0, y = 0;
    for (int i = 0; i < N; i++) G.p[i] = G.q[i] + x + y, y = x, x = G.q[i];
}
LOOP(wrap_remainder) { for (int i = 0; i < n; i++) a[i] = b[i] - b[(i + 1) % n]; }
LOOP(wrap_mask) { for (int i = 0; i < N; i++) G.p[i] += G.q[(i + 100) & (N - 1)]; }

LOOP(carry_prefix) { for (int i = 1; i < n; i++) a[i] += a[i - 1]; }
LOOP(carry_prefix_ints) { for (int i = 1; i < N; i++) G.u[i] = G.u[i - 1] + G.v[i]; }
LOOP(carry_filter) { for (int i = 2; i < N; i++) G.p[i] = G.q[i] + G.p[i - 1] / 2 - G.p[i - 2] / 4; }
LOOP(carry_far) { for (int i = 8; i < N; i++) G.p[i] = G.p[i - 8] + G.q[i]; }
LOOP(carry_ahead) { for (int i = 0; i < N; i++) G.p[i] = G.p[i + 1] + G.q[i]; }
LOOP(carry_forward) { for (int i = 1; i < N; i++) G.p[i] = G.q[i] * G.r[i], G.s[i] = G.p[i - 1] + G.p[i]; }
LOOP(carry_backward) { for (int i = 1; i < N; i++) G.s[i] = G.p[i - 1] + G.r[i], G.p[i] = G.q[i] * G.r[i]; }
LOOP(carry_both_ways) { for (int i = 1; i < N; i++) G.p[i] = G.s[i - 1] * G.r[i], G.s[i] = G.p[i] - G.q[i]; }
LOOP(carry_stencil) { for (int i = 1; i < n - 1; i++) a[i] = b[i - 1] + b[i] + b[i + 1]; }
LOOP(carry_fixed_element) { for (int i = 0; i < n; i++) a[i] = a[n / 2] + b[i]; }

LOOP(index_gather) { for (int i = 0; i < n; i++) a[i] = b[at[i]] * c[i]; }
LOOP(index_scatter) { for (int i = 0; i < N; i++) G.p[G.at[i]] = G.q[i] + G.r[i]; }
LOOP(index_histogram) { for (int i = 0; i < M * M; i++) G.u[G.bytes[i]]++; }
LOOP(index_chase) { int j = 1; for (int i = 0; i < n; i++) j = at[j]; G.count = j; }
LOOP(index_pack) { for (int i = 0, j = 0; i < n; i++) if (b[i] > .5f) a[j++] = b[i]; }
LOOP(index_unpack) { for (int i = 0, j = 0; i < N; i++) if (G.v[i] > 0) G.p[i] = G.q[j++]; }
LOOP(index_second_counter) { for (int i = 0, j = 1; i < N / 2; i++, j += 2) G.p[i] = G.q[j] - G.r[j - 1]; }
LOOP(index_quadratic) { for (int i = 0, j = 0; i < 90; j += ++i) G.p[j] += G.q[i]; }
LOOP(index_as_data) { for (int i = 0; i < n; i++) a[i] = i * b[i]; }

LOOP(condition_store) { for (int i = 0; i < n; i++) if (b[i] > .5f) a[i] += c[i]; }
LOOP(condition_select) { for (int i = 0; i < N; i++) G.s[i] = G.p[i] < 0 ? G.q[i] : G.r[i]; }
LOOP(condition_three_ways) {
    for (int i = 0; i < N; i++)
        if (G.v[i] < 0) G.p[i] += G.q[i]; else if (G.v[i] == 0) G.p[i] -= G.r[i]; else G.p[i] *= G.r[i];
}
LOOP(condition_invariant) { for (int i = 0; i < n; i++) if (step > 0) a[i] += b[i]; else a[i] -= c[i]; }
LOOP(condition_first) { for (int i = 0; i < n; i++) a[i] = i == 0 ? b[0] : b[i] - b[i - 1]; }
LOOP(condition_halves) { for (int i = 0; i < n; i++) if (i < m * 8) a[i] += b[i]; else a[i] += c[i]; }
LOOP(condition_borders) { for (int i = 0; i < n; i++) a[i] = (i > 0 ? b[i - 1] : 0) + (i + 1 < n ? b[i + 1] : 0); }
LOOP(condition_parity) { for (int i = 0; i < N; i++) G.p[i] = i & 1 ? G.q[i] : -G.q[i]; }
LOOP(condition_clamp) { for (int i = 0; i < M * M; i++) { int x = G.bytes[i] * 3 / 2; G.pixels[i] = x > 255 ? 255 : x; } }
LOOP(condition_assert) { for (int i = 0; i < n; i++) { if (i >= N + step) abort(); a[i] = b[i] * c[i]; } }

LOOP(reduce_sum) { float sum = 0; for (int i = 0; i < n; i++) sum += a[i] * b[i]; G.total = sum; }
LOOP(reduce_ints) { int sum = 0; for (int i = 0; i < N; i++) sum += G.u[i] * G.v[i]; G.count = sum; }
LOOP(reduce_in_memory) { for (int i = 0; i < n; i++) *c += b[i]; }
LOOP(reduce_maximum) { int most = 0; for (int i = 0; i < n; i++) most = at[i] > most ? at[i] : most; G.count = most; }
LOOP(reduce_position) { int best = 0; for (int i = 0; i < n; i++) if (a[i] > a[best]) best = i; G.count = best; }
LOOP(reduce_count) { int count = 0; for (int i = 0; i < M * M; i++) count += G.bytes[i] == 10; G.count = count; }
LOOP(reduce_distance) { int sum = 0; for (int i = 0; i < M * M; i++) sum += abs(G.bytes[i] - G.pixels[i]); G.count = sum; }
LOOP(reduce_hash) { unsigned h = 0; for (int i = 0; i < n; i++) h = h * 31 + G.bytes[i]; G.count = h; }
LOOP(reduce_last) { int last = -1; for (int i = 0; i < N; i++) if (G.p[i] < 0) last = i; G.count = last; }

LOOP(search_first) { int i = 0; while (i < N && G.q[i] < 2) i++; G.count = i; }
LOOP(search_pointer) { float *p = a; while (p != a + n && *p != 7) p++; G.count = p - a; }
LOOP(search_mismatch) { int i = 0; for (; i < N; i++) if (G.u[i] != START.u[i]) break; G.count = i; }
LOOP(search_and_copy) { for (int i = 0; i < n; i++) { if (c[i] < 0) break; a[i] = c[i]; } }
LOOP(search_sorted) {
    for (int key = 0; key < 200; key++) {
        int low = 0, high = n;
        while (low < high) { int middle = (low + high) / 2; if (middle * 3 < at[key]) low = middle + 1; else high = middle; }
        G.u[key] = low;
    }
}

LOOP(trips_three) { for (int i = 0; i + 3 <= n; i += 3) for (int j = 0; j < 3 * step; j++) a[i + j] += b[j]; }
LOOP(trips_varying) { for (int i = 0; i < N; i++) for (int j = 0; j < G.v[i]; j++) G.p[i] += G.q[j]; }
LOOP(trips_one) { for (int i = 0; i < n; i++) for (int j = 0; j < step; j++) a[i + j] = b[i] * c[j]; }
LOOP(trips_in_turn) {
    for (int i = 0; i < n; i++) a[i] = b[i] + c[i];
    for (int i = 0; i < n; i++) b[i] = a[i] * c[i];
}
LOOP(trips_roots) { for (int i = 0; i < n; i++) a[i] = sqrtf(b[i]) / c[i]; }
