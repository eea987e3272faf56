// Compiled once for each instruction set, with TABLE naming it. It uses no template of the standard
// library: the linker would keep one copy of each, which might be one that this CPU can't run.
#include "attend.h"
#include "gru.h"
#include "mlp.h"

extern const Kernels TABLE = {
    {"mlp_forward", mlp_forward},       {"mlp_backward", mlp_backward},
    {"gru_forward", gru_forward},       {"gru_backward", gru_backward},
    {"attend_forward", attend_forward}, {"attend_backward", attend_backward}};
