// A whole MLP. Its input comes in parts, which act as if they were joined.
#pragma once
#include "norm.h"
#include "work.h"

namespace {

// In: the parts, then each layer's weight and bias.
// Out: what each layer keeps for the backward pass, the normalised layers' scales, and the output.
// A layer keeps its padded values from before the ReLU if it is normalised, and else from after.
// All but the output may have no rows.
void mlp_forward(Call& call, Options mlp) {
  Index layers = call.outputs - 2, parts = mlp.parts, products = 0, widest = 0;
  const Matrix *x = call.in, *kept = call.out, &scales = kept[layers], &y = kept[layers + 1];
  Matrix *weights = several<Matrix>(call, layers), *biases = several<Matrix>(call, layers);
  for (Index l = 0; l < layers; l++) {
    weights[l] = roomy(call, call.in[parts + 2 * l]);
    biases[l] = roomy(call, call.in[parts + 2 * l + 1]);
    products += weights[l].rows * padded(weights[l].columns);
    widest = weights[l].columns > widest ? weights[l].columns : widest;
  }
  Tasks tasks(y.rows, products);
  Matrix spares = scratch(call, tasks.count * 2 * BLOCK, widest);

  tasks.each_block(call, [&](Index task, Index row, Index rows) {
    Matrix below;
    for (Index l = 0; l < layers; l++) {
      bool rectified = mlp.rectified || l + 1 < layers, normalised = rectified && mlp.normalised;
      Matrix start = repeated(biases[l], rows), weight = weights[l];
      Matrix spare =
          columns_of(rows_of(spares, (2 * task + l % 2) * BLOCK, rows), 0, weight.columns);
      Matrix out =
          kept[l].rows ? columns_of(rows_of(kept[l], row, rows), 0, weight.columns) : spare;
      for (Index part = 0; l == 0; part++) {
        below = rows_of(x[part], row, rows);
        if (part + 1 == parts) break;
        multiply({spare, below, rows_of(weight, 0, below.columns), start});
        start = spare, weight = rows_of(weight, below.columns, weight.rows - below.columns);
      }
      multiply({out, below, weight, start, rectified && !normalised});
      if (normalised)
        normalise(out, scales.rows ? columns_of(rows_of(scales, row, rows), l, 1) : scales, spare);
      below = normalised ? spare : out;
    }
    copy(rows_of(y, row, rows), below);
  });
}

// In: the parts, each layer's weight, what each layer kept, the scales, and the output's gradient.
// Out: the gradients of the parts, then of each weight and bias. Any part may have no rows, and
// so may all the others together.
void mlp_backward(Call& call, Options mlp) {
  Index parts = mlp.parts, layers = (call.outputs - parts) / 2, products = 0, widest = 0;
  const Matrix *x = call.in, *weights = x + parts, *kept = weights + layers, &scales = kept[layers];
  const Matrix &d_y = kept[layers + 1], *d_x = call.out, *d_layers = d_x + parts;
  bool learning = d_layers->rows;
  // Transposed weights: of each part that needs a gradient, and then of each later layer.
  Matrix* back = several<Matrix>(call, parts + layers - 1);
  for (Index part = 0, first = 0; part < parts; first += x[part++].columns)
    back[part] =
        roomy(call, transposed(rows_of(*weights, first, d_x[part].rows ? x[part].columns : 0)));
  for (Index l = 1; l < layers; l++) back[parts + l - 1] = roomy(call, transposed(weights[l]));
  for (Index i = 0; i < parts + layers - 1; i++)
    widest = back[i].columns > widest ? back[i].columns : widest;
  for (Index l = 0; l < layers; l++) products += 2 * weights[l].rows * padded(weights[l].columns);
  Tasks tasks(x->rows, products);
  Matrix tops = scratch(call, tasks.count * BLOCK, d_y.columns);
  Matrix spares = scratch(call, tasks.count * 2 * BLOCK, widest);
  auto gradients = several<Gradient>(call, layers);
  for (Index l = 0; learning && l < layers; l++)
    gradients[l] = Gradient(call, tasks, weights[l].rows, weights[l].columns);

  tasks.each_block(call, [&](Index task, Index row, Index rows) {
    if (row == tasks.start(task)) {
      clear(rows_of(tops, task * BLOCK, BLOCK));
      for (Index l = 0; learning && l < layers; l++) clear(gradients[l].of(task));
    }
    auto spare = [&](Index l) { return rows_of(spares, (2 * task + l % 2) * BLOCK, rows); };
    auto values = [&](Index l) {
      return columns_of(rows_of(kept[l], row, rows), 0, weights[l].columns);
    };
    Matrix d = rows_of(tops, task * BLOCK, rows);
    copy(d, rows_of(d_y, row, rows));
    if (mlp.rectified)
      each_vector(d, [d, y = values(layers - 1)](Index r, Index c) {
        store(d, r, c, load(y, r, c) > 0 ? load(d, r, c) : Vector{});
      });
    for (Index l = layers - 1;; l--) {
      if (mlp.normalised && (mlp.rectified || l + 1 < layers))
        normalise_backward(d, values(l), columns_of(rows_of(scales, row, rows), l, 1));
      if (learning) gradients[l].add_bias(task, d);
      if (l == 0) break;
      Matrix below = values(l - 1), d_below = columns_of(spare(l), 0, below.columns);
      if (learning && mlp.normalised) rectify(d_below, below);  // it is free until the product
      if (learning) gradients[l].add(task, mlp.normalised ? d_below : below, d);
      multiply({d_below, d, back[parts + l - 1], {}, false, below});
      d = d_below;
    }
    for (Index part = 0, first = 0; part < parts; first += x[part++].columns) {
      if (learning) gradients->add(task, rows_of(x[part], row, rows), d, first);
      if (d_x[part].rows) multiply_into({rows_of(d_x[part], row, rows), d, back[part]}, spare(0));
    }
  });
  for (Index l = 0; learning && l < layers; l++)
    gradients[l].write(d_layers[2 * l], d_layers[2 * l + 1]);
}

}  // namespace
