// What a kernel is given. The kernels know nothing of XLA, and xla.cc nothing of the mathematics.
#pragma once
#include <cstdint>

using Index = std::int64_t;

// A view of floats. One that wasn't asked for has no rows.
struct Matrix {
  float* data = nullptr;
  Index rows = 0, columns = 0;
  Index row_step = 0, column_step = 1;
};

// An MLP's. Each ReLU follows a normalisation if `normalised`, and one ends it if `rectified`.
struct Options {
  Index parts;
  bool rectified, normalised;
};

struct Call {
  const Matrix* in;
  const Matrix* out;
  Index inputs, outputs;

  // Memory that is aligned for any vector, and lasts until the call ends. Tasks may not ask for it.
  virtual void* allocate(Index bytes) = 0;
  // Runs task(context, i) for each i below `count`, on any threads, and waits for them all.
  virtual void parallel(Index count, void (*task)(void*, Index), void* context) = 0;
};

// kernels.cc is compiled once for each instruction set, each time into a table of its own.
struct Kernel {
  const char* name;
  void (*run)(Call&, Options);
};
using Kernels = Kernel[6];
