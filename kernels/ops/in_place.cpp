#include <kiln/ops.h>

namespace kiln::ops {

const InPlace relu_{relu}, relu6_{relu6}, leaky_relu_{leaky_relu}, prelu_{prelu},
    squared_relu_{squared_relu}, threshold_{threshold}, hardtanh_{hardtanh},
    hardsigmoid_{hardsigmoid}, hardswish_{hardswish}, hardshrink_{hardshrink},
    softshrink_{softshrink}, exp_{exp}, sigmoid_{sigmoid}, logsigmoid_{logsigmoid}, tanh_{tanh},
    tanhshrink_{tanhshrink}, softsign_{softsign}, softplus_{softplus}, elu_{elu}, selu_{selu},
    celu_{celu}, silu_{silu}, mish_{mish}, gelu_{gelu}, gelu_tanh_{gelu_tanh}, swish_{swish},
    quick_gelu_{quick_gelu}, silu_mul_{silu_mul}, gelu_mul_{gelu_mul}, relu_mul_{relu_mul},
    clamped_swiglu_{clamped_swiglu}, bias_relu_{bias_relu}, bias_gelu_{bias_gelu},
    bias_silu_{bias_silu};

}  // namespace kiln::ops
