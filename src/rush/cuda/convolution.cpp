// The kernels of ops/convolution.yaml. A convolution y = x * w has three passes, each of which makes one of the tensors
// from the other two. The pass that makes x is also the transposed convolution.

#include "rush/impl/cuda/convolution.h"

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/core/gpu_settings.h"
#include "rush/cuda/cudnn.h"
#include "rush/cuda/device/convolution.h"
#include "rush/cuda/reduce.h"
#include "rush/ops/windows.h"

namespace rush::cuda {
namespace {

using namespace cudnn;

enum Role : uint8_t { kX, kW, kY };

struct Pass {
  int64_t rank() const { return tensors[kW].dim() - 2; }

  Role result;
  Tensors<3> tensors;
  Windows windows;
  int64_t groups;
};

/// cuDNN's names for a pass's descriptor and its attributes.
struct PassNames {
  int descriptor, convolution, alpha, beta;
  int tensors[3];
};

constexpr PassNames kPassNames[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
};

/// The same pass with every tensor packed in `format`. The result is a new tensor if it was not.
Pass packed(Pass pass, MemoryFormat format, DType dtype) {
  for (const Role role : {kX, kW, kY}) {
    Tensor& tensor = pass.tensors[role];
    if (tensor.is_contiguous(format) && tensor.dtype() == dtype) continue;
    const Tensor copy = Tensor::allocate(Layout::packed(tensor.sizes(), format), dtype, tensor.device());
    tensor = role == pass.result ? copy : copy_(copy, tensor);
  }
  return pass;
}

/// Whether y has the size that the same padding at both ends of x gives. cuDNN refuses any other.
bool has_natural_sizes(const Pass& pass) {
  for (int64_t dim = -pass.rank(); dim < 0; ++dim) {
    if (pass.windows[3 + dim].positions(pass.tensors[kX].size(dim)) != pass.tensors[kY].size(dim)) return false;
  }
  return true;
}

/// Channels go last for all three if they do for one of the large ones, since cuDNN's fast engines want them alike.
MemoryFormat library_format(const Pass& pass) {
  if (pass.result != kW) return pass.tensors[pass.result].layout().suggested_format();
  const MemoryFormat format = pass.tensors[kX].layout().suggested_format();
  return format != MemoryFormat::Contiguous ? format : pass.tensors[kW].layout().suggested_format();
}

bool try_library(const Pass& pass, MemoryFormat format) {
  // One spatial dimension becomes two, for which there are more engines.
  const int64_t rank = pass.rank() == 1 ? 2 : pass.rank();
  SmallVector<Operand, 3> operands;
  for (const Role role : {kX, kW, kY}) {
    const Tensor& tensor = pass.tensors[role];
    Dims sizes = tensor.sizes();
    if (pass.rank() == 1) sizes.insert(2, 1);
    // cuDNN infers the format from the strides, even of dimensions of size 1.
    operands.emplace_back(role == pass.result ? tensor.mutable_data() : tensor.data(), Layout::packed(sizes, format),
                          tensor.dtype());
  }
  Dims strides, paddings, dilations;
  for (const Window& window : Span<Window>(pass.windows).last(rank)) {
    strides.push_back(window.stride);
    paddings.push_back(window.padding);
    dilations.push_back(window.dilation);
  }
  const PassNames& names = kPassNames[pass.result];
  const DType dtype = pass.tensors[kX].dtype();
  const auto describe = [&](GraphBuilder& graph) {
    Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    convolution.set_enumerator(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(compute_dtype(dtype)))
        .set_enumerator(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set_integers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {rank})
        .set_integers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
        .set_integers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, paddings)
        .set_integers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, paddings)
        .set_integers(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilations);
    Descriptor operation(names.descriptor);
    operation.set_descriptor(names.convolution, graph.add(convolution));
    for (const Role role : {kX, kW, kY}) operation.set_descriptor(names.tensors[role], graph.operand(role));
    for (const int attribute : {names.alpha, names.beta}) {
      double factor = 0;
      Scalar(attribute == names.alpha ? 1 : 0).store(&factor, compute_dtype(dtype));
      operation.set(attribute, dtype == DType::Float64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT, &factor);
    }
    return graph.add(operation);
  };
  SmallVector<int64_t, 10> settings{names.descriptor};
  for (const Dims* list : {&strides, &paddings, &dilations}) settings.append(*list);
  return try_run(settings, operands,
                 {.allows_tensor_cores = dtype != DType::Float32 || gpu_settings.cudnn_allows_tf32,
                  .is_deterministic = gpu_settings.cudnn_is_deterministic || gpu_settings.is_deterministic,
                  .is_timed = gpu_settings.cudnn_benchmarks},
                 describe);
}

/// The tensors are contiguous.
void run_directly(const Pass& pass) {
  DirectConvolution arguments{.count = pass.tensors[pass.result].numel(),
                              .outputs_per_group = pass.tensors[kW].size(0) / pass.groups};
  for (const Role role : {kX, kW, kY}) {
    const Tensor& tensor = pass.tensors[role];
    DirectConvolution::Volume& volume = role == kX ? arguments.x : role == kW ? arguments.w : arguments.y;
    volume = {
        role == pass.result ? tensor.mutable_data() : const_cast<void*>(tensor.data()), tensor.size(1), {1, 1, 1}};
    for (int64_t dim = -pass.rank(); dim < 0; ++dim) volume.sizes[3 + dim] = tensor.size(dim);
  }
  for (int axis = 0; axis < 3; ++axis) {
    arguments.stride[axis] = pass.windows[axis].stride;
    arguments.padding[axis] = pass.windows[axis].padding;
    arguments.dilation[axis] = pass.windows[axis].dilation;
  }
  const Tensor& y = pass.tensors[kY];
  if (pass.result == kW)
    return ReductionPlan(arguments.count, y.numel() / y.size(1))
        .run("convolution.cuh", "FilterGradient", y.dtype(), arguments);
  launch({"convolution.cuh", pass.result == kY ? "convolve" : "convolve_transposed", {y.dtype()}},
         cover(arguments.count), arguments);
}

void run(const Pass& pass) {
  const Tensor& out = pass.tensors[pass.result];
  const auto deliver = [&](const Pass& done) {
    if (!done.tensors[pass.result].is_same(out)) copy_(out, done.tensors[pass.result]);
  };
  for (const Tensor& tensor : pass.tensors) {
    if (tensor.numel() > 0) continue;
    zero_(out);
    return;
  }
  if (gpu_settings.cudnn_is_enabled && out.is_floating_point() && has_natural_sizes(pass)) {
    const MemoryFormat format = library_format(pass);
    const Pass ready = packed(pass, format, out.dtype());
    if (try_library(ready, format)) return deliver(ready);
  }
  const Pass ready =
      packed(pass, MemoryFormat::Contiguous, out.is_floating_point() ? compute_dtype(out.dtype()) : DType::Int64);
  run_directly(ready);
  deliver(ready);
}

void convolve(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride, IntSpan padding,
              IntSpan dilation, bool transposed, int64_t groups, const Tensor& out) {
  const int64_t rank = weight.dim() - 2;
  run({transposed ? kX : kY,
       {transposed ? out : input, weight, transposed ? input : out},
       make_windows(rank, weight.sizes().last(rank), stride, padding, dilation),
       groups});
  if (bias.defined()) add_(out, view(bias, IntSpan{bias.numel(), 1, 1, 1}.first(rank + 1)));
}

}  // namespace

void convolution_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan stride, IntSpan padding,
                        IntSpan dilation, bool transposed, IntSpan /*output_padding*/, int64_t groups,
                        const Tensor& out) {
  convolve(input, weight, bias, stride, padding, dilation, transposed, groups, out);
}

void sized_convolution_kernel(const Tensor& input, const Tensor& weight, const Tensor& bias, IntSpan /*output_size*/,
                              IntSpan stride, IntSpan padding, IntSpan dilation, bool transposed, int64_t groups,
                              const Tensor& out) {
  convolve(input, weight, bias, stride, padding, dilation, transposed, groups, out);
}

void convolution_weight_gradient_kernel(const Tensor& grad_output, const Tensor& input, IntSpan weight_size,
                                        IntSpan stride, IntSpan padding, IntSpan dilation, int64_t groups,
                                        MemoryFormat /*memory_format*/, const Tensor& out) {
  const int64_t rank = out.dim() - 2;
  run({kW, {input, out, grad_output}, make_windows(rank, weight_size.last(rank), stride, padding, dilation), groups});
}

}  // namespace rush::cuda
