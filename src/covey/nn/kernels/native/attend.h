// Pools sets of entities, as nn/entities.py does. Arrays have all the rows of one entity, then of
// the next. A code is values, and then as many scores.
#pragma once
#include "exp.h"
#include "work.h"

namespace {

constexpr float LOWEST_SCORE = -80, HIGHEST_SCORE = 30;
constexpr Index COST_OF_A_NUMBER = 40;  // in multiplications

// Calls work(first row, at_entity, spare) for each block. `spare(i)` is the i-th of five cleared
// matrices. `at_entity(row)` fills the first two with the values and the weights from that row on.
template <typename Work>
void each_block_of_sets(Call& call, Index sets, Index width, Work work) {
  const Matrix &codes = call.in[0], &present = call.in[1];
  Tasks tasks(sets, codes.rows / sets * width * COST_OF_A_NUMBER);
  Matrix spares = scratch(call, tasks.count * 5 * BLOCK, width);
  tasks.each_block(call, [&](Index task, Index first, Index rows) {
    auto spare = [&](Index i) { return rows_of(spares, (5 * task + i) * BLOCK, rows); };
    for (Index i = 0; i < 5; i++) clear(spare(i));
    auto at_entity = [&](Index row) {
      const Matrix weights = spare(1);
      copy(spare(0), columns_of(rows_of(codes, row, rows), 0, width));
      copy(weights, columns_of(rows_of(codes, row, rows), width, width));
      each_vector(weights, [&](Index r, Index c) {
        Vector weight = exp_within(load(weights, r, c), LOWEST_SCORE, HIGHEST_SCORE);
        store(weights, r, c, *at(present, row + r) * weight);
      });
    };
    work(first, at_entity, spare);
  });
}

// In: the codes, and whether each is present. Out: the pooled values, and the weights' totals.
void attend_forward(Call& call, Options) {
  const Matrix &pooled = call.out[0], &totals = call.out[1];
  each_block_of_sets(
      call, pooled.rows, pooled.columns, [&](Index first, auto at_entity, auto spare) {
        const Matrix values = spare(0), weights = spare(1), sum = spare(2), total = spare(3);
        for (Index row = first; row < call.in->rows; row += pooled.rows) {
          at_entity(row);
          each_vector(sum, [&](Index r, Index c) {
            store(sum, r, c, load(sum, r, c) + load(weights, r, c) * load(values, r, c));
            store(total, r, c, load(total, r, c) + load(weights, r, c));
          });
        }
        each_vector(sum, [&](Index r, Index c) {
          store(total, r, c, 1 + load(total, r, c));
          store(sum, r, c, load(sum, r, c) / load(total, r, c));
        });
        copy(rows_of(pooled, first, sum.rows), sum), copy(rows_of(totals, first, sum.rows), total);
      });
}

// In: the same two, the pooled values, and their gradient divided by the totals.
// Out: the codes' gradient.
void attend_backward(Call& call, Options) {
  const Matrix &codes = call.in[0], &d_codes = call.out[0];
  Index sets = call.in[2].rows, width = call.in[2].columns;
  each_block_of_sets(call, sets, width, [&](Index first, auto at_entity, auto spare) {
    const Matrix values = spare(0), weights = spare(1), scores = spare(2);
    const Matrix pooled = spare(3), d = spare(4);
    Index rows = d.rows;
    copy(pooled, rows_of(call.in[2], first, rows)), copy(d, rows_of(call.in[3], first, rows));
    for (Index row = first; row < codes.rows; row += sets) {
      at_entity(row);
      copy(scores, columns_of(rows_of(codes, row, rows), width, width));
      each_vector(d, [&](Index r, Index c) {
        Vector d_value = load(weights, r, c) * load(d, r, c);
        Vector d_score = d_value * (load(values, r, c) - load(pooled, r, c));
        store(values, r, c, d_value);
        store(scores, r, c, load(scores, r, c) > HIGHEST_SCORE ? Vector{} : d_score);
      });
      copy(columns_of(rows_of(d_codes, row, rows), 0, width), values);
      copy(columns_of(rows_of(d_codes, row, rows), width, width), scores);
    }
  });
}

}  // namespace
