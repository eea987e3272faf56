// A GRU over whole sequences. Arrays over time have all the sequences of one step, then the next.
#pragma once
#include "exp.h"
#include "work.h"

namespace {

// Gates lie side by side, `room` apart. Weights have them in the order reset, update, new.
template <int COUNT>
void store_gates(const Matrix& m, Index row, Index column, Index room,
                 const Vector (&gates)[COUNT]) {
  for (int gate = 0; gate < COUNT; gate++) store(m, row, gate * room + column, gates[gate]);
}

inline void clear_if_fresh(const Matrix& memory, const Matrix& fresh) {
  for (Index r = 0; r < memory.rows; r++)
    if (*at(fresh, r)) clear(rows_of(memory, r, 1));
}

// In: x, the first memory, fresh, waiting, and the weight and bias from the input and from memory.
// Out: the memory after each step, and the gates, which have no rows unless they are to be kept.
void gru_forward(Call& call, Options) {
  const Matrix &x = call.in[0], &start = call.in[1], &fresh = call.in[2], &waiting = call.in[3];
  const Matrix &memories = call.out[0], &gates = call.out[1];
  Matrix from_input = roomy(call, call.in[4], 3), input_bias = roomy(call, call.in[5], 3);
  Matrix from_memory = roomy(call, call.in[6], 3), memory_bias = roomy(call, call.in[7], 3);
  Index sequences = start.rows, width = start.columns, room = padded(width);
  Tasks tasks(sequences, x.rows / sequences * (x.columns + width) * 3 * room);
  Matrix states = scratch(call, tasks.count * BLOCK, width);
  Matrix sums = scratch(call, tasks.count * 2 * BLOCK, 3 * room);

  tasks.each_block(call, [&](Index task, Index first, Index rows) {
    Matrix memory = rows_of(states, task * BLOCK, rows);
    Matrix drive = rows_of(sums, 2 * task * BLOCK, rows), echo = rows_of(drive, BLOCK, rows);
    clear(memory);
    copy(memory, rows_of(start, first, rows));
    for (Index row = first; row < x.rows; row += sequences) {
      clear_if_fresh(memory, rows_of(fresh, row, rows));
      multiply({drive, rows_of(x, row, rows), from_input, repeated(input_bias, rows)});
      multiply({echo, memory, from_memory, repeated(memory_bias, rows)});
      for (Index r = 0; r < rows; r++)  // the reset and update gates
        for (Index c = 0; c < 2 * room; c += LANES)
          store(drive, r, c, sigmoid(load(drive, r, c) + load(echo, r, c)));
      for (Index r = 0; r < rows; r++) {
        for (Index c = 0; c < width; c += LANES) {
          Vector reset = load(drive, r, c), echoed = load(echo, r, 2 * room + c);
          Vector update = *at(waiting, row + r) ? Vector{} + 1 : load(drive, r, room + c);
          Vector candidate = 2 * sigmoid(2 * (load(drive, r, 2 * room + c) + reset * echoed)) - 1;
          store(memory, r, c, update * load(memory, r, c) + (1 - update) * candidate);
          if (gates.rows) store_gates(gates, row + r, c, room, {reset, update, candidate, echoed});
        }
      }
      copy(rows_of(memories, row, rows), memory);
    }
  });
}

// In: x, the first memory, fresh, the two weights, the memories, the gates, the memories' gradient.
// Out: the gradients of x, of the first memory, and of the two weights and biases.
void gru_backward(Call& call, Options) {
  const Matrix &x = call.in[0], &start = call.in[1], &fresh = call.in[2];
  const Matrix &memories = call.in[5], &gates = call.in[6], &d_memories = call.in[7];
  const Matrix &d_x = call.out[0], &d_start = call.out[1];
  Matrix to_input = roomy(call, transposed(roomy(call, call.in[3], 3)));
  Matrix to_memory = roomy(call, transposed(roomy(call, call.in[4], 3)));
  Index sequences = start.rows, width = start.columns, room = padded(width), all = to_memory.rows;
  Tasks tasks(sequences, 2 * x.rows / sequences * (x.columns + width) * 3 * room);
  Gradient from_input(call, tasks, x.columns, all), from_memory(call, tasks, width, all);
  Matrix states = scratch(call, tasks.count * 3 * BLOCK, width);
  Matrix sums = scratch(call, tasks.count * 2 * BLOCK, all);
  Matrix spares = scratch(call, tasks.count * BLOCK, x.columns);

  tasks.each_block(call, [&](Index task, Index first, Index rows) {
    if (first == tasks.start(task)) {
      clear(rows_of(states, 3 * task * BLOCK, 3 * BLOCK));
      clear(rows_of(sums, 2 * task * BLOCK, 2 * BLOCK));
      clear(from_input.of(task)), clear(from_memory.of(task));
    }
    Matrix before = rows_of(states, 3 * task * BLOCK, rows);
    Matrix d_output = rows_of(before, BLOCK, rows), d_later = rows_of(before, 2 * BLOCK, rows);
    Matrix d_drive = rows_of(sums, 2 * task * BLOCK, rows), d_echo = rows_of(d_drive, BLOCK, rows);
    clear(d_later);
    for (Index row = x.rows - sequences + first; row >= 0; row -= sequences) {
      copy(before,
           row < sequences ? rows_of(start, row, rows) : rows_of(memories, row - sequences, rows));
      clear_if_fresh(before, rows_of(fresh, row, rows));
      copy(d_output, rows_of(d_memories, row, rows));
      for (Index r = 0; r < rows; r++) {
        for (Index c = 0; c < width; c += LANES) {
          auto saved = [&](Index gate) { return load(gates, row + r, gate * room + c); };
          Vector reset = saved(0), update = saved(1), candidate = saved(2), echoed = saved(3);
          Vector d = load(d_output, r, c) + load(d_later, r, c);
          Vector d_new = d * (1 - update) * (1 - candidate * candidate);
          Vector d_update = d * (load(before, r, c) - candidate) * update * (1 - update);
          Vector d_reset = d_new * echoed * reset * (1 - reset);
          store_gates(d_drive, r, c, room, {d_reset, d_update, d_new});
          store_gates(d_echo, r, c, room, {d_reset, d_update, d_new * reset});
          store(d_later, r, c, d * update);
        }
      }
      multiply({d_later, d_echo, to_memory, d_later});
      clear_if_fresh(d_later, rows_of(fresh, row, rows));
      multiply_into({rows_of(d_x, row, rows), d_drive, to_input},
                    rows_of(spares, task * BLOCK, rows));
      from_input.add(task, rows_of(x, row, rows), d_drive), from_input.add_bias(task, d_drive);
      from_memory.add(task, before, d_echo), from_memory.add_bias(task, d_echo);
    }
    copy(rows_of(d_start, first, rows), d_later);
  });
  from_input.write(call.out[2], call.out[3], 3);
  from_memory.write(call.out[4], call.out[5], 3);
}

}  // namespace
