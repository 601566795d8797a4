/* The cheapest way to merge a row of piles. By hand: each finished interval updates all that begin where it begins. */
#include "../kernels/kernel.h"

static int count;
static int32_t *Cost, *Weight;

NOINLINE void merge_costs(int n, int32_t *cost, const int32_t *weight) {
    for (int i = n - 2; i >= 0; i--) {
#ifndef BY_HAND
        for (int j = i + 1; j < n; j++) {
            int32_t best = INT32_MAX;
            for (int k = i; k < j; k++) {
                int32_t split = cost[i * n + k] + cost[(k + 1) * n + j];
                best = split < best ? split : best;
            }
            cost[i * n + j] = best + weight[j];
        }
#else
        for (int j = i + 1; j < n; j++)
            cost[i * n + j] = INT32_MAX;
        for (int k = i; k < n - 1; k++) {
            int32_t left = cost[i * n + k];
            for (int j = k + 1; j < n; j++) {
                int32_t split = left + cost[(k + 1) * n + j];
                cost[i * n + j] = split < cost[i * n + j] ? split : cost[i * n + j];
            }
            cost[i * n + k + 1] += weight[k + 1];
        }
#endif
    }
}

void setup(int size) {
    count = size ? 730 : 13;
    Cost = random_i32(count * count, 100), Weight = random_i32(count, 100);
}

void kernel(void) { merge_costs(count, Cost, Weight); }

uint64_t checksum(void) { return hash_bytes(0, Cost, count * count * sizeof *Cost); }
