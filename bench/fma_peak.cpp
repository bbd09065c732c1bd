// Prints the float32 multiply-adds per second that one core can make, with nothing to load.
#include <algorithm>
#include <chrono>
#include <cstdio>

typedef float Vector __attribute__((vector_size(BYTES)));

int main(int count, char**) {
  constexpr long sums = 12, rounds = 20'000'000;
  Vector sum[sums], factor = Vector{} + 0.5f * static_cast<float>(count);
  for (long i = 0; i < sums; ++i) sum[i] = factor + static_cast<float>(i);
  double least = 1e9;
  for (int repeat = 0; repeat < 20; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vector& each : sum) each = each * factor + factor;
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    least = std::min(least, took.count());
  }
  for (long i = 1; i < sums; ++i) sum[0] += sum[i];
  std::printf("%g %g\n", sums * rounds * (BYTES / 4) / least, sum[0][0]);
}
