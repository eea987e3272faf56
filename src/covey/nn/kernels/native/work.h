// Scratch memory, and how a call's rows are shared out among threads.
#pragma once
#include "product.h"

namespace {

constexpr Index MOST_TASKS = 16, WORTH_A_TASK = 500'000;  // multiplications

// Python sizes saved arrays by the same rule, so it is alike for every instruction set.
inline Index padded(Index columns) { return (columns + 15) / 16 * 16; }

// Rows lie an odd number of cache lines apart, or a column would crowd a few of the cache's sets.
inline Matrix scratch(Call& call, Index rows, Index columns) {
  Index step = padded(columns) | 16;
  return {static_cast<float*>(call.allocate(rows * step * sizeof(float))), rows, columns, step};
}

inline void clear(const Matrix& m) {
  __builtin_memset(m.data, 0, m.rows * m.row_step * sizeof(float));
}

template <typename T>
T* several(Call& call, Index count) {
  return static_cast<T*>(call.allocate(count * sizeof(T)));
}

// Four rows at a time, for a matrix whose columns are what lies in order. Returns how many it did.
inline Index copy_transposed(const Matrix to, const Matrix from) {
  Index r = 0;
  for (; from.row_step == 1 && from.columns % 4 == 0 && r + 4 <= from.rows; r += 4)
    for (Index c = 0; c < from.columns; c += 4) {
      Four in[4];
      for (int i = 0; i < 4; i++) __builtin_memcpy(&in[i], at(from, r, c + i), sizeof(Four));
      for (int i = 0; i < 4; i++) {
        Four out = {in[0][i], in[1][i], in[2][i], in[3][i]};
        __builtin_memcpy(at(to, r + i, c), &out, sizeof out);
      }
    }
  return r;
}

inline void copy(const Matrix to, const Matrix from) {
  for (Index r = copy_transposed(to, from); r < from.rows; r++) {
    Index c = 0;
    for (; from.column_step == 1 && c + LANES <= from.columns; c += LANES)
      store(to, r, c, load(from, r, c));
    for (; c < from.columns; c++) *at(to, r, c) = *at(from, r, c);
  }
}

// The matrix with room for whole vectors after each of its equal pieces, such as a GRU's gates.
inline Matrix roomy(Call& call, const Matrix& m, Index pieces = 1) {
  Index width = m.columns / pieces, room = padded(width);
  if (!width || (width == room && m.column_step == 1)) return m;
  Matrix wide = scratch(call, m.rows, (pieces - 1) * room + width);
  clear(wide);
  for (Index i = 0; i < pieces; i++)
    copy(columns_of(wide, i * room, width), columns_of(m, i * width, width));
  return wide;
}

// A product into an array of XLA's, whose rows may have no room. `spare` has it.
inline void multiply_into(Product p, const Matrix& spare) {
  if (p.out.columns % LANES == 0) return multiply(p);
  Matrix out = p.out;
  p.out = {spare.data, out.rows, out.columns, spare.row_step};
  multiply(p);
  copy(out, p.out);
}

// Each task takes a run of rows. How many there are depends on the shapes alone, and their sums
// are added in order, so no result depends on the threads or on their timing.
struct Tasks {
  Index rows, count = 1;

  Tasks(Index rows, Index products_per_row) : rows(rows) {
    // Each task has sums of its own to clear and to add up, so more tasks need far more work.
    // A task of less than a block is slow, and pays only where one thread would work alone.
    Index most = rows < 2 * BLOCK ? least(rows / 12, 2) : least(rows / BLOCK, MOST_TASKS);
    Index work = rows * products_per_row / WORTH_A_TASK;
    while (2 * count <= most && count * count * count <= work) count *= 2;
  }

  // Calls work(task, first row, rows) for each block, in order within a task.
  template <typename Work>
  void each_block(Call& call, Work work) const {
    auto run = [&](Index task) {
      Index end = task + 1 == count ? rows : start(task + 1);
      for (Index row = start(task); row < end; row += BLOCK)
        work(task, row, least(BLOCK, end - row));
    };
    call.parallel(
        count, [](void* f, Index task) { (*static_cast<decltype(run)*>(f))(task); }, &run);
  }

  Index start(Index task) const { return (rows * task / count + 3) / 6 * 6; }  // in whole tiles
};

// The gradient of a layer's weights, with its bias's as one more row, and a copy for each task.
struct Gradient {
  Matrix sums;
  Index inputs;

  Gradient(Call& call, const Tasks& tasks, Index inputs, Index outputs)
      : sums(scratch(call, tasks.count * (inputs + 1), outputs)), inputs(inputs) {}

  Matrix of(Index task) const { return rows_of(sums, task * (inputs + 1), inputs + 1); }

  // `x` holds the layer's inputs from number `first` on, and `d` its outputs' gradient.
  void add(Index task, const Matrix& x, const Matrix& d, Index first = 0) const {
    Matrix own = rows_of(of(task), first, x.columns);
    multiply({own, transposed(x), d, own});
  }

  void add_bias(Index task, const Matrix& d) const {
    float one = 1;
    add(task, {&one, d.rows, 1, 0}, d, inputs);
  }

  void write(const Matrix& weight, const Matrix& bias, Index pieces = 1) const {
    for (Index size = (inputs + 1) * sums.row_step, row = inputs + 1; row < sums.rows;
         row += inputs + 1)
      for (Index i = 0; i < size; i += LANES)
        store(sums, 0, i, load(sums, 0, i) + load(sums, row, i));
    for (Index width = bias.columns / pieces, i = 0; i < pieces; i++) {
      Matrix piece = columns_of(sums, i * padded(width), width);
      copy(columns_of(weight, i * width, width), rows_of(piece, 0, inputs));
      copy(columns_of(bias, i * width, width), rows_of(piece, inputs, 1));
    }
  }
};

}  // namespace
