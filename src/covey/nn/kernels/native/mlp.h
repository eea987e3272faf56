// A whole MLP. Its input comes in parts, which act as if they were joined.
#pragma once
#include "work.h"

namespace {

// In: the parts, then each layer's weight and bias.
// Out: each layer's output. Hidden ones are padded, and have no rows unless they are to be kept.
void mlp_forward(Call& call, Index parts, bool rectified) {
  const Matrix *x = call.in, *outputs = call.out;
  Index layers = call.outputs, products = 0, widest = 0;
  Matrix *weights = several<Matrix>(call, layers), *biases = several<Matrix>(call, layers);
  for (Index l = 0; l < layers; l++) {
    weights[l] = roomy(call, call.in[parts + 2 * l]);
    biases[l] = roomy(call, call.in[parts + 2 * l + 1]);
    products += weights[l].rows * padded(weights[l].columns);
    widest = weights[l].columns > widest ? weights[l].columns : widest;
  }
  Tasks tasks(x->rows, products);
  Matrix spares = scratch(call, tasks.count * 2 * BLOCK, widest);

  tasks.each_block(call, [&](Index task, Index row, Index rows) {
    Matrix below;
    for (Index l = 0; l < layers; l++) {
      bool last = l + 1 == layers, rectify = rectified || !last;
      Matrix spare = rows_of(spares, (2 * task + l % 2) * BLOCK, rows);
      Matrix out = outputs[l].rows ? rows_of(outputs[l], row, rows) : spare;
      Matrix start = repeated(biases[l], rows), weight = weights[l];
      for (Index part = 0; l == 0; part++) {
        below = rows_of(x[part], row, rows);
        if (part + 1 == parts) break;
        multiply({spare, below, rows_of(weight, 0, below.columns), start});
        start = spare, weight = rows_of(weight, below.columns, weight.rows - below.columns);
      }
      if (last)
        multiply_into({out, below, weight, start, rectify}, spare);
      else
        multiply({out, below, weight, start, rectify});
      below = columns_of(out, 0, weight.columns);
    }
  });
}

// In: the parts, each layer's weight, each layer's output, and the last output's gradient.
// Out: the gradients of the parts, then of each weight and bias. Any part may have no rows, and
// so may all the others together.
void mlp_backward(Call& call, Index parts, bool rectified) {
  Index layers = (call.outputs - parts) / 2, products = 0, widest = 0;
  const Matrix *x = call.in, *weights = x + parts, *outputs = weights + layers;
  const Matrix &d_y = outputs[layers], *d_x = call.out, *d_layers = d_x + parts;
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
    Matrix d = rows_of(tops, task * BLOCK, rows);
    copy(d, rows_of(d_y, row, rows));
    for (Index r = 0; rectified && r < rows; r++) {
      float *own = at(d, r), *y = at(outputs[layers - 1], row + r);
      for (Index c = 0; c < d.columns; c++) own[c] = y[c] > 0 ? own[c] : 0;
    }
    for (Index l = layers - 1; l > 0; l--) {
      Matrix below = columns_of(rows_of(outputs[l - 1], row, rows), 0, weights[l].rows);
      if (learning) gradients[l].add(task, below, d), gradients[l].add_bias(task, d);
      Matrix d_below = columns_of(spare(l), 0, below.columns);
      multiply({d_below, d, back[parts + l - 1], {}, false, below});
      d = d_below;
    }
    if (learning) gradients->add_bias(task, d);
    for (Index part = 0, first = 0; part < parts; first += x[part++].columns) {
      if (learning) gradients->add(task, rows_of(x[part], row, rows), d, first);
      if (d_x[part].rows) multiply_into({rows_of(d_x[part], row, rows), d, back[part]}, spare(0));
    }
  });
  for (Index l = 0; learning && l < layers; l++)
    gradients[l].write(d_layers[2 * l], d_layers[2 * l + 1]);
}

}  // namespace
