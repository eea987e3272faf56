// The exponential, and what is made from it, on whole vectors.
#pragma once
#include "product.h"

namespace {

// e^x, for x brought within `least` and `most`. With n whole it is 2^n e^r, and float32 needs
// seven terms of e^r's series.
inline Vector exp_within(Vector x, float least, float most) {
  typedef std::uint32_t Bits __attribute__((vector_size(4 * LANES)));
  constexpr float ROUNDER = 0x1.8p23f, LOG2_E = 1.44269504f, LN_2 = 0.693147181f;
  x = x < least ? Vector{} + least : x;
  x = x > most ? Vector{} + most : x;
  Vector shifted = ROUNDER + x * LOG2_E;  // n is now in its lowest bits
  Vector r = (ROUNDER - shifted) * LN_2 + x;
  Vector tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f));
  Vector series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * tail)));
  return series * (Vector)(((Bits)shifted + 127) << 23);
}

inline Vector sigmoid(Vector x) { return 1 / (1 + exp_within(-x, -30, 30)); }

}  // namespace
