#include "cudnn_operations.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "libraries.h"
#include "standin.h"

namespace standin {
namespace {

using Index = std::array<int64_t, 5>;

void require(bool condition, const char* reason) {
  if (!condition) throw std::invalid_argument(reason);
}

/// A tensor with its memory. Missing dimensions come last, and have size 1.
struct Array {
  Array() = default;
  Array(const Record& tensor, const Record& pack) {
    const auto given = tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    type = given == CUDNN_DATA_HALF       ? Real::Float16
           : given == CUDNN_DATA_BFLOAT16 ? Real::BFloat16
           : given == CUDNN_DATA_FLOAT    ? Real::Float32
                                          : Real::Float64;
    std::ranges::copy(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS), sizes.begin());
    std::ranges::copy(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES), strides.begin());
    const auto identifiers = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto place = std::ranges::find(identifiers, tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    require(place != identifiers.end(), "a tensor is missing from the variant pack");
    data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(place - identifiers.begin());
    require(is_aligned(data, tensor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
            "a tensor is less aligned than its descriptor says");
    Index last = sizes;
    for (int64_t& size : last) --size;
    require(is_device_memory(data, (offset(last) + 1) * size_of(type)) != tensor.is_set(CUDNN_ATTR_TENSOR_IS_BY_VALUE),
            "a tensor must be in the device's memory, and a value on the host");
  }

  int64_t offset(const Index& index) const {
    int64_t sum = 0;
    for (int d = 0; d < 5; ++d) sum += index[d] * strides[d];
    return sum;
  }
  double operator[](const Index& index) const { return load(data, offset(index), type); }

  template <class Body>
  void for_each(const Body& body) const {
    for (Index index{}; index[0] < sizes[0];) {
      body(index);
      for (int d = 4; ++index[d] == sizes[d] && d > 0; --d) index[d] = 0;
    }
  }

  void* data = nullptr;
  Real type = Real::Float32;
  Index sizes{1, 1, 1, 1, 1};
  Index strides{};
};

/// An output, which adds up in double and is stored when this is destroyed.
class Sums {
 public:
  explicit Sums(const Array& target) : target_(target) {
    target.for_each([&](const Index& index) { (*this)[index] = 0; });
  }
  Sums(const Sums&) = delete;
  Sums& operator=(const Sums&) = delete;
  ~Sums() {
    target_.for_each(
        [&](const Index& index) { store(target_.data, target_.offset(index), target_.type, (*this)[index]); });
  }

  double& operator[](const Index& index) {
    const auto at = static_cast<size_t>(target_.offset(index));
    if (at >= sums_.size()) sums_.resize(at + 1);
    return sums_[at];
  }

 private:
  const Array& target_;
  std::vector<double> sums_;
};

struct Convolution {
  enum Role : uint8_t { kX, kW, kY };

  void operator()() const {
    const Array& x = arrays[kX];
    const Array& w = arrays[kW];
    const int64_t outputs_per_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
    Array filter = w;
    filter.sizes[0] = 1;
    Sums sums(arrays[result]);
    arrays[kY].for_each([&](const Index& output) {
      filter.for_each([&](const Index& tap) {
        Index places[] = {{output[0], output[1] / outputs_per_group * w.sizes[1] + tap[1]}, tap, output};
        places[kW][0] = output[1];
        for (size_t axis = 0; axis < strides.size(); ++axis) {
          const size_t d = 2 + axis;
          places[kX][d] = output[d] * strides[axis] + tap[d] * dilations[axis] - paddings[axis];
          if (places[kX][d] < 0 || places[kX][d] >= x.sizes[d]) return;
        }
        const auto factor = [&](int role) {
          return rounds_to_tf32 ? to_tf32(arrays[role][places[role]]) : arrays[role][places[role]];
        };
        sums[places[result]] += factor((result + 1) % 3) * factor((result + 2) % 3);
      });
    });
  }

  Role result;
  Array arrays[3];
  std::vector<int64_t> strides, paddings, dilations;
  bool rounds_to_tf32;
};

/// `names` are those of x, w, y, the convolution, alpha and beta.
Convolution bind_convolution(const Record& operation, const Record& pack, bool rounds_to_tf32, Convolution::Role result,
                             const std::array<cudnnBackendAttributeName_t, 6>& names) {
  const Record& settings = operation.part(names[3]);
  Convolution pass{
      result,
      {{operation.part(names[0]), pack}, {operation.part(names[1]), pack}, {operation.part(names[2]), pack}},
      settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
  const Real type = pass.arrays[0].type;
  pass.rounds_to_tf32 = rounds_to_tf32 && type == Real::Float32;
  const auto factor = [&](int name) {
    return type == Real::Float64 ? operation.get<double>(names[name]) : operation.get<float>(names[name]);
  };
  require(factor(4) == 1 && factor(5) == 0 &&
              settings.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
          "the stand-in has only plain cross-correlation");
  return pass;
}

struct Attention {
  /// The scores of one query.
  std::vector<double> scores(const Index& row) const {
    std::vector<double> result(key.sizes[2]);
    for (int64_t j = 0; j < key.sizes[2]; ++j) {
      for (int64_t i = 0; i < key.sizes[3]; ++i) result[j] += query[own(row, i)] * key[shared(row, j, i)];
      result[j] = has_band && row[2] < j ? hidden : result[j] * scale;
    }
    return result;
  }
  static Index own(const Index& row, int64_t column) { return {row[0], row[1], row[2], column}; }
  Index shared(const Index& row, int64_t position, int64_t column) const {
    return {row[0], row[1] / (query.sizes[1] / key.sizes[1]), position, column};
  }

  void forward() const {
    Sums sums(output);
    Sums logarithms(statistics);
    statistics.for_each([&](const Index& row) {
      const std::vector<double> all = scores(row);
      const double largest = std::ranges::max(all);
      double total = 0;
      for (const double score : all) total += std::exp(score - largest);
      logarithms[row] = largest + std::log(total);
      for (int64_t j = 0; j < key.sizes[2]; ++j) {
        for (int64_t i = 0; i < value.sizes[3]; ++i)
          sums[own(row, i)] += std::exp(all[j] - largest) / total * value[shared(row, j, i)];
      }
    });
  }

  void backward(const Array& incoming, Sums&& for_query, Sums&& for_key, Sums&& for_value) const {
    statistics.for_each([&](const Index& row) {
      const std::vector<double> all = scores(row);
      for (int64_t j = 0; j < key.sizes[2]; ++j) {
        const double weight = std::exp(all[j] - statistics[row]);
        double slope = 0;
        for (int64_t i = 0; i < value.sizes[3]; ++i) {
          for_value[shared(row, j, i)] += weight * incoming[own(row, i)];
          slope += weight * scale * incoming[own(row, i)] * (value[shared(row, j, i)] - output[own(row, i)]);
        }
        for (int64_t i = 0; i < key.sizes[3]; ++i) {
          for_query[own(row, i)] += slope * key[shared(row, j, i)];
          for_key[shared(row, j, i)] += slope * query[own(row, i)];
        }
      }
    });
  }

  Array query, key, value, output, statistics;
  double scale;
  bool has_band = false;
  double hidden = 0;
};

/// `names` are those of the five arrays, the scale, the subgraph, and its input and output.
Attention bind_attention(const Record& operation, const Record& pack,
                         const std::array<cudnnBackendAttributeName_t, 9>& names) {
  const auto array = [&](int name) { return Array(operation.part(names[name]), pack); };
  Attention attention{array(0), array(1), array(2), array(3), array(4), array(5)[{}]};
  if (!operation.parts.contains(names[6])) return attention;
  const Record& band = operation.part(names[6]).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto is_joined = [&](cudnnBackendAttributeName_t end, int name) {
    return band.part(end).get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID) == operation.get<int64_t>(names[name]);
  };
  require(is_joined(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_XDESC, 7) &&
              is_joined(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_YDESC, 8) &&
              band.get<cudnnPointwiseMode_t>(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_COMPARISON_MODE) ==
                  CUDNN_POINTWISE_CMP_GE,
          "the only subgraph that the stand-in has is a causal mask");
  attention.has_band = true;
  attention.hidden = Array(band.part(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_BDESC), pack)[{}];
  return attention;
}

}  // namespace

std::function<void()> bind_operation(const Record& operation, const Record& pack, bool rounds_to_tf32) {
#define CONVOLUTION(pass, x, w, y)                                                                       \
  {CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x,   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##w,       \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y,   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA}
#define ATTENTION(prefix)                                                                                   \
  {                                                                                                         \
    prefix##_QDESC, prefix##_KDESC, prefix##_VDESC, prefix##_ODESC, prefix##_STATSDESC, prefix##_SCALEDESC, \
        prefix##_SUBGRAPH, prefix##_SUBGRAPH_INPUT_UID, prefix##_SUBGRAPH_OUTPUT_UID                        \
  }
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return bind_convolution(operation, pack, rounds_to_tf32, Convolution::kY, CONVOLUTION(FORWARD, X, W, Y));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return bind_convolution(operation, pack, rounds_to_tf32, Convolution::kX, CONVOLUTION(BWD_DATA, DX, W, DY));
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return bind_convolution(operation, pack, rounds_to_tf32, Convolution::kW, CONVOLUTION(BWD_FILTER, X, DW, DY));
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
      return [attention = bind_attention(operation, pack, ATTENTION(CUDNN_ATTR_OPERATION_SDPA_FWD))] {
        attention.forward();
      };
    case CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR:
      return [attention = bind_attention(operation, pack, ATTENTION(CUDNN_ATTR_OPERATION_SDPA_BWD)),
              incoming = Array(operation.part(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC), pack),
              query = Array(operation.part(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC), pack),
              key = Array(operation.part(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC), pack),
              value = Array(operation.part(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC), pack)] {
        attention.backward(incoming, Sums(query), Sums(key), Sums(value));
      };
    default: throw std::invalid_argument("the stand-in does not have this operation");
  }
}

}  // namespace standin
