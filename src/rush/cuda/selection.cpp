#include "rush/cuda/selection.h"

#include "rush/api/copies.h"
#include "rush/api/sorting.h"
#include "rush/api/views.h"
#include "rush/core/gpu_settings.h"
#include "rush/cuda/arguments.h"

namespace rush::cuda {
namespace {

constexpr const char* kFile = "selection.cuh";

/// The sizes of a transfer, and the strides in bytes of its three operands.
struct Walk {
  Walk(const Selection& selection, int64_t itemsize, const Tensor& values)
      : sizes(selection.sizes),
        strides{scaled(selection.strides, itemsize), byte_strides(values), byte_strides(selection.indices)} {}

  /// Turns each element into words, and makes them as wide as adjacent elements and the alignments allow.
  int32_t divide_into_words(int64_t itemsize, int64_t step, const void* indexed, const void* values) {
    sizes.push_back(itemsize);
    for (int operand = 0; operand < 3; ++operand) strides[operand].push_back(operand < 2 ? 1 : 0);
    int64_t bytes = 1;  // That lie together in both tensors, and share an index.
    while (!sizes.empty() && (sizes.back() == 1 ||
                              (strides[0].back() == bytes && strides[1].back() == bytes && strides[2].back() == 0))) {
      bytes *= sizes.back();
      sizes.pop_back();
      for (Dims& list : strides) list.pop_back();
    }
    Dims lengths{bytes, step};
    for (int64_t d = 0; d < sizes.size(); ++d) {
      if (sizes[d] > 1) lengths.append({strides[0][d], strides[1][d]});
    }
    const int32_t word = common_word({indexed, values}, lengths);
    sizes.push_back(bytes / word);
    for (int operand = 0; operand < 3; ++operand) strides[operand].push_back(operand < 2 ? word : 0);
    return word;
  }

  Dims sizes;
  Dims strides[3];

 private:
  static Dims scaled(Dims list, int64_t factor) {
    for (int64_t& stride : list) stride *= factor;
    return list;
  }

  Dims byte_strides(const Tensor& tensor) const {
    return tensor.defined() ? scaled(broadcast_strides(tensor.layout(), sizes), tensor.itemsize())
                            : Dims(sizes.size(), 0);
  }
};

/// Everything but the walk. Without an indexed tensor, offsets count elements.
SelectionArguments describe(const Selection& selection, const Tensor& indexed, const Tensor& values,
                            Transfer transfer) {
  const bool writes_values = transfer == Transfer::Read || !indexed.defined();
  const auto address = [](const Tensor& tensor, bool writes) {
    return static_cast<char*>(writes ? to_write(tensor) : const_cast<void*>(to_read(tensor)));
  };
  return {.indexed = address(indexed, !writes_values),
          .values = address(values, writes_values),
          .indices = address(selection.indices, false),
          .size = selection.size,
          .step = selection.step * (indexed.defined() ? indexed.itemsize() : 1),
          .dim = selection.dim,
          .errors = error_sink(),
          .has_narrow_indices = selection.indices.defined() && selection.indices.dtype() == DType::Int32,
          .rule = selection.rule,
          .transfer = transfer};
}

void run(const KernelName& kernel, const Walk& walk, SelectionArguments& arguments) {
  arguments.count = checked_numel(walk.sizes);
  if (arguments.count == 0) return;
  arguments.indexer = make_indexer<3>(walk.sizes, {walk.strides[0], walk.strides[1], walk.strides[2]});
  launch(kernel, cover(arguments.count), arguments);
}

void move(const Selection& selection, const Tensor& indexed, const Tensor& values, Transfer transfer) {
  SelectionArguments arguments = describe(selection, indexed, values, transfer);
  Walk walk(selection, indexed.itemsize(), values);
  arguments.word_bytes =
      walk.divide_into_words(indexed.itemsize(), arguments.step, arguments.indexed, arguments.values);
  run({kFile, "move_selection"}, walk, arguments);
}

/// Whether the indices are a vector along the selection's `dim`, and only equal ones reach the same elements.
bool selects_slices(const Selection& selection) {
  return selection.rule == IndexRule::Lookup || selection.rule == IndexRule::Copy;
}

void combine_slices_in_order(Selection selection, const Tensor& indexed, const Tensor& values, Transfer transfer) {
  const auto [sorted, order] = sort(flatten(selection.indices));
  selection.indices = view(to(sorted, DType::Int64), selection.indices.sizes());
  SelectionArguments arguments = describe(selection, indexed, values, transfer);
  Walk walk(selection, indexed.itemsize(), values);
  arguments.order = order.data<int64_t>();
  arguments.index_count = order.numel();
  arguments.value_step = std::exchange(walk.strides[1][selection.dim], 0);
  run({kFile, "combine_sorted", {indexed.dtype()}}, walk, arguments);
}

/// Gives what the CPU gives, on every run. Unless whole slices are selected, it sorts the offset of every element.
void combine_in_order(const Selection& selection, const Tensor& indexed, const Tensor& values, Transfer transfer) {
  if (selects_slices(selection)) return combine_slices_in_order(selection, indexed, values, transfer);
  const Tensor offsets = allocate_tensor(selection.sizes, DType::Int64);
  locate_selection(selection, offsets);
  combine_slices_in_order({{offsets.numel()}, {0}, flatten(offsets)}, indexed, flatten(expand(values, selection.sizes)),
                          transfer);
}

/// Sorting a few indices costs little beside adding wide slices, such as the gradients of an embedding.
bool is_cheap_to_order(const Selection& selection) {
  constexpr int64_t kMostIndices = 1 << 15;  // If all were equal, one thread would take them in turn.
  constexpr int64_t kLeastWidth = 32;
  if (!selects_slices(selection)) return false;
  const int64_t count = selection.indices.numel();
  return count <= kMostIndices && checked_numel(selection.sizes) >= kLeastWidth * count;
}

}  // namespace

void read_selection(const Selection& selection, const Tensor& indexed, const Tensor& values) {
  move(selection, indexed, values, Transfer::Read);
}

void write_selection(const Selection& selection, const Tensor& indexed, const Tensor& values) {
  if (!gpu_settings.is_deterministic) return move(selection, indexed, values, Transfer::Write);
  // As integers, the elements keep every bit.
  const int64_t bytes = indexed.itemsize();
  const DType dtype = bytes == 1 ? DType::UInt8 : bytes == 2 ? DType::Int16 : bytes == 4 ? DType::Int32 : DType::Int64;
  const auto bits = [&](const Tensor& tensor) {
    return tensor.is_complex() ? tensor : tensor.alias(tensor.layout(), dtype, 0);
  };
  combine_in_order(selection, bits(indexed), bits(values), Transfer::Write);
}

void combine_selection(Selector select, const Tensor& indexed, const Tensor& values, Transfer transfer) {
  const Selection selection = select(indexed);
  const bool is_ordered = gpu_settings.is_deterministic || is_cheap_to_order(selection) ||
                          (indexed.is_complex() && transfer != Transfer::Sum);
  const bool keeps_halves = is_ordered && is_half(indexed.dtype()) && values.dtype() == indexed.dtype();
  const DType dtype = keeps_halves                     ? indexed.dtype()
                      : indexed.dtype() == DType::Bool ? DType::Int32
                                                       : compute_dtype(indexed.dtype());
  if (dtype != indexed.dtype()) {
    const Tensor wide = to(indexed, dtype, false, false, MemoryFormat::Contiguous);
    combine_selection(select, wide, values, transfer);
    copy_(indexed, wide);
    return;
  }
  const Tensor terms = to(values, dtype);
  if (is_ordered) return combine_in_order(selection, indexed, terms, transfer);
  SelectionArguments arguments = describe(selection, indexed, terms, transfer);
  run({kFile, "combine_atomically", {dtype}}, Walk(selection, indexed.itemsize(), terms), arguments);
}

void locate_selection(const Selection& selection, const Tensor& offsets, bool adds) {
  SelectionArguments arguments = describe(selection, Tensor(), offsets, adds ? Transfer::LocateMore : Transfer::Locate);
  run({kFile, "move_selection"}, Walk(selection, 1, offsets), arguments);
}

}  // namespace rush::cuda
