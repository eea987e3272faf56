// Layer normalisation without weights of its own, in place, on rows that have room.
#pragma once
#include "product.h"

namespace {

constexpr float EPSILON = 1e-5f;  // as in nn/layers.py

// The mean of term(column) over a row, in a fixed order. What lies past its end isn't counted.
template <typename Term>
inline float mean_of(Index columns, Term term) {
  Vector sum[2] = {}, lanes;
  Index c = 0;
  for (; c + 2 * LANES <= columns; c += 2 * LANES) sum[0] += term(c), sum[1] += term(c + LANES);
  for (int i = 0; i < LANES; i++) lanes[i] = i;
  for (; c < columns; c += LANES) sum[0] += lanes < float(columns - c) ? term(c) : Vector{};
  Vector all = sum[0] + sum[1];
  Four four = {};
  for (int i = 0; i < LANES; i += 4) four += Four{all[i], all[i + 1], all[i + 2], all[i + 3]};
  return ((four[0] + four[2]) + (four[1] + four[3])) * (1.f / columns);
}

inline void rectify(const Matrix out, const Matrix x) {
  each_vector(x, [&](Index r, Index c) { store(out, r, c, relu(load(x, r, c))); });
}

// Brings each row of `x` to mean 0 and variance 1, notes what it was multiplied by, and gives its
// ReLU to `rectified`. Each stage takes all the rows, so that no row waits for its own sums.
inline void normalise(const Matrix x, const Matrix scales, const Matrix rectified) {
  float means[BLOCK], factors[BLOCK];
  for (Index r = 0; r < x.rows; r++)
    means[r] = mean_of(x.columns, [&](Index c) { return load(x, r, c); });
  for (Index r = 0; r < x.rows; r++) {
    auto square = [&](Index c) { return (load(x, r, c) - means[r]) * (load(x, r, c) - means[r]); };
    factors[r] = mean_of(x.columns, square);
  }
  for (Index r = 0; r < x.rows; r++) factors[r] = 1 / __builtin_sqrtf(factors[r] + EPSILON);
  for (Index r = 0; r < x.rows; r++) {
    float mean = means[r], factor = factors[r];
    if (scales.rows) *at(scales, r) = factor;
    for (Index c = 0; c < x.columns; c += LANES) {
      Vector y = (load(x, r, c) - mean) * factor;
      store(x, r, c, y), store(rectified, r, c, relu(y));
    }
  }
}

// Turns the gradient `d` of the normalised rows `y` into that of the rows they were made from.
inline void normalise_backward(const Matrix d, const Matrix y, const Matrix scales) {
  float shifts[BLOCK], slopes[BLOCK];
  for (Index r = 0; r < d.rows; r++) {
    shifts[r] = mean_of(d.columns, [&](Index c) { return load(d, r, c); });
    slopes[r] = mean_of(d.columns, [&](Index c) { return load(d, r, c) * load(y, r, c); });
  }
  for (Index r = 0; r < d.rows; r++) {
    float shift = shifts[r], slope = slopes[r], scale = *at(scales, r);
    for (Index c = 0; c < d.columns; c += LANES)
      store(d, r, c, (load(d, r, c) - shift - slope * load(y, r, c)) * scale);
  }
}

}  // namespace
