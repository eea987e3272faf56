// Unpacks the arrays that page.py packed. Each has a row for every step.

const ARRAY_TYPES = { uint8: Uint8Array, float32: Float32Array, float64: Float64Array };

class Table {
  constructor(numbers, [rows, ...shape]) {
    Object.assign(this, { numbers, rows, shape, width: shape.reduce((a, b) => a * b, 1) });
  }

  at(step, column = 0) {
    return step < this.rows ? this.numbers[step * this.width + column] : NaN;
  }

  row(step) {
    return this.numbers.subarray(step * this.width, (step + 1) * this.width);
  }

  column(column = 0) {
    return Array.from({ length: this.rows }, (_, step) => this.at(step, column));
  }
}

async function unpack({ type, shape, data }) {
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Table(new ARRAY_TYPES[type](await new Response(stream).arrayBuffer()), shape);
}

// The tables of some names. Only what is on show is unpacked, so a large page opens quickly.
async function unpackAll(packed, names = Object.keys(packed)) {
  const entries = names.map(async (name) => [name, await unpack(packed[name])]);
  return new Map(await Promise.all(entries));
}
