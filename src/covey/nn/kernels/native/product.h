// The one matrix product that every kernel uses, in the vector extensions of GCC and Clang.
#pragma once
#include "call.h"

namespace {

#if defined(__AVX512F__)
constexpr int LANES = 16, WIDEST = 4;  // floats in a vector, and vectors across a tile
#elif defined(__AVX2__)
constexpr int LANES = 8, WIDEST = 2;  // it has half as many registers
#else
constexpr int LANES = 4, WIDEST = 4;
#endif

constexpr Index BLOCK = 48;  // rows that pass through all the layers while they are in cache

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef float Four __attribute__((vector_size(16)));

inline Index least(Index a, Index b) { return a < b ? a : b; }
inline float* at(const Matrix& m, Index row, Index column = 0) {
  return m.data + row * m.row_step + column * m.column_step;
}
inline Vector load(const Matrix& m, Index row, Index column) {
  Vector v;
  __builtin_memcpy(&v, m.data + row * m.row_step + column, sizeof v);  // it may not be aligned
  return v;
}
inline void store(const Matrix& m, Index row, Index column, Vector v) {
  __builtin_memcpy(m.data + row * m.row_step + column, &v, sizeof v);
}
inline Vector relu(Vector x) { return x < 0 ? Vector{} : x; }  // NaN stays NaN
inline Matrix rows_of(const Matrix& m, Index first, Index count) {
  return {at(m, first), count, m.columns, m.row_step, m.column_step};
}
inline Matrix columns_of(const Matrix& m, Index first, Index count) {
  return {at(m, 0, first), m.rows, count, m.row_step, m.column_step};
}
inline Matrix transposed(const Matrix& m) {
  return {m.data, m.columns, m.rows, m.column_step, m.row_step};
}
inline Matrix repeated(const Matrix& row, Index rows) { return {row.data, rows, row.columns, 0}; }

// Calls work(row, column) for each vector of a matrix whose rows have room.
template <typename Work>
inline void each_vector(const Matrix m, Work work) {
  for (Index r = 0; r < m.rows; r++)
    for (Index c = 0; c < m.columns; c += LANES) work(r, c);
}

// out = start + left @ right. All but `left` are used in whole vectors, so their rows need room.
struct Product {
  Matrix out, left, right;
  Matrix start = {};     // zeros, if there is none
  bool rectify = false;  // apply ReLU
  Matrix gate = {};      // apply ReLU's gradient: give 0 wherever this isn't positive
};

// The sums of a tile stay in registers from the first term to the last.
template <int ROWS, int VECTORS>
inline void tile(const Product& p, Index row, Index column) {
#define EACH                                              \
  _Pragma("GCC unroll 12") for (int r = 0; r < ROWS; r++) \
      _Pragma("GCC unroll 4") for (int v = 0; v < VECTORS; v++)
  const Matrix out = p.out, left = p.left, right = p.right, start = p.start, gate = p.gate;
  Vector sum[ROWS][VECTORS];
  EACH sum[r][v] = Vector{};
  if (start.rows) EACH sum[r][v] = load(start, row + r, column + v * LANES);
  for (Index k = 0; k < left.columns; k++)
    EACH sum[r][v] += *at(left, row + r, k) * load(right, k, column + v * LANES);
  if (p.rectify) EACH sum[r][v] = relu(sum[r][v]);
  if (gate.rows)
    EACH sum[r][v] = load(gate, row + r, column + v * LANES) > 0 ? sum[r][v] : Vector{};
  EACH store(out, row + r, column + v * LANES, sum[r][v]);
#undef EACH
}

template <int ROWS, int VECTORS>
void tiles_down(const Product& p, Index row, Index column) {
  for (; row + ROWS <= p.left.rows; row += ROWS) tile<ROWS, VECTORS>(p, row, column);
  if constexpr (ROWS > 1) tiles_down<ROWS == 6 ? 4 : ROWS / 2, VECTORS>(p, row, column);
}

template <int VECTORS = WIDEST>
void multiply(const Product& p, Index column = 0) {
  for (; column + (VECTORS - 1) * LANES < p.right.columns; column += VECTORS * LANES)
    tiles_down<VECTORS == 1 ? 12 : 6, VECTORS>(p, 0, column);
  if constexpr (VECTORS > 1) multiply<VECTORS - 1>(p, column);
}

}  // namespace
