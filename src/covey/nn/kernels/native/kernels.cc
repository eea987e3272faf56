// Compiled once for each instruction set, with TABLE naming it. It uses no template of the standard
// library: the linker would keep one copy of each, which might be one that this CPU can't run.
#include "gru.h"
#include "mlp.h"

extern const Kernels TABLE = {mlp_forward, mlp_backward, gru_forward, gru_backward};
